"""Pools."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irtest.frontends.torch.node import AtenNode, lowers
from irtest.frontends.torch.rules.convolution import WINDOW, batched, window_attrs
from irtest.frontends.torch.rules.views import flatten
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom


def spatial_rank(n: AtenNode) -> int:
    """The digit in the op's name."""
    return next(int(letter) for letter in n.name if letter.isdigit())


def _window(n: AtenNode, given: dict[str, Any]) -> dict[str, Any]:
    attrs = window_attrs(n, spatial_rank(n), given)
    attrs["strides"] = attrs["strides"] or attrs["window"]
    return {**attrs, "ceil_mode": bool(given["ceil_mode"])}


@lowers("max_pool1d max_pool2d max_pool3d", gathers=WINDOW)
@lowers("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices", gathers=WINDOW)
def max_pool(n: AtenNode, x: Atom, **window: Any) -> Any:
    rank, attrs = spatial_rank(n), _window(n, window)
    result = batched(n, x, rank, lambda x: n.op.max_pool(x, **attrs))
    if not n.name.endswith("indices"):
        return result
    if not n.wants(1):
        return [result, None]
    # PyTorch counts from the start of each channel.
    overall = batched(n, x, rank, lambda x: n.op.argmax_pool(x, **attrs))
    return [result, n.op.mod(overall, n.cast(math.prod(n.shape(x, -rank)), "int64"))]


@lowers("max_pool2d_with_indices_backward", ignores=WINDOW)
def max_pool_backward(n: AtenNode, grad_output: Atom, x: Atom, indices: Atom) -> Atom:
    """The indices alone decide the result, so the window arguments are not read."""
    planes = (flatten(n, item, -2, -1) for item in (n.full(n.shape(x), 0), indices, grad_output))
    return n.reshape(n.op.scatter_elements(*planes, axis=-1, reduction="add"), n.shape(x))


@lowers("avg_pool1d avg_pool2d avg_pool3d", gathers=WINDOW)
def average_pool(
    n: AtenNode, x: Atom, count_include_pad: bool, divisor_override: Any = None, **window: Any
) -> Atom:
    rank, attrs = spatial_rank(n), _window(n, window)
    n.require(n.dtype != "int64", "it averages integers")
    if divisor_override is None:
        attrs["count_pads"] = bool(count_include_pad)
        return batched(n, x, rank, lambda x: n.op.average_pool(x, **attrs))
    if attrs["ceil_mode"]:
        # With room for every window, each mean is a sum over the same number of terms.
        sizes = map(int, n.shape(x, -rank))
        after = list(map(_room_after, sizes, attrs["window"], attrs["strides"], attrs["pads"]))
        attrs.update(pads=(*attrs["pads"][:rank], *after), ceil_mode=False)
    means = batched(n, x, rank, lambda x: n.op.average_pool(x, count_pads=True, **attrs))
    return n.scaled(means, math.prod(attrs["window"]) / divisor_override)


def _starts(size: int, window: int, stride: int, pad: int, ceil_mode: bool) -> range:
    last = size + pad - window + (stride - 1 if ceil_mode else 0)
    return range(-pad, min(last, size - 1) + 1, stride)


def _room_after(size: int, window: int, stride: int, pad: int) -> int:
    return max(_starts(size, window, stride, pad, True)[-1] + window - size, 0)


def _along(n: AtenNode, x: Atom, axis: int, matrix: Atom) -> Atom:
    last = n.rank(x) - 1
    return n.moved(n.op.matmul(n.moved(x, [axis], last), matrix), [last], axis)


@lowers("avg_pool2d_backward", gathers=WINDOW)
def average_pool_backward(
    n: AtenNode,
    grad_output: Atom,
    x: Atom,
    count_include_pad: bool,
    divisor_override: int | None,
    **given: Any,
) -> Atom:
    attrs, result = _window(n, given), grad_output
    for at, axis in enumerate(range(n.rank(x))[-2:]):
        size = int(n.size(x, axis))
        window, step, pad = (attrs[name][at] for name in ("window", "strides", "pads"))
        starts = np.array(_starts(size, window, step, pad, attrs["ceil_mode"]))[:, None]
        covers = (starts <= np.arange(size)) & (np.arange(size) < starts + window)
        padded = np.minimum(starts + window, size + pad) - starts
        counts = padded if count_include_pad else covers.sum(1, keepdims=True)
        shares = covers / (counts if divisor_override is None else 1)
        result = _along(n, result, axis, n.cast(n.b.atom(shares)))
    return result if divisor_override is None else n.op.divide(result, divisor_override)


def _bins(n: AtenNode, size: Size, count: Size) -> Atom:
    """A mask [count, size] of the elements that each output of an adaptive pool covers."""
    op, length, parts = n.op, n.cast(size, "int64"), n.cast(count, "int64")
    begins = op.multiply(op.unsqueeze(n.arange(count), [1]), length)
    scaled = op.multiply(n.arange(size), parts)
    after_start = op.greater(op.add(scaled, parts), begins)
    return op.logical_and(after_start, op.less(scaled, op.add(begins, length)))


@lowers("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d")
@lowers("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def adaptive_pool(n: AtenNode, x: Atom, output_size: Sequence[Size]) -> Atom:
    op, rank, largest = n.op, spatial_rank(n), "max" in n.name
    counts = list(output_size) * rank if len(output_size) == 1 else list(output_size)
    axes, sizes = list(range(n.rank(x))[-rank:]), n.shape(x, -rank)
    if all(count == 1 for count in counts):
        return n.b.call("reduce_max" if largest else "reduce_mean", x, axes, keepdims=True)
    pairs = list(zip(sizes, counts, strict=True))
    if all(isinstance(p, int) and isinstance(q, int) and q and p % q == 0 for p, q in pairs):
        window, pool = [p // q for p, q in pairs], op.max_pool if largest else op.average_pool
        return batched(n, x, rank, lambda x: pool(x, window=window, strides=window))
    for axis, (size, count) in zip(axes, pairs, strict=True):
        bins, rows = _bins(n, size, count), op.unsqueeze(n.moved(x, [axis], n.rank(x) - 1), [-2])
        if largest:
            pooled = op.reduce_max(op.where(bins, rows, -math.inf), [-1])
        else:
            totals = op.reduce_sum(op.where(bins, rows, 0), [-1])
            pooled = op.divide(totals, op.reduce_sum(n.cast(bins), [1]))
        x = n.moved(pooled, [n.rank(x) - 1], axis)
    return x


@lowers("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_max_pool(n: AtenNode, x: Atom, output_size: Sequence[Size]) -> list[Atom | None]:
    n.require(not n.wants(1), "its indices are read")
    return [adaptive_pool(n, x, output_size), None]


@lowers("_adaptive_avg_pool2d_backward")
def adaptive_average_pool_backward(n: AtenNode, grad_output: Atom, x: Atom) -> Atom:
    result = grad_output
    for axis in range(n.rank(x))[-2:]:
        bins = n.cast(_bins(n, n.size(x, axis), n.size(grad_output, axis)))
        shares = n.op.divide(bins, n.op.reduce_sum(bins, [1], keepdims=True))
        result = _along(n, result, axis, shares)
    return result
