"""Products and lookups whose weights are quantised in blocks."""

from __future__ import annotations

import numpy as np

from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, contrib
from irtest.frontends.onnx.rules.linalg import transposed
from irtest.ir import Atom
from irtest.ir.dtypes import is_float

_INT8_LEVEL = 4
_INT8_BLOCKS_AT_TWO_BITS = (32, 64, 128)


def _unpacked(n: OnnxNode, packed: Atom, bits: int, count: int) -> Atom:
    """The first `count` numbers of each row, which is packed into bytes, lowest bits first."""
    n.require(n.dtype(packed) == "uint8", f"it packs into {n.dtype(packed)}")
    *rows, length = sizes.sizes_of(n, packed)
    shifted = n.op.right_shift(n.op.unsqueeze(packed, [-1]), np.arange(0, 8, bits, dtype=np.uint8))
    shape = [*rows, sizes.multiply(n, length, 8 // bits)]
    fields = sizes.reshape(n, n.op.bitwise_and(shifted, 2**bits - 1), shape)
    return fields if shape[-1] == count else sizes.cut(n, fields, -1, 0, count)


def _block_size(n: OnnxNode, default: int) -> int:
    block: int = n.attr("block_size", default)
    n.expect(block >= 16 and block.bit_count() == 1, "block_size must be a power of 2, from 16 on")
    return block


def _rounded_to_int8(n: OnnxNode, x: Atom, depth: int, block: int) -> Atom:
    """x with each block of its rows rounded to the 127 steps of that block's largest element."""
    rows, spare = sizes.sizes_of(n, x, 0, -1), -depth % block
    if spare:
        x = n.op.pad(x, [0] * n.rank(x), [*[0] * len(rows), spare], 0)
    blocks = sizes.reshape(n, x, [*rows, (depth + spare) // block, block])
    step = n.op.divide(n.op.reduce_max(n.op.absolute(blocks), [-1], keepdims=True), 127)
    counts = n.op.rint(n.op.divide(blocks, n.op.where(n.op.equal(step, 0), 1, step)))
    rounded = sizes.reshape_like(n, n.op.multiply(counts, step), x)
    return sizes.cut(n, rounded, -1, 0, depth) if spare else rounded


@contrib("MatMulNBits")
def block_quantized_matmul(
    n: OnnxNode,
    x: Atom,
    packed: Atom,
    scales: Atom,
    zeros: Atom | None = None,
    groups: Atom | None = None,
    bias: Atom | None = None,
) -> Atom:
    n.require(groups is None, "it has group indices")
    n.choice("weight_prepacked", (0,), 0)
    level = n.choice("accuracy_level", range(5), 0)
    bits, block = n.choice("bits", (2, 4, 8), 4), _block_size(n, 0)
    depth, width = n.attr("K", 0), n.attr("N", 0)
    n.require(min(depth, width) > 0, "K or N is missing")
    blocks = -(-depth // block)
    filled = n.b.operand(packed).size == width * blocks * block * bits // 8
    n.require(filled, "its weights do not fill N by K")

    def in_blocks(values: Atom, count: int = 1) -> Atom:
        return n.op.reshape(n.cast(values, "float32"), [width, blocks, count])

    are_whole = zeros is None or n.dtype(zeros) == "uint8"
    n.require(are_whole or bits < 8, "it has 8 bits and zero points that are floats")
    if zeros and are_whole:
        zeros = _unpacked(n, n.op.reshape(zeros, [width, -(-blocks * bits // 8)]), bits, blocks)
    steps = _unpacked(n, n.op.reshape(packed, [width, -1]), bits, blocks * block)
    centred = n.op.subtract(in_blocks(steps, block), in_blocks(zeros) if zeros else 2 ** (bits - 1))
    rows = n.op.reshape(n.op.multiply(centred, in_blocks(scales)), [width, -1])
    weights = transposed(n, sizes.cut(n, rows, 1, 0, depth))
    # The levels only allow less precision. The kernel takes it for weights that it can pack ahead.
    packs = are_whole and n.known(packed) is not None
    if level == _INT8_LEVEL and packs and (bits > 2 or block in _INT8_BLOCKS_AT_TWO_BITS):
        rounded = _rounded_to_int8(n, n.widened(x), depth, block)
        product = n.cast(n.op.matmul(rounded, weights), n.dtype(x))
    else:
        product = n.op.matmul(x, n.cast(weights, n.dtype(x)))
    return n.plus(product, bias and n.shaped(bias, [width], "bias"))


@contrib("GatherBlockQuantized")
def block_quantized_gather(
    n: OnnxNode, table: Atom, indices: Atom, scales: Atom, zeros: Atom | None = None
) -> Atom:
    shape = [n.fixed(size, "the shape of its table") for size in n.shape(table)]
    along = n.axis(n.attr("gather_axis", 0), len(shape))
    across = n.axis(n.attr("quantize_axis", 1), len(shape))
    n.require(along != across and shape[along], "it gathers along the axis of its blocks")
    is_packed, is_fractional = n.dtype(table) == "uint8", is_float(n.dtype(table))
    bits = n.choice("bits", (2, 4, 8) if is_packed or is_fractional else (4,), 4)
    n.expect(not (is_fractional and zeros), "a table of floats has no zero points")
    if is_packed:
        n.expect((along, across) == (0, len(shape) - 1), "bytes are gathered and packed by rows")
        shape[across] *= 8 // bits
    length = shape[across]
    block = length if is_fractional and n.attr("block_size") == 0 else _block_size(n, 128)
    shape[across] = blocks = -(-length // block)
    if is_fractional and n.rank(scales) == len(shape):
        scales = n.op.expand(scales, [*shape[:across], 1, *shape[across + 1 :]])
    scales = n.shaped(scales, shape, "scales")
    if zeros:
        shape[across] = -(-blocks * bits // 8) if is_packed else blocks
        zeros = n.shaped(zeros, shape, "zero_points")

    # An index out of range gives zeros. Only the rows that are picked are decoded.
    inside = n.op.clip(indices, -shape[along], shape[along] - 1)
    axis = across if across < along else across + n.rank(indices) - 1

    def picked(values: Atom, count: int) -> Atom:
        rows = n.op.gather(values, inside, axis=along)
        return n.cast(
            _unpacked(n, rows, bits, count) if n.dtype(rows) == "uint8" else rows, "float32"
        )

    def spread(values: Atom) -> Atom:
        return n.op.gather(picked(values, blocks), np.arange(length) // block, axis=axis)

    steps = picked(table, length)
    if zeros or is_packed:
        steps = n.op.subtract(steps, spread(zeros) if zeros else 2 ** (bits - 1))
    found = n.cast(n.op.multiply(steps, spread(scales)), n.dtype(scales))
    trailing = list(range(n.rank(indices), n.rank(found) - along))
    is_inside = n.op.equal(inside, indices)
    return n.op.where(n.op.unsqueeze(is_inside, trailing) if trailing else is_inside, found, 0)
