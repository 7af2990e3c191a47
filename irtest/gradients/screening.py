"""Checks all elements at once with random projections, and halves them to find a suspect."""

from __future__ import annotations

import numpy as np
from attrs import define, frozen

from irtest.gradients.differences import Slope
from irtest.gradients.point import COARSE, Point
from irtest.gradients.vectors import norm
from irtest.ir.dtypes import Array, float_format

_MAX_SUSPECTS = 4
_MAX_CHUNKS = 32


@frozen(eq=False)
class _Projection:
    """The two sides of `cotangent . (J direction) = (cotangent J) . direction`."""

    cotangent: Array
    gradient: Array
    terms: Array
    """Each element's share of the right side."""
    gap: float
    noise: float


@define(eq=False)
class Screened:
    resolved: Array
    """The elements in which a small relative error would have shown."""
    measured: Array
    """Those in which at least a large error would have."""
    rough: bool = False
    """Whether a kink, a jump or an edge kept some output from being judged."""
    smooth: bool = False
    """Whether the first round, which moves every element, met none of those."""
    unexplained: bool = False
    """Whether a projection disagreed, though no single element did."""


class Screening:
    """Raises `Wrong` or `Narrower` as `Point.examine` does."""

    def __init__(self, point: Point, gradient: Array) -> None:
        self.point, self.precision = point, point.precision
        size = len(point.x)
        self.found = Screened(np.zeros(size, bool), np.zeros(size, bool))
        self._nonzero = np.zeros(size, bool)
        self._slack = 0.0
        """The relative gap that has been found to come from errors within the tolerance."""
        self._suspects = 0
        self._negligible = point.negligible(gradient)

    def run(self, elements: Array) -> Screened:
        """Each round takes a longer step, in the elements whose gradients were too small so far."""
        point, found = self.point, self.found
        for round_, start in enumerate(self.precision.starts):
            pending = elements & ~found.resolved & (self._nonzero | (round_ < 2))
            if not pending.any() or found.rough:
                break
            # A longer step may well explain what a shorter one could not.
            found.unexplained = False
            self._probe(pending, point.wide_scale if round_ else point.own_scale, start)
            found.smooth |= round_ == 0 and not found.rough
        left = np.flatnonzero(elements & ~found.resolved & self._nonzero)
        if len(left) > 1 and (self.precision.is_narrow or self._slack):
            # One error cannot stand out from the noise of all elements, so we probe in chunks.
            for chunk in np.array_split(left, min(len(left), _MAX_CHUNKS)):
                group = np.zeros_like(elements)
                group[chunk] = True
                self._probe(group, point.own_scale, *self._span)
        return found

    @property
    def _span(self) -> tuple[float, float]:
        return self.precision.starts[0], self.precision.longest

    def _probe(self, group: Array, scale: Array, start: float, end: float = 0.0) -> None:
        point = self.point
        direction = point.direction(group, scale)
        slope = point.slope(direction, start, end)
        self.found.rough |= bool((slope.rough & point.finite_outputs).any())
        smooth = point.finite_outputs & ~slope.rough
        # The outputs that stand still would only add their noise to that of the others.
        for outputs in (smooth & slope.moved, smooth & ~slope.moved):
            if outputs.any():
                cotangent = point.cotangent(self._weights(slope, outputs))
                gradient = point.flat.gradient(point.x, cotangent)
                whole = self._project(cotangent, gradient, direction, slope)
                self._nonzero |= whole.terms != 0
                if self._is_cleared(whole, direction, start, end):
                    self._record(whole, direction, slope, smooth)

    def _weights(self, slope: Slope, outputs: Array) -> Array:
        """Each output counts by its accuracy, so that a large one cannot drown a small one."""
        errors = slope.error[outputs]
        span = float_format(self.point.gradient_precision.dtype).largest ** 0.25
        least = max(errors.min(), errors.max() / span)
        weights = np.zeros_like(slope.error)
        weights[outputs] = least / np.maximum(errors, least) if least else 1
        return weights

    def _project(
        self, cotangent: Array, gradient: Array, direction: Array, slope: Slope
    ) -> _Projection:
        point, used = self.point, cotangent != 0
        terms = np.where(direction != 0, gradient * direction, 0)
        numeric = cotangent[used] * slope.value[used]
        narrowest = point.gradient_precision
        eps = max(narrowest.eps, 1e-12)
        noise = point.safety * norm(cotangent[used] * slope.error[used]) + 2 * eps * norm(terms)
        noise += narrowest.tiny * narrowest.eps * norm(direction)
        return _Projection(cotangent, gradient, terms, float(terms.sum() - numeric.sum()), noise)

    def _allowed(self, projection: _Projection) -> float:
        return projection.noise + self._slack * norm(projection.terms)

    def _is_cleared(self, whole: _Projection, direction: Array, start: float, end: float) -> bool:
        if abs(whole.gap) <= self._allowed(whole):
            return True
        point = self.point
        if self._suspects < _MAX_SUSPECTS or not (self.found.rough or self.found.unexplained):
            self._suspects += 1
            suspect = self._halve(whole, direction, start, end)
            if point.examine(suspect, whole.cotangent) == "kink":
                self.found.rough = True
                return False
        noise = point.gradient_noise(whole.cotangent, whole.gradient)
        size = norm(whole.terms)
        harmless = point.rtol * size + norm(noise * direction) + point.atol * norm(direction)
        if abs(whole.gap) <= whole.noise + 4 * harmless:
            self._slack = max(self._slack, 4 * abs(whole.gap) / size if size else 0)
            return True
        self.found.unexplained = True
        return False

    def _halve(self, whole: _Projection, direction: Array, start: float, end: float) -> int:
        """The element that adds the most to the gap, as far as halving can tell."""
        suspects, gap = np.flatnonzero(direction), whole.gap
        if not np.isfinite(gap):
            return int(np.argmax(~np.isfinite(whole.terms)))
        while len(suspects) > 1:
            first, second = np.array_split(suspects, 2)
            part = np.zeros_like(direction)
            part[first] = direction[first]
            slope = self.point.slope(part, start, end)
            own = self._project(whole.cotangent, whole.gradient, part, slope).gap
            suspects, gap = (first, own) if abs(own) >= abs(gap - own) else (second, gap - own)
        return int(suspects[0])

    def _record(self, whole: _Projection, direction: Array, slope: Slope, smooth: Array) -> None:
        sizes, allowed = np.abs(whole.terms), self._allowed(whole)
        self.found.resolved |= sizes * self.precision.resolution > allowed
        self.found.measured |= sizes * COARSE > allowed
        if (smooth == self.point.finite_outputs).all():
            self.found.measured |= slope.error[smooth].max() < self._negligible * np.abs(direction)
