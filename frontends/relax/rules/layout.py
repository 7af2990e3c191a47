"""Ops that rearrange, join, cut and extend tensors."""

from __future__ import annotations

from itertools import pairwise

from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.ir import Atom, Dim, dims
from irtest.ir.dims import END

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@lowers("flatten", "nn.batch_flatten")
def flatten(node: RelaxNode, x: Atom) -> Atom:
    return node.reshape(x, [-1] if node.name == "flatten" else node.result_shape())


@lowers("broadcast_to")
def broadcast_to(node: RelaxNode, x: Atom, shape: Atom) -> Atom:
    """Unlike `expand`, the shape does not broadcast against x."""
    sizes = zip(reversed(node.shape(x)), reversed(node.result_shape()), strict=False)
    node.require(all(size in (1, wanted) for size, wanted in sizes), "the sizes may not fit")
    return node.op.expand(x, shape)


@lowers("permute_dims")
def permute_dims(node: RelaxNode, x: Atom) -> Atom:
    axes = node.attr("axes")
    axes = range(node.rank(x))[::-1] if axes is None else axes
    return node.op.transpose(x, perm=tuple(node.axis(axis, len(axes)) for axis in axes))


@lowers("expand_dims")
def expand_dims(node: RelaxNode, x: Atom) -> Atom:
    return node.op.unsqueeze(x, list(node.attr("axis")))


@lowers("squeeze")
def squeeze(node: RelaxNode, x: Atom) -> Atom:
    """TVM passes over an axis that it is asked to squeeze but whose size is not 1."""
    axes, shape = node.attr("axis"), node.shape(x)
    axes = range(len(shape)) if axes is None else axes
    return node.op.squeeze(x, [at for at in axes if node.fixed(shape[at], "a size") == 1])


@lowers("concat")
def concat(node: RelaxNode, parts: Atom) -> Atom:
    axis = node.attr("axis")
    node.require(axis is not None, "it has no axis")
    return node.op.concat(*node.scope.fields(parts), axis=axis)


@lowers("stack")
def stack(node: RelaxNode, parts: Atom) -> Atom:
    axis = node.attr("axis") or 0
    rows = (node.op.unsqueeze(x, [axis]) for x in node.scope.fields(parts))
    return node.op.concat(*rows, axis=axis)


@lowers("split")
def split(node: RelaxNode, x: Atom) -> Atom:
    axis, cuts = node.attr("axis"), node.attr("indices_or_sections")
    size = node.shape(x)[axis]
    if isinstance(cuts, int):
        part = dims.ceildiv(size, cuts)
        cuts = [dims.multiply(part, at) for at in range(1, cuts)]
    else:
        node.require(all(isinstance(cut, int) for cut in cuts), "a cut is symbolic")
    edges: list[Dim] = [0, *cuts, size]
    lengths = [dims.subtract(stop, start) for start, stop in pairwise(edges)]
    parts = node.op.split(x, node.sizes.vector(lengths), axis=axis)
    return node.b.item(parts, 0) if len(lengths) == 1 else parts


@lowers("tile")
def tile(node: RelaxNode, x: Atom) -> Atom:
    repeats = list(node.attr("repeats"))
    missing = len(repeats) - node.rank(x)
    if missing > 0:
        x = node.op.unsqueeze(x, list(range(missing)))
    return node.op.tile(x, [1] * -missing + repeats)


@lowers("repeat")
def repeat(node: RelaxNode, x: Atom) -> Atom:
    axis, count = node.attr("axis"), node.attr("repeats")
    if axis is None:
        x, axis = node.reshape(x, [-1]), 0
    axis = node.axis(axis, node.rank(x))
    counts = [count if at == axis + 1 else 1 for at in range(node.rank(x) + 1)]
    return node.reshape(node.op.tile(node.op.unsqueeze(x, [axis + 1]), counts), node.result_shape())


@lowers("flip")
def flip(node: RelaxNode, x: Atom) -> Atom:
    return node.op.slice(x, [-1], [-END], [node.attr("axis")], [-1])


@lowers("nn.pad")
def pad(node: RelaxNode, x: Atom) -> Atom:
    widths, mode = node.attr("pad_width"), node.choice("pad_mode", _PAD_MODES)
    before, after, value = list(widths[::2]), list(widths[1::2]), node.attr("pad_value")
    node.require(min(widths, default=0) >= 0, "a width is negative")
    if mode == "reflect":
        for size, *added in zip(node.shape(x), before, after, strict=False):
            node.require(not any(added) or dims.at_most(max(added) + 1, size), "it reflects twice")
    return node.op.pad(x, before, after, node.number(value, x), mode=_PAD_MODES[mode])


@lowers("nn.pixel_shuffle")
def pixel_shuffle(node: RelaxNode, x: Atom) -> Atom:
    factor, (*batch, _, height, width) = node.attr("upscale_factor"), node.shape(x)
    shape, first = node.result_shape(), len(batch)
    blocks = node.reshape(x, [*batch, shape[-3], factor, factor, height, width])
    order = [*range(first), *(first + at for at in (0, 3, 1, 4, 2))]
    return node.reshape(node.transpose(blocks, order), shape)
