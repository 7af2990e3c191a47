"""Convolutions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irtest.ir import Dim, Role, TensorType, Type, dims
from irtest.ir.dtypes import Array
from irtest.ir.limits import check_size
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds, windows
from irtest.ops.define import define, floats, sample
from irtest.ops.linalg import multiply_matrices
from irtest.ops.terms import Term, ir
from irtest.ops.windows import Pads, Span


def _conv_type(check: Check, x: Operand, weight: Operand, *, groups: int, **sliding: Any) -> Type:
    dtype = check.dtype(x, weight, kinds="fi")
    rank = check.equal(x.rank, weight.rank, "the ranks")
    if not isinstance(rank, int):
        return TensorType(dtype, None)
    check.that(rank >= 3 and groups >= 1, "expected a spatial axis and at least one group")
    check.equal(x.dim(1), dims.multiply(weight.dim(1), groups), "the numbers of input channels")
    check.equal(dims.modulo(weight.dim(0), groups), 0, "the filters left over by the groups and 0")
    sizes, taps = ([item.dim(axis) for axis in range(2, rank)] for item in (x, weight))
    geometry = windows.spans(sizes, taps, **sliding)
    return TensorType(dtype, (x.dim(0), weight.dim(0), *windows.output_sizes(check, geometry)))


def _weight_grad(
    g: Term, x: Term, *, strides: tuple[int, ...], dilations: tuple[int, ...], groups: int
) -> Term:
    """For a convolution whose windows just cover x: g slides over x, with the batch as channels."""
    batch, channels, *space = x.sizes
    depth = channels // groups
    images = x.reshape([batch, groups, depth, *space]).swap(0, 2)
    images = images.reshape([depth, groups * batch, *space])
    found = ir.conv(images, g.swap(0, 1), strides=dilations, dilations=strides, groups=groups)
    return found.swap(0, 1)


def _conv_grad(
    g: Term, x: Term, weight: Term, y: Term, *, pads: Pads, **attrs: Any
) -> tuple[Term, Term]:
    around = windows.margins(x, y, weight.sizes[2:], attrs["strides"], pads, attrs["dilations"])
    by_x = windows.framed(ir.conv_transpose(g, weight, **attrs), *around, sign=-1)
    return by_x, _weight_grad(g, windows.framed(x, *around), **attrs)


@define(
    _conv_type,
    Role.SUMS,
    lambda rng: [
        sample(floats(rng, 2, 2, 5, 4), floats(rng, 3, 2, 3, 2), strides=(2, 1), pads=(1, 0, 2, 1)),
        sample(floats(rng, 1, 4, 7), floats(rng, 6, 2, 2), dilations=(2,), groups=2),
        sample(
            floats(rng, 1, 2, 6), floats(rng, 2, 1, 3), strides=(2,), pads="same_lower", groups=2
        ),
    ],
    grad=_conv_grad,
    bounds=bounds.convolved,
    is_product=True,
    terms=lambda x, weight, **attrs: weight.size // max(len(weight), 1),
)
def conv(
    x: Array,
    weight: Array,
    *,
    strides: tuple[int, ...] = (),
    pads: Pads = (),
    dilations: tuple[int, ...] = (),
    groups: int = 1,
) -> Array:
    """Cross-correlation of x [N, C, *space] with weight [M, C / groups, *window], without bias."""
    batch, channels, filters = *x.shape[:2], weight.shape[0]
    if channels != weight.shape[1] * groups:
        raise ValueError(f"{channels} channels for a weight of shape {weight.shape}")
    window = weight.shape[2:]
    geometry = windows.spans_over(x, window, strides, pads, dilations)
    space = [span.count for span in geometry]
    check_size([batch, channels, *window, *space])
    extended, depth = windows.padded(x, geometry, 0), math.prod(weight.shape[1:])
    matrix = weight.reshape(groups, filters // groups, depth)
    # For a window of one element that moves by one, this is x itself, and nothing is copied.
    columns = windows.patches(extended, geometry)
    if filters == groups > 1 and x.size and all(span.stride == 1 for span in geometry):
        return _depthwise(matrix, extended, columns, space)
    columns = np.ascontiguousarray(columns).reshape(batch, groups, depth, math.prod(space))
    return multiply_matrices(matrix, columns).reshape(batch, filters, *space)


def _depthwise(matrix: Array, extended: Array, patches: Array, space: Sequence[int]) -> Array:
    """A convolution with one filter a group. Its time goes into copying, quickest in long runs.

    So the windows slide on across the ends of the rows, and what they give there is dropped.
    """
    rank, steps = len(space), extended.strides[2:]
    run = sum((n - 1) * step for n, step in zip(space, steps, strict=True)) // matrix.itemsize + 1
    shape = (*patches.shape[:-rank], run)
    check_size(shape)
    columns = windows.view(extended, shape, (*patches.strides[:-rank], matrix.itemsize)).copy()
    rows = multiply_matrices(matrix, columns.reshape(len(extended), len(matrix), -1, run))
    return windows.view(rows, (*rows.shape[:2], *space), (*rows.strides[:2], *steps)).copy()


def _transposed_spans(
    sizes: Sequence[Dim],
    taps: Sequence[Dim],
    strides: tuple[int, ...],
    pads: tuple[int, ...],
    dilations: tuple[int, ...],
    output_padding: tuple[int, ...],
) -> list[Span]:
    """The spans of the convolution that goes the other way, from the result to the input."""
    rank = len(sizes)
    pads, extras = pads or (0,) * (2 * rank), output_padding or (0,) * rank
    if isinstance(pads, str) or len(pads) != 2 * rank or len(extras) != rank or min(extras) < 0:
        raise ValueError(f"expected {2 * rank} pads and {rank} output paddings of at least 0")
    found = []
    for axis, span in enumerate(windows.spans(sizes, taps, strides, (), dilations)):
        before, after = pads[axis], pads[axis + rank] - extras[axis]
        covered = dims.add(dims.multiply(dims.subtract(span.size, 1), span.stride), span.reach)
        size = dims.subtract(covered, before + after)
        found.append(Span(size, span.taps, span.stride, span.dilation, before, after, span.size))
    return found


def _conv_transpose_type(
    check: Check, x: Operand, weight: Operand, *, groups: int, **attrs: Any
) -> Type:
    dtype = check.dtype(x, weight, kinds="fi")
    rank = check.equal(x.rank, weight.rank, "the ranks")
    if not isinstance(rank, int):
        return TensorType(dtype, None)
    check.that(rank >= 3 and groups >= 1, "expected a spatial axis and at least one group")
    channels = check.equal(x.dim(1), weight.dim(0), "the numbers of input channels")
    check.equal(dims.modulo(channels, groups), 0, "the channels left over by the groups and 0")
    sizes, taps = ([item.dim(axis) for axis in range(2, rank)] for item in (x, weight))
    geometry = _transposed_spans(sizes, taps, **attrs)
    for span in geometry:
        for size in (span.count, span.taps, span.size):
            check.at_most(1, size, "the input, the window or the result is empty")
    filters = dims.multiply(weight.dim(1), groups)
    return TensorType(dtype, (x.dim(0), filters, *(span.size for span in geometry)))


def _conv_transpose_grad(
    g: Term, x: Term, weight: Term, y: Term, *, pads: Pads, output_padding: Any, **attrs: Any
) -> tuple[Term, Term]:
    around = windows.margins(y, x, weight.sizes[2:], attrs["strides"], pads, attrs["dilations"])
    whole = windows.framed(g, *around)
    return ir.conv(whole, weight, **attrs), _weight_grad(x, whole, **attrs)


@define(
    _conv_transpose_type,
    Role.SUMS,
    lambda rng: [
        sample(floats(rng, 2, 2, 3, 4), floats(rng, 2, 3, 3, 2), strides=(2, 1), pads=(1, 0, 0, 1)),
        sample(floats(rng, 1, 4, 5), floats(rng, 4, 3, 2), dilations=(2,), groups=2),
        sample(floats(rng, 1, 2, 3), floats(rng, 2, 1, 3), strides=(3,), output_padding=(2,)),
    ],
    grad=_conv_transpose_grad,
    is_product=True,
    terms=lambda x, weight, **attrs: weight.size // max(len(weight), 1),
)
def conv_transpose(
    x: Array,
    weight: Array,
    *,
    strides: tuple[int, ...] = (),
    pads: tuple[int, ...] = (),
    dilations: tuple[int, ...] = (),
    groups: int = 1,
    output_padding: tuple[int, ...] = (),
) -> Array:
    """The transpose of `conv`, for x [N, C, *space] and weight [C, M / groups, *window].

    `pads` are cut from the result; negative ones extend it with zeros, as `output_padding` does.
    """
    (batch, channels, *space), window = x.shape, weight.shape[2:]
    geometry = _transposed_spans(space, window, strides, pads, dilations, output_padding)
    if channels != weight.shape[0] or min(min(s.count, s.taps, s.size) for s in geometry) < 1:
        raise ValueError(f"an input of shape {x.shape} for a weight of shape {weight.shape}")
    filters, taps, depth = weight.shape[1] * groups, math.prod(window), channels // groups
    matrix = weight.reshape(groups, depth, weight.shape[1] * taps).swapaxes(1, 2)
    columns = multiply_matrices(matrix, x.reshape(batch, groups, depth, math.prod(space)))
    columns = columns.reshape(batch, filters, taps, *space)
    sizes = [max(s.before, 0) + s.size + max(s.after, 0) for s in geometry]
    check_size([batch, filters, *sizes])
    canvas = np.zeros((batch, filters, *sizes), x.dtype)
    reached: Any = (..., *(slice(max(-span.before, 0), None) for span in geometry))
    for tap, view in enumerate(windows.taps(canvas[reached], geometry)):
        view += columns[:, :, tap]
    kept: Any = (..., *(slice(max(s.before, 0), max(s.before, 0) + s.size) for s in geometry))
    return canvas[kept]
