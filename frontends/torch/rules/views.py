"""Ops whose results may share the memory of their operand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from irtest.frontends.torch.node import AtenNode, View, lowers, rule
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom
from irtest.ir.dims import END
from irtest.ir.dtypes import to_numpy


@lowers("view.dtype", ignores="dtype")
def reinterpret(n: AtenNode, x: Atom) -> Atom:
    widths = {to_numpy(name).itemsize for name in (n.dtype, n.dtype_of(x))}
    n.require(len(widths) == 1, "it changes the width of the elements")
    return n.op.bitcast(x, dtype=n.dtype)


@lowers("flatten", View.SAME_ORDER)
def flatten(n: AtenNode, x: Atom, start_dim: int = 0, end_dim: int = -1) -> Atom:
    sizes, start, stop = n.shape(x), n.axis(x, start_dim), n.axis(x, end_dim) + 1
    return n.reshape(x, [*sizes[:start], math.prod(sizes[start:stop]), *sizes[stop:]])


@lowers("unflatten", View.SAME_ORDER)
def unflatten(n: AtenNode, x: Atom, dim: int, sizes: Sequence[Size]) -> Atom:
    axis = n.axis(x, dim)
    rest = n.size(x, axis) // math.prod(size for size in sizes if size != -1) if -1 in sizes else 0
    parts = [rest if size == -1 else size for size in sizes]
    return n.reshape(x, [*n.shape(x, 0, axis), *parts, *n.shape(x, axis + 1)])


@lowers("squeeze", View.SAME_ORDER)
def squeeze(n: AtenNode, x: Atom, dim: Any = None) -> Atom:
    """The example's sizes pick the axes. `unit_sizes` sees to dynamic ones that may be 1."""
    named = range(n.rank(x)) if dim is None else dim if isinstance(dim, list) else [dim]
    sizes = n.examples["x"].shape
    axes = sorted(n.axis(x, axis) for axis in named if sizes and sizes[axis] == 1)
    return n.op.squeeze(x, axes) if axes else x


@lowers("permute", View.SELECTS)
def permute(n: AtenNode, x: Atom, dims: Sequence[int]) -> Atom:
    return n.op.transpose(x, perm=[n.axis(x, dim) for dim in dims])


@lowers("transpose t mT", View.SELECTS)
def transpose(n: AtenNode, x: Atom, dim0: int = -2, dim1: int = -1) -> Atom:
    first, second = n.axis(x, dim0), n.axis(x, dim1)
    swapped = {first: second, second: first}
    return permute(n, x, [swapped.get(axis, axis) for axis in range(n.rank(x))])


@lowers("expand broadcast_to", View.SELECTS, ignores="implicit")
def expand(n: AtenNode, x: Atom, size: Sequence[Size]) -> Atom:
    return n.op.expand(x, n.vector([1 if length == -1 else length for length in size]))


@lowers("slice", View.SELECTS)
def slice_(n: AtenNode, x: Atom, dim: int, start: Size, end: Size, step: Size) -> Atom:
    return n.cut(x, dim, 0 if start is None else start, END if end is None else end, step)


@lowers("narrow.default", View.SELECTS)
def narrow(n: AtenNode, x: Atom, dim: int, start: Size, length: Size) -> Atom:
    return n.cut(n.cut(x, dim, start, END), dim, 0, length)


@lowers("select", View.SELECTS)
def select(n: AtenNode, x: Atom, dim: int, index: Size) -> Atom:
    return n.op.gather(x, n.cast(index, "int64"), axis=dim)


@lowers("unbind", View.SELECTS)
def unbind(n: AtenNode, x: Atom, dim: int) -> list[Atom]:
    return [select(n, x, dim, index) for index in range(n.size(x, dim))]


@lowers("split_with_sizes unsafe_split_with_sizes", View.SELECTS)
def split_with_sizes(n: AtenNode, x: Atom, split_sizes: Sequence[Size], dim: int) -> list[Atom]:
    return n.b.items(n.op.split(x, n.vector(split_sizes), axis=dim))


@lowers("split unsafe_split", View.SELECTS)
def split(n: AtenNode, x: Atom, split_size: Any, dim: int) -> list[Atom]:
    if isinstance(split_size, list):
        return split_with_sizes(n, x, split_size, dim)
    # The graph takes a fixed number of parts, however long the axis.
    length, each = n.examples["x"].shape[dim], n.examples["split_size"]
    return _in_parts(n, x, split_size, -(-length // each) if length else 1, dim)


@lowers("chunk unsafe_chunk", View.SELECTS)
def chunk(n: AtenNode, x: Atom, chunks: int, dim: int) -> list[Atom]:
    length = n.examples["x"].shape[dim]
    count = -(-length // -(-length // chunks)) if length else chunks
    return _in_parts(n, x, (n.size(x, dim) + chunks - 1) // chunks, count, dim)


def _in_parts(n: AtenNode, x: Atom, each: Size, count: int, dim: int) -> list[Atom]:
    last = n.size(x, dim) - each * (count - 1)
    return split_with_sizes(n, x, [*[each] * (count - 1), last], dim)


@lowers("diagonal", View.SELECTS)
def diagonal(n: AtenNode, x: Atom, offset: int, dim1: int, dim2: int) -> Atom:
    planes = n.moved(x, [n.axis(x, dim1), n.axis(x, dim2)], n.rank(x) - 2)
    rows, columns = n.shape(planes, -2)
    down, across = max(-offset, 0), max(offset, 0)
    length = n.most(n.least(rows - down, columns - across), 0)
    steps = n.op.multiply(n.arange(length), n.cast(columns + 1, "int64"))
    positions = n.op.add(steps, n.cast(columns * down + across, "int64"))
    return n.op.gather(flatten(n, planes, -2, -1), positions, axis=-1)


def _lattice(n: AtenNode, sizes: Sequence[Size], strides: Sequence[Size], offset: Size = 0) -> Atom:
    positions = n.cast(offset, "int64")
    for size, stride in zip(sizes, strides, strict=True):
        steps = n.op.multiply(n.arange(size), n.cast(stride, "int64"))
        positions = n.op.add(n.op.unsqueeze(positions, [-1]), steps)
    return positions


@lowers("unfold", View.SELECTS)
def unfold(n: AtenNode, x: Atom, dimension: int, size: int, step: int) -> Atom:
    if n.rank(x) == 0:
        return n.expand(x, [size])
    axis = n.axis(x, dimension)
    positions = _lattice(n, [(n.size(x, axis) - size) // step + 1, size], [step, 1])
    return n.moved(n.op.gather(x, positions, axis=axis), [axis + 1], n.rank(x))


@lowers("as_strided", View.STRIDED)
def as_strided(n: AtenNode, x: Atom, size: Any, stride: Any, storage_offset: Size = None) -> Atom:
    offset = n.examples["x"].storage_offset() if storage_offset is None else storage_offset
    return n.op.gather(x, _lattice(n, size, stride, offset))


@lowers("resize_", View.STRIDED)
def resize(n: AtenNode, x: Atom, size: Sequence[Size], memory_format: Any) -> Atom:
    n.require(memory_format is None, "it asks for a memory format")
    start = n.examples["x"].storage_offset()
    stop = start + math.prod(size)
    n.require(stop <= n.count(x), "it grows past the elements that it has")
    return n.reshape(n.cut(x, 0, start, stop), size)


rule("view _unsafe_view", lambda n, x, size: n.reshape(x, size), View.SAME_ORDER)
rule("reshape", lambda n, x, shape: n.reshape(x, shape), View.SAME_ORDER)
rule("view_as reshape_as", lambda n, x, other: n.reshape(x, n.shape(other)), View.SAME_ORDER)
rule("unsqueeze", lambda n, x, dim: n.op.unsqueeze(x, [dim]), View.SAME_ORDER)
rule("expand_as", lambda n, x, other: expand(n, x, n.shape(other)), View.SELECTS)
