"""Pools and resizing."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from irtest.base.errors import InvalidModel
from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.frontends.onnx.rules.convolution import window_attrs
from irtest.ir import Atom
from irtest.ir.dtypes import is_float
from irtest.ops.resizing import ASPECTS, COORDINATES, MODES, ROUNDINGS


def _pool_attrs(n: OnnxNode) -> dict[str, Any]:
    return {"window": n.attr("kernel_shape"), "ceil_mode": n.flag("ceil_mode"), **window_attrs(n)}


@lowers("MaxPool")
def max_pool(n: OnnxNode, x: Atom) -> list[Atom]:
    attrs, column_major = _pool_attrs(n), n.flag("storage_order")
    if not n.wants(1):
        return [n.op.max_pool(x, **attrs)]
    n.require(not column_major, "its indices are column-major")
    return [n.op.max_pool(x, **attrs), n.op.argmax_pool(x, **attrs)]


@lowers("AveragePool")
def average_pool(n: OnnxNode, x: Atom) -> Atom:
    attrs, count_pads = _pool_attrs(n), n.flag("count_include_pad")
    disputed = count_pads and attrs["ceil_mode"] and max(attrs["dilations"], default=1) > 1
    n.require(not disputed, "runtimes disagree on how to count a dilated window that overhangs")
    return n.op.average_pool(x, count_pads=count_pads, **attrs)


def _p_norm(n: OnnxNode, x: Atom, summed: Callable[[Atom], Atom]) -> Atom:
    p = n.attr("p")
    n.require(p >= 1, "p is below 1")
    total = summed(n.op.power(n.op.absolute(n.widened(x)), p))
    return n.cast(n.op.sqrt(total) if p == 2 else n.op.power(total, 1 / p), n.dtype(x))


@lowers("LpPool")
def lp_pool(n: OnnxNode, x: Atom) -> Atom:
    return _p_norm(n, x, lambda powers: _window_sums(n, powers, _pool_attrs(n)))


def _window_sums(n: OnnxNode, x: Atom, attrs: dict[str, Any]) -> Atom:
    window, rank = attrs["window"], len(attrs["window"])
    mean = n.op.average_pool(x, count_pads=True, **attrs)
    if attrs["ceil_mode"] and not isinstance(attrs["pads"], str):
        # A window that overhangs has fewer terms. With a further stride of padding none does.
        pads, strides = attrs["pads"] or (0,) * 2 * rank, attrs["strides"] or (1,) * rank
        wider = (*pads[:rank], *(p + s - 1 for p, s in zip(pads[rank:], strides, strict=True)))
        counts = sizes.vector(n, sizes.sizes_of(n, mean, 2))
        mean = n.op.average_pool(x, count_pads=True, **{**attrs, "pads": wider, "ceil_mode": False})
        mean = n.op.slice(mean, [0] * rank, counts, list(range(2, rank + 2)), [1] * rank)
    return n.op.multiply(mean, math.prod(window))


@lowers("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(n: OnnxNode, x: Atom) -> Atom:
    space = list(range(2, n.rank(x)))
    if n.op_type == "GlobalLpPool":
        return _p_norm(n, x, lambda powers: n.op.reduce_sum(powers, space, keepdims=True))
    op = "reduce_max" if n.op_type == "GlobalMaxPool" else "reduce_mean"
    return n.b.call(op, x, space, keepdims=True)


_NO_REGION = np.zeros(0, np.float32)


@lowers("Upsample")
def upsample(n: OnnxNode, x: Atom, scales: Any = None) -> Atom:
    if n.version < 9:
        scales = np.array(n.attr("scales"), np.float32)
    elif scales is None:
        raise InvalidModel("scales must be an input")
    mode = n.choice("mode", ("nearest", "linear"))
    n.require(mode == "nearest" or is_float(n.dtype(x)), "it interpolates integers")
    nearest = "floor"
    if n.op_type == "Resize" and mode == "nearest":
        # Opset 10 leaves the rounding open. Runtimes round down to enlarge and up to shrink.
        known = n.known(scales)
        n.require(known is not None and (known >= 1).all(), "runtimes disagree on how it shrinks")
    axes = tuple(range(n.rank(x)))
    return n.op.resize(
        x, scales, _NO_REGION, axes=axes, mode=mode, coordinates="asymmetric", nearest=nearest
    )


@lowers("Resize")
def resize(n: OnnxNode, x: Atom, roi: Any = None, scales: Any = None, lengths: Any = None) -> Atom:
    if n.version < 11:
        return upsample(n, x, roi)
    targets = [given for given in (scales, lengths) if given is not None and n.length(given)]
    if len(targets) != 1:
        raise InvalidModel(
            f"expected either scales or sizes, found {'both' if targets else 'neither'}"
        )
    mode = n.choice("mode", MODES)
    n.require(mode == "nearest" or is_float(n.dtype(x)), "it interpolates integers")
    coordinates = n.choice("coordinate_transformation_mode", COORDINATES)
    if coordinates != "tf_crop_and_resize":
        roi = _NO_REGION
    elif roi is None:
        raise InvalidModel("tf_crop_and_resize needs the input roi")
    elif n.dtype(roi) != "float64":
        roi = n.cast(roi, "float32")
    return n.op.resize(
        x,
        targets[0],
        roi,
        axes=n.attr("axes") or tuple(range(n.rank(x))),
        mode=mode,
        coordinates=coordinates,
        nearest=n.choice("nearest_mode", ROUNDINGS),
        cubic_a=n.attr("cubic_coeff_a"),
        exclude_outside=n.flag("exclude_outside"),
        antialias=n.flag("antialias"),
        extrapolation=n.attr("extrapolation_value"),
        aspect=n.choice("keep_aspect_ratio_policy", ASPECTS, "stretch"),
    )


@lowers("AffineGrid")
def affine_grid(n: OnnxNode, theta: Atom, size: Atom) -> Atom:
    """The standard's function body squeezes away every axis of size 1, and runtimes do not."""
    batch, _, *space = sizes.entries(n, size)
    rank, wide = len(space), n.widened(theta)
    n.expect_rank(theta, 3, "theta")
    n.require(rank in (2, 3), "its grid is neither 2-D nor 3-D")
    wide = sizes.reshape(n, wide, [batch, *[1] * rank, rank, rank + 1])
    aligned, grid = n.flag("align_corners"), n.op.gather(wide, rank, axis=-1)
    for axis, length in enumerate(space):
        count = n.cast(sizes.vector(n, [length]), n.dtype(wide))
        last = n.op.subtract(count, 1)
        # Counted from the end, since onnxruntime aligns an only element with that corner.
        left = n.op.subtract(last, n.cast(sizes.positions(n, length, rank - axis), n.dtype(wide)))
        if aligned:
            gap = n.op.divide(n.op.multiply(left, 2), n.op.maximum(last, 1))
        else:
            gap = n.op.divide(n.op.add(n.op.multiply(left, 2), 1), count)
        # The columns of theta go with the last axis first.
        column = n.op.gather(wide, rank - 1 - axis, axis=-1)
        grid = n.op.add(grid, n.op.multiply(n.op.subtract(1, gap), column))
    return n.cast(grid, n.dtype(theta))
