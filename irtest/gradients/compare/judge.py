"""Judges the gradients of both sides on one input: rounding, a convention at a kink, or a fault?"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from attrs import frozen

from irtest.base.errors import RunError
from irtest.compare.options import Options
from irtest.compare.report import Gap, Problem
from irtest.compare.rounding.oracle import grid_of, is_float_array
from irtest.compare.rounding.runs import Trial
from irtest.gradients.compare.sides import GradientSide
from irtest.ir.dtypes import Array, name_of

_JITTER_RUNS = 12
_CLOSE_ULPS, _AUTOGRAD_ULPS, _UNMEASURED_ULPS = 8, 16, 512
_LARGE_ULPS = 256
_NUDGE = 2.0**-8


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0), *(x.astype(np.float64).reshape(-1) for x in arrays)])


@frozen(eq=False)
class GradientOutcome:
    """What one trial showed."""

    finite: list[float]
    """For each gradient, the share of `a`'s elements that are finite."""
    gap: Gap | None = None
    b_is_more_finite: bool = False
    cotangents: Sequence[Array] = ()


class GradientJudge:
    """One trial. All that is random in it follows from the seed, so that a witness replays.

    Raises `RunError` where `a` does not run.
    """

    def __init__(
        self,
        sides: tuple[GradientSide, GradientSide],
        trial: Trial,
        names: Sequence[str],
        ranges: Mapping[int, tuple[float, float]],
        options: Options,
        is_large: bool,
    ) -> None:
        self.is_large = is_large
        self.sides, self.trial, self.names = sides, trial, names
        self.ranges, self.options = ranges, options
        rng = np.random.default_rng(options.seed)
        outputs = list(filter(is_float_array, sides[0].outputs(trial.arrays)))
        finite = [np.isfinite(y.astype(np.float64)) for y in outputs]
        self.all_finite = all(mask.all() for mask in finite)
        self.any_finite = any(mask.any() for mask in finite)
        self.cotangents = [
            np.asarray(rng.uniform(0.5, 1, y.shape) * rng.choice([-1, 1], y.shape) * mask, y.dtype)
            for y, mask in zip(outputs, finite, strict=True)
        ]
        self._shifts = [
            rng.uniform(0.25, 1, x.shape) * rng.choice([-1, 1], x.shape) for x in trial.arrays
        ]
        self._like = sides[0].gradients(trial.arrays, self.cotangents)
        self._sizes = [x.size for x in self._like]
        grids = [grid_of(name_of(x.dtype)) for x in (*self._like, *outputs)]
        self.grid = min(grids, key=lambda grid: grid.mantissa_bits)
        self.eps = 2.0**-self.grid.mantissa_bits

    def seen(self) -> GradientOutcome:
        a = _joined(self._like)
        shares = [
            float(np.isfinite(part).mean()) * self.any_finite if part.size else 0.0
            for part in self._parts(a)
        ]
        if not any(shares) and not (self.all_finite and a.size):
            return GradientOutcome(shares)
        try:
            b = self._gradient(1, self.trial.arrays)
        except RunError as error:
            detail = f"the gradient of b fails where that of a runs: {error}"
            return GradientOutcome(shares, Gap("gradient", "fails", detail))
        gap = self._lost_finiteness(a, b) or self._other_values(a, b)
        gains = self.all_finite and self.trial.ordinary and (np.isfinite(b) > np.isfinite(a)).any()
        return GradientOutcome(shares, gap, bool(gains), self.cotangents)

    def _gradient(self, side: int, arrays: Sequence[Array]) -> Array:
        return _joined(self.sides[side].gradients(arrays, self.cotangents))

    def _parts(self, vector: Array) -> list[Array]:
        return np.split(vector, np.cumsum(self._sizes)[:-1])

    def _beside(self, distance: float) -> Iterator[list[Array]]:
        """Two opposite points, clear of the kinks that the trial's own may be at."""
        for sign in (1, -1):
            yield [
                self._moved(at, x, sign * distance) if is_float_array(x) and x.size else x
                for at, x in enumerate(self.trial.arrays)
            ]

    def _moved(self, position: int, array: Array, distance: float) -> Array:
        x = array.astype(np.float64)
        sizes = np.abs(x[np.isfinite(x) & (x != 0)])
        scale = np.where(x == 0, np.median(sizes) if sizes.size else 1.0, np.abs(x))
        shift = np.nan_to_num(self._shifts[position] * scale * distance, posinf=0, neginf=0)
        low, high = self.ranges.get(position, (-np.inf, np.inf))
        moved = np.where((x + shift < low) | (x + shift > high), x - shift, x + shift)
        return np.asarray(np.clip(moved, low, high), array.dtype)

    def _both_beside(self, distance: float) -> Iterator[tuple[list[Array], Array, Array]]:
        """With both gradients there, which are NaN if the point is not a valid one."""
        nothing = np.full(sum(self._sizes), np.nan)
        for arrays in self._beside(distance):
            try:
                a, b = (self._gradient(side, arrays) for side in (0, 1))
            except RunError:
                a = b = nothing
            yield arrays, a, b

    @property
    def _nudge(self) -> float:
        return min(max(_NUDGE, 64 * self.eps), 0.25)

    def _lost_finiteness(self, a: Array, b: Array) -> Gap | None:
        # Where an output is not finite, a zero cotangent can rightly turn into NaN.
        if not self.all_finite:
            return None
        lost = ~np.isfinite(b) & (np.abs(a) < self.grid.largest**0.5)
        if self.options.nonfinite:
            lost |= np.isfinite(b) & ~np.isfinite(a)
        if lost.any() and not self.trial.ordinary and self.sides[1].backward is not None:
            # On extreme input, overflow in the declared dtype alone is the luck of one formula.
            exact = self._padded(self.sides[1].exact(self.trial.arrays, self.cotangents))
            lost &= self.sides[1].by_autograd | (np.isfinite(exact) == np.isfinite(b))
        if not lost.any():
            return None
        (_, p, bp), (_, q, bq) = self._both_beside(self._nudge)
        lasts = (np.isfinite(p) != np.isfinite(bp)) & (np.isfinite(q) != np.isfinite(bq))
        if not (lost & lasts).any():
            # At this point alone, then. That is a fault if a is smooth here, as sin(x) / x is.
            (_, near_p, _), (_, near_q, _) = self._both_beside(self._nudge / 16)
            slack = 1024 * self.eps * np.abs(a)
            lasts = np.abs(near_p - near_q) <= np.abs(p - q) / 4 + slack
            lasts &= np.abs(near_p - a) <= np.maximum(np.abs(p - a), np.abs(q - a)) / 4 + slack
        return self._gap("nonfinite", lost & lasts, a, b, np.zeros_like(a))

    def _other_values(self, a: Array, b: Array) -> Gap | None:
        measured = all(side.backward is not None for side in self.sides)
        if not (self.trial.ordinary or (measured and not self.options.lossy)):
            return None
        exceeds = self._apart(a, b)
        beside = []
        for arrays, p, q in self._both_beside(self._nudge) if exceeds.any() else ():
            # A point outside the domain has no say.
            beside.append((arrays, p, q, np.isfinite(p)))
            exceeds &= self._apart(p, q) | ~np.isfinite(p)
            if not exceeds.any():
                return None
        if not beside or not (exceeds := exceeds & (beside[0][3] | beside[1][3])).any():
            return None
        exceeds, allowed = self._beyond_noise(self.trial.arrays, a, b, exceeds)
        for arrays, p, q, valid in beside:
            exceeds &= self._beyond_noise(arrays, p, q, exceeds & valid)[0] | ~valid
        problem: Problem = "tolerance" if self.options.lossy else "values"
        return self._gap(problem, exceeds, a, b, allowed)

    def _apart(self, a: Array, b: Array) -> Array:
        """Where two finite gradients differ by more than a few ulps, or than the user allows."""
        options, gaps = self.options, np.abs(a - b)
        apart = np.isfinite(gaps) & (gaps > _CLOSE_ULPS * self.eps * np.abs(a))
        apart &= gaps > _CLOSE_ULPS * self.grid.smallest_normal
        if self.is_large and not options.lossy:
            # Jitter would take minutes to clear the many elements that are small by cancellation.
            finite = (part[np.isfinite(part)] for part in self._parts(a))
            usual = [np.abs(part).mean() if part.size else 0 for part in finite]
            apart &= gaps > min(_LARGE_ULPS * self.eps, 0.01) * np.repeat(usual, self._sizes)
        if not options.lossy:
            return apart
        fails = np.zeros_like(apart)
        if (options.rtol, options.atol) != (None, None):
            fails = gaps > (options.atol or 0) + (options.rtol or 0) * np.abs(a)
        if options.min_cosine is not None:
            pairs = zip(self._parts(a), self._parts(b), strict=True)
            fails |= np.repeat([_cosine(p, q) < options.min_cosine for p, q in pairs], self._sizes)
        return apart & fails

    def _beyond_noise(
        self, arrays: Sequence[Array], a: Array, b: Array, exceeds: Array
    ) -> tuple[Array, Array]:
        """Which of the `guilty` elements rounding cannot explain, and how much it can."""
        if self.options.lossy or not exceeds.any():
            return exceeds, np.zeros_like(a)
        gaps, ruled = np.abs(a - b), [side for side in self.sides if side.backward is not None]
        allowed = floor = self._floor(a, b)
        exact = [self._padded(side.exact(arrays, self.cotangents)) for side in ruled]
        for side, wide, declared in zip(ruled, exact, (a, b), strict=False):
            if len(ruled) == 2 and not side.by_autograd:
                floor = floor + 2 * np.abs(wide - declared)
        noises = [np.zeros_like(a) for _ in ruled]
        for run in range(_JITTER_RUNS):
            for noise, side, wide in zip(noises, ruled, exact, strict=True):
                try:
                    moved = self._padded(side.jittered(arrays, self.cotangents, run))
                except RunError:
                    continue
                np.fmax(noise, np.abs(moved - wide), out=noise)
            allowed = floor + 2 * sum(noises)
            if not (exceeds := exceeds & (gaps > allowed)).any():
                break
        return exceeds, allowed

    def _floor(self, a: Array, b: Array) -> Array:
        """What jitter does not see: autograd's own formulas, and what has no rule to jitter."""
        if not any(side.by_autograd for side in self.sides):
            return np.zeros_like(a)
        inputs = sum(map(is_float_array, self.trial.arrays))
        measured = inputs if all(side.backward is not None for side in self.sides) else 0
        sizes = np.nan_to_num(np.maximum(np.abs(a), np.abs(b)), posinf=0)
        largest = [part.max(initial=0) for part in self._parts(sizes)]
        # The gradient of a weight can be nothing but rounding, as that of a bias before a norm is.
        floors = [
            _AUTOGRAD_ULPS * size
            if at < measured
            else _UNMEASURED_ULPS * max(size, max(largest) / 16)
            for at, size in enumerate(largest)
        ]
        return np.minimum(np.repeat(floors, self._sizes) * self.eps, max(largest) / 16)

    def _padded(self, gradients: Sequence[Array]) -> Array:
        """The rules give no gradients of weights."""
        vector = _joined(gradients)
        return np.pad(vector, (0, sum(self._sizes) - len(vector)))

    def _gap(
        self, problem: Problem, exceeds: Array, a: Array, b: Array, allowed: Array
    ) -> Gap | None:
        for name, like, *parts in zip(
            self.names, self._like, *map(self._parts, (exceeds, a, b, allowed)), strict=True
        ):
            wrong, p, q, room = parts
            if not wrong.any():
                continue
            at = int(np.argmax(np.where(wrong, np.nan_to_num(np.abs(p - q), nan=np.inf), -1)))
            index = [int(i) for i in np.unravel_index(at, like.shape)]
            detail = f"at {index}, a gives {p[at]:.7g} and b gives {q[at]:.7g}"
            detail += f"; rounding explains {room[at]:.1g}" * (problem == "values")
            numbers = float(p[at]), float(q[at]), float(room[at])
            return Gap(f"gradient of {name}", problem, detail, index, *numbers, int(wrong.sum()))
        return None


def _cosine(a: Array, b: Array) -> float:
    both = np.isfinite(a) & np.isfinite(b)
    p, q = a[both], b[both]
    lengths = float(np.linalg.norm(p) * np.linalg.norm(q))
    return float(p @ q) / lengths if lengths else float(np.array_equal(p, q))
