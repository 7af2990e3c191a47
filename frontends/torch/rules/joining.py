"""Ops that copy elements into a new arrangement: joins, repeats, flips and pads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.frontends.common.formulas import PAD_MODES, stack
from irtest.frontends.torch.node import AtenNode, lowers, rule
from irtest.frontends.torch.rules.views import flatten
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom
from irtest.ir.dims import END


@lowers("cat concat concatenate")
def cat(n: AtenNode, tensors: Sequence[Atom], dim: int) -> Atom:
    # An empty vector joins tensors of any rank.
    parts = [n.cast(part) for part in tensors if n.type(part).shape != (0,)]
    return n.op.concat(*parts, axis=dim) if parts else n.cast(tensors[0])


@lowers("diff")
def differences(node: AtenNode, x: Atom, n: int, dim: int, prepend: Any, append: Any) -> Atom:
    parts = [part for part in (prepend, x, append) if part is not None]
    x = cat(node, parts, dim) if n and len(parts) > 1 else x
    op = "logical_xor" if node.dtype == "bool" else "subtract"
    for _ in range(n):
        x = node.b.call(op, node.cut(x, dim, 1, END), node.cut(x, dim, 0, -1))
    return x


@lowers("repeat")
def repeat(n: AtenNode, x: Atom, repeats: Sequence[Size]) -> Atom:
    added = list(range(len(repeats) - n.rank(x)))
    return n.op.tile(n.op.unsqueeze(x, added) if added else x, n.vector(repeats))


@lowers("repeat_interleave.self_int", ignores="output_size")
def repeat_each(n: AtenNode, x: Atom, repeats: Size, dim: int | None) -> Atom:
    x, axis = (flatten(n, x), 0) if dim is None else (x, n.axis(x, dim))
    counts = [repeats if at == axis + 1 else 1 for at in range(n.rank(x) + 1)]
    return flatten(n, n.op.expand(n.op.unsqueeze(x, [axis + 1]), n.vector(counts)), axis, axis + 1)


@lowers("flip")
def flip(n: AtenNode, x: Atom, dims: Sequence[int]) -> Atom:
    count = len(dims)
    if not count or not n.rank(x):
        return x
    return n.op.slice(x, [-1] * count, [-END] * count, list(dims), [-1] * count)


@lowers("roll")
def roll(n: AtenNode, x: Atom, shifts: Sequence[Size], dims: Sequence[int]) -> Atom:
    if not dims:
        return n.reshape(roll(n, flatten(n, x), shifts, [0]), n.shape(x))
    for shift, dim in zip(shifts, dims, strict=True):
        seam = -shift % n.most(n.size(x, dim), 1)
        x = n.op.concat(n.cut(x, dim, seam, END), n.cut(x, dim, 0, seam), axis=dim)
    return x


@lowers("pad constant_pad_nd")
def pad(
    n: AtenNode, x: Atom, pad: Sequence[Size], mode: str = "constant", value: Any = None
) -> Atom:
    """The widths come in pairs, from the last axis backwards."""
    n.require(mode in PAD_MODES, f"its mode is {mode!r}")
    untouched = [0] * (n.rank(x) - len(pad) // 2)
    before, after = ([*untouched, *pad[side::2][::-1]] for side in (0, 1))
    fill = n.cast(0 if value is None else value)

    def padded(x: Atom, before: Sequence[Size], after: Sequence[Size], mode: str) -> Atom:
        return n.op.pad(x, n.vector(before), n.vector(after), fill, mode=PAD_MODES[mode])

    if all(n.least(width, 0) == 0 for width in pad) or mode == "circular":
        return padded(x, before, after, mode)
    # PyTorch adds elements before it removes any, so a reflection sees the removed ones too.
    grown = padded(x, [n.most(w, 0) for w in before], [n.most(w, 0) for w in after], mode)
    front, back = ([n.least(width, 0) for width in side] for side in (before, after))
    return padded(grown, front, back, "constant")


@lowers("pixel_shuffle")
def pixel_shuffle(n: AtenNode, x: Atom, upscale_factor: int) -> Atom:
    (*batch, channels, height, width), k = n.shape(x), upscale_factor
    cells = n.reshape(x, [*batch, channels // k**2, k, k, height, width])
    woven = n.moved(cells, [len(batch) + axis for axis in (3, 1, 4, 2)], len(batch) + 1)
    return n.reshape(woven, [*batch, channels // k**2, height * k, width * k])


@lowers("pixel_unshuffle")
def pixel_unshuffle(n: AtenNode, x: Atom, downscale_factor: int) -> Atom:
    (*batch, channels, height, width), k = n.shape(x), downscale_factor
    cells = n.reshape(x, [*batch, channels, height // k, k, width // k, k])
    sorted_out = n.moved(cells, [len(batch) + 2, len(batch) + 4], len(batch) + 1)
    return n.reshape(sorted_out, [*batch, channels * k**2, height // k, width // k])


rule("stack", lambda n, tensors, dim: stack(n.op, map(n.cast, tensors), dim))
for _rank in ("1d", "2d", "3d"):
    rule(f"reflection_pad{_rank}", lambda n, x, padding: pad(n, x, padding, "reflect"))
    rule(f"replication_pad{_rank}", lambda n, x, padding: pad(n, x, padding, "replicate"))
