"""Ops that move blocks of an image to and from the batch or the channels."""

from __future__ import annotations

import math
from itertools import chain

from irtest.frontends.common import sizes
from irtest.frontends.common.sizes import Size
from irtest.frontends.tensorflow.node import TfNode, lowers, zero
from irtest.frontends.tensorflow.rules.layout import widths
from irtest.ir import Atom, TypeMismatch


def _block_shape(n: TfNode, x: Atom, block_shape: Atom) -> list[int]:
    block = n.integers(block_shape, "the block shape")
    if min(block, default=0) < 1 or len(block) >= n.rank(x):
        raise TypeMismatch(f"{block} is no block shape for {x.type}")
    return block


@lowers("SpaceToBatchND")
def space_to_batch(n: TfNode, x: Atom, block_shape: Atom, paddings: Atom) -> Atom:
    block = _block_shape(n, x, block_shape)
    rank, others = len(block), n.rank(x) - 1 - len(block)
    before, after = (sizes.vector(n, [0, *w, *[0] * others]) for w in widths(n, paddings, rank))
    padded = n.op.pad(x, before, after, zero(n.dtype(x)))
    batch, *rest = sizes.sizes_of(n, padded)
    counts = [sizes.floordiv(n, size, step) for size, step in zip(rest, block, strict=False)]
    pairs: list[Size] = list(chain(*zip(counts, block, strict=True)))
    opened = sizes.reshape(n, padded, [batch, *pairs, *rest[rank:]])
    end = 2 * rank + 1
    perm = [*range(2, end, 2), 0, *range(1, end, 2), *range(end, end + others)]
    shape = [sizes.multiply(n, batch, math.prod(block)), *counts, *rest[rank:]]
    return sizes.reshape(n, n.op.transpose(opened, perm=perm), shape)


@lowers("BatchToSpaceND")
def batch_to_space(n: TfNode, x: Atom, block_shape: Atom, crops: Atom) -> Atom:
    block = _block_shape(n, x, block_shape)
    rank, others = len(block), n.rank(x) - 1 - len(block)
    stacked, *rest = sizes.sizes_of(n, x)
    batch = sizes.floordiv(n, stacked, math.prod(block))
    opened = sizes.reshape(n, x, [*block, batch, *rest])
    pairs = chain(*((rank + 1 + axis, axis) for axis in range(rank)))
    perm = [rank, *pairs, *range(2 * rank + 1, 2 * rank + 1 + others)]
    space = [sizes.multiply(n, size, step) for size, step in zip(rest, block, strict=False)]
    whole = sizes.reshape(n, n.op.transpose(opened, perm=perm), [batch, *space, *rest[rank:]])
    before, after = (
        sizes.vector(n, [0, *(sizes.subtract(n, 0, width) for width in side), *[0] * others])
        for side in widths(n, crops, rank)
    )
    return n.op.pad(whole, before, after, zero(n.dtype(x)))


@lowers("SpaceToDepth DepthToSpace")
def space_and_depth(n: TfNode, x: Atom) -> Atom:
    n.expect_rank(x, 4)
    step, first = n.attr("block_size"), n.choice("data_format", ("NHWC", "NCHW")) == "NCHW"
    if step < 2:
        raise TypeMismatch(f"block_size must be at least 2, found {step}")
    x = n.op.transpose(x, perm=(0, 2, 3, 1)) if first else x
    batch, height, width, depth = sizes.sizes_of(n, x)
    if n.kind == "SpaceToDepth":
        height, width = (sizes.floordiv(n, size, step) for size in (height, width))
        opened = [batch, height, step, width, step, depth]
        depth = sizes.multiply(n, depth, step * step)
    else:
        depth = sizes.floordiv(n, depth, step * step)
        opened = [batch, height, width, step, step, depth]
        height, width = (sizes.multiply(n, size, step) for size in (height, width))
    moved = n.op.transpose(sizes.reshape(n, x, opened), perm=(0, 1, 3, 2, 4, 5))
    result = sizes.reshape(n, moved, [batch, height, width, depth])
    return n.op.transpose(result, perm=(0, 3, 1, 2)) if first else result
