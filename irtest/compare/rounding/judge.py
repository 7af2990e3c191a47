"""Rounding or fault? The tolerance is measured, per element, by Monte Carlo arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from irtest.base.errors import CannotRun, RunError
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.distances import (
    Discrepancy,
    Outcome,
    distance,
    finite_share,
    first_mismatch,
    is_finite,
)
from irtest.compare.rounding.mismatches import Mismatch, Outputs, mismatches
from irtest.compare.rounding.noise import (
    ACCURACY_ULPS,
    VALUE_ULPS,
    AccuracyNoise,
    LoopNoise,
    ValueNoise,
)
from irtest.compare.rounding.oracle import (
    Oracle,
    RangeTrackingOracle,
    RoundedOnce,
    WeightCache,
    widened,
)
from irtest.compare.rounding.runs import Meter, PlainRun, Trial
from irtest.ir import walk
from irtest.ir.dtypes import Array, holds_floats, is_float
from irtest.ir.expr import Body, Call, Var
from irtest.ir.op import Role
from irtest.ir.types import leaves
from irtest.ops.evaluator import Evaluator

MAX_RUNS = 30
_RUNS_IF_CHAOTIC = 600

# On a costly pair, a gap this many times the largest noise ends the jittered runs early.
_DWARFS = 3
_COSTLY_RUN = 25_000
_RUNS_IF_SMOOTH, _RUNS_IF_STEPPED = 4, 10
_STEPS = ("floor", "ceil", "rint", "sign", "mod", "fmod", "floor_divide")


class Abstention(Exception):
    """The judge can say nothing of this trial, so it does not count as a valid one."""


class Judge:
    """Judges trials on one pair."""

    def __init__(
        self, pair: Pair, meter: Meter, nonfinite: bool = False, max_runs: int = MAX_RUNS
    ) -> None:
        self.pair, self.meter, self.nonfinite, self.max_runs = pair, meter, nonfinite, max_runs
        self.taken: set[Body] = set()
        """The branches that valid trials have taken."""
        self.inner = False
        """Whether the results go on into other ops, to which an infinity is a value like any."""
        self.cache = WeightCache()
        self.last_cost = 0.0
        """The work that the latest full judgement took."""

    def __call__(self, trial: Trial) -> Outcome:
        before = self.meter.spent
        outcome = self.judge(trial, lambda a, b: True)
        self.last_cost = self.meter.spent - before
        return outcome

    def judge(
        self,
        trial: Trial,
        worth_measuring: Callable[[Outputs, Outputs], bool],
    ) -> Outcome:
        """`worth_measuring` sees the declared outputs, and may spare the oracle."""
        taken: set[Body] = set()
        strict = PlainRun(self.meter, taken, strict=True)
        try:
            inputs = strict.run(self.pair.prefix, trial.arrays, trial.sizes)
            a = strict.run(self.pair.a, inputs, trial.sizes)
        except (RunError, CannotRun) as error:
            # A branch in which `a` refuses its inputs has been exercised as far as it can be.
            at = error.at if isinstance(error, RunError) else None
            self.taken.update(body for body in taken if any(x.var is at for x in body.bindings))
            return Outcome(reason=str(error), blocked=isinstance(error, CannotRun))
        finite = tuple(finite_share(value, self.nonfinite) for value in a)
        if not any(finite):
            return Outcome(finite, reason="a gave nothing but NaN and infinities")
        try:
            with np.errstate(all="ignore"):
                case = Measurement(self, trial, inputs, a)
                finding = self.against_b(case, taken, worth_measuring)
        except CannotRun as error:
            return Outcome(reason=str(error), blocked=True, a_ran=True)
        except Abstention as error:
            return Outcome(reason=str(error))
        self.taken |= taken
        return Outcome(finite, finding)

    def against_b(
        self,
        case: Measurement,
        taken: set[Body],
        worth_measuring: Callable[[Outputs, Outputs], bool],
    ) -> Discrepancy | None:
        try:
            b = PlainRun(self.meter, taken).run(self.pair.b, case.inputs, case.trial.sizes)
        except RunError as error:
            return case.unless_rounding(Discrepancy(0, "fails", message=str(error)))
        if mismatch := first_mismatch(case.a, b):
            return case.unless_rounding(mismatch)
        apart = (
            mismatches(case.a, b, self.nonfinite, self.inner) if worth_measuring(case.a, b) else []
        )
        return case.measure(apart) if apart else None


class Measurement:
    """One trial whose declared runs disagree."""

    def __init__(self, judge: Judge, trial: Trial, inputs: Outputs, a: Outputs) -> None:
        self.judge, self.pair, self.meter = judge, judge.pair, judge.meter
        self.trial, self.inputs, self.a = trial, inputs, a
        self.oracle_a = RangeTrackingOracle(judge.meter, judge.cache)
        self.oracle_b = Oracle(judge.meter, judge.cache)
        self.costly = False

    def run_oracle_of_a(self) -> Outputs | None:
        before = self.meter.spent
        outputs = self.run(self.oracle_a, self.pair.a)
        self.costly = self.meter.spent - before > _COSTLY_RUN
        return outputs

    @property
    def is_at_the_edge(self) -> bool:
        """Whether numbers are so near the ends of their range that any reordering may overflow."""
        return self.trial.near_float_limits or self.oracle_a.near_overflow

    @property
    def is_beyond_judging(self) -> bool:
        """Only extreme inputs of our own making are let go for being at the edge."""
        return self.is_at_the_edge and not self.trial.ordinary

    @property
    def _most_runs(self) -> int:
        """In chaos each run is a fresh draw, and a rare outcome needs many to come up again."""
        patient = self.oracle_a.chaotic and not self.costly and self.judge.max_runs == MAX_RUNS
        return _RUNS_IF_CHAOTIC if patient else self.judge.max_runs

    def run(self, evaluator: Evaluator, body: Body) -> Outputs | None:
        try:
            return widened(evaluator.run(body, self.inputs, self.trial.sizes))
        except RunError:
            return None

    def _jittered(self) -> Iterator[tuple[Outputs | None, Outputs | None]]:
        for run in count():
            yield (
                self.run(ValueNoise(self.meter, self.oracle_a, self.pair, run), self.pair.a),
                self.run(ValueNoise(self.meter, self.oracle_b, self.pair, ~run), self.pair.b),
            )

    def unless_rounding(self, finding: Discrepancy) -> Discrepancy | None:
        """A failure or another shape counts, unless a last bit decides an index or a count."""
        if finding.problem == "dtype" or not _has_steps(self.pair):
            return finding

        def agree(a: Outputs | None, b: Outputs | None) -> bool:
            if a is None or b is None:
                return a is None
            return all(np.shape(p) == np.shape(q) for p, q in zip(a, b, strict=True))

        if agree(self.run(self.oracle_a, self.pair.a), self.run(self.oracle_b, self.pair.b)):
            return None
        runs = zip(range(_RUNS_IF_STEPPED), self._jittered(), strict=False)
        return None if any(agree(a, b) for _, (a, b) in runs) else finding

    def measure(self, apart: list[Mismatch]) -> Discrepancy | None:
        for item in apart:
            # Where `a` is integer arithmetic, nothing that `b` rounds is an excuse.
            if self.pair.exact_outputs[item.output]:
                return item.finding("values", item.gap > 0, np.zeros(len(item.gap)))
        a, b = self.run_oracle_of_a(), self.run(self.oracle_b, self.pair.b)
        if self.oracle_a.saturated and not self.trial.ordinary:
            apart = [item for item in apart if holds_floats(item.dtype)]
        exact = [
            (item, in_a, in_b)
            for item in apart
            if (in_a := item.pick(a)) is not None and (in_b := item.pick(b)) is not None
        ]
        # The noise of a narrower `b` is large, and it takes many runs to find a value beyond it.
        steps = (self._values, self._accuracy)[:: -1 if self.pair.b_is_narrower else 1]
        return self.unless_unmeasured(steps[0](exact) or steps[1](exact), apart)

    def unless_unmeasured(
        self, finding: Discrepancy | None, apart: list[Mismatch]
    ) -> Discrepancy | None:
        """Abstain where too few of the wider runs had the declared shapes to measure anything."""
        needed = (item for item in apart if finding is None or item.output == finding.output)
        if any(item.lost > 3 * item.measured for item in needed):
            raise Abstention("rounding decides the shape of an output")
        return finding

    def _enough(self, run: int, gaps: list[Array], noise: list[Array]) -> bool:
        """Whether more runs could hardly explain the gap."""
        smooth = self.trial.ordinary and not _has_steps(self.pair)
        if not self.costly or run + 1 < (_RUNS_IF_SMOOTH if smooth else _RUNS_IF_STEPPED):
            return False
        return any(
            gap.max() > _DWARFS * moved.max() for gap, moved in zip(gaps, noise, strict=True)
        )

    def _values(self, exact: list[tuple[Mismatch, Array, Array]]) -> Discrepancy | None:
        """A difference beyond the noise of both sides, in the oracle and as declared."""
        gaps = []
        for item, a, b in exact:
            gap = np.minimum(item.gap, distance(a, b))
            gaps.append(np.where(is_finite(a) == is_finite(item.a), gap, 0))
        noise_a = [np.zeros(len(gap)) for gap in gaps]
        noise_b = [np.zeros(len(gap)) for gap in gaps]
        allowed = [VALUE_ULPS * item.ulp for item, _, _ in exact]
        runs = self._jittered()
        for run in range(self._most_runs):
            if not any((gap > limit).any() for gap, limit in zip(gaps, allowed, strict=True)):
                return None
            moved_a, moved_b = next(runs)
            for at, (item, a, b) in enumerate(exact):
                noise_a[at] = np.maximum(noise_a[at], item.deviation(moved_a, a))
                noise_b[at] = np.maximum(noise_b[at], item.deviation(moved_b, b))
                allowed[at] = noise_a[at] + noise_b[at] + VALUE_ULPS * item.ulp
            if self._enough(run, gaps, allowed):
                break
        for (item, a, _), gap, limit in zip(exact, gaps, allowed, strict=True):
            exceeds = gap > limit
            if exceeds.any() and (self.pair.has_own_opaque or self.trial.near_float_limits):
                # Rounding is in the oracle too: an opaque call's own, or that of exp(1e-25) to 1.
                spread = self.beyond_spread(LoopNoise, [(item, a)], [np.where(exceeds, gap, 0)])
                exceeds = spread[0][0] if spread else exceeds & False
            if exceeds.any():
                return item.finding("values", exceeds, limit)
        return None

    def _accuracy(self, exact: list[tuple[Mismatch, Array, Array]]) -> Discrepancy | None:
        """An error of `b` against its own oracle that no reasonable way of computing `a` has."""
        if self.is_beyond_judging:
            return None
        errors = [
            np.where(is_finite(b), np.minimum(item.gap, distance(item.b, b)), 0)
            for item, _, b in exact
        ]
        spreads = self.beyond_spread(AccuracyNoise, [(item, a) for item, a, _ in exact], errors)
        if spreads is None:
            return None
        # The order within one sum belongs to the runtime, not to the graph.
        best = self.run(RoundedOnce(self.meter, self.judge.cache), self.pair.b)
        for (item, _, b), (exceeds, allowed) in zip(exact, spreads, strict=True):
            exceeds &= item.deviation(best, b) > allowed
            if exceeds.any():
                return item.finding("accuracy", exceeds, allowed)
        return None

    def beyond_spread(
        self,
        noise: Callable[[Meter, Oracle, Pair, int], Evaluator],
        exact: list[tuple[Mismatch, Array]],
        errors: list[Array],
    ) -> list[tuple[Array, Array]] | None:
        """For each output, which `errors` exceed what `a` could have, and that bound."""
        own = [item.deviation(self.a, a) for item, a in exact]
        spreads = [np.zeros(len(error)) for error in errors]
        run = 0
        while True:
            found = []
            for (item, a), error, mistake, spread in zip(exact, errors, own, spreads, strict=True):
                allowed = 2 * (spread + ACCURACY_ULPS * item.ulp + mistake)
                # An overflow is past any bound, so it counts only where `a` is accurate.
                accurate = (
                    spread + mistake <= np.maximum(np.abs(a), item.typical) / 4
                    if a.dtype.kind == "f"
                    else True
                )
                counts = is_finite(item.a) | self.judge.nonfinite
                found.append(
                    (
                        (error > allowed)
                        & (np.isfinite(error) | (accurate & (not self.is_at_the_edge)))
                        & counts,
                        allowed,
                    )
                )
            if not any(exceeds.any() for exceeds, _ in found):
                return None
            if run == self._most_runs or self._enough(
                run - 1, errors, [limit for _, limit in found]
            ):
                return found
            moved = self.run(noise(self.meter, self.oracle_a, self.pair, run), self.pair.a)
            for at, (item, a) in enumerate(exact):
                spreads[at] = np.maximum(spreads[at], item.deviation(moved, a))
            run += 1


def _has_steps(pair: Pair) -> bool:
    """Whether some op turns a last bit of a computed float into a jump."""
    rounded: set[Var] = set()
    for binding in walk.all_bindings((*pair.a.bindings, *pair.b.bindings)):
        expr, var = binding.value, binding.var
        reads_rounded = not rounded.isdisjoint(walk.free_vars(expr))
        gives_floats = all(is_float(leaf.dtype) for leaf in leaves(var.type))
        if not isinstance(expr, Call):
            if reads_rounded or walk.bodies_of(expr):
                rounded.add(var)
            continue
        harmless = expr.op.name in ("shape_of", "isnan", "isinf")
        jumps = not gives_floats or expr.op.name in _STEPS or expr.op.role is Role.CONVERTS
        if reads_rounded and jumps and not harmless:
            return True
        if gives_floats and (
            reads_rounded or expr.op.role not in (Role.MOVES, Role.EXACT, Role.CONVERTS)
        ):
            rounded.add(var)
    return False
