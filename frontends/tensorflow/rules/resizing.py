"""Image resizing."""

from __future__ import annotations

import numpy as np

from irtest.frontends.common import sizes
from irtest.frontends.tensorflow.node import TfNode, lowers
from irtest.ir import Atom
from irtest.ir.dtypes import Array
from irtest.ir.limits import check_size
from irtest.ops.resizing import resize

_WHOLE = np.zeros(0, np.float32)


def _coordinates(n: TfNode, x: Atom, size: Atom) -> str:
    n.expect_rank(x, 4)
    n.require(0 not in sizes.entries(n, size, 2), "its result is empty")
    corners, centres = n.attr("align_corners"), n.attr("half_pixel_centers")
    n.require(not (corners and centres), "it aligns both corners and centres")
    return "align_corners" if corners else "half_pixel" if centres else "asymmetric"


@lowers("ResizeBilinear")
def bilinear(n: TfNode, x: Atom, size: Atom) -> Atom:
    attrs = {"axes": (1, 2), "mode": "linear", "coordinates": _coordinates(n, x, size)}
    return n.op.resize(n.cast(x, "float32"), n.cast(size, "int64"), _WHOLE, **attrs)


@lowers("ResizeNearestNeighbor")
def nearest(n: TfNode, x: Atom, size: Atom) -> Atom:
    """TensorFlow finds the sources in float32, which at some sizes picks another pixel."""
    coordinates = _coordinates(n, x, size)
    attrs = {
        "coordinates": "tf_half_pixel_for_nn" if coordinates == "half_pixel" else coordinates,
        "nearest": "round_prefer_ceil" if coordinates == "align_corners" else "floor",
    }
    olds, news = n.shape(x)[1:3], sizes.entries(n, size, 2)
    sources, agree = [], True
    for old, new in zip(olds, news, strict=True):
        if isinstance(old, int) and isinstance(new, int) and old > 0:
            sources.append(_sources(old, new, coordinates))
            ours = resize(np.arange(old), np.array([new]), _WHOLE, axes=(0,), **attrs)
            agree &= np.array_equal(ours, sources[-1])
        else:
            # Scales that are powers of two are exact in float32.
            doubled = old is not None and any(new == old * 2**power for power in range(6))
            n.require(doubled and coordinates != "align_corners", "its scale may be rounded")
    if agree:
        return n.op.resize(x, n.cast(size, "int64"), _WHOLE, axes=(1, 2), **attrs)
    n.require(len(sources) == 2, "its scale is rounded")
    return n.op.gather(n.op.gather(x, sources[0], axis=1), sources[1], axis=2)


def _sources(old: int, new: int, coordinates: str) -> Array:
    check_size([max(old, new)])
    corners = coordinates == "align_corners"
    ends = int(corners and new > 1)
    scale = np.float32(old - ends) / np.float32(new - ends)
    at = (np.arange(new, dtype=np.float32) + 0.5 * (coordinates == "half_pixel")) * scale
    return np.minimum(np.floor(at.astype(np.float64) + 0.5 * corners), old - 1).astype(np.int64)
