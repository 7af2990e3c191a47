"""Convolutions."""

from __future__ import annotations

import math

import numpy as np

from irtest.ir import dims
from irtest.ir.dtypes import Array
from irtest.ir.op import Role
from irtest.ir.operand import Check, Operand
from irtest.ir.types import TensorType, Type
from irtest.ops import windows
from irtest.ops.define import check_size, define, floats, sample
from irtest.ops.windows import Pads


def _conv_type(
    check: Check,
    x: Operand,
    weight: Operand,
    *,
    strides: tuple[int, ...],
    pads: Pads,
    dilations: tuple[int, ...],
    groups: int,
) -> Type:
    dtype = check.dtype(x, weight, kinds="fi")
    rank = check.equal(x.rank, weight.rank, "the ranks")
    if not isinstance(rank, int):
        return TensorType(dtype, None)
    check.that(rank >= 3 and groups >= 1, "expected a spatial axis and at least one group")
    check.equal(x.dim(1), dims.multiply(weight.dim(1), groups), "the numbers of input channels")
    check.equal(dims.modulo(weight.dim(0), groups), 0, "the filters left over by the groups and 0")
    sizes, taps = ([item.dim(axis) for axis in range(2, rank)] for item in (x, weight))
    geometry = windows.spans(sizes, taps, strides, pads, dilations)
    return TensorType(dtype, (x.dim(0), weight.dim(0), *windows.output_sizes(check, geometry)))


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
    geometry = windows.spans(x.shape[2:], weight.shape[2:], strides, pads, dilations)
    space = [span.count for span in geometry]
    check_size([batch, channels, *weight.shape[2:], *space])
    views = list(windows.taps(windows.padded(x, geometry, 0), geometry))
    columns = np.ascontiguousarray(views[0]) if len(views) == 1 else np.stack(views, axis=2)
    depth = math.prod(weight.shape[1:])
    matrix = weight.reshape(groups, filters // groups, depth)
    result = matrix @ columns.reshape(batch, groups, depth, math.prod(space))
    return result.reshape(batch, filters, *space)
