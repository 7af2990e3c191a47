"""A point at a kink has no derivative to check, so the points on either side stand in for it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from irtest.gradients.point import Point, power_of_two
from irtest.gradients.vectors import largest_finite
from irtest.ir.dtypes import Array

_MAX_EXAMINED = 8


def nearby(point: Point) -> list[tuple[Array, Array]]:
    """Points clear of the kinks, with their outputs: two opposite ones, if the domain has both."""
    found: list[tuple[Array, Array]] = []
    for shifts in _shifts(point, point.precision.nudge):
        for shift in shifts:
            x = point.flat.representable(point.x + shift)
            y = point.flat(x)
            if np.isfinite(y[point.finite_outputs]).all():
                found.append((x, y))
        if found:
            break
    return found


def _shifts(point: Point, distance: float) -> Iterator[list[Array]]:
    """Shifts to try in turn. At the edge of a domain, like elements must all move one way."""
    sizes = np.where(np.isfinite(point.x), np.abs(point.x), 0)
    is_zero = sizes < point.typical * 2.0**-20
    scale = np.where(is_zero, power_of_two(point.typical), point.own_scale) * np.isfinite(point.x)
    # The shifts vary widely, so that tied elements come apart even in a narrow dtype.
    shift = point.rng.uniform(0.25, 1, len(sizes)) * scale * distance
    anywhere = shift * point.rng.choice([-1.0, 1.0], len(sizes))
    yield [anywhere, -anywhere]
    outward, owners = np.sign(np.nan_to_num(point.x)), point.flat.owners()
    for sign in (1, -1):
        yield [np.where(is_zero, sign, way * outward) * shift for way in (-1, 1)]
    yield [np.where(is_zero, 1, np.where(sizes == 1, -outward, outward / 1024)) * shift]
    if len(np.unique(owners)) > 1:
        # One input may be such that it must not move at all.
        for owner in np.unique(owners):
            yield [anywhere * (owners != owner), -anywhere * (owners != owner)]


def count_kinks(point: Point, cotangent: Array, gradient: Array) -> int:
    """How many elements have a gradient that jumps here.

    An element whose gradient is the same on both sides and something else at the point itself is
    not at a kink, and is examined.
    """
    precision = point.gradient_precision
    shift = next(_shifts(point, max(64 * precision.eps, 2.0**-30)))[0]
    below, above = (
        point.flat.gradient_if_valid(point.x + side * shift, cotangent) for side in (-1, 1)
    )
    jump = np.abs(above - below)
    size = np.maximum(np.abs(above), np.abs(below))
    noise = max(1e-3, 512 * precision.eps)
    kinked = ~(jump <= noise * (size + noise * largest_finite(size)))
    stray = ~(np.abs(gradient - (above + below) / 2) <= 4 * jump + precision.resolution * size)
    odd = np.flatnonzero(stray & ~kinked & np.isfinite(point.x))
    if not point.finite_outputs.all():
        odd = odd[np.isfinite(gradient[odd])]
    for position in point.rng.permutation(odd)[:_MAX_EXAMINED]:
        kinked[position] = point.examine(position, cotangent) == "kink"
    return int(np.count_nonzero(kinked & np.isfinite(point.x)))
