"""`diff(..., grad=True)`: models that are equivalent forwards must be so backwards too."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import evolve

from irtest.base.errors import CannotRun, Error
from irtest.base.wording import counted, listed
from irtest.compare.inputs.planner import Planner
from irtest.compare.inputs.sizes import starts
from irtest.compare.models import Compared, function_pairs, options_for_each
from irtest.compare.options import Options
from irtest.compare.problem import prepare
from irtest.compare.proof.interface import Matching, match
from irtest.compare.proof.miter import build_miter, inlined
from irtest.compare.proof.random_streams import draws
from irtest.compare.proof.signature import joint_signature
from irtest.compare.report import Culprit, Margin, OpenObligation, Report
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.doubts import about_allowance, about_obligations
from irtest.compare.search.exploration import Exploration, Tally, Tried, left_open
from irtest.frontends import frontend_of_source
from irtest.gradients.compare.joint import JointGraph
from irtest.gradients.compare.judge import GradientJudge, GradientsDiffer
from irtest.gradients.compare.sides import GradientSide
from irtest.gradients.compare.unreached import clear_unreached
from irtest.gradients.compare.weights import PairedWeights, pair_weights
from irtest.ir import Function, Module, types
from irtest.ir.dtypes import is_float
from irtest.ir.signatures import entry, output_names, tensor_type
from irtest.ir.structure import structural_equal
from irtest.passes.state import first_call

if TYPE_CHECKING:
    from irtest.gradients.compare.autograd import TorchSource

_LARGEST_TRIAL, _AIMING = 4_000_000, 8_000_000
_SIZES_TRACED = 3
_SEVERITY = ("equivalent", "inconclusive", "different")


def compare_gradients(sources: tuple[Any, Any], compared: Compared, options: Options) -> Report:
    """`sources` are the models as the user gave them."""
    forward, a, b = compared
    if b is None:
        return _undecided(forward, "b is a callable or a recording, which has no gradient")
    a, b, reports = first_call(a), first_call(b), []
    pairs = function_pairs(a, b, options)
    with np.errstate(all="ignore"):
        each = options_for_each([fa for fa, _ in pairs], options)
        for (fa, fb), own in zip(pairs, each, strict=True):
            comparison = _Comparison(sources, match(a, fa, b, fb, own), fa, forward, own)
            try:
                report = comparison.report()
            except CannotRun as error:
                report = _undecided(comparison.draft, str(error))
            if len(pairs) > 1 and report.verdict != "equivalent":
                report = evolve(report, reason=f"in {fa.name}, {report.reason}")
            reports.append(report)
    return max(reports, key=lambda r: (_SEVERITY.index(r.verdict), r.evidence == "tested"))


def _undecided(forward: Report, why: str) -> Report:
    reason = f"the outputs agree, but the gradients could not be compared: {why}"
    return evolve(forward, verdict="inconclusive", evidence=None, reason=reason, margins=[])


class _Comparison:
    def __init__(
        self,
        sources: tuple[Any, Any],
        matching: Matching,
        declared: Function,
        forward: Report,
        options: Options,
    ) -> None:
        a, b = (Module((entry(inlined(side)),), side.notes) for side in (matching.a, matching.b))
        self.problem = prepare(evolve(matching, a=a, b=b), options)
        self.sources, self.declared, self.options = sources, declared, options
        self.draft = evolve(forward, notes=list(forward.notes))
        self.frontends = [frontend_of_source(x, options.example_inputs) for x in sources]
        self.meter = Meter()

    def report(self) -> Report:
        """Raises `CannotRun` where a side has no gradient that we can take."""
        matching, notes = self.problem.matching, self.draft.notes
        function = entry(matching.a)
        self._refuse_hidden_gradients()
        autograd = [self._autograd(side) for side in (0, 1)]
        weights = PairedWeights()
        if autograd[0] and autograd[1]:
            weights = pair_weights(autograd[0].weights(), autograd[1].weights())
        elif any(autograd):
            notes.append("a graph has no parameters, so only the gradients of inputs are compared")
        names = [p.name for p in function.params if is_float(tensor_type(p).dtype)]
        names += [weight.name for weight in weights.a]
        if not any(is_float(y.dtype) for y in types.leaves(function.result.type)):
            names, weights = [], PairedWeights()
        if not names:
            notes.append("there are no gradients to compare: no input, or no output, is a float")
            return self._unless_open(_unpaired(weights), self.draft)
        sides = (
            GradientSide(matching.a, self.meter, weights.a, autograd[0]),
            GradientSide(matching.b, self.meter, weights.b, autograd[1]),
        )
        for label, side in zip("ab", sides, strict=True):
            if side.obstacle is not None and not side.autograd:
                found = side.obstacle.obstacles.items()
                causes = (f"{op} at {at[0]} has no gradient ({why})" for (op, why), at in found)
                raise CannotRun(f"in {label}, {'; '.join(causes)}")
        if (runtime := self.options.runtime) != "numpy":
            notes.append(f"the gradient of b is that of its graph, not {runtime}'s")
        if not any(autograd) and self._are_the_same(sides):
            reason = f"{self.draft.reason}; the gradients are the same graph"
            return evolve(self.draft, reason=reason)
        untraced = self._trace("a", sides[0]) + self._trace("b", sides[1])
        judge = GradientJudge(self.problem, JointGraph(self.problem, sides), sides, weights, names)
        return self._tested(judge, _unpaired(weights) + untraced)

    @property
    def _has_obligations(self) -> bool:
        return self.problem.generates and not self.options.lossy

    def _trace(self, label: str, side: GradientSide) -> list[OpenObligation]:
        """A gradient that cannot be traced may have any threshold, so that stays open."""
        problem, cause = self.problem, "no sizes satisfy its shapes"
        if side.autograd is None:
            return []
        values = (*problem.params, *problem.miter.a.outputs)
        shapes = [types.leaves(x.type)[0].shape for x in values]
        # An exported program may refuse sizes that its graph accepts.
        for sizes in islice(starts(problem.space), _SIZES_TRACED):
            try:
                side.as_run = side.autograd.traced(side.weights, shapes, sizes)
                return []
            except Error as error:
                cause = str(error)
        why = f"it cannot be traced, so its thresholds are unknown ({cause})"
        return [OpenObligation(f"the gradient of {label}", why, "--inputs")] * self._has_obligations

    def _refuse_hidden_gradients(self) -> None:
        if "torch" in self.frontends and draws(entry(self.problem.matching.a)):
            raise CannotRun("autograd cannot draw the same random numbers")
        for label, source, frontend in zip("ab", self.sources, self.frontends, strict=True):
            if frontend == "tensorflow":
                from irtest.gradients.compare.overrides import overriding_ops

                if found := overriding_ops(source, self.options.example_inputs):
                    raise CannotRun(
                        f"{label} sets gradients of its own ({found}), which the IR does not keep"
                    )

    def _autograd(self, side: int) -> TorchSource | None:
        if self.frontends[side] != "torch":
            return None
        from irtest.gradients.compare.autograd import TorchSource

        self.draft.notes.append(f"the gradient of {'ab'[side]} is that of PyTorch's autograd")
        matching, given = self.problem.matching, (self.sources[side], self.options.example_inputs)
        if side == 1:
            return TorchSource(*given, matching.b, matching.b_inputs, matching.b_outputs)
        outputs = [output_names(self.declared).index(name) for name in matching.outputs]
        return TorchSource(*given, matching.a, range(len(self.declared.params)), outputs)

    def _are_the_same(self, sides: tuple[GradientSide, GradientSide]) -> bool:
        a, b = (side.rules for side in sides)
        assert a is not None and b is not None
        if structural_equal(a, b):
            return True
        if self.draft.evidence == "tested":
            return False
        return build_miter(a, b, joint_signature(entry(a), entry(b), self.options)).proved

    def _trials(self, search: Exploration, judge: GradientJudge) -> Tried:
        problem, joint = self.problem, judge.joint
        yield from ((sample, search.attempt(sample)) for sample in problem.samples)
        if problem.generates:
            yield from search.drawn(search.budgets.gradients, self.options.trials, "gradients")
            clear_unreached(search, judge)
            yield from search.aimed(lambda: problem.bounds_in(joint.graph, {}))

    def _tested(self, judge: GradientJudge, open_: list[OpenObligation]) -> Report:
        problem = self.problem
        gates = judge.joint.obligations() if self._has_obligations else []
        # A backward run keeps every value, and has no regions in which large sizes are cheap.
        budgets = evolve(problem.budgets, largest_trial=_LARGEST_TRIAL, aiming=_AIMING)
        planner = Planner(judge.joint.pair, problem.setting, self.options)
        search = Exploration(judge, planner, gates, self.meter, budgets)
        for trial, outcome in self._trials(search, judge):
            if isinstance(outcome, GradientsDiffer):
                return self._difference(trial, outcome, search.tally.valid)
        tally = search.tally
        if why := _doubt(tally, judge.names):
            raise CannotRun(why)
        if judge.b_is_more_finite:
            self.draft.notes.append(
                "on some inputs the gradient of a is not finite and that of b is; "
                "--nonfinite would count that as a difference"
            )
        margins = list(self.draft.margins)
        if tally.margin is not None:
            at, gap, allowed = tally.margin
            margins.append(Margin(f"the gradient of {judge.names[at]}", gap, allowed))
        margins.sort(key=lambda margin: -margin.gap / (margin.allowed or 1))
        reason = (
            f"tested, the outputs agree, and so do the gradients on {counted(tally.valid, 'trial')}"
        )
        return self._unless_open(
            open_ + about_allowance(judge.names, tally) + left_open(gates),
            evolve(self.draft, evidence="tested", reason=reason, margins=margins),
        )

    def _unless_open(self, open_: list[OpenObligation], passed: Report) -> Report:
        if not open_:
            return passed
        return evolve(_undecided(self.draft, about_obligations(open_)), open=open_)

    def _difference(self, trial: Trial, found: GradientsDiffer, number: int) -> Report:
        where = f"on ordinary input, trial {number}"
        if trial.given:
            where = "on the given input"
        elif not trial.ordinary:
            where = f"on extreme input ({trial.kind}), trial {number}"
        note = "the gradients are those of a random projection of the outputs"
        if found.scale != 1:
            note += f"; they differ when its cotangent is scaled by {found.scale:g}"
        return evolve(
            self.draft,
            verdict="different",
            evidence="witness",
            reason=f"the outputs agree, but the gradients differ {where}",
            witness={p.name: x for p, x in zip(self.problem.params, trial.arrays, strict=True)},
            gaps=[found.gap],
            culprit=Culprit([], found.culprit) if found.culprit else None,
            notes=[*self.draft.notes, note],
            assumed=[],
            margins=[],
            lossy=None,
        )


def _unpaired(weights: PairedWeights) -> list[OpenObligation]:
    why = "the other side has no parameter with the same values"
    flag = "freezing them with requires_grad_(False), to compare the rest"
    return [OpenObligation(listed(weights.unpaired, 4), why, flag)] if weights.unpaired else []


def _doubt(tally: Tally, names: Sequence[str]) -> str | None:
    for blocked in tally.blocked.values():
        return blocked.reason
    if not tally.valid:
        cause = tally.refusal.reason if tally.refusal else "no trial was made"
        return f"{cause}; try --inputs or --range"
    if blank := [name for at, name in enumerate(names) if at not in tally.finite]:
        return f"in a, that of {listed(blank)} was finite on no trial; try --inputs or --range"
    return None
