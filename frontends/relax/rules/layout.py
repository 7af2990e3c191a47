"""Ops that rearrange, join, cut and extend tensors."""

from __future__ import annotations

from itertools import pairwise

from irtest.frontends.common.formulas import PAD_MODES, stack
from irtest.frontends.relax.node import RelaxNode, lowers, rule
from irtest.ir import Atom, Dim, dims
from irtest.ir.dims import END

rule("flatten", lambda n, x: n.reshape(x, [-1]))
rule("nn.batch_flatten", lambda n, x: n.reshape(x, n.result_shape()))
rule("stack", lambda n, parts: stack(n.op, n.scope.fields(parts), n.attr("axis") or 0))
rule("expand_dims", lambda n, x: n.op.unsqueeze(x, list(n.attr("axis"))))
rule("flip", lambda n, x: n.op.slice(x, [-1], [-END], [n.attr("axis")], [-1]))


@lowers("broadcast_to")
def broadcast_to(n: RelaxNode, x: Atom, shape: Atom) -> Atom:
    """Unlike `expand`, the shape does not broadcast against x."""
    sizes = zip(reversed(n.shape(x)), reversed(n.result_shape()), strict=False)
    n.require(all(size in (1, wanted) for size, wanted in sizes), "the sizes may not fit")
    return n.op.expand(x, shape)


@lowers("permute_dims")
def permute_dims(n: RelaxNode, x: Atom) -> Atom:
    axes = n.attr("axes")
    axes = range(n.rank(x))[::-1] if axes is None else axes
    return n.op.transpose(x, perm=tuple(n.axis(axis, len(axes)) for axis in axes))


@lowers("squeeze")
def squeeze(n: RelaxNode, x: Atom) -> Atom:
    """TVM passes over an axis that it is asked to squeeze but whose size is not 1."""
    axes, shape = n.attr("axis"), n.shape(x)
    axes = range(len(shape)) if axes is None else axes
    return n.op.squeeze(x, [at for at in axes if n.fixed(shape[at], "a size") == 1])


@lowers("concat")
def concat(n: RelaxNode, parts: Atom) -> Atom:
    axis = n.attr("axis")
    n.require(axis is not None, "it has no axis")
    return n.op.concat(*n.scope.fields(parts), axis=axis)


@lowers("split")
def split(n: RelaxNode, x: Atom) -> Atom:
    axis, cuts = n.attr("axis"), n.attr("indices_or_sections")
    size = n.shape(x)[axis]
    if isinstance(cuts, int):
        part = dims.ceildiv(size, cuts)
        cuts = [dims.multiply(part, at) for at in range(1, cuts)]
    else:
        n.require(all(isinstance(cut, int) for cut in cuts), "a cut is symbolic")
    edges: list[Dim] = [0, *cuts, size]
    lengths = [dims.subtract(stop, start) for start, stop in pairwise(edges)]
    parts = n.op.split(x, n.sizes.vector(lengths), axis=axis)
    return n.b.item(parts, 0) if len(lengths) == 1 else parts


@lowers("tile")
def tile(n: RelaxNode, x: Atom) -> Atom:
    repeats = list(n.attr("repeats"))
    missing = len(repeats) - n.rank(x)
    if missing > 0:
        x = n.op.unsqueeze(x, list(range(missing)))
    return n.op.tile(x, [1] * -missing + repeats)


@lowers("repeat")
def repeat(n: RelaxNode, x: Atom) -> Atom:
    axis, count = n.attr("axis"), n.attr("repeats")
    if axis is None:
        x, axis = n.reshape(x, [-1]), 0
    axis = n.axis(axis, n.rank(x))
    counts = [count if at == axis + 1 else 1 for at in range(n.rank(x) + 1)]
    return n.reshape(n.op.tile(n.op.unsqueeze(x, [axis + 1]), counts), n.result_shape())


@lowers("nn.pad")
def pad(n: RelaxNode, x: Atom) -> Atom:
    widths, mode = n.attr("pad_width"), n.choice("pad_mode", PAD_MODES)
    before, after, value = list(widths[::2]), list(widths[1::2]), n.attr("pad_value")
    n.require(min(widths, default=0) >= 0, "a width is negative")
    if mode == "reflect":
        for size, *added in zip(n.shape(x), before, after, strict=False):
            n.require(not any(added) or dims.at_most(max(added) + 1, size), "it reflects twice")
    return n.op.pad(x, before, after, n.number(value, x), mode=PAD_MODES[mode])


@lowers("nn.pixel_shuffle")
def pixel_shuffle(n: RelaxNode, x: Atom) -> Atom:
    factor, (*batch, _, height, width) = n.attr("upscale_factor"), n.shape(x)
    shape, first = n.result_shape(), len(batch)
    blocks = n.reshape(x, [*batch, shape[-3], factor, factor, height, width])
    order = [*range(first), *(first + at for at in (0, 3, 1, 4, 2))]
    return n.reshape(n.transpose(blocks, order), shape)
