"""Ops that rearrange, cut and extend tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.base.errors import InvalidModel
from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.ir import Atom, Constant, TypeMismatch, dims


@lowers("Flatten")
def flatten(n: OnnxNode, x: Atom) -> Atom:
    axis = n.attr("axis")
    if axis != n.rank(x):
        axis = n.axis(axis, n.rank(x))
    halves = sizes.sizes_of(n, x, 0, axis), sizes.sizes_of(n, x, axis)
    return sizes.reshape(n, x, [sizes.product(n, half) for half in halves])


def axes_of(n: OnnxNode, operand: Atom | None) -> Atom | None:
    """Axes, which were an attribute before they became an input. `None` if there are none."""
    if operand is not None:
        return operand if n.length(operand) else None
    listed = n.attr("axes")
    return n.b.atom(list(listed)) if listed else None


@lowers("Squeeze")
def squeeze(n: OnnxNode, x: Atom, axes: Atom | None = None) -> Atom:
    if (given := axes_of(n, axes)) is not None:
        return n.op.squeeze(x, given)
    n.require(axes is None, "runtimes disagree on what empty axes mean")
    shape = n.b.operand(x).shape
    if shape is not None and all(size == 1 or dims.differ(size, 1) for size in shape):
        return n.op.squeeze(x, [axis for axis, size in enumerate(shape) if size == 1])
    ones = n.op.nonzero(n.op.equal(n.op.shape_of(x), 1))
    return n.op.squeeze(x, n.op.reshape(ones, [-1]))


@lowers("Unsqueeze")
def unsqueeze(n: OnnxNode, x: Atom, axes: Atom | None = None) -> Atom:
    if axes is None and n.version >= 13:
        raise InvalidModel("from opset 13 on, the axes must be an input")
    return n.op.unsqueeze(x, list(n.attr("axes")) if axes is None else axes)


@lowers("Transpose")
def transpose(n: OnnxNode, x: Atom) -> Atom:
    return n.op.transpose(x, perm=n.attr("perm") or tuple(reversed(range(n.rank(x)))))


@lowers("Split")
def split(n: OnnxNode, x: Atom, lengths: Any = None) -> list[Atom]:
    axis, count = n.attr("axis"), len(n.proto.output)
    if n.attr("num_outputs", count) != count or not count:
        raise InvalidModel(f"num_outputs is {n.attr('num_outputs')}, but there are {count} outputs")
    if lengths is None or n.b.operand(lengths).size == 0:
        lengths = list(n.attr("split", ())) or _even_lengths(n, sizes.size_of(n, x, axis), count)
    elif not isinstance(n.b.operand(lengths).size, int):
        lengths = n.op.reshape(lengths, [count])
    parts = n.b.items(n.op.split(x, lengths, axis=axis))
    if len(parts) != count:
        raise TypeMismatch(f"there are {len(parts)} sizes for {count} outputs")
    return parts


def _even_lengths(n: OnnxNode, total: sizes.Size, count: int) -> Atom:
    if "num_outputs" not in n.attributes:
        return sizes.vector(n, [sizes.floordiv(n, total, count)] * count)
    length = sizes.floordiv(n, sizes.add(n, total, count - 1), count)
    last = sizes.subtract(n, total, sizes.multiply(n, length, count - 1))
    return sizes.vector(n, [*[length] * (count - 1), last])


@lowers("Slice")
def slice_(
    n: OnnxNode, x: Atom, starts: Any = None, stops: Any = None, axes: Any = None, steps: Any = None
) -> Atom:
    if n.version < 10:
        starts, stops = (n.b.atom(list(n.attr(name))) for name in ("starts", "ends"))
        axes = axes_of(n, None)
    elif starts is None or stops is None:
        raise InvalidModel("from opset 10 on, starts and ends must be inputs")
    axes = list(range(n.length(starts))) if axes is None else axes
    return n.op.slice(x, starts, stops, axes, [1] * n.length(starts) if steps is None else steps)


@lowers("Pad")
def pad(
    n: OnnxNode, x: Atom, pads: Any = None, value: Any = None, axes: Atom | None = None
) -> Atom:
    mode = n.choice("mode", ("constant", "reflect", "edge", "wrap"))
    if n.version < 11:
        pads, value = n.b.atom(list(n.attr("pads"))), n.number(n.attr("value"), x)
    elif pads is None:
        raise InvalidModel("from opset 11 on, pads must be an input")
    if value is None or n.b.operand(value).size == 0:
        value = Constant(np.array("")) if n.dtype(x) == "string" else n.number(0, x)
    count = n.rank(x) if axes is None else n.length(axes)
    stated = n.b.operand(pads).integers()
    if stated is None:
        halves = n.b.items(n.op.split(pads, [count, count]))
    elif len(stated) == 2 * count:
        halves = [n.b.atom(stated[:count]), n.b.atom(stated[count:])]
    else:
        raise TypeMismatch(f"expected {2 * count} pads, found {stated}")
    if axes is not None:
        halves = [n.op.scatter_elements([0] * n.rank(x), axes, half) for half in halves]
    return n.op.pad(x, *halves, value, mode=mode)


def _block_size(n: OnnxNode, x: Atom) -> int:
    n.expect_rank(x, 4, "the input")
    if n.attr("blocksize") < 1:
        raise InvalidModel(f"blocksize must be at least 1, found {n.attr('blocksize')}")
    return n.attr("blocksize")


@lowers("DepthToSpace")
def depth_to_space(n: OnnxNode, x: Atom) -> Atom:
    block = _block_size(n, x)
    batch, channels, *space = sizes.sizes_of(n, x)
    depth = sizes.floordiv(n, channels, block * block)
    if n.choice("mode", ("DCR", "CRD"), "DCR") == "DCR":
        blocks, perm = [batch, block, block, depth, *space], (0, 3, 4, 1, 5, 2)
    else:
        blocks, perm = [batch, depth, block, block, *space], (0, 1, 4, 2, 5, 3)
    moved = n.op.transpose(sizes.reshape(n, x, blocks), perm=perm)
    return sizes.reshape(n, moved, [batch, depth, *(sizes.multiply(n, s, block) for s in space)])


@lowers("SpaceToDepth")
def space_to_depth(n: OnnxNode, x: Atom) -> Atom:
    block = _block_size(n, x)
    batch, channels, *space = sizes.sizes_of(n, x)
    height, width = (sizes.floordiv(n, size, block) for size in space)
    blocks = sizes.reshape(n, x, [batch, channels, height, block, width, block])
    depth_first = n.choice("mode", ("DCR", "CRD"), "DCR") == "DCR"
    moved = n.op.transpose(blocks, perm=(0, 3, 5, 1, 2, 4) if depth_first else (0, 1, 3, 5, 2, 4))
    return sizes.reshape(n, moved, [batch, sizes.multiply(n, channels, block**2), height, width])
