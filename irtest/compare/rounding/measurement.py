"""Rounding or fault? The tolerance is measured, per element, by Monte Carlo arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import define

from irtest.base.errors import RunError
from irtest.compare.proof.graph import Pair
from irtest.compare.report import Problem
from irtest.compare.rounding.distances import Discrepancy, distance, is_finite, largest
from irtest.compare.rounding.mismatches import Mismatch, Outputs
from irtest.compare.rounding.noise import (
    ACCURACY_ULPS,
    VALUE_ULPS,
    AccuracyNoise,
    ValueNoise,
    ulps_on,
)
from irtest.compare.rounding.oracle import (
    Oracle,
    RangeTrackingOracle,
    RoundedOnce,
    WeightCache,
    grid_of,
    is_float_array,
    widened,
)
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.rounding.runtime_noise import LoopNoise
from irtest.compare.rounding.spread import Spread, widen_until
from irtest.ir import Body
from irtest.ir.dtypes import Array, holds_floats, name_of
from irtest.ir.op import Value
from irtest.ir.walk import constants_in
from irtest.ops.evaluator import Evaluator

MOST_RUNS = 30
# The sine of a huge number is random under jitter, so a rare outcome takes many runs to recur.
_RUNS_IF_CHAOTIC = 600
# On a costly pair, a gap this many times the largest noise ends the jittered runs early.
_DWARFS = 3
_COSTLY_RUN = 25_000
_RUNS_IF_SMOOTH, _RUNS_IF_STEPPED = 4, 10

Noise = Callable[[Meter, Oracle, Pair, int], Evaluator]


class Abstention(Exception):
    """The judge can say nothing of this trial, so it does not count as a valid one."""


class Weighed(NamedTuple):
    """The gaps of one output, beside what rounding explains."""

    item: Mismatch
    gaps: Array
    allowed: Array
    exceeds: Array


@define(eq=False, slots=False)
class Measurement:
    """One trial on which `a` has run, and the wider runs that it takes to judge `b` there."""

    pair: Pair
    meter: Meter
    cache: WeightCache
    trial: Trial
    inputs: Outputs
    a: Outputs
    nonfinite: bool = False

    def __attrs_post_init__(self) -> None:
        self.oracle_a = RangeTrackingOracle(self.meter, self.cache)
        self.oracle_b = Oracle(self.meter, self.cache)
        self.most_runs, self.costly = MOST_RUNS, False
        self.excused: list[Weighed] = []
        """The gaps in value that have passed for rounding."""

    def run(self, evaluator: Evaluator, body: Body) -> Outputs | None:
        try:
            return widened(evaluator.run(body, self.inputs, self.trial.sizes))
        except RunError:
            return None

    @cached_property
    def exact_a(self) -> Outputs | None:
        before = self.meter.spent
        outputs = self.run(self.oracle_a, self.pair.a)
        self.costly = self.meter.spent - before > _COSTLY_RUN
        if self.oracle_a.chaotic and not self.costly and self.most_runs == MOST_RUNS:
            self.most_runs = _RUNS_IF_CHAOTIC
        return outputs

    @cached_property
    def exact_b(self) -> Outputs | None:
        return self.run(self.oracle_b, self.pair.b)

    @property
    def is_near_overflow(self) -> bool:
        """Whether numbers are so near the ends of their range that any reordering may overflow."""
        return self.trial.near_float_limits or self.oracle_a.near_overflow

    @property
    def has_overflowed(self) -> bool:
        """Whether `a` has infinities that are no mask's, so that a finite `b` is more accurate."""

        def any_infinite(values: Iterable[Value]) -> bool:
            return any(is_float_array(x) and np.isinf(x).any() for x in values)

        constants = (x.data for x in constants_in(self.pair.a.bindings))
        if not any_infinite(self.a) or any_infinite((*self.inputs, *constants)):
            return False
        return self.exact_a is not None and (self.oracle_a.near_overflow or self.oracle_a.saturated)

    @property
    def is_beyond_judging(self) -> bool:
        """Only extreme inputs of our own making are let go for being near overflow."""
        return self.is_near_overflow and not self.trial.ordinary

    @property
    def excused_little(self) -> bool:
        floats = (x for x in self.inputs if is_float_array(x))
        floor = ACCURACY_ULPS * 2.0**-23 * max(map(largest, floats), default=0)
        return all(x.item.is_slight(x.gaps, floor) for x in self.excused)

    def _jittered(self, run: int) -> tuple[Outputs | None, Outputs | None]:
        return (
            self.run(ValueNoise(self.meter, self.oracle_a, self.pair, run), self.pair.a),
            self.run(ValueNoise(self.meter, self.oracle_b, self.pair, ~run), self.pair.b),
        )

    def unless_rounding(self, found: Discrepancy) -> Discrepancy:
        """A failure or another shape counts, unless a last bit decides an index or a count."""

        def agree(a: Outputs | None, b: Outputs | None) -> bool:
            if a is None or b is None:
                return a is None
            return all(np.shape(p) == np.shape(q) for p, q in zip(a, b, strict=True))

        # What sizes alone decide is the same on every input, and so is no matter of chance.
        if found.problem == "dtype" or self.pair.graph.sized.issuperset(self.pair.steps):
            return found
        if agree(self.exact_a, self.exact_b):
            raise Abstention("rounding decides an index or a size")
        for a, b in map(self._jittered, range(_RUNS_IF_STEPPED)):
            if agree(a, b) or not (self.trial.ordinary or agree(a, self.exact_a)):
                raise Abstention("rounding decides an index or a size")
        return found

    def against_oracle_of_b(self, apart: Sequence[Mismatch]) -> Discrepancy | None:
        for item in apart:
            # Where `a` is integer arithmetic, nothing that `b` rounds is an excuse.
            if self.pair.exact_outputs[item.output] or self.pair.differs_in_bits:
                return item.discrepancy("values", item.gap > 0, np.zeros(len(item.gap)))
        if self.pair.has_own_opaque and self.trial.near_float_limits and not self.trial.ordinary:
            raise Abstention("what overflows inside an opaque call cannot be seen")
        a, b = self.exact_a, self.exact_b
        hides_overflow = self.pair.has_own_opaque and self.oracle_a.cast_overflowed
        is_finite_in_b = all(is_finite(item.b).all() for item in apart)
        if hides_overflow and not (self.trial.ordinary or is_finite_in_b):
            raise Abstention("a overflows too, and an opaque call may spread that further")
        is_flat = self.oracle_a.overflowed or (self.oracle_a.saturated and not self.trial.ordinary)
        if is_flat and self.pair.chooses:
            apart = [item for item in apart if holds_floats(item.dtype)]
        picked = [(item, item.pick(a), item.pick(b)) for item in apart]
        exact = [(item, p, q) for item, p, q in picked if p is not None and q is not None]
        # The noise of a narrower `b` is large, and it takes many runs to find a value beyond it.
        if self.pair.b_is_narrower:
            found = self._accuracy(exact) or self._values(exact)
        else:
            found = self._values(exact) or self._accuracy(exact)
        if found is None and len(exact) < len(picked):
            raise Abstention("rounding decides the shape of an output")
        return found

    def against_spread_of_a(self, apart: Sequence[Mismatch], noise: Noise) -> Discrepancy | None:
        """For a `b` with no oracle: its outputs must lie where a sound way to compute `a` could."""
        exact = [(item, a) for item in apart if (a := item.pick(self.exact_a)) is not None]
        if self.is_beyond_judging:
            raise Abstention("the values are too near overflow to be judged")
        errors = [_shared_gap(item, a, item.b) for item, a in exact]
        # Fast algorithms err by an ulp or two of the scale also on small elements.
        for (item, _), error in zip(exact, errors, strict=True):
            error[error <= VALUE_ULPS * item.scale_ulp] = 0
        self.excused = self.beyond_spread(noise, exact, errors)
        found = _worst("values", self.excused)
        if found is None and len(exact) < len(apart):
            raise Abstention("rounding decides the shape of an output")
        return found

    def _weigh(
        self,
        spreads: Sequence[Spread],
        run: Callable[[int], Sequence[Array | None]],
        weigh: Callable[[], list[Weighed]],
    ) -> list[Weighed]:
        """Jitter until rounding has explained every gap, or more runs could hardly do so."""
        smooth = self.trial.ordinary and not self.pair.steps
        least = _RUNS_IF_SMOOTH if smooth else _RUNS_IF_STEPPED

        def enough(runs: int) -> bool:
            left = [x for x in weigh() if x.exceeds.any()]
            dwarfing = (x.gaps.max() > _DWARFS * x.allowed.max() for x in left)
            return not left or (self.costly and runs >= least and any(dwarfing))

        widen_until(spreads, run, enough, self.most_runs)
        if any(spread.failed > 3 * spread.runs for spread in spreads):
            raise Abstention("rounding decides the shape of an output")
        found = weigh()
        for at, spread in enumerate(spreads):
            found[at % len(found)].exceeds[spread.unmeasured] = False
        return found

    def _values(self, exact: list[tuple[Mismatch, Array, Array]]) -> Discrepancy | None:
        """A difference beyond the noise of both sides, in the oracle and as declared."""
        items = [item for item, _, _ in exact]
        gaps = [_shared_gap(item, a, b) for item, a, b in exact]
        of_a = [Spread(a, self.pair.chooses) for _, a, _ in exact]
        of_b = [Spread(b, self.pair.chooses) for _, _, b in exact]

        def run(number: int) -> list[Array | None]:
            return [item.pick(side) for side in self._jittered(number) for item in items]

        def weigh() -> list[Weighed]:
            found = []
            for item, gap, p, q in zip(items, gaps, of_a, of_b, strict=True):
                allowed = p.allowance(gap) + q.allowance(gap) + VALUE_ULPS * item.ulp
                found.append(Weighed(item, gap, allowed, gap > allowed))
            return found

        self.excused = self._weigh([*of_a, *of_b], run, weigh)
        if self.pair.has_own_opaque or self.trial.near_float_limits:
            # Rounding is in the oracle too: an opaque call's own, or that of exp(1e-25) to 1.
            left = [np.where(x.exceeds, x.gaps, 0) for x in self.excused]
            wider = self.beyond_spread(LoopNoise, [(item, a) for item, a, _ in exact], left)
            for x, y in zip(self.excused, wider, strict=True):
                np.maximum(x.allowed, y.allowed, out=x.allowed, where=x.exceeds)
                x.exceeds[:] = y.exceeds
        return _worst("values", self.excused)

    def _accuracy(self, exact: list[tuple[Mismatch, Array, Array]]) -> Discrepancy | None:
        """An error of `b` against its own oracle that no reasonable way of computing `a` has."""
        if self.is_beyond_judging:
            return None
        errors = []
        for item, _, b in exact:
            error = np.where(is_finite(b), np.minimum(item.gap, distance(item.b, b)), 0)
            # Fast algorithms, such as Winograd's, err by ulps of the scale on every element.
            errors.append(np.where(error > _accuracy_ulps(item) * item.scale_ulp, error, 0))
        found = self.beyond_spread(AccuracyNoise, [(item, a) for item, a, _ in exact], errors)
        if any(x.exceeds.any() for x in found):
            # The order within one sum belongs to the runtime, not to the graph.
            best = self.run(RoundedOnce(self.meter, self.cache), self.pair.b)
            for (item, _, b), x in zip(exact, found, strict=True):
                x.exceeds[item.deviation(best, b) <= x.allowed] = False
        return _worst("accuracy", found)

    def beyond_spread(
        self, noise: Noise, exact: Sequence[tuple[Mismatch, Array]], errors: Sequence[Array]
    ) -> list[Weighed]:
        """`errors` beside those that `a` could have."""
        own = [item.deviation(self.a, a) for item, a in exact]
        spreads = [Spread(a) for _, a in exact]

        def run(number: int) -> list[Array | None]:
            moved = self.run(noise(self.meter, self.oracle_a, self.pair, number), self.pair.a)
            return [item.pick(moved) for item, _ in exact]

        def weigh_one(item: Mismatch, error: Array, mistake: Array, spread: Spread) -> Weighed:
            of_a = spread.allowance(error) + mistake
            allowed = 2 * (of_a + _accuracy_ulps(item) * item.ulp)
            exceeds = (error > allowed) & (is_finite(item.a) | self.nonfinite)
            if spread.centre.dtype.kind == "f":
                # An overflow is past any bound, so it counts only where `a` is accurate.
                accurate = of_a <= np.maximum(np.abs(spread.centre), item.typical) / 4
                exceeds &= np.isfinite(error) | (accurate & (not self.is_near_overflow))
            return Weighed(item, error, allowed, exceeds)

        items = [item for item, _ in exact]
        return self._weigh(spreads, run, lambda: list(map(weigh_one, items, errors, own, spreads)))


def _accuracy_ulps(item: Mismatch) -> float:
    return ulps_on(grid_of(name_of(item.dtype)), ACCURACY_ULPS)


def _shared_gap(item: Mismatch, exact_a: Array, b: Array) -> Array:
    """The gap that shows both as declared and against the oracle of `a`."""
    gap = np.minimum(item.gap, distance(exact_a, b))
    return np.where(is_finite(exact_a) == is_finite(item.a), gap, 0)


def _worst(problem: Problem, found: Sequence[Weighed]) -> Discrepancy | None:
    """Of the outputs with a gap beyond rounding, the one where it is largest for its size."""

    def weight(x: Weighed) -> float:
        size = x.item.typical if holds_floats(x.item.dtype) else 0
        return float(x.gaps[x.exceeds].max()) / size if size else np.inf

    worst = max((x for x in found if x.exceeds.any()), key=weight, default=None)
    return worst and worst.item.discrepancy(problem, worst.exceeds, worst.allowed)
