"""The geometry that convolutions and pools share. Tensors are [batch, channels, *space]."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

from irtest.base.errors import Unspecified
from irtest.ir import Dim, dims
from irtest.ir.dtypes import Array
from irtest.ir.limits import check_size
from irtest.ir.operand import Check
from irtest.ops.terms import Size, Term, at_least, ir

Pads: TypeAlias = tuple[int, ...] | str
"""Widths before each spatial axis, then after each; or "same_upper" or "same_lower"."""


@frozen
class Span:
    """How a window slides along one axis. Sizes are dims in type rules, integers in kernels."""

    size: Any
    taps: Any
    stride: int
    dilation: int
    before: Any
    after: Any
    count: Any

    @cached_property
    def reach(self) -> Any:
        return dims.add(dims.multiply(dims.subtract(self.taps, 1), self.dilation), 1)


def spans(
    sizes: Sequence[Dim],
    taps: Sequence[Dim],
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
    ceil_mode: bool = False,
) -> list[Span]:
    """One span per spatial axis. Empty `strides`, `pads` and `dilations` mean 1, 0 and 1."""
    rank = len(sizes)
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    pads = pads or (0,) * (2 * rank)
    if isinstance(pads, str) and pads not in ("same_upper", "same_lower"):
        raise ValueError(f"unknown padding {pads!r}")
    if not isinstance(pads, str) and (len(pads) != 2 * rank or min(pads, default=0) < 0):
        raise ValueError(f"expected {2 * rank} pads of at least 0, found {list(pads)}")
    if {len(taps), len(strides), len(dilations)} != {rank} or min(*strides, *dilations, 1) < 1:
        raise ValueError(f"expected a window, strides and dilations for {rank} spatial axes")
    found = []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        reach = Span(size, taps[axis], stride, dilations[axis], 0, 0, 0).reach
        if isinstance(pads, str):
            count = dims.ceildiv(size, stride)
            covered = dims.add(dims.multiply(dims.subtract(count, 1), stride), reach)
            extra = dims.maximum(dims.subtract(covered, size), 0)
            before = dims.floordiv(dims.add(extra, int(pads == "same_lower")), 2)
            after = dims.subtract(extra, before)
        else:
            before, after = pads[axis], pads[axis + rank]
            room = dims.subtract(dims.add(size, before + after), reach)
            count = dims.add((dims.ceildiv if ceil_mode else dims.floordiv)(room, stride), 1)
            if ceil_mode:
                # A last window that would start in the padding is dropped.
                count = dims.minimum(count, dims.ceildiv(dims.add(size, before), stride))
        found.append(Span(size, taps[axis], stride, dilations[axis], before, after, count))
    return found


_remembered_spans = lru_cache(maxsize=1024)(spans)


def spans_over(x: Array, *sliding: Any) -> list[Span]:
    """`spans` for a kernel, where working them out would take longer than a small call does."""
    try:
        return _remembered_spans(x.shape[2:], *sliding)
    except TypeError:
        # A direct call may give lists, which cannot be hashed.
        return spans(x.shape[2:], *sliding)


def output_sizes(check: Check, geometry: Sequence[Span]) -> tuple[Dim, ...]:
    for span in geometry:
        check.at_most(1, span.taps, "the window is empty")
        check.at_most(1, span.count, "the window is larger than the padded input")
    return tuple(span.count for span in geometry)


def padded(x: Array, geometry: Sequence[Span], fill: Any) -> Array:
    """x extended so that every window lies inside it."""
    if any(span.count < 1 or span.taps < 1 for span in geometry):
        raise Unspecified("the window is empty, or larger than the padded input")
    sizes = [max(s.before + s.size, (s.count - 1) * s.stride + s.reach) for s in geometry]
    if tuple(sizes) == x.shape[2:]:
        return x
    check_size([*x.shape[:2], *sizes])
    result = np.full((*x.shape[:2], *sizes), fill, x.dtype)
    inner: Any = (..., *(slice(span.before, span.before + span.size) for span in geometry))
    result[inner] = x
    return result


def taps(extended: Array, geometry: Sequence[Span]) -> Iterator[Array]:
    """For each position in the window, in row-major order, a view of what it sees everywhere."""
    for offsets in itertools.product(*(range(span.taps) for span in geometry)):
        index: Any = (
            slice(at * s.dilation, at * s.dilation + (s.count - 1) * s.stride + 1, s.stride)
            for at, s in zip(offsets, geometry, strict=True)
        )
        yield extended[(..., *index)]


def patches(extended: Array, geometry: Sequence[Span]) -> Array:
    """All windows as one view, [batch, channels, *window, *space], of a row-major array."""
    steps = list(zip(geometry, extended.strides[2:], strict=True))
    shape = (*extended.shape[:2], *(s.taps for s in geometry), *(s.count for s in geometry))
    # A step along an axis of size 1 is never taken, and may be too large for NumPy.
    within = (step * span.dilation * (span.taps > 1) for span, step in steps)
    between = (step * span.stride * (span.count > 1) for span, step in steps)
    return view(extended, shape, (*extended.strides[:2], *within, *between))


def view(array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Unlike `as_strided`, this checks its bounds."""
    if not array.size:
        return np.empty(shape, array.dtype)
    return np.ndarray(shape, array.dtype, array, 0, strides)


def margins(
    x: Term,
    y: Term,
    window: Sequence[Size],
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
) -> tuple[list[Size], list[Size]]:
    """For gradient rules: how far the windows that made y reach before x, and how far after it."""
    fronts: list[Size] = []
    backs: list[Size] = []
    for axis, length in enumerate(window):
        reach = (length - 1) * (dilations[axis] if dilations else 1) + 1
        covered = (y.size(axis + 2) - 1) * (strides[axis] if strides else 1) + reach
        extra = covered - x.size(axis + 2)
        if isinstance(pads, str):
            fronts.append((at_least(extra, 0) + int(pads == "same_lower")) // 2)
        else:
            fronts.append(pads[axis] if pads else 0)
        backs.append(extra - fronts[-1])
    return fronts, backs


def framed(x: Term, fronts: Sequence[Size], backs: Sequence[Size], sign: int = 1) -> Term:
    """x with zeros added around its spatial axes or, with a `sign` of -1, taken off again."""
    if all(isinstance(width, int) and width == 0 for width in (*fronts, *backs)):
        return x
    before, after = (x.vector([0, 0, *(sign * n for n in side)]) for side in (fronts, backs))
    return ir.pad(x, before, after, 0)
