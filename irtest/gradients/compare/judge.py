"""Judges the gradients of both sides on one input: rounding, a convention at a kink, or a fault?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from attrs import evolve, field, frozen

from irtest.base.errors import CannotRun, RunError
from irtest.base.wording import listed
from irtest.compare.problem import Problem
from irtest.compare.report import Gap
from irtest.compare.report import Problem as Kind
from irtest.compare.rounding.distances import Discrepancy, describe, finite_share
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.mismatches import Mismatch
from irtest.compare.rounding.noise import ulps_on
from irtest.compare.rounding.oracle import grid_of, is_float_array
from irtest.compare.rounding.outcomes import Agrees, Blocked, Differs, Invalid, Outcome
from irtest.compare.rounding.runs import PlainRun, Trial, Watch
from irtest.compare.rounding.spread import Spread, widen_until
from irtest.compare.rounding.tolerance import Measures
from irtest.gradients.compare.joint import JointGraph
from irtest.gradients.compare.sides import GradientSide
from irtest.gradients.compare.weights import PairedWeights
from irtest.gradients.vectors import joined, largest_finite, norm, parts, typical_size
from irtest.ir.dtypes import Array, name_of

_JITTER_RUNS = 12
_CLOSE_ULPS, _AUTOGRAD_ULPS, _UNTRACED_ULPS = 8, 16, 512
_STRAY_ULPS = 128
_NUDGE = 2.0**-8
# A power of two changes no rounding. Loss scaling reaches the large ones, and depth the small.
_SCALES = (-(2.0**10), 2.0**-10, 2.0**32, -(2.0**-32))
_SCALED_TRIALS = 2


@frozen(eq=False)
class GradientsDiffer(Differs):
    gap: Gap
    scale: float = 1.0
    """That of the cotangent."""
    culprit: list[str] = field(factory=list)


class GradientJudge:
    """`names` are those of `a`'s gradients, which an outcome has in the place of outputs."""

    def __init__(
        self,
        problem: Problem,
        joint: JointGraph,
        sides: tuple[GradientSide, GradientSide],
        weights: PairedWeights,
        names: Sequence[str],
    ) -> None:
        self.problem, self.joint, self.sides = problem, joint, sides
        self.weights, self.names, self.meter = weights, names, sides[0].meter
        self.by_autograd = any(side.autograd for side in sides)
        self.b_is_more_finite = False
        self._forward = Judge(joint.forward, self.meter)
        self._scaled_trials = 0

    def __call__(self, trial: Trial, watch: Watch) -> Outcome:
        if not self.problem.space.admits(trial.sizes):
            return Invalid("a does not run at these sizes")
        if trial.near_float_limits:
            return Invalid("near the ends of the float range, any formula may overflow")
        try:
            return self._judged(trial, watch)
        except RunError as error:
            # Where `a` has no answer, a threshold that it has passed needs no other trial.
            self._forward(trial, watch)
            return Invalid(str(error), error.at)
        except CannotRun as error:
            return Blocked(str(error), "a")

    def outputs(self, trial: Trial) -> list[Array]:
        return list(filter(is_float_array, self._forward.reference(trial)[1]))

    def _judged(self, trial: Trial, watch: Watch) -> Outcome:
        outputs = self.outputs(trial)
        try:
            plain = Projection(self, trial, outputs, 1.0)
        except CannotRun as error:
            source = self.sides[0].autograd
            if trial.given or source is None or source.accepts(trial.arrays):
                raise
            self.joint.show(PlainRun(self.meter, watch), trial, outputs)
            return Invalid(str(error), finite=(0.0,))
        # Where some outputs are NaN, a share of a half turns the planner to the ops' domains.
        shares = [finite_share(y, False) for y in outputs]
        factor = 1.0 if plain.all_finite else 0.5 * any(shares)
        finite = tuple(factor * finite_share(x, False) for x in plain.like)
        if not any(finite):
            self.joint.show(PlainRun(self.meter, watch), trial, plain.cotangents)
            return Invalid("the gradient of a is not finite", finite=finite)
        outcome = plain.outcome(watch)
        # The ops' rules are linear in the cotangent, but a custom backward need not be.
        wanted = trial.given or (trial.ordinary and self._scaled_trials < _SCALED_TRIALS)
        if isinstance(outcome, Agrees) and self.by_autograd and wanted:
            for scale in (x for x in _SCALES if 1 / plain.range < abs(x) < plain.range):
                scaled = Projection(self, trial, outputs, scale).outcome(watch)
                if isinstance(scaled, Differs):
                    return evolve(scaled, finite=finite)
                outcome = evolve(outcome, clears=outcome.clears and scaled.clears)
            self._scaled_trials += outcome.clears
        return evolve(outcome, finite=finite)


@frozen(eq=False)
class _Gradients:
    """Those of both sides at one point, as vectors in the layout of `a`."""

    arrays: Sequence[Array]
    a: Array
    b: Array
    order: Array
    """What brings a vector of `b` into that layout."""

    @cached_property
    def gaps(self) -> Array:
        return _gaps(self.a, self.b)

    @property
    def b_is_less_finite(self) -> bool:
        return bool((np.isfinite(self.a) > np.isfinite(self.b)).any())


def _gaps(p: Array, q: Array) -> Array:
    return np.nan_to_num(np.abs(p - q), posinf=0)


class Projection:
    """One trial under one cotangent. All that is random follows from the seed, so it replays."""

    def __init__(
        self, judge: GradientJudge, trial: Trial, outputs: Sequence[Array], scale: float
    ) -> None:
        self.judge, self.sides, self.options = judge, judge.sides, judge.problem.options
        self.trial, self.outputs, self.scale = trial, outputs, scale
        self._rng = np.random.default_rng(self.options.seed)
        finite = [np.isfinite(y.astype(np.float64)) for y in outputs]
        self.all_finite = all(mask.all() for mask in finite)
        self.cotangents = [
            np.asarray(scale * self._random(0.5, y) * mask, y.dtype)
            for y, mask in zip(outputs, finite, strict=True)
        ]
        self.like = self.sides[0].gradients(trial.arrays, self.cotangents)
        grids = [grid_of(name_of(x.dtype)) for x in (*self.like, *outputs)]
        self.grid = min(grids, key=lambda grid: grid.mantissa_bits)
        self.eps = 2.0**-self.grid.mantissa_bits
        self.range = min(grid.largest for grid in (*grids, *(x.grid for x in self.sides)))
        self._nudge = min(max(_NUDGE, 64 * self.eps), 0.25)

    def _random(self, least: float, like: Array) -> Array:
        return self._rng.uniform(least, 1, like.shape) * self._rng.choice([-1, 1], like.shape)

    def outcome(self, watch: Watch) -> Agrees | Differs:
        """`watch` sees only the points at which the gradients agree closely."""
        arrays = self.trial.arrays
        try:
            here = self.paired(arrays, self.like, self.sides[1].gradients(arrays, self.cotangents))
        except RunError as error:
            detail = f"the gradient of b fails where that of a runs: {error}"
            return GradientsDiffer(Discrepancy(0, "fails"), Gap("gradient", "fails", detail))
        if self.all_finite and self.trial.ordinary and self.scale == 1:
            self.judge.b_is_more_finite |= bool((np.isfinite(here.b) > np.isfinite(here.a)).any())
        if (lost := self._lost_finiteness(here)).any():
            culprit = self.sides[1].first_nonfinite(here.arrays, self.cotangents)
            found = self._differs("nonfinite", here, lost, np.zeros(len(lost)))
            return evolve(found, culprit=culprit)
        outcome, close = self._of_values(here)
        if close and self.judge.weights.tied[0].any() and self.scale == 1:
            outcome = self._after_a_step(close[0]) or outcome
        # Beside outputs that are not finite, a NaN in `b` has not been judged, and shows nothing.
        judged = (x for x in close if self.all_finite or not x.b_is_less_finite)
        for point in judged if watch else ():
            at = evolve(self.trial, arrays=tuple(point.arrays))
            self.judge.joint.show(PlainRun(self.judge.meter, watch), at, self.cotangents)
        return outcome

    def paired(
        self, arrays: Sequence[Array], of_a: Sequence[Array], of_b: Sequence[Array]
    ) -> _Gradients:
        a, b = joined(of_a), joined(of_b)
        order = self.judge.weights.order(a, b)
        return _Gradients(arrays, a, b[order], order)

    @cached_property
    def _shifts(self) -> list[Array]:
        return [self._random(0.25, x) for x in self.trial.arrays]

    def _beside(self, here: _Gradients, distance: float) -> Iterator[_Gradients]:
        """Two opposite points, clear of the trial's kinks. Outside the domain they give NaN."""
        for sign in (1, -1):
            arrays = [
                self._moved(at, x, sign * distance) if is_float_array(x) and x.size else x
                for at, x in enumerate(here.arrays)
            ]
            try:
                yield self.paired(
                    arrays, *(x.gradients(arrays, self.cotangents) for x in self.sides)
                )
            except (RunError, CannotRun):
                yield evolve(here, a=here.a * np.nan, b=here.a * np.nan)

    def _moved(self, position: int, array: Array, distance: float) -> Array:
        x, problem = array.astype(np.float64), self.judge.problem
        scale = np.where(x == 0, typical_size(x), np.abs(x))
        shift = np.nan_to_num(self._shifts[position] * scale * distance, posinf=0, neginf=0)
        low, high = problem.setting.ranges.get(problem.params[position], (-np.inf, np.inf))
        moved = np.where((x + shift < low) | (x + shift > high), x - shift, x + shift)
        return np.asarray(np.clip(moved, low, high), array.dtype)

    def _lost_finiteness(self, here: _Gradients) -> Array:
        """Where `b` is not finite and `a` is, unless that is a convention at a kink."""
        a, b, side = here.a, here.b, self.sides[1]
        lost = ~np.isfinite(b) & (np.abs(a) < self.grid.largest**0.5)
        if self.options.nonfinite:
            lost |= np.isfinite(b) & ~np.isfinite(a)
        # The zero cotangent of an output that is not finite may rightly turn into NaN, and a
        # scaled one may overflow in float16.
        lost &= self.all_finite and self.scale**2 < self.range
        if lost.any() and not self.trial.ordinary and not side.autograd:
            # On extreme input, overflow in the declared dtype alone is the luck of one formula.
            lost &= np.isfinite(side.exact(here.arrays, self.cotangents)) == np.isfinite(b)
        if not lost.any():
            return lost
        p, q = self._beside(here, self._nudge)
        lasts = (np.isfinite(p.a) != np.isfinite(p.b)) & (np.isfinite(q.a) != np.isfinite(q.b))
        if not (lost & lasts).any():
            # A loss at this point alone is a fault only if `a` is smooth here, as sin(x) / x is.
            near_p, near_q = (x.a for x in self._beside(here, self._nudge / 16))
            slack = 1024 * self.eps * np.abs(a)
            lasts = np.abs(near_p - near_q) <= np.abs(p.a - q.a) / 4 + slack
            lasts &= np.abs(near_p - a) <= np.maximum(np.abs(p.a - a), np.abs(q.a - a)) / 4 + slack
        return lost & lasts

    def _of_values(self, here: _Gradients) -> tuple[Agrees | Differs, list[_Gradients]]:
        """A gap is a fault if rounding cannot explain it here, nor on either side of here.

        The points that come with the outcome are those at which no fault could hide.
        """
        if not self.trial.ordinary and not any(side.backward for side in self.sides):
            # With no graph to jitter, nothing tells how far extreme input moves a gradient.
            return Agrees(False), []
        exceeds, allowed = self._beyond_rounding(here, np.ones(len(here.a), bool))
        if not exceeds.any() and self.is_slight(here):
            return Agrees(margin=self._margin(here, allowed)), [here]
        close, is_valid = [], np.zeros_like(exceeds)
        for there in self._beside(here, self._nudge):
            finite = np.isfinite(there.a)
            is_valid |= finite
            close += [there] if finite.any() and self.is_slight(there) else []
            exceeds &= self._beyond_rounding(there, exceeds & finite)[0] | ~finite
        if (exceeds := exceeds & is_valid).any() and not self._kernels_stray():
            kind: Kind = "tolerance" if self.options.lossy else "values"
            return self._differs(kind, here, exceeds, allowed), []
        return Agrees(bool(close)), close

    def _after_a_step(self, point: _Gradients) -> Agrees | Differs | None:
        """Weights with equal values are paired by their gradients, so a swap has to show here.

        Each side trains those weights for one step, and the outputs must still agree.
        """
        weights, before, after = self.judge.weights, [], []
        for at, gradient in enumerate((point.a, point.b[np.argsort(point.order)])):
            source = self.sides[at].autograd
            assert source is not None
            before.append(joined(source.outputs(point.arrays, {})))
            after.append(joined(source.outputs(point.arrays, weights.stepped(at, gradient))))
        if len({len(y) for y in (*before, *after)}) > 1:
            return None
        vectors = after[0] - after[1], after[0] - before[0], before[0] - before[1], before[0]
        gap, effect, usual, size = (norm(x[np.isfinite(x)]) for x in vectors)
        allowed = 16 * usual + 4 * self.eps * size + max(2.0**-10, 4 * self.eps) * effect
        if gap <= allowed:
            return None
        if gap <= 4 * allowed or not self.trial.ordinary or self.options.lossy:
            return Agrees(False)
        detail = (
            "weights with equal values get each other's gradients: a step that moves the "
            f"outputs by {effect:.2g} leaves them {gap:.2g} apart"
        )
        names = listed([weight.name for weight in weights.a[weights.whole :]], 4)
        return GradientsDiffer(
            Discrepancy(0, "values"), Gap(f"gradient of {names}", "values", detail)
        )

    def _kernels_stray(self) -> bool:
        """On extreme input a kernel of PyTorch may lose digits forwards, as the graph does not."""
        sources = [x.autograd for x in self.sides if x.autograd and not self.trial.ordinary]
        y = joined(self.outputs)
        errors = (largest_finite(joined(x.outputs(self.trial.arrays, {})) - y) for x in sources)
        return any(error > _STRAY_ULPS * self.eps * largest_finite(y) for error in errors)

    def _beyond_rounding(self, point: _Gradients, among: Array) -> tuple[Array, Array]:
        """The elements `among` those whose gap is too large, and what is allowed at each."""
        gaps = point.gaps
        close = min(_CLOSE_ULPS * self.eps, 1 / 64) * np.nan_to_num(np.abs(point.a), posinf=0)
        close += _CLOSE_ULPS * self.grid.smallest_normal
        if self.options.lossy:
            return among & (gaps > close) & self._beyond_tolerance(point), close
        fixed = close + self._autograd_floor(point)
        if not (among := among & (gaps > fixed)).any():
            return among, fixed
        given = point.arrays, self.cotangents
        orders = zip(self.sides, (np.arange(len(gaps)), point.order), strict=True)
        graphs = {side: order for side, order in orders if side.backward}
        spreads = [Spread(side.exact(*given)[order]) for side, order in graphs.items()]
        for side, spread in zip(graphs, spreads, strict=True):
            if not side.autograd:
                declared = point.a if side is self.sides[0] else point.b
                fixed = fixed + 2 * _gaps(spread.centre, declared)

        def run(number: int) -> list[Array | None]:
            moved = ((side.jittered(*given, number), order) for side, order in graphs.items())
            return [None if vector is None else vector[order] for vector, order in moved]

        def allowed() -> Array:
            return fixed + 2 * sum(spread.largest for spread in spreads)

        widen_until(spreads, run, lambda _: not (among & (gaps > allowed())).any(), _JITTER_RUNS)
        for spread in spreads:
            among &= ~spread.unmeasured
        return among & (gaps > allowed()), allowed()

    def _beyond_tolerance(self, point: _Gradients) -> Array:
        beyond, measures = np.zeros(len(point.a), bool), Measures(self.options)
        both = np.isfinite(point.a) & np.isfinite(point.b)
        a, b = (parts(np.where(both, x / self.scale, 0), self.like) for x in (point.a, point.b))
        for at, name in enumerate(self.judge.names):
            measures.add(self.trial, at, name, a[at], b[at])
        for _, found in measures.failures:
            parts(beyond, self.like)[found.output].flat[found.where] = True
        return beyond

    def largest(self, vector: Array) -> Array:
        """The size of each gradient in it."""
        return np.array([largest_finite(part) for part in parts(vector, self.like)])

    def _for_each_element(self, numbers: Array) -> Array:
        return np.repeat(numbers, [x.size for x in self.like])

    def _autograd_floor(self, point: _Gradients) -> Array:
        """PyTorch's kernels may round otherwise than the graphs that are jittered."""
        sizes = self.largest(point.a) * self.judge.by_autograd
        if all(side.as_run for side in self.sides):
            return self._for_each_element(ulps_on(self.grid, _AUTOGRAD_ULPS) * self.eps * sizes)
        # A gradient can be nothing but the rounding of others, as that of a bias before a norm is.
        sizes = np.maximum(sizes, sizes.max() / 16)
        return self._for_each_element(min(_UNTRACED_ULPS * self.eps, 1 / 16) * sizes)

    def is_slight(self, point: _Gradients) -> bool:
        """Whether the gaps are too small for a fault of 1% in any one gradient to be among them."""
        if self.options.lossy:
            return not self._beyond_tolerance(point).any()
        floor = ulps_on(self.grid, _AUTOGRAD_ULPS) * self.eps * self.largest(point.a).max()
        floor += _CLOSE_ULPS * self.grid.smallest_normal
        rows = zip(self.like, parts(point.a, self.like), parts(point.gaps, self.like), strict=True)
        for like, a, gaps in rows:
            if len(where := np.flatnonzero(gaps)):
                item = Mismatch(0, a.astype(like.dtype), a, where)
                if not item.is_slight(gaps.flat[where], floor):
                    return False
        return True

    def _margin(self, point: _Gradients, allowed: Array) -> tuple[int, float, float] | None:
        if self.options.lossy or not len(point.gaps):
            return None
        at = int(np.argmax(point.gaps))
        owner = self._for_each_element(np.arange(len(self.like)))[at]
        return int(owner), float(point.gaps[at]), float(allowed[at])

    def _differs(
        self, kind: Kind, point: _Gradients, exceeds: Array, allowed: Array
    ) -> GradientsDiffer:
        """About the first gradient that differs."""
        vectors = (parts(x, self.like) for x in (exceeds, allowed, point.a, point.b))
        rows = enumerate(zip(*vectors, strict=True))
        at, (wrong, room, a, b) = next(row for row in rows if row[1][0].any())
        found = Discrepancy(at, kind, np.flatnonzero(wrong), room[wrong])
        gap = describe(found, f"gradient of {self.judge.names[at]}", a, b)
        assert gap is not None
        return GradientsDiffer(found, gap, self.scale)
