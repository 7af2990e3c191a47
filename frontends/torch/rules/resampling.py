"""Interpolation to another size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irtest import ops
from irtest.frontends.torch.node import AtenNode, lowers
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom
from irtest.ir.dtypes import Array, is_float

_WHOLE = np.zeros(0, np.float32)
_SCALES = "scale_factors scales scales_d scales_h scales_w"


@lowers("upsample_nearest1d upsample_nearest2d upsample_nearest3d", gathers=_SCALES)
@lowers((f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)), gathers=_SCALES)
@lowers("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", gathers=_SCALES)
@lowers("upsample_bicubic2d", gathers=_SCALES)
def upsample(
    n: AtenNode, x: Atom, output_size: list[Size] | None, align_corners: bool = False, **scales: Any
) -> Atom:
    """Where there are scales, they place the samples, and the sizes only count them."""
    sizes = n.shape(x, 2)
    # An overload has either a list of scales, or an argument for each axis.
    factors: list[Any] = scales.get("scale_factors", list(scales.values())) or [None] * len(sizes)
    lengths = output_size or [_scaled(n, *pair) for pair in zip(sizes, factors, strict=True)]
    # A scale that gives the new size exactly says nothing more than that size.
    factors = [
        None if align_corners or not factor or _is_exact(size, length, factor) else factor
        for size, length, factor in zip(sizes, lengths, factors, strict=True)
    ]
    if "nearest" in n.name:
        return _nearest(n, x, lengths, factors)
    n.require(is_float(n.dtype), "it interpolates integers")
    coordinates = "align_corners" if align_corners else "half_pixel"
    attrs = {"mode": "cubic" if "cubic" in n.name else "linear", "coordinates": coordinates}
    if not any(factors):
        return _resize(n, x, lengths, attrs)
    n.require(n.dtype != "float64", "its scales need more than single precision")
    for axis, (size, length, factor) in enumerate(zip(sizes, lengths, factors, strict=True), 2):
        n.require(isinstance(size, int) and size != length, "it may or may not be a plain copy")
        target = [length] if factor is None else np.array([factor], np.float32)
        x = n.op.resize(x, target, _WHOLE, axes=[axis], **attrs)
    return x


def _scaled(n: AtenNode, size: Size, factor: float) -> Size:
    if isinstance(size, int):
        return int(size * factor)
    numerator, denominator = float(factor).as_integer_ratio()
    n.require(denominator <= 1024, "a dynamic size is scaled by a long fraction")
    return size * numerator // denominator


def _is_exact(size: Size, length: Size, factor: float) -> bool:
    if isinstance(size, int) and isinstance(length, int):
        return size * factor == length
    return float(factor).is_integer() and bool(size * int(factor) == length)


def _resize(n: AtenNode, x: Atom, lengths: Sequence[Size], attrs: dict[str, str]) -> Atom:
    return n.op.resize(x, n.vector(lengths), _WHOLE, axes=list(range(2, n.rank(x))), **attrs)


def _nearest(n: AtenNode, x: Atom, lengths: Sequence[Size], factors: Sequence[Any]) -> Atom:
    is_centred, sizes = "exact" in n.name, n.shape(x, 2)
    attrs = {"coordinates": "tf_half_pixel_for_nn" if is_centred else "asymmetric"}
    attrs["nearest"] = "floor"
    if not all(isinstance(size, int) for size in (*sizes, *lengths)):
        n.require(not any(factors), "a dynamic size is scaled by a fraction")
        return _resize(n, x, lengths, attrs)
    picks = [_picks(*axis, is_centred) for axis in zip(sizes, lengths, factors, strict=True)]
    usual = (
        ops.resize(np.arange(size), np.array([length]), _WHOLE, axes=(0,), **attrs)
        for size, length in zip(sizes, lengths, strict=True)
    )
    if all(map(np.array_equal, picks, usual)):
        return _resize(n, x, lengths, attrs)
    for axis, (size, length, factor) in enumerate(zip(sizes, lengths, factors, strict=True), 2):
        n.require(not factor or length not in (size, 2 * size), "PyTorch's kernels disagree here")
        x = n.op.gather(x, picks[axis - 2], axis=axis)
    return x


def _picks(size: int, length: int, factor: float | None, is_centred: bool) -> Array:
    """The element that each output copies. PyTorch works that out in float32."""
    step = np.float32(1 / factor) if factor else np.float32(size) / np.float32(length)
    places = (np.arange(length, dtype=np.float32) + np.float32(is_centred / 2)) * step
    return np.minimum(places.astype(np.int64), size - 1)
