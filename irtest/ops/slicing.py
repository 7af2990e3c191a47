"""Ops that cut a tensor down or extend it along its axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.ir import Dim, TensorType, Type, dims
from irtest.ir.dtypes import Array
from irtest.ir.limits import check_size
from irtest.ir.operand import Check, Operand
from irtest.ops.define import STRUCTURE, as_ints, floats, known_axes, sample
from irtest.ops.layout import moving, sizes_in, unknown_sizes
from irtest.ops.terms import Term, ir, numbered, retracing, sent_back

# No axis is this long, so a bound past it always means "to the end".
ENDLESS = 2**31 - 1

PAD_MODES = ("constant", "reflect", "edge", "wrap", "symmetric")


def slice_bounds(size: Dim, start: Dim, stop: Dim, step: int) -> tuple[Dim, Dim]:
    """The first index of a slice and its number of elements."""
    last = dims.subtract(size, 1)
    if step > 0:
        first = _clamped(start, size, 0, size)
        span = dims.subtract(_clamped(stop, size, 0, size), first)
    else:
        first = dims.minimum(_clamped(start, size, 0, last), last)
        span = dims.subtract(first, _clamped(stop, size, -1, last))
    return first, dims.maximum(dims.ceildiv(span, abs(step)), 0)


def _clamped(index: Dim, size: Dim, low: int, high: Dim) -> Dim:
    if isinstance(index, int) and abs(index) >= ENDLESS and not isinstance(size, int):
        return high if index > 0 else low
    if dims.at_most(0, index):
        return dims.minimum(index, high)
    if dims.at_most(index, -1):
        return dims.maximum(dims.add(index, size), low)
    return None


def _slice_type(
    check: Check, x: Operand, starts: Operand, stops: Operand, axes: Operand, steps: Operand
) -> Type:
    cut = known_axes(check, axes, x.rank)
    if cut is None or x.shape is None:
        return TensorType(x.dtype, unknown_sizes(x))
    unknown: list[Dim] = [None] * len(cut)
    given = (sizes_in(check, vector) for vector in (starts, stops, steps))
    vectors = [unknown if vector is None else vector for vector in given]
    sizes = list(x.shape)
    for axis, start, stop, step in zip(cut, *vectors, strict=True):
        check.that(step != 0, "a step is 0")
        if isinstance(step, int):
            sizes[axis] = slice_bounds(sizes[axis], start, stop, step)[1]
        else:
            check.may_fail()
            sizes[axis] = None
    return TensorType(x.dtype, tuple(sizes))


@moving(
    _slice_type,
    lambda rng: [
        sample(floats(rng, 4, 5), [1, -4], [3, 99], [0, -1], [1, 2]),
        sample(floats(rng, 5), [-1], [-99], [0], [-2]),
    ],
    name="slice",
    domains=dict.fromkeys((1, 2, 3, 4), STRUCTURE),
    grad=retracing("slice"),
    picks_rows=True,
)
def slice_(x: Array, starts: Array, stops: Array, axes: Array, steps: Array) -> Array:
    """x[start:stop:step] along each of the axes. Negative bounds count from the end.

    As in ONNX, and unlike Python, a backward slice that starts before the front starts at 0.
    """
    index: Any = [slice(None)] * x.ndim
    cut = np.lib.array_utils.normalize_axis_tuple(as_ints(axes), x.ndim)
    for axis, start, stop, step in zip(cut, *map(as_ints, (starts, stops, steps)), strict=True):
        index[axis] = slice(max(start, -x.shape[axis]), stop, step)
    return x[(*index, ...)]


def _pad_type(
    check: Check, x: Operand, before: Operand, after: Operand, value: Operand, *, mode: str
) -> Type:
    check.that(mode in PAD_MODES, f"mode must be one of {', '.join(PAD_MODES)}")
    check.equal(value.size, 1, "the number of fill values and 1")
    dtype = check.dtype(x, value)
    fronts, backs = sizes_in(check, before), sizes_in(check, after)
    if fronts is None or backs is None:
        return TensorType(dtype, unknown_sizes(x))
    check.equal(x.rank, len(fronts), "the rank and the number of widths")
    sizes = []
    for axis, (front, back) in enumerate(zip(fronts, backs, strict=True)):
        kept = dims.total((x.dim(axis), dims.minimum(front, 0), dims.minimum(back, 0)))
        sizes.append(dims.total((x.dim(axis), front, back)))
        if (front, back) != (0, 0):
            grows = not (dims.at_most(front, 0) and dims.at_most(back, 0))
            if mode != "constant" and grows:
                check.at_most(1, kept, "nothing is left to pad with")
            check.at_most(0, sizes[-1], "more elements are removed than there are")
    return TensorType(dtype, tuple(sizes))


def _pad_grad(
    g: Term, x: Term, before: Term, after: Term, value: Term, y: Term, *, mode: str
) -> tuple[Term | None, ...]:
    if mode != "constant":
        return (sent_back(g, x, ir.pad(numbered(x), before, after, 0, mode=mode)),)
    filled = ir.where(ir.pad(x.full(0), before, after, 1) > 0, g, 0)
    by_value = ir.reduce_sum(filled.reshape([-1]), [0]).reshape(value.shape)
    return ir.pad(g, -before.cast("int64"), -after.cast("int64"), 0), None, None, by_value


@moving(
    _pad_type,
    lambda rng: [
        sample(floats(rng, 3, 4), [1, -1], [0, 2], floats(rng), mode=mode) for mode in PAD_MODES
    ],
    domains={1: STRUCTURE, 2: STRUCTURE},
    grad=_pad_grad,
)
def pad(x: Array, before: Array, after: Array, value: Array, *, mode: str = "constant") -> Array:
    """x with elements added before and after on every axis; negative widths remove some first."""
    widths = list(zip(x.shape, as_ints(before), as_ints(after), strict=True))
    fill = value.reshape(())
    if not widths:
        return x
    sizes = [sum(width) for width in widths]
    overcut = any(size + min(front, 0) + min(back, 0) < 0 for size, front, back in widths)
    if min(sizes, default=0) < 0 or (overcut and mode != "constant"):
        raise ValueError("more elements are removed than there are")
    check_size(sizes)
    if overcut:
        return np.full(sizes, fill, x.dtype)
    kept: Any = [slice(max(-front, 0), size + min(back, 0)) for size, front, back in widths]
    x = x[(*kept, ...)]
    added = [(max(front, 0), max(back, 0)) for _, front, back in widths]
    if mode != "constant":
        return np.pad(x, added, mode)  # type: ignore[call-overload]
    result = np.full(sizes, fill, x.dtype)
    result[tuple(slice(front, front + n) for (front, _), n in zip(added, x.shape, strict=True))] = x
    return result
