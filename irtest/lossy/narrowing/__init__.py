"""`precision(model, to=...)`: finds what must stay in float32, and checks the mixed model."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from irtest.base.errors import Error, RunError
from irtest.base.wording import counted
from irtest.compare.problem import Problem
from irtest.compare.rounding.runs import Trial
from irtest.compare.rounding.tolerance import Measures
from irtest.ir.signatures import entry
from irtest.lossy import samples
from irtest.lossy.judging import check_signal, measure_text, stands_in
from irtest.lossy.narrowing import summary
from irtest.lossy.narrowing.misfits import Misfits
from irtest.lossy.narrowing.mixed import MixedOnnx, Reloaded
from irtest.lossy.narrowing.onnx_writer import mixed_model
from irtest.lossy.narrowing.ranges import Extent
from irtest.lossy.narrowing.search import Search
from irtest.lossy.narrowing.simulation import NarrowWeights, Runner, Simulation
from irtest.lossy.narrowing.sites import Roundings
from irtest.lossy.narrowing.units import Units
from irtest.lossy.onnx_source import OnnxSource
from irtest.lossy.program import label
from irtest.lossy.ranking import Ranking
from irtest.lossy.report import PrecisionReport, Reason

# Drawn inputs say less of real ones than the user's do.
_HEADROOM_IF_GIVEN, _HEADROOM_IF_DRAWN = 2.0, 4.0
_HELD_OUT_EVERY, _RANKED_SAMPLES, _ROUNDS = 3, 2, 6


def narrowing_report(
    problem: Problem, source: OnnxSource | None, to: str, headroom: float | None
) -> PrecisionReport:
    headroom = headroom or (_HEADROOM_IF_GIVEN if problem.samples else _HEADROOM_IF_DRAWN)
    is_traced = problem.matching.traced[0] is not None
    units = Units(entry(problem.matching.a), source, to, is_traced)
    if not units.names:
        raise Error(
            "the model computes nothing in float32; to judge it, give it as B after its original"
        )
    if len(units.fixed) == len(units.names):
        raise Error(f"all its float32 ops are opaque, so nothing tells what {to} does to them")
    ordinary = samples.samples_of(problem)
    copies = samples.padded_copies(problem, ordinary)
    may_probe = problem.samples and problem.options.trials != 0
    probes = samples.common_tokens(problem, problem.samples) if may_probe else []
    trials = [*ordinary, *samples.silence(problem, ordinary[0]), *probes, *copies]
    misfits = Misfits(problem, units, samples.completed(problem, trials), headroom)
    check_signal(outputs for trial, outputs in misfits.references.items() if trial.ordinary)
    plan = _Plan(problem, misfits)
    passed = any(plan.improve() for _ in range(_ROUNDS))
    kept = set(plan.reasons)
    findings, (weights, matmuls) = misfits.findings(kept, plan.inner), summary.shares(units, kept)
    keep = summary.block_list(misfits, kept)
    what = counted(len(keep), "module" if is_traced else "node") if keep else "nothing"
    how = "reaches" if passed else "misses"
    trust = samples.trust_in(ordinary, copies, len(probes))
    return PrecisionReport(
        passed=passed,
        reason=f"{to} {how} {measure_text(problem)} with {what} in float32",
        to=to,
        keep=keep,
        ranking=[
            evolve(harm, nodes=sorted(plan.roundings.cures[x])) for x, harm in plan.ranking.items()
        ],
        findings=findings,
        outputs=list(plan.measures.drifts.values()),
        trust=evolve(
            trust,
            held_out=sum(x.ordinary for x in plan.held_out),
            headroom=headroom,
            growth=misfits.growth(kept),
        ),
        groups=summary.groups_of(units, plan.reasons),
        weights=weights,
        matmuls=matmuls,
        ranges=misfits.ranges(),
        notes=list(summary.notes_on(misfits, plan.reasons)),
        mixed=plan.mixed,
    )


class _Plan:
    """Searches on some trials, checks on all, and learns from a check that fails."""

    def __init__(self, problem: Problem, misfits: Misfits) -> None:
        self.problem, self.misfits, self.units = problem, misfits, misfits.units
        ordinary = [trial for trial in misfits.references if trial.ordinary]
        self.held_out = {
            *ordinary[1::_HELD_OUT_EVERY],
            *filter(samples.is_probe, misfits.references),
        }
        self.weights = NarrowWeights(self.units.to)
        self.roundings = Roundings(misfits, self.weights)
        ranking = Ranking(
            self.units.program, list(self.roundings.cures), self.roundings, problem.options
        )
        self.ranking = ranking.of([x for x in ordinary if x not in self.held_out][:_RANKED_SAMPLES])
        self.forced = dict(misfits.forced)
        self.reasons: dict[str, tuple[Reason, str]] = {}
        self.inner: dict[str, Extent] = {}
        self.measures = Measures(problem.options)
        self.mixed: MixedOnnx | None = None
        self._runner = self._simulated

    def _simulated(self, kept: set[str]) -> Runner:
        return Simulation(self.units, self.weights, kept, self.misfits.clamped)

    def _written(self, kept: set[str]) -> Runner:
        if self.units.source is None or not self.units.is_writable:
            return self._simulated(kept)
        masks = {constant.name for constant in self.misfits.clamped}
        self.mixed = MixedOnnx(mixed_model(self.units, kept, masks), self.units.source)
        return Reloaded(self.mixed.proto, self.problem)

    def improve(self) -> bool:
        """One search and one check. Says whether that passed."""
        references = {x: y for x, y in self.misfits.references.items() if x not in self.held_out}
        search = Search(self.problem, self.units, references, self._runner)
        needed = search.needed(self.forced, [self.roundings.cures[site] for site in self.ranking])
        self.reasons = self.forced | dict.fromkeys(needed, ("accuracy", ""))
        self.problem.options.report_progress("writing the mixed model", 0, 0)
        run = self._written(set(self.reasons))
        failing = self._failing(run)
        if isinstance(run, Reloaded) and self._keep_inner_overflows(run):
            return False
        if not self.held_out.issuperset(failing):
            # A node rounds more inside than the simulation has it, so search on the real thing.
            self._runner = self._written
        self.held_out.difference_update(failing)
        return not failing

    def _failing(self, run: Runner) -> Sequence[Trial]:
        self.measures = Measures(self.problem.options, self.problem.signature.decoder is not None)
        found, references = [], self.misfits.references
        for done, (trial, reference) in enumerate(references.items()):
            self.problem.options.report_progress("checking", done, len(references))
            try:
                found += (
                    []
                    if stands_in(self.problem, trial, reference, run(trial), self.measures)
                    else [trial]
                )
            except RunError:
                found.append(trial)
        return found

    def _keep_inner_overflows(self, run: Reloaded) -> bool:
        """Those inside a node, as of a `Gemm` before its `alpha`. Says whether there are any."""
        # Two masks may add up to an infinite one.
        masked = set(map(label, self.misfits.masked))
        narrow = {
            label(var): unit for var, unit in self.units.of.items() if unit not in self.reasons
        }
        before = len(self.forced)
        for written, extent in run.overflows.items():
            # The node of an output gives it under another name, before the cast back.
            name = written if written in narrow else written.rpartition(f"_{self.units.to}")[0]
            if name in narrow and name not in masked:
                self.forced[narrow[name]], self.inner[name] = ("overflow", name), extent
        return len(self.forced) > before
