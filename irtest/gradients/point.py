"""One point at which a gradient is checked, and the verdict on a single element there."""

from __future__ import annotations

from typing import Literal

import numpy as np
from attrs import astuple, evolve

from irtest.compare.options import Options
from irtest.gradients.differences import Line, Slope, slope
from irtest.gradients.report import WrongElement, subscripted
from irtest.gradients.subject import BadGradient, Flat
from irtest.gradients.tolerances import HALF, PRECISIONS, SINGLE, Precision, precision_of
from irtest.gradients.vectors import largest_finite, norm
from irtest.ir.dtypes import Array, float_format

_JITTER_PAIRS, _STEADY_RUNS = 2, 6
_MAX_OUTPUTS_TRIED = 4
_SCALES, _SCALES_IN_HALF = (-(2.0**32), 2.0**-32), (-64.0,)
# Past this ratio of an element's two scales, the steps between them are left out.
_MAX_REACH = 2**22
_SMALL = 1e-4
COARSE = 0.5
"""An element also counts as measured if an error of this share of it would show."""


class Wrong(Exception):
    def __init__(self, element: WrongElement, position: int, cotangent: Array) -> None:
        self.element, self.position, self.cotangent = element, position, cotangent


class Narrower(Exception):
    """The function turns out to compute in fewer bits than it was given."""

    def __init__(self, precision: Precision) -> None:
        self.precision = precision


def power_of_two(sizes: Array) -> Array:
    return 2.0 ** np.floor(np.log2(sizes))


class Point:
    def __init__(
        self,
        flat: Flat,
        x: Array,
        y: Array,
        precision: Precision,
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        self.flat, self.x, self.y, self.precision, self.rng = flat, x, y, precision, rng
        self.rtol = precision.rtol if options.rtol is None else options.rtol
        self.atol = options.atol or 0.0
        self.finite_outputs = np.isfinite(y)
        sizes = np.where(np.isfinite(x), np.abs(x), 0)
        self.typical = flat.typical_sizes(x)
        least = precision.tiny / precision.starts[0]
        self.own_scale = power_of_two(np.where(sizes > least, sizes, self.typical.clip(least)))
        """Suits functions like log, which change as fast as their input is small."""
        self.wide_scale = power_of_two(np.maximum(np.maximum(sizes, self.typical), 1))
        """Suits functions like exp, to which a small input is no different from zero."""

    @property
    def safety(self) -> float:
        """How many times its measured error a difference has to be."""
        return 4.0 if self.precision.is_narrow else 12.0

    @property
    def gradient_precision(self) -> Precision:
        found = [self.precision, *map(precision_of, self.flat.gradient_dtypes)]
        return max(found, key=PRECISIONS.index)

    def random(self, count: int, bits: int = 40) -> Array:
        """Numbers of either sign and a size between a half and one."""
        sizes = self.rng.integers(2 ** (bits - 1), 2**bits, count, endpoint=True) / 2**bits
        return sizes * self.rng.choice([-1.0, 1.0], count)

    def cotangent(self, weights: Array) -> Array:
        return self.flat.as_cotangent(self.random(len(self.y)) * weights)

    def direction(self, elements: Array, scale: Array) -> Array:
        return self.random(len(elements), self.precision.direction_bits) * scale * elements

    def negligible(self, gradient: Array) -> float:
        """An element counts as measured if an error of this size in it would show."""
        return max(_SMALL, self.atol, self.precision.eps**0.5 * largest_finite(gradient))

    def slope(self, direction: Array, start: float, end: float = 0.0) -> Slope:
        return slope(Line(self.flat, self.x, self.y, direction, self.precision), start, end)

    def gradient_noise(self, cotangent: Array, gradient: Array) -> Array:
        """How far rounding in the gradient, or constants of float32 accuracy, may move it."""
        own = self._spread(cotangent, gradient, self.gradient_precision)
        if self.gradient_precision.is_narrow:
            return own + self._lost_digits(cotangent, gradient)
        largest = largest_finite(gradient)
        return own + np.minimum(self._spread(cotangent, gradient, SINGLE), 1e-6 * largest)

    def _lost_digits(self, cotangent: Array, gradient: Array) -> Array:
        """Terms of about 1 that cancel, as in 1 - tanh(x)**2, err in a way that jitter misses."""
        eps, shift = self.gradient_precision.eps, self.wide_scale * self.random(len(self.x))
        places = self.x - shift, self.x + shift, self.x / 16, self.x / 1024
        elsewhere = [self.flat.gradient_if_valid(x, cotangent) for x in places]
        size = min(largest_finite(self.y), 1) * largest_finite(cotangent)
        if self._is_steady(cotangent, gradient):
            # The cancelling terms are no larger than the gradient ever gets, as in a mean.
            size = min(size, 16 * max(map(largest_finite, (gradient, *elsewhere))))
        # A gradient that is affine over a long way has no room for such terms.
        below, above = elsewhere[:2]
        is_affine = np.abs(below + above - 2 * gradient) < 2 * eps * (np.abs(below) + np.abs(above))
        return np.where(is_affine & (gradient != 0), 0, 2 * eps * size)

    def _is_steady(self, cotangent: Array, gradient: Array) -> bool:
        """Whether the gradient survives a change of the last digits, as mere rounding would not."""
        for factor in self.random(_STEADY_RUNS):
            x = self.x * (1 + 256 * SINGLE.eps * self.random(len(self.x)))
            moved = self.flat.gradient_if_valid(x, cotangent * factor) / factor
            if not largest_finite(moved - gradient) < largest_finite(gradient) / 64:
                return False
        return True

    def require_linear(self, cotangent: Array, gradient: Array) -> None:
        """Screening uses cotangents near 1, so it would miss a clip, a flush or a lost sign."""
        narrowest = self.gradient_precision
        allowed = max(self.rtol, narrowest.resolution) * largest_finite(gradient) + self.atol
        for scale in _SCALES_IN_HALF if narrowest is HALF else _SCALES:
            scaled = self.flat.gradient_if_valid(self.x, cotangent * scale) / scale
            # A power of two changes no rounding, but for underflow and for sums in another order.
            underflow = max(narrowest.tiny, SINGLE.tiny) / min(abs(scale), 1)
            excess = np.nan_to_num(np.abs(scaled - gradient), posinf=0) - allowed - underflow
            at = int(np.argmax(excess))
            if excess[at] > 0 and excess[at] > self.gradient_noise(cotangent, gradient)[at]:
                raise BadGradient(
                    f"the gradient of {subscripted(*self.flat.input_at(at))} is not linear in the "
                    f"cotangent: it is {gradient[at]:.7g} for one, and {scaled[at] * scale:.7g} "
                    f"for {scale:g} times that one"
                )

    def _spread(self, cotangent: Array, gradient: Array, precision: Precision) -> Array:
        size = precision.eps * (2 if precision.is_narrow else 256)
        low, high = np.full((2, len(gradient)), np.nan)
        for _ in range(_JITTER_PAIRS):
            shift, change = (size * v * self.random(len(v)) for v in (self.x, cotangent))
            for side in (-1, 1):
                moved = self.flat.gradient_if_valid(
                    self.x + side * shift, cotangent + side * change
                )
                moved[~np.isfinite(moved)] = np.nan
                low, high = np.fmin(low, moved), np.fmax(high, moved)
        spread = np.maximum(np.abs(high - gradient), np.abs(low - gradient))
        # A point that stands apart from all its neighbours is a bug at x == 1 or so, not noise.
        spread = np.minimum(spread, 8 * (high - low + size * largest_finite(high)))
        return 4 * np.nan_to_num(spread, posinf=0)

    def examine(self, position: int, cotangent: Array) -> Literal["right", "kink", "lost"]:
        """Judges one element by every step that could suit it. Raises `Wrong` or `Narrower`."""
        column = self._column(position)
        if (column.stairs & column.rough).any() and not self.precision.is_narrow:
            raise Narrower(SINGLE)
        is_rough = (column.rough & (cotangent != 0)).any()
        # The outputs that stand still would only add their noise to that of the others.
        parts = [] if is_rough else [cotangent * column.moved, cotangent * ~column.moved]
        judged = ((self._mismatch(position, part, column), part) for part in parts if part.any())
        wrong, part = next((item for item in judged if item[0] is not None), (None, cotangent))
        if is_rough or wrong is not None:
            self._look_for_stairs(position, cotangent, column)
        if wrong is None:
            return "kink" if is_rough else self._passed(cotangent, column)
        step = self._along(position, self.own_scale[position] * self.precision.starts[0])
        below, above = (self.flat.arrays_at(self.x + side * step) for side in (-1, 1))
        if self.flat.subject.switches(below, above):
            return "kink"
        raise Wrong(self._explained(position, part, column, wrong), position, cotangent)

    def _passed(self, cotangent: Array, column: Slope) -> Literal["right", "lost"]:
        """An element is lost in rounding if even a large error in it would have passed."""
        used = cotangent != 0
        room = COARSE * norm(column.value[used]) / self.safety
        room = max(room, self.negligible(self.flat.gradient(self.x, cotangent)))
        return "right" if column.error[used].max() < room else "lost"

    def _along(self, position: int, length: float) -> Array:
        direction = np.zeros_like(self.x)
        direction[position] = length
        return direction

    def _column(self, position: int) -> Slope:
        """The derivative of each output with respect to one element."""
        own, wide = self.own_scale[position], self.wide_scale[position]

        def measured(scale: float, reach: float) -> Slope:
            start, end = self.precision.starts[0], self.precision.longest * reach
            found = self.slope(self._along(position, scale), start, end)
            return evolve(found, value=found.value / scale, error=found.error / scale)

        if wide <= own * _MAX_REACH:
            return measured(own, wide / own)
        fine, coarse = measured(own, 1), measured(wide, 1)
        agrees = np.abs(coarse.value - fine.value) <= 4 * (coarse.error + fine.error)
        better = agrees & (coarse.error < fine.error)
        pairs = zip(astuple(coarse, recurse=False), astuple(fine, recurse=False), strict=True)
        return Slope(*(np.where(better, *pair) for pair in pairs))

    def _mismatch(
        self, position: int, cotangent: Array, column: Slope
    ) -> tuple[float, float, float] | None:
        """The gradient, the finite difference, and how far apart they may be, if they are not."""
        used = cotangent != 0
        weights = cotangent[used]
        terms = weights * column.value[used]
        gradient = self.flat.gradient(self.x, cotangent)
        analytic, numeric = float(gradient[position]), float(terms.sum())
        narrowest = self.gradient_precision
        allowed = self.safety * norm(weights * column.error[used])
        allowed += (
            max(self.rtol, 4 * narrowest.eps) * norm(terms) + 4 * narrowest.tiny * narrowest.eps
        )
        allowed += self.atol * np.abs(weights[column.moved[used]]).max(initial=0) or self.atol
        if abs(analytic - numeric) <= allowed:
            return None
        if np.isinf(analytic) and abs(numeric) > float_format(narrowest.dtype).largest / 2:
            return None
        allowed += self.gradient_noise(cotangent, gradient)[position]
        return None if abs(analytic - numeric) <= allowed else (analytic, numeric, float(allowed))

    def _look_for_stairs(self, position: int, cotangent: Array, fine: Slope) -> None:
        """Rounding inside makes a staircase, with one slope on a stair and another over many."""
        used = (cotangent != 0) & self.finite_outputs
        analytic = self.flat.gradient(self.x, cotangent)[position]
        for precision in PRECISIONS[PRECISIONS.index(self.precision) + 1 :]:
            for scale in dict.fromkeys((self.own_scale[position], self.wide_scale[position])):
                line = Line(self.flat, self.x, self.y, self._along(position, scale), precision)
                coarse = slope(line, precision.starts[0], precision.starts[-1])
                value, error = coarse.value / scale, coarse.error / scale
                smooth = used & ~coarse.rough & (coarse.error < 64 * coarse.rounding)
                apart = np.abs(value - fine.value) > 4 * (error + fine.error)
                numeric = float(cotangent[used] @ value[used])
                agrees = abs(analytic - numeric) <= 4 * norm(cotangent[used] * error[used])
                if (smooth & apart & (agrees | ~fine.moved)).any():
                    raise Narrower(precision)

    def _explained(
        self, position: int, cotangent: Array, column: Slope, wrong: tuple[float, float, float]
    ) -> WrongElement:
        """The derivative of a single output, if one shows the fault, as those are easy to read."""
        name, index = self.flat.input_at(position)
        candidates = np.flatnonzero(cotangent)
        while len(candidates) > 1:
            halves = np.array_split(candidates, 2)
            candidates = max(halves, key=lambda half: self._gap(position, cotangent, column, half))
        strongest = np.argsort(-np.abs(column.value * cotangent))[:_MAX_OUTPUTS_TRIED]
        for output in dict.fromkeys([*candidates, *strongest[cotangent[strongest] != 0]]):
            single = np.zeros_like(cotangent)
            single[output] = 1
            if found := self._mismatch(position, single, column):
                return WrongElement(name, index, *found, *self.flat.output_at(output))
        return WrongElement(name, index, *wrong)

    def _gap(self, position: int, cotangent: Array, column: Slope, outputs: Array) -> float:
        part = np.zeros_like(cotangent)
        part[outputs] = cotangent[outputs]
        gap = self.flat.gradient(self.x, part)[position] - part[outputs] @ column.value[outputs]
        # Any cotangent gives the NaN, so we blame the output that the element moves most.
        return abs(gap) if np.isfinite(gap) else norm(column.value[outputs])
