"""`diff(..., grad=True)`: models that are equivalent forwards must be so backwards too."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import evolve

from irtest.arrays.samples import read_samples
from irtest.base.errors import CannotRun, Error, RunError
from irtest.compare.models import Compared
from irtest.compare.options import Options
from irtest.compare.problem import Problem, prepare
from irtest.compare.proof.interface import Matching, match
from irtest.compare.proof.miter import build_miter, inlined
from irtest.compare.proof.random_streams import align_streams, draws
from irtest.compare.proof.signature import joint_signature
from irtest.compare.report import Culprit, Report
from irtest.compare.rounding.outcomes import Agrees, Blocked, Invalid, Outcome
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.exploration import drawn_trials
from irtest.frontends import frontend_of_source
from irtest.gradients.compare.judge import GradientJudge, GradientOutcome
from irtest.gradients.compare.sides import GradientSide
from irtest.ir import types
from irtest.ir.dtypes import is_float
from irtest.ir.expr import Function, Module
from irtest.ir.signatures import entry, output_names, tensor_type
from irtest.ir.structure import structural_equal

_SEVERITY = ("equivalent", "inconclusive", "different")


def compare_gradients(sources: tuple[Any, Any], compared: Compared, options: Options) -> Report:
    """`sources` are the models as the user gave them."""
    forward, a, b, pairs = compared
    if b is None:
        return _undecided(forward, "b is a callable or a recording, which has no gradient")
    reports = []
    with np.errstate(all="ignore"):
        for fa, fb in pairs:
            own = options if len(pairs) == 1 else _fitted(options, fa)
            report = _Comparison(sources, match(a, fa, b, fb, own), fa, forward, own).report()
            if len(pairs) > 1 and report.verdict != "equivalent":
                report = evolve(report, reason=f"in {fa.name}, {report.reason}")
            reports.append(report)
    return max(reports, key=lambda r: (_SEVERITY.index(r.verdict), r.evidence == "tested"))


def _fitted(options: Options, function: Function) -> Options:
    """Of several functions, each takes the samples and the dims that it can."""
    symbols = types.symbol_sites(param.type for param in function.params)
    fitted = evolve(options, dims={k: v for k, v in options.dims.items() if k in symbols})
    try:
        read_samples(options.inputs, function)
    except Error:
        return evolve(fitted, inputs=None)
    return fitted


def _undecided(forward: Report, why: str, **fields: Any) -> Report:
    reason = f"the outputs agree, but the gradients could not be compared: {why}"
    return evolve(forward, verdict="inconclusive", evidence=None, reason=reason, **fields)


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
        self.matching = evolve(matching, a=a, b=align_streams(a, b))
        self.sources, self.declared = sources, declared
        self.forward, self.options = forward, options
        self.frontends = [frontend_of_source(x, options.example_inputs) for x in sources]
        self.meter = Meter()
        self.notes = list(forward.notes)
        self.names = [p.name for p in entry(a).params if is_float(tensor_type(p).dtype)]
        self.weights = self._shared_weights()
        self.names += self.weights

    def report(self) -> Report:
        a = entry(self.matching.a)
        if not self.names or not any(is_float(y.dtype) for y in types.leaves(a.result.type)):
            note = "there are no gradients to compare: no input, or no output, is a float"
            return evolve(self.forward, notes=[*self.notes, note])
        if "tensorflow" in self.frontends and (why := self._tensorflow_overrides()):
            return _undecided(self.forward, why)
        if "torch" in self.frontends and draws(a):
            return _undecided(self.forward, "autograd cannot draw the same random numbers")
        problem = prepare(self.matching, self.options, align=False)
        sides = self._side(0, problem), self._side(1, problem)
        for label, side in zip("ab", sides, strict=True):
            if side.obstacle is not None and not side.by_autograd:
                listed = (
                    f"{op} at {places[0]} has no gradient ({reason})"
                    for (op, reason), places in side.obstacle.obstacles.items()
                )
                return _undecided(self.forward, f"in {label}, {'; '.join(listed)}")
        if self.options.runtime != "numpy":
            self.notes.append(
                f"the gradient of b is that of its graph, not {self.options.runtime}'s"
            )
        if self._are_the_same(sides):
            reason = f"{self.forward.reason}; the gradients are the same graph"
            return evolve(self.forward, reason=reason, notes=self.notes)
        return self._tested(problem, sides)

    def _shared_weights(self) -> list[str]:
        if "torch" not in self.frontends:
            return []
        from irtest.gradients.compare.autograd import have_same_parameters, parameters_of

        names = list(parameters_of(self.sources[0]))
        if names and not have_same_parameters(*self.sources):
            self.notes.append(
                "the parameters are not the same, so their gradients are not compared"
            )
            return []
        return names

    def _tensorflow_overrides(self) -> str | None:
        from irtest.gradients.compare.overrides import overriding_ops

        for label, source, frontend in zip("ab", self.sources, self.frontends, strict=True):
            examples = self.options.example_inputs
            if frontend == "tensorflow" and (found := overriding_ops(source, examples)):
                return f"{label} sets gradients of its own ({found}), which the IR does not keep"
        return None

    def _side(self, which: int, problem: Problem) -> GradientSide:
        matching = self.matching
        module = (matching.a, matching.b)[which]
        if self.frontends[which] != "torch":
            return GradientSide(module, self.meter)
        from irtest.gradients.compare.autograd import AutogradSide

        inputs: Sequence[int] = matching.b_inputs
        outputs: Sequence[int] = matching.b_outputs
        if which == 0:
            inputs = range(len(self.declared.params))
            outputs = [output_names(self.declared).index(name) for name in matching.outputs]
        self.notes.append(f"the gradient of {'ab'[which]} is that of PyTorch's autograd")
        source, examples = self.sources[which], self.options.example_inputs
        return AutogradSide(module, self.meter, source, examples, inputs, outputs, self.weights)

    def _are_the_same(self, sides: tuple[GradientSide, GradientSide]) -> bool:
        a, b = (side.backward for side in sides)
        if a is None or b is None or any(side.by_autograd for side in sides):
            return False
        if structural_equal(a, b):
            return True
        if self.forward.evidence == "tested":
            return False
        return build_miter(a, b, joint_signature(entry(a), entry(b), self.options)).proved

    def _tested(self, problem: Problem, sides: tuple[GradientSide, GradientSide]) -> Report:
        valid, trouble, blocked = 0, "", ""
        finite, b_is_more_finite = [0.0] * len(self.names), False
        for trial, seen, outcome in self._trials(problem, sides):
            if isinstance(outcome, Blocked):
                blocked = blocked or outcome.reason
            if seen is None:
                trouble = trouble or getattr(outcome, "reason", "")
                continue
            valid += any(seen.finite)
            if seen.gap is not None:
                return self._difference(problem, sides[1], trial, seen, max(valid, 1))
            finite = list(map(max, finite, seen.finite))
            b_is_more_finite |= seen.b_is_more_finite
        if blocked or not valid:
            why = blocked or trouble or "that of a was finite on no trial; try --inputs or --range"
            return _undecided(self.forward, why, notes=self.notes)
        for name, share in zip(self.names, finite, strict=True):
            if not share:
                why = f"in a, that of {name} was finite on no trial; try --inputs or --range"
                return _undecided(self.forward, why, notes=self.notes)
        if b_is_more_finite:
            self.notes.append(
                "on some inputs the gradient of a is not finite and that of b is; "
                "--nonfinite would count that as a difference"
            )
        reason = f"tested, the outputs agree, and so do the gradients on {valid} trial"
        return evolve(
            self.forward, evidence="tested", reason=reason + "s" * (valid > 1), notes=self.notes
        )

    def _trials(
        self, problem: Problem, sides: tuple[GradientSide, GradientSide]
    ) -> Iterator[tuple[Trial, GradientOutcome | None, Outcome]]:
        ranges = {
            problem.params.index(param): ends for param, ends in problem.setting.ranges.items()
        }
        seen: GradientOutcome | None = None

        def attempt(trial: Trial) -> Outcome:
            nonlocal seen
            seen = None
            if trial.near_float_limits or not problem.space.admits(trial.sizes):
                # Near the ends of the float range, which formula overflows is a matter of luck.
                return Invalid("")
            try:
                judge = GradientJudge(
                    sides,
                    trial,
                    self.names,
                    ranges,
                    self.options,
                    len(problem.graph.bindings) > 128,
                )
                seen = judge.seen()
            except (RunError, CannotRun) as error:
                return (
                    Blocked(str(error), "a")
                    if isinstance(error, CannotRun)
                    else Invalid(str(error))
                )
            return Agrees(
                finite=tuple(share if judge.all_finite else share / 2 for share in seen.finite)
            )

        trials: Iterator[tuple[Trial, Outcome]] = ((t, attempt(t)) for t in problem.samples)
        if problem.generates:
            limited = drawn_trials(
                problem.planner(),
                attempt,
                self.meter,
                problem.budgets.gradients,
                self.options.trials,
                self.options.lossy,
                "gradients",
            )
            trials = itertools.chain(trials, limited)
        return ((trial, seen, outcome) for trial, outcome in trials)

    def _difference(
        self, problem: Problem, b: GradientSide, trial: Trial, seen: GradientOutcome, number: int
    ) -> Report:
        assert seen.gap is not None
        where = f"on ordinary input, trial {number}"
        if trial.given:
            where = "on the given input"
        elif not trial.ordinary:
            where = f"on extreme input ({trial.kind}), trial {number}"
        culprit = None
        if seen.gap.problem == "nonfinite" and b.backward is not None:
            names = b.first_nonfinite(trial.arrays, seen.cotangents)
            culprit = Culprit([], names) if names else None
        return evolve(
            self.forward,
            verdict="different",
            evidence="witness",
            reason=f"the outputs agree, but the gradients differ {where}",
            witness={p.name: x for p, x in zip(problem.params, trial.arrays, strict=True)},
            gaps=[seen.gap],
            culprit=culprit,
            notes=[*self.notes, "the gradients are those of a random projection of the outputs"],
            assumed=[],
            lossy=None,
        )
