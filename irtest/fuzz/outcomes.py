"""What came of giving one model to a pass, as plain data that travels between processes."""

from __future__ import annotations

from typing import Any, Literal

from attrs import field, frozen

from irtest.ir.dtypes import Array

Kind = Literal["different", "invalid", "exception", "crash", "hang"]
Status = Literal["passed", "failed", "inconclusive", "refused", "trouble"]
"""`refused`: the pass does not support the model. `trouble`: a fault of irtest's own."""

WRONG_RESULTS = ("different", "invalid")
DROPPED_INPUTS, NARROWED_INPUTS = "dropped inputs", "narrowed inputs"
SELF_CONTAINED = -1
"""In a cause's `code`: the pass walks the graph itself, and hands it to no other optimiser."""


@frozen(eq=False)
class Failure:
    kind: Kind
    summary: str
    details: str = ""
    site: str = ""
    """Where the pass raised, died or hung; or a flaw of its result that no op is the cause of."""
    witness: dict[str, Array] | None = None
    spot: tuple[str, tuple[int, ...], float] | None = None
    """The output and the element that differ, and by how much."""
    result: bytes | None = None
    """What the pass made, packed: a model, or a compiled model's outputs on the witness."""

    @property
    def key(self) -> str:
        """One wrong rewrite can show as other values, another shape or an invalid model."""
        is_wrong = self.kind in WRONG_RESULTS and not self.site
        return "wrong" if is_wrong else f"{self.kind} {self.site}"


@frozen(eq=False)
class PassOutcome:
    status: Status
    fired: bool = False
    message: str = ""
    failure: Failure | None = None


@frozen
class Cause:
    """What a failure has in common with others of the same fault."""

    key: str
    ops: frozenset[str]
    """The ops that the pass changed; where it gave no result, all of the model's."""
    pattern: str = ""
    """A shape of graph that a fault may need whatever the ops: "twins" or "constant"."""
    code: frozenset[int] = field(factory=frozenset)
    """The instructions of the pass that ran, where it is written in Python."""
    near_zero: bool = False
    """Whether a removed op had a constant that is nearly 0. Treating it as 0 is its own fault."""


@frozen(eq=False)
class CaseResult:
    index: int
    outcome: PassOutcome
    features: tuple[str, ...] = ()
    model: Any = None
    """The model, and what may be its `cause`, are there only if it failed."""
    cause: Cause | None = None
