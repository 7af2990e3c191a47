"""Resampling along some axes of a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from irtest.ir import Dim, Role, TensorType, Type, dims
from irtest.ir.dtypes import Array, holds_floats, is_float, is_integer
from irtest.ir.limits import check_size
from irtest.ir.op import NoGradient, Sample
from irtest.ir.operand import Check, Operand
from irtest.ops.define import STRUCTURE, Rng, as_ints, define, floats, sample
from irtest.ops.terms import Term, ir, positions

MODES = ("nearest", "linear", "cubic")
ASPECTS = ("stretch", "not_larger", "not_smaller")
CROPPING = "tf_crop_and_resize"
COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    CROPPING,
)
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _plan(sizes: Sequence[int], target: Array, aspect: str) -> list[tuple[int, float]]:
    """The new size and the scale of each axis."""
    if target.shape != (len(sizes),):
        raise ValueError(f"expected {len(sizes)} scales or sizes, found {target.tolist()}")
    if holds_floats(target.dtype):
        if not (np.isfinite(target) & (target > 0)).all():
            raise ValueError(f"scales must be positive, found {target.tolist()}")
        # Runtimes multiply in float32, where 10 * 0.7 is 7.
        pairs = zip(sizes, target.astype(np.float32), strict=True)
        return [(int(np.float32(size) * scale), float(scale)) for size, scale in pairs]
    lengths = as_ints(target)
    if any(new < 0 or (new and not old) for new, old in zip(lengths, sizes, strict=True)):
        raise ValueError(f"cannot resize {list(sizes)} to {list(lengths)}")
    scales = [new / old if old else 1.0 for new, old in zip(lengths, sizes, strict=True)]
    if aspect == "stretch":
        return list(zip(lengths, scales, strict=True))
    scale = min(scales) if aspect == "not_larger" else max(scales)
    return [(math.floor(size * scale + 0.5), scale) for size in sizes]


def _new_sizes(sizes: Sequence[Any], target: Operand, aspect: str) -> Sequence[Dim]:
    if target.value is not None and all(isinstance(size, int) for size in sizes):
        return [length for length, _ in _plan(sizes, target.value, aspect)]
    if is_integer(target.dtype) and aspect == "stretch":
        return target.elements() or [None] * len(sizes)
    if target.value is None or is_integer(target.dtype):
        return [None] * len(sizes)
    return [_scaled(*pair) for pair in zip(sizes, target.value.tolist(), strict=True)]


def _scaled(size: Dim, scale: float) -> Dim:
    if isinstance(size, int):
        return _plan([size], np.array([scale]), "stretch")[0][0]
    # Only with a short fraction is the product exact in float32.
    return dims.floordiv(dims.multiply(size, int(scale * 16)), 16) if scale * 16 % 1 == 0 else None


def _resize_type(
    check: Check, x: Operand, target: Operand, roi: Operand, *, axes: tuple[int, ...], **attrs: Any
) -> Type:
    options = {"mode": MODES, "coordinates": COORDINATES, "nearest": ROUNDINGS, "aspect": ASPECTS}
    for name, allowed in options.items():
        check.that(attrs[name] in allowed, f"{name} must be one of {', '.join(allowed)}")
    dtype = check.dtype(x, kinds="" if attrs["mode"] == "nearest" else "f")
    check.dtype(target, kinds="fi")
    check.dtype(roi, kinds="f")
    check.equal(target.rank, 1, "the rank of the scales or sizes and 1")
    check.equal(target.size, len(axes), "the numbers of scales or sizes and of axes")
    if attrs["coordinates"] == CROPPING:
        check.equal(roi.size, 2 * len(axes), "the length of roi and twice the number of axes")
        check.may_fail()
    if x.shape is None:
        check.may_fail()
        return TensorType(dtype, None)
    shape, resized = list(x.shape), check.axes(axes, len(x.shape))
    lengths = _new_sizes([shape[axis] for axis in resized], target, attrs["aspect"])
    if is_float(target.dtype):
        scales = target.value
        check.unsure |= scales is None or not (np.isfinite(scales) & (scales > 0)).all()
    else:
        for axis, length in zip(resized, lengths, strict=True):
            check.at_most(0, length, "a size is negative")
            check.unsure |= not dims.at_most(1, shape[axis])
    for axis, length in zip(resized, lengths, strict=True):
        shape[axis] = length
    return TensorType(dtype, tuple(shape))


def _sources(size: int, length: int, scale: float, coordinates: str, region: Array) -> Array:
    """Where along the old axis each new element lies."""
    at = np.arange(length, dtype=np.float64)
    if coordinates == CROPPING:
        start, stop = region * (size - 1)
        return at * (stop - start) / (length - 1) + start if length > 1 else at + (start + stop) / 2
    if coordinates == "align_corners":
        return at * (size - 1) / max(length - 1, 1)
    if coordinates == "asymmetric" or (coordinates == "pytorch_half_pixel" and length == 1):
        return at / scale
    if coordinates == "tf_half_pixel_for_nn":
        return (at + 0.5) / scale
    shift = (size - length / scale) / 2 if coordinates == "half_pixel_symmetric" else 0
    return shift + (at + 0.5) / scale - 0.5


def _weights(distance: Array, mode: str, a: float) -> Array:
    if mode == "linear":
        return np.maximum(1 - distance, 0)
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _interpolate(
    x: Array, at: Array, mode: str, cubic_a: float, squash: float, exclude_outside: bool
) -> Array:
    """Samples along the last axis. A filter that is wider by `1 / squash` smooths as it shrinks."""
    reach = math.ceil((1 if mode == "linear" else 2) / squash)
    check_size([2 * reach, len(at)], 8)
    taps = np.floor(at).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    weights = _weights(np.abs(taps - at) * squash, mode, cubic_a)
    if exclude_outside:
        weights = np.where((taps >= 0) & (taps < x.shape[-1]), weights, 0)
    totals = weights.sum(0)
    weights = (weights / np.where(totals == 0, 1, totals)).astype(x.dtype)
    result = np.zeros((*x.shape[:-1], len(at)), x.dtype)
    for tap, weight in zip(taps, weights, strict=True):
        result += np.where(weight == 0, 0, x.take(tap, -1, mode="clip") * weight)
    return result


def _samples(rng: Rng) -> Iterator[Sample]:
    x, whole = floats(rng, 1, 2, 4, 5), np.zeros(0, np.float32)
    yield sample(x, np.array([2, 0.5], np.float32), whole, axes=(2, 3))
    yield sample(x, [3, 7], whole, axes=(2, 3), mode="linear", coordinates="align_corners")
    yield sample(x, [2, 3], whole, axes=(2, 3), mode="cubic", antialias=True, exclude_outside=True)
    region = np.array([0.25, 0, 1.5, 0.5], np.float32)
    yield sample(x, [3, 3], region, axes=(2, 3), mode="linear", coordinates=CROPPING)


def _resize_grad(
    g: Term, x: Term, target: Term, roi: Term, y: Term, *, axes: tuple[int, ...], **attrs: Any
) -> tuple[Term | NoGradient | None, ...]:
    """Each axis is resampled by a matrix, which resizing the identity gives."""
    attrs["extrapolation"] = 0.0
    crops, count = attrs["coordinates"] == CROPPING, len(axes)
    for at, axis in enumerate(axes):
        places = positions(x.vector([x.size(axis)]))
        identity = ir.equal(ir.unsqueeze(places, [1]), places).cast(g.dtype)
        if attrs["aspect"] == "stretch" or is_float(target.dtype):
            region = ir.gather(roi.reshape([-1]), [at, at + count]) if crops else roi
            matrix = ir.resize(identity, ir.gather(target, [at]), region, axes=(1,), **attrs)
        else:
            # The scale depends on every axis, so the others come along and are averaged out.
            others = [other + 1 for other in range(count) if other != at]
            probe = ir.expand(ir.unsqueeze(identity, others), x.vector([1, *map(x.size, axes)]))
            probe = ir.resize(probe, target, roi, axes=tuple(range(1, count + 1)), **attrs)
            matrix = ir.reduce_sum(probe, others)
            matrix = matrix / ir.maximum(ir.rint(ir.reduce_sum(matrix, [0])), 1)
        g = (g.swap(axis, -1) @ matrix.swap(0, 1)).swap(axis, -1)
    if attrs["mode"] == "nearest":
        return (g,)
    fixed = NoGradient("its scales and region count as structure; leave them out of `wrt`")
    return g, fixed, fixed if crops else None


@define(
    _resize_type,
    Role.SUMS,
    _samples,
    domains={1: STRUCTURE, 2: STRUCTURE},
    interpolates=True,
    grad=_resize_grad,
)
def resize(
    x: Array,
    target: Array,
    roi: Array,
    *,
    axes: tuple[int, ...],
    mode: str = "nearest",
    coordinates: str = "half_pixel",
    nearest: str = "round_prefer_floor",
    cubic_a: float = -0.75,
    exclude_outside: bool = False,
    antialias: bool = False,
    extrapolation: float = 0.0,
    aspect: str = "stretch",
) -> Array:
    """x resampled along the axes, as ONNX's Resize. A float target is scales, an integer one sizes.

    `roi` is read only with the coordinates "tf_crop_and_resize".
    """
    resized = np.lib.array_utils.normalize_axis_tuple(axes, x.ndim)
    plan = _plan([x.shape[axis] for axis in resized], target, aspect)
    lengths = {axis: length for axis, (length, _) in zip(resized, plan, strict=True)}
    check_size([lengths.get(axis, size) for axis, size in enumerate(x.shape)])
    regions = roi.reshape(2, len(axes)).T if coordinates == CROPPING else np.zeros((len(axes), 2))
    outside = np.zeros([1] * x.ndim, bool)
    for axis, (length, scale), region in zip(resized, plan, regions.astype(float), strict=True):
        size = x.shape[axis]
        if length == size and scale == 1 and coordinates != CROPPING:
            continue
        # One axis may grow before another shrinks, and its coordinates are float64.
        check_size([*x.shape[:axis], length, *x.shape[axis + 1 :]], x.itemsize)
        check_size([length], 8)
        at = _sources(size, length, scale, coordinates, region)
        # Snap the coordinates, or one that is 2.5 but for rounding would pick the wrong element.
        snapped = at.astype(np.float32).astype(np.float64).round(9)
        if coordinates == CROPPING:
            column = [length if other == axis else 1 for other in range(x.ndim)]
            outside = outside | ((snapped < 0) | (snapped > size - 1)).reshape(column)
        if mode == "nearest" or not length:
            x = x.take(ROUNDINGS[nearest](snapped).astype(np.int64), axis, mode="clip")
        else:
            squash = min(scale, 1) if antialias else 1
            rows = _interpolate(
                np.moveaxis(x, axis, -1), at, mode, cubic_a, squash, exclude_outside
            )
            x = np.moveaxis(rows, -1, axis)
    return np.where(outside, np.array(extrapolation).astype(x.dtype), x) if outside.any() else x
