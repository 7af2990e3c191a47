"""Layouts that cut axes into blocks, such as `NCHW4c`, and the index maps that lead to them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tvm.ir import prim

from irtest.frontends.common.node import Unsupported
from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.frontends.relax.objects import identity
from irtest.ir import Atom, Dim, Sym, dims

_LAYOUT_AXIS = re.compile(r"[A-Z]|[1-9][0-9]*[a-z]")


class _Digit(NamedTuple):
    """`index // unit % base` for the index along one axis of a tensor."""

    axis: int
    unit: int
    base: Dim


def _axes_of(n: RelaxNode, layout: str, plain: str) -> list[tuple[str, int | None]]:
    """Each axis of `layout`: the letter that it is part of, and its size if it is a block."""
    parts = _LAYOUT_AXIS.findall(layout)
    letters = [part[-1] for part in parts]
    is_read = "".join(parts) == layout and len(set(letters)) == len(letters)
    is_whole = set(plain) <= set(letters) and set(layout.upper()) <= set(f"{plain}0123456789")
    n.require(is_read and is_whole, f"{layout} is no layout of {plain}")
    return [(part[-1].upper(), int(part[:-1]) if part[:-1] else None) for part in parts]


def _plain_order(axes: Sequence[tuple[str, int | None]], plain: str) -> list[int]:
    return sorted(range(len(axes)), key=lambda at: (plain.index(axes[at][0]), axes[at][1] or 0))


def from_layout(n: RelaxNode, x: Atom, layout: str, plain: str) -> Atom:
    """An argument that is in `layout`, with just the axes of `plain`."""
    axes = _axes_of(n, layout, plain)
    ordered = n.transpose(x, _plain_order(axes, plain))
    if len(axes) == len(plain):
        return ordered
    named = list(zip(axes, n.shape(x), strict=True))
    n.require(all(block in (None, size) for (_, block), size in named), f"it is not in {layout}")
    sizes = [dims.product(size for (own, _), size in named if own == letter) for letter in plain]
    return n.reshape(ordered, sizes)


def to_layout(n: RelaxNode, x: Atom, plain: str, layout: str) -> Atom:
    """The call's result, from an `x` that has just the axes of `plain`."""
    axes = _axes_of(n, layout, plain)
    order = _plain_order(axes, plain)
    if len(axes) > len(plain):
        shape = n.result_shape()
        x = n.reshape(x, [shape[at] for at in order])
    return n.transpose(x, [order.index(at) for at in range(len(axes))])


@lowers("layout_transform", ignores="axis_separators input_axis_separators")
def layout_transform(n: RelaxNode, x: Atom) -> Atom:
    """For a map that only cuts, reorders and joins axes. A last block that is short is padded."""
    index_map, filler, shape = n.attr("index_map"), n.attr("pad_value"), _sizes(n, x)
    whole = {
        identity(index): _Digit(axis, 1, size)
        for axis, (index, size) in enumerate(zip(index_map.initial_indices, shape, strict=True))
    }
    groups = [_digits(n, index, whole) for index in index_map.final_indices]
    found = [digit for group in groups for digit in group]
    order = sorted(range(len(found)), key=lambda at: _significance(found[at]))
    padding = [_padding(n, axis, size, found) for axis, size in enumerate(shape)]
    sizes = [dims.product(digit.base for digit in group) for group in groups]
    if any(amount != 0 for amount in padding):
        n.require(isinstance(filler, int | float | None), "its padding is not a number")
        x = n.op.pad(x, [0] * len(shape), n.sizes.vector(padding), n.number(filler or 0, x))
    if len(found) > len(shape):
        x = n.reshape(x, [found[at].base for at in order])
    x = n.transpose(x, [order.index(at) for at in range(len(found))])
    return x if len(found) == len(groups) else n.reshape(x, sizes)


def _sizes(n: RelaxNode, x: Atom) -> Sequence[Dim]:
    """Those of the argument, read at run time where its type lacks them."""
    if (declared := n.sizes.of_type(n.call.args[0].ty)) is not None:
        return declared
    shape = n.op.shape_of(x)
    return [n.sizes.holding("size", n.op.gather(shape, at)) for at in range(n.rank(x))]


def _significance(digit: _Digit) -> tuple[int, int, bool]:
    return digit.axis, -digit.unit, digit.base == 1


def _padding(n: RelaxNode, axis: int, size: Dim, found: Sequence[_Digit]) -> Dim:
    """How much an axis grows. Its digits must spell each index once."""
    reach: Dim = 1
    for digit in sorted((x for x in found if x.axis == axis), key=_significance, reverse=True):
        n.require(digit.unit == reach, "its index map is not one to one")
        reach = dims.multiply(reach, digit.base)
    top = min((x for x in found if x.axis == axis), key=_significance, default=None)
    is_whole = top is not None and top.base == dims.ceildiv(size, top.unit)
    n.require(is_whole or dims.at_most(size, reach), "its index map is not one to one")
    n.require(top is not None, "its index map drops an axis")
    return dims.subtract(reach, size)


def _digits(n: RelaxNode, index: Any, whole: dict[int, _Digit]) -> list[_Digit]:
    """The digits that spell a new index, the most significant first."""
    if identity(index) in whole:
        return [whole[identity(index)]]
    if isinstance(index, prim.Cast) and str(index.ty) == "int64":
        return _digits(n, index.value, whole)
    if isinstance(index, prim.FloorDiv | prim.FloorMod) and isinstance(index.b, prim.IntImm):
        (digit, *others), base = _digits(n, index.a, whole), int(index.b.value)
        if not others and base > 0 and isinstance(index, prim.FloorMod):
            is_top = digit.base == dims.ceildiv(_size(whole, digit.axis), digit.unit)
            if is_top or dims.modulo(digit.base, base) == 0:
                return [digit._replace(base=base)]
        elif not others and base > 0:
            return [_Digit(digit.axis, digit.unit * base, dims.ceildiv(digit.base, base))]
    if isinstance(index, prim.Add):
        for high, low in ((index.a, index.b), (index.b, index.a)):
            if isinstance(high, prim.Mul) and isinstance(high.b, prim.IntImm):
                lows = _digits(n, low, whole)
                if _is_block(n, dims.product(digit.base for digit in lows), int(high.b.value)):
                    return [*_digits(n, high.a, whole), *lows]
    raise Unsupported(f"its index map holds {index}")


def _is_block(n: RelaxNode, count: Dim, wanted: int) -> bool:
    """With any other count, the map would leave gaps or put two elements in one place."""
    if isinstance(count, Sym):
        n.b.insist(n.op.equal(n.sizes.scalar(count), wanted))
    return isinstance(count, Sym) or count == wanted


def _size(whole: dict[int, _Digit], axis: int) -> Dim:
    return list(whole.values())[axis].base
