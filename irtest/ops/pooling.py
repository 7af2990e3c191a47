"""Pools."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from irtest.ir import TensorType, Type
from irtest.ir.dtypes import Array, integer_range, name_of
from irtest.ir.limits import check_size
from irtest.ir.op import Role, Sample
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds, windows
from irtest.ops.define import GIVES_INTEGERS, Rng, define, floats, sample
from irtest.ops.terms import Term, ir, sent_back
from irtest.ops.windows import Pads, Span

_SLIDING = ("window", "strides", "pads", "dilations", "ceil_mode")


def _pool_type(check: Check, x: Operand, kinds: str = "fi", gives: str = "", **attrs: Any) -> Type:
    window, *sliding = (attrs[name] for name in _SLIDING)
    check.equal(x.rank, len(window) + 2, "the rank and that of the window plus 2")
    check.that(min(window, default=0) >= 1, "the window is empty")
    sizes = [x.dim(axis + 2) for axis in range(len(window))]
    geometry = windows.spans(sizes, window, *sliding)
    shape = (x.dim(0), x.dim(1), *windows.output_sizes(check, geometry))
    dtype = check.dtype(x, kinds=kinds)
    return TensorType(gives or dtype, shape)


def _pool_samples(rng: Rng) -> Iterator[Sample]:
    yield sample(floats(rng, 1, 2, 5, 4), window=(3, 2), strides=(2, 2), pads=(1, 0, 1, 1))
    yield sample(floats(rng, 2, 1, 8), window=(2,), strides=(2,), dilations=(2,), ceil_mode=True)
    yield sample(floats(rng, 1, 1, 5), window=(2,), pads="same_upper")


def _pooled(combine: np.ufunc, x: Array, geometry: Sequence[Span]) -> Array:
    """One axis after the other, so a window costs the sum of its sides and not their product."""
    for axis, span in enumerate(geometry, 2):
        extent = (span.count - 1) * span.stride + 1
        first, *others = (
            x[(*[slice(None)] * axis, slice(start, start + extent, span.stride))]
            for start in range(0, span.reach, span.dilation)
        )
        x = combine(first, others[0]) if others else first
        for other in others[1:]:
            combine(x, other, out=x)
    return x


def _max_pool_grad(g: Term, x: Term, y: Term, **attrs: Any) -> Term:
    places = ir.argmax_pool(x, **attrs)
    return sent_back(ir.where(places < 0, 0, g), x, places)


@define(_pool_type, Role.EXACT, _pool_samples, grad=_max_pool_grad, bounds=bounds.moved)
def max_pool(
    x: Array,
    *,
    window: tuple[int, ...],
    strides: tuple[int, ...] = (),
    pads: Pads = (),
    dilations: tuple[int, ...] = (),
    ceil_mode: bool = False,
) -> Array:
    """The largest element of each window; padding never wins."""
    geometry = windows.spans_over(x, window, strides, pads, dilations, ceil_mode)
    lowest = -np.inf if x.dtype.kind == "f" else integer_range(name_of(x.dtype))[0]
    return _pooled(np.maximum, windows.padded(x, geometry, lowest), geometry)


@define(partial(_pool_type, gives="int64"), Role.EXACT, _pool_samples, grad=GIVES_INTEGERS)
def argmax_pool(
    x: Array,
    *,
    window: tuple[int, ...],
    strides: tuple[int, ...] = (),
    pads: Pads = (),
    dilations: tuple[int, ...] = (),
    ceil_mode: bool = False,
) -> Array:
    """Where in the flattened x the first largest element of each window is; -1 if it has none."""
    geometry = windows.spans_over(x, window, strides, pads, dilations, ceil_mode)
    numbered = np.arange(x.size, dtype=np.int64).reshape(x.shape)
    values = windows.taps(windows.padded(x, geometry, 0), geometry)
    places = windows.taps(windows.padded(numbered, geometry, -1), geometry)
    best, found = next(values), next(places)
    for value, place in zip(values, places, strict=True):
        wins = (place >= 0) & ((found < 0) | (value > best))
        best, found = np.where(wins, value, best), np.where(wins, place, found)
    return found


def _average_pool_grad(g: Term, x: Term, y: Term, **attrs: Any) -> Term:
    window, steps = attrs["window"], {name: attrs[name] for name in ("strides", "dilations")}
    around = windows.margins(x, y, window, pads=attrs["pads"], **steps)
    box = x.full(1, [1, 1, *window])
    ones = x.full(1, [1, 1, *(x.size(axis + 2) for axis in range(len(window)))])
    # The mean of ones, over their sum, is the weight that a window gives each of its elements.
    inside = ir.conv(windows.framed(ones, *around), box, **steps)
    shares = g * ir.where(inside > 0, ir.average_pool(ones, **attrs) / inside, 0)
    planes = shares.reshape([y.size(0) * y.size(1), 1, *y.sizes[2:]])
    spread = windows.framed(ir.conv_transpose(planes, box, **steps), *around, sign=-1)
    return spread.reshape(x.shape)


@define(
    partial(_pool_type, kinds="f"),
    Role.SUMS,
    _pool_samples,
    grad=_average_pool_grad,
    bounds=bounds.averaged_with_zeros,
)
def average_pool(
    x: Array,
    *,
    window: tuple[int, ...],
    strides: tuple[int, ...] = (),
    pads: Pads = (),
    dilations: tuple[int, ...] = (),
    ceil_mode: bool = False,
    count_pads: bool = False,
) -> Array:
    """The mean of each window. Padding counts as zeros only with `count_pads`."""
    geometry = windows.spans_over(x, window, strides, pads, dilations, ceil_mode)
    totals = _pooled(np.add, windows.padded(x, geometry, 0), geometry)
    return totals / _counts(geometry, count_pads).astype(x.dtype)


def _counts(geometry: Sequence[Span], count_pads: bool) -> Array:
    counts = np.array(1)
    for span in geometry:
        check_size([span.count, span.taps], 8)
        starts = np.arange(span.count)[:, None] * span.stride - span.before
        positions = starts + np.arange(span.taps) * span.dilation
        low, high = (-span.before, span.size + span.after) if count_pads else (0, span.size)
        counts = np.multiply.outer(counts, ((low <= positions) & (positions < high)).sum(1))
    return counts
