"""The range of an op's result, given those of its operands. The rules here serve many ops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from irtest.ir.dtypes import Array, is_float
from irtest.ir.op import Interval, Op

LARGEST = float(np.finfo(np.float64).max)
_TINY = float(np.finfo(np.float64).smallest_subnormal)

_CACHED = 1 << 15


def _finite(values: Any) -> Array:
    """The largest float stands for infinity, so that zero times any bound is zero."""
    return np.asarray(np.clip(np.asarray(values, np.float64), -LARGEST, LARGEST))


@frozen(eq=False)
class Bounds:
    """Both ends broadcast against the value, so they can differ by channel. NaN is left aside."""

    low: Array = field(default=-LARGEST, converter=_finite)
    high: Array = field(default=LARGEST, converter=_finite)
    whole: bool = False
    """Whether every element is a whole number, as those of a mask are."""
    norm: float = math.inf
    """A bound on the Euclidean length of each row along the last axis."""
    shape: tuple[float, ...] | None = None
    """The largest size of each axis."""
    data: Array | None = None
    """The value itself, if it is a constant."""
    total: tuple[float, float] = (0, math.inf)
    """The ends of the sum of each row along the last axis, known only where none is negative."""

    @property
    def magnitude(self) -> float:
        return float(max(-self.low.min(), self.high.max()))

    def is_last(self, axes: Any) -> bool:
        """Whether `axes` is the last axis alone."""
        return bool(self.shape) and np.ravel(axes).tolist() in ([-1], [len(self.shape or ()) - 1])

    def count(self, axes: Sequence[int] | None = None) -> float:
        """How many elements there can be along these axes, or along all."""
        if self.shape is None:
            return LARGEST
        return math.prod(self.shape if axes is None else (self.shape[axis] for axis in axes))


Rule = Callable[..., Bounds]


def hull(*parts: Bounds) -> Bounds:
    low, high = min(x.low.min() for x in parts), max(x.high.max() for x in parts)
    return Bounds(low, high, all(x.whole for x in parts))


def moved(op: Op, *operands: Bounds, **attrs: Any) -> Bounds:
    """For an op whose result is made of elements of its data operands, or lies between them."""
    return hull(*(x for at, x in enumerate(operands) if at not in op.domains))


def averaged(op: Op, x: Bounds, *others: Bounds, **attrs: Any) -> Bounds:
    return evolve(hull(x), whole=False)


def averaged_with_zeros(op: Op, x: Bounds, **attrs: Any) -> Bounds:
    return hull(x, Bounds(0, 0))


def within(low: float, high: float) -> Rule:
    return lambda op, *operands, **attrs: Bounds(low, high)


def turning_at(*points: float) -> Rule:
    """For an elementwise op that is monotone between `points`, zero and the ends of its domain."""

    def rule(op: Op, *operands: Bounds, **attrs: Any) -> Bounds:
        choices = []
        for at, x in enumerate(operands):
            domain = op.domains.get(at)
            ends = (domain.low, domain.high, -_TINY, _TINY) if isinstance(domain, Interval) else ()
            inner = (np.clip(point, x.low, x.high) for point in (0.0, *points, *ends))
            choices.append([x.low] if np.array_equal(x.low, x.high) else [x.low, x.high, *inner])
        found = [_finite(op.kernel(*corner, **attrs)) for corner in itertools.product(*choices)]
        low, high = reduce(np.fmin, found), reduce(np.fmax, found)
        return Bounds(np.nan_to_num(low, nan=-LARGEST), np.nan_to_num(high, nan=LARGEST))

    return rule


monotone = turning_at()


def added(op: Op, x: Bounds, y: Bounds) -> Bounds:
    """For a sum or a difference."""
    found = evolve(monotone(op, x, y), whole=x.whole and y.whole)
    if not x.shape or not y.shape or x.shape[-1] != y.shape[-1]:
        return found
    lengths = (min(side.norm, side.magnitude * math.sqrt(x.shape[-1])) for side in (x, y))
    return evolve(found, norm=sum(lengths))


def multiplied(op: Op, x: Bounds, y: Bounds) -> Bounds:
    found = evolve(monotone(op, x, y), whole=x.whole and y.whole)
    if x is y:
        return evolve(found, low=np.maximum(found.low, 0))
    scaled = (
        p.norm * q.magnitude
        for p, q in ((x, y), (y, x))
        if p.norm < math.inf and p.shape and q.shape is not None and q.shape[-1:] <= p.shape[-1:]
    )
    return evolve(found, norm=min(scaled, default=math.inf))


def equal(op: Op, x: Bounds, y: Bounds) -> Bounds:
    return Bounds((x.low == y.high) & (x.high == y.low), (x.low <= y.high) & (y.low <= x.high))


def selected(op: Op, condition: Bounds, x: Bounds, y: Bounds) -> Bounds:
    takes_x, takes_y = condition.high > 0, condition.low < 1
    low = np.minimum(np.where(takes_x, x.low, LARGEST), np.where(takes_y, y.low, LARGEST))
    high = np.maximum(np.where(takes_x, x.high, -LARGEST), np.where(takes_y, y.high, -LARGEST))
    return Bounds(low, high, x.whole and y.whole)


def converted(op: Op, x: Bounds, *, dtype: str, saturate: bool) -> Bounds:
    if dtype == "bool":
        return Bounds((x.low > 0) | (x.high < 0), (x.low < 0) | (x.high > 0))
    if is_float(dtype):
        return Bounds(x.low, x.high, x.whole, x.norm, total=x.total)
    return Bounds(np.trunc(x.low), np.trunc(x.high))


def remainder(op: Op, x: Bounds, y: Bounds) -> Bounds:
    reach = y.magnitude - (x.whole and y.whole)
    if min(x.low.min(), y.low.min()) >= 0:
        return Bounds(0, min(reach, x.high.max()))
    return Bounds(0 if op.name == "mod" and y.low.min() >= 0 else -reach, reach)


def counted_up(op: Op, start: Bounds, stop: Bounds, step: Bounds) -> Bounds:
    whole = start.whole and step.whole
    if step.low.min() <= 0:
        return evolve(hull(start, stop), whole=whole)
    last = stop.high.max() - (whole and stop.whole)
    return Bounds(start.low.min(), max(last, start.low.min()), whole)


def position(op: Op, x: Bounds, *, axis: int, **attrs: Any) -> Bounds:
    return Bounds(0, x.count([axis]) - 1)


def summed(op: Op, x: Bounds, axes: Bounds, **attrs: Any) -> Bounds:
    """For a total or a running total, which may have no terms."""
    count = x.count(None if axes.data is None else axes.data.reshape(-1).tolist())
    ends = hull(x, Bounds(0, 0))
    least, most = x.total if x.is_last(axes.data) else Bounds().total
    low = least if least and op.name == "reduce_sum" else ends.low * count
    return Bounds(low, np.minimum(ends.high * count, most), x.whole)


def shared_out(op: Op, x: Bounds, *, axis: int) -> Bounds:
    return Bounds(0, 1, total=(1, 1)) if x.is_last(axis) else Bounds(0, 1)


def normalised(op: Op, x: Bounds, *, axis: int, **attrs: Any) -> Bounds:
    length = LARGEST if x.shape is None else math.sqrt(math.prod(x.shape[axis:]))
    return Bounds(-length, length, norm=length)


def by_channel(op: Op, x: Bounds, *numbers: Bounds, axis: int, **attrs: Any) -> Bounds:
    """For an op that is monotone in x, with constants along one axis."""
    constants = [item.data for item in numbers if item.data is not None]
    if x.shape is None or len(constants) < len(numbers):
        return Bounds()
    shape = [1] * len(x.shape)
    shape[axis] = constants[0].size
    wide = [data.astype(np.float64) for data in constants]
    p, q = (op.kernel(end + np.zeros(shape), *wide, axis=axis, **attrs) for end in (x.low, x.high))
    return Bounds(
        np.nan_to_num(np.fmin(p, q), nan=-LARGEST), np.nan_to_num(np.fmax(p, q), nan=LARGEST)
    )


def _weighted(x: Bounds, weight: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """The ends of a sum along `axes` of `weight` times elements of `x`."""
    weight = weight.astype(np.float64)
    return _ends(x, *(part(weight, 0).sum(axes) for part in (np.maximum, np.minimum)))


def _column_sums(matrix: Array) -> Array:
    """Of the positive elements, the negative ones and the squares."""
    sums = np.zeros((3, matrix.shape[1]))
    step = max(_CACHED // max(matrix.shape[1], 1), 1)
    for start in range(0, len(matrix), step):
        rows = matrix[start : start + step].astype(np.float64)
        ones = np.ones(len(rows))
        sums += ones @ np.maximum(rows, 0), ones @ np.minimum(rows, 0), ones @ np.square(rows)
    return sums


def _ends(x: Bounds, up: Array, down: Array) -> tuple[Array, Array]:
    low, high = x.low.min(), x.high.max()
    return _finite(up * low) + _finite(down * high), _finite(up * high) + _finite(down * low)


def matrix_product(op: Op, x: Bounds, y: Bounds) -> Bounds:
    if y.data is not None and y.data.ndim == 2:
        up, down, squares = _column_sums(y.data)
        low, high = _ends(x, up, down)
        reach = np.nan_to_num(x.norm * np.sqrt(squares))
        reach = np.fmin(reach, x.total[1] * y.magnitude)
        return Bounds(np.maximum(low, -reach), np.minimum(high, reach))
    corners = _finite(
        [p * q for p in (x.low.min(), x.high.max()) for q in (y.low.min(), y.high.max())]
    )
    count = x.count([-1])
    if x.total[1] < math.inf:
        ends = hull(y, Bounds(0, 0))
        return Bounds(ends.low * x.total[1], ends.high * x.total[1])
    return Bounds(min(corners.min(), 0) * count, max(corners.max(), 0) * count)


def convolved(op: Op, x: Bounds, weight: Bounds, **attrs: Any) -> Bounds:
    if weight.data is None:
        return Bounds()
    rank = weight.data.ndim
    ends = _weighted(hull(x, Bounds(0, 0)), weight.data, tuple(range(1, rank)))
    low, high = (end.reshape(-1, *[1] * (rank - 2)) for end in ends)
    return Bounds(low, high)
