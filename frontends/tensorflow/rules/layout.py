"""Ops that rearrange, join, split and pad."""

from __future__ import annotations

from functools import partial, reduce

from irtest.frontends.common import formulas, sizes
from irtest.frontends.tensorflow.node import TfNode, lowers, rule, zero
from irtest.ir import Atom, TypeMismatch, dims

rule("ExpandDims", lambda n, x, axis: n.op.unsqueeze(x, [n.integer(axis, "the axis")]))
rule("Transpose", lambda n, x, perm: n.op.transpose(x, perm=n.integers(perm, "the permutation")))
rule("Pack", lambda n, *parts: formulas.stack(n.op, parts, n.attr("axis")))


@lowers("Squeeze")
def squeeze(n: TfNode, x: Atom) -> Atom:
    axes = sorted({n.axis(axis, n.rank(x)) for axis in n.attr("squeeze_dims")})
    if not axes:
        decided = all(size == 1 or dims.differ(size, 1) for size in n.shape(x))
        n.require(decided, "which sizes are 1 is only known at run time")
        axes = [axis for axis, size in enumerate(n.shape(x)) if size == 1]
    return n.op.squeeze(x, axes)


@lowers("BroadcastTo")
def broadcast_to(n: TfNode, x: Atom, shape: Atom) -> Atom:
    """Our `expand` also broadcasts the shape against x, so check that it did not have to."""
    wanted, result = sizes.entries(n, shape), n.op.expand(x, shape)
    n.expect_rank(result, len(wanted))
    for axis in range(-n.rank(x), 0):
        if n.shape(x)[axis] != 1 and not sizes.at_most(2, wanted[axis]):
            n.insist_equal(sizes.size_of(n, result, axis), wanted[axis])
    return result


@lowers("ConcatV2 Concat")
def concat(n: TfNode, *inputs: Atom) -> Atom:
    axis, *parts = inputs if n.kind == "Concat" else (inputs[-1], *inputs[:-1])
    return n.op.concat(*parts, axis=n.integer(axis, "the axis"))


@lowers("Unpack")
def unpack(n: TfNode, x: Atom) -> list[Atom]:
    axis = n.attr("axis")
    parts = n.b.items(n.op.split(x, [1] * n.attr("num"), axis=axis))
    return [n.op.squeeze(part, [axis]) for part in parts]


@lowers("Split")
def split_evenly(n: TfNode, split_dim: Atom, x: Atom) -> list[Atom]:
    axis, count = n.integer(split_dim, "the axis"), n.attr("num_split")
    if count < 1:
        raise TypeMismatch(f"cannot split into {count} parts")
    length = sizes.floordiv(n, sizes.size_of(n, x, axis), count)
    return n.b.items(n.op.split(x, sizes.vector(n, [length] * count), axis=axis))


@lowers("SplitV")
def split(n: TfNode, x: Atom, size_splits: Atom, split_dim: Atom) -> list[Atom]:
    axis, lengths = n.integer(split_dim, "the axis"), sizes.entries(n, size_splits)
    stated = [length for length in lengths if length != -1]
    n.require(all(sizes.at_most(0, length) for length in stated), "a size may be -1 at run time")
    if -1 in lengths:
        rest = reduce(partial(sizes.subtract, n), stated, sizes.size_of(n, x, axis))
        lengths[lengths.index(-1)] = rest
    return n.b.items(n.op.split(x, sizes.vector(n, lengths), axis=axis))


def widths(n: TfNode, paddings: Atom, axes: int) -> tuple[list[sizes.Size], list[sizes.Size]]:
    """The widths before and after, from a matrix with a row for each axis."""
    flat = sizes.entries(n, paddings, 2 * axes)
    for width in flat:
        n.insist_at_most(0, width)
    return flat[::2], flat[1::2]


@lowers("Pad PadV2 MirrorPad")
def pad(n: TfNode, x: Atom, paddings: Atom, value: Atom | None = None) -> Atom:
    before, after = widths(n, paddings, n.rank(x))
    mode = (n.choice("mode", (None, "REFLECT", "SYMMETRIC")) or "constant").lower()
    if mode != "constant":
        # TensorFlow mirrors only once.
        for axis, width in (*enumerate(before), *enumerate(after)):
            if width != 0:
                needed = sizes.add(n, width, int(mode == "reflect"))
                n.insist_at_most(needed, sizes.size_of(n, x, axis))
    value = zero(n.dtype(x)) if value is None else value
    return n.op.pad(x, sizes.vector(n, before), sizes.vector(n, after), value, mode=mode)
