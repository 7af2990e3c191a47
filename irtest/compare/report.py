"""The answer to a comparison, as plain data. The terminal and JSON are views of it."""

from __future__ import annotations

from typing import Literal

from attrs import evolve, field, frozen

from irtest.base import hooks
from irtest.ir.dtypes import Array
from irtest.ir.structure import StructuralDiff

Verdict = Literal["equivalent", "different", "inconclusive"]
Evidence = Literal["structural", "proved", "tested", "witness", "interface"]
Problem = Literal["values", "accuracy", "nonfinite", "shape", "dtype", "fails", "tolerance"]
CaseOutcome = Literal["agrees", "differs", "differs at padding", "refused"]


@frozen
class Culprit:
    """The first region whose inputs agree and whose result does not, in the sources' own names."""

    a: list[str]
    b: list[str]
    a_lines: list[str] = field(factory=list)
    """The region of `a` in the text form."""
    b_lines: list[str] = field(factory=list)
    tables: str = ""
    """Where two constants of the region differ, in words."""


@frozen(eq=False)
class Reproducer:
    """A part of a model as a file of its own, with the inputs on which a runtime gets it wrong."""

    suffix: str
    model: bytes
    inputs: dict[str, Array]


@frozen
class RuntimeFault:
    """The smallest part of the graph on which a runtime disagrees with it. The culprit names it."""

    runtime: str
    ops: list[str]
    detail: str
    """How the part's result differs, or how the runtime fails on it."""
    rounding: str | None = None
    """The narrower float dtype whose rounding has the size of the error, if there is one."""
    level: str | None = None
    """For onnxruntime, the lowest optimisation level that shows the fault."""
    avoided_by: str | None = None
    """A `runtime` that gets the part right."""
    reproducer: Reproducer | None = field(default=None, repr=False)


@frozen
class Gap:
    """How one output differs on the witness."""

    output: str
    problem: Problem
    detail: str
    """A phrase for people: the largest error, where it is, and what rounding explains."""
    index: list[int] | None = None
    a: float | None = None
    b: float | None = None
    allowed: float | None = None
    count: int = 0
    """How many elements differ."""


@frozen
class OpenObligation:
    """Something that no trial exercised, and that could not be ruled out."""

    op: str
    """Where it is, in the sources' own names."""
    unreached: str
    flag: str
    """What would settle it."""

    def __str__(self) -> str:
        return f"{self.op}: {self.unreached}; try {self.flag}"


@frozen
class Margin:
    """The largest gap that passed for rounding in one value, on ordinary or given inputs."""

    value: str
    gap: float
    allowed: float


@frozen
class Drift:
    """How far one value of `b` is from its counterpart in `a`, at worst over the trials."""

    name: str
    max_error: float
    cosine: float
    sqnr_db: float
    top1: float | None = None
    """The share of rows whose largest element, along the last axis, is in the same place."""
    kl: float | None = None
    """For logits, the mean KL divergence of `b`'s distribution from `a`'s, in nats."""


@frozen
class Lossy:
    """The measures of a comparison under the user's own tolerance."""

    outputs: list[Drift]
    layers: list[Drift]
    largest_jump: str | None
    """The layer at which the most signal is lost."""
    passing: dict[str, float]
    """Options with which the comparison would pass."""


@frozen
class ServingCase:
    """How a decoder fared on one of the calls that serving makes."""

    name: str
    sizes: dict[str, int]
    outcome: CaseOutcome
    """With "differs at padding", all real tokens agree. With "refused", only `a` runs."""


@frozen
class Coverage:
    """What an answer rests on."""

    trials: int = 0
    """Whole-graph trials made."""
    valid_trials: int = 0
    """Those of them on which `a` ran and gave something finite."""
    proved_ops: int = 0
    """Ops of `b`, in canonical form, that are the same as ops of `a`."""
    tested_ops: int = 0
    regions: int = 0
    """Differing regions that were tested alone."""
    region_trials: int = 0


@frozen(eq=False)
class Report:
    """What `irtest.diff` found. `str(report)` is what the terminal shows."""

    verdict: Verdict
    evidence: Evidence | None
    reason: str
    """One line that says how the verdict was reached."""
    structure: StructuralDiff
    witness: dict[str, Array] | None = None
    culprit: Culprit | None = None
    notes: list[str] = field(factory=list)
    gaps: list[Gap] = field(factory=list)
    assumed: list[str] = field(factory=list)
    """What was taken for granted about the inputs."""
    coverage: Coverage = field(factory=Coverage)
    precision_only: bool = False
    """Whether, on ordinary inputs, the graphs differ only by what a narrower dtype rounds away."""
    lossy: Lossy | None = None
    replay: str | None = None
    """The command that repeats the finding, where the caller knows it."""
    open: list[OpenObligation] = field(factory=list)
    """Each of these makes the verdict `inconclusive`."""
    margins: list[Margin] = field(factory=list)
    """Those of a pass, the narrowest first."""
    function: str | None = None
    """The function that the report is about, if the models have several."""
    cases: list[ServingCase] = field(factory=list)
    """For a decoder: prefill, a decode step, padding and so on."""
    accept: str | None = None
    """The flags that leave out the sizes or the cases on which `b` fails."""
    at_fault: Literal["graph", "runtime"] | None = None
    """Where `b` is run by a runtime or a compiler: whether its graph is wrong, or its execution."""
    runtime_fault: RuntimeFault | None = None

    @property
    def structural_equal(self) -> bool:
        return self.structure.equal

    @property
    def exit_code(self) -> int:
        return {"equivalent": 0, "different": 1, "inconclusive": 3}[self.verdict]

    def decided(self, evidence: Evidence, reason: str) -> Report:
        """This report, with the verdict that follows from `evidence`."""
        verdict: Verdict = "different" if evidence in ("witness", "interface") else "equivalent"
        return evolve(self, verdict=verdict, evidence=evidence, reason=reason)

    def __str__(self) -> str:
        return hooks.report_text(self)
