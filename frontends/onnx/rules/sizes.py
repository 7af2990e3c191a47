"""Arithmetic on sizes for rules. It emits ops only for the sizes that no type states."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import groupby
from typing import TypeAlias

from irtest.frontends.onnx.node import OnnxNode
from irtest.ir import Atom, Dim, Sym, TypeMismatch, dims

Size: TypeAlias = int | Sym | Atom
"""A dim, or an int64 vector of one element."""


def size_of(n: OnnxNode, x: Atom, axis: int) -> Size:
    axis = n.axis(axis, n.rank(x))
    size = n.shape(x)[axis]
    return n.op.gather(n.op.shape_of(x), [axis]) if size is None else size


def sizes_of(n: OnnxNode, x: Atom, start: int = 0, stop: int | None = None) -> list[Size]:
    return [size_of(n, x, axis) for axis in range(n.rank(x))[start:stop]]


def vector(n: OnnxNode, sizes: Iterable[Size]) -> Atom:
    parts: list[Atom] = []
    for stated, run in groupby(sizes, lambda size: isinstance(size, int | Sym)):
        items = list(run)
        parts.extend([n.b.atom(items)] if stated else map(n.b.atom, items))
    if not parts:
        return n.b.atom([])
    return parts[0] if len(parts) == 1 else n.op.concat(*parts)


def as_scalar(n: OnnxNode, size: Size) -> Atom:
    return n.b.atom(size) if isinstance(size, int) else n.op.squeeze(vector(n, [size]), [0])


def _lifted(op: str, on_dims: Callable[[Dim, Dim], Dim]) -> Callable[[OnnxNode, Size, Size], Size]:
    def apply(n: OnnxNode, p: Size, q: Size) -> Size:
        stated = on_dims(p, q) if isinstance(p, int | Sym) and isinstance(q, int | Sym) else None
        return n.b.call(op, vector(n, [p]), vector(n, [q])) if stated is None else stated

    return apply


add = _lifted("add", dims.add)
subtract = _lifted("subtract", dims.subtract)
multiply = _lifted("multiply", dims.multiply)
floordiv = _lifted("floor_divide", dims.floordiv)
minimum = _lifted("minimum", dims.minimum)


def product(n: OnnxNode, sizes: Sequence[Size]) -> Size:
    return reduce(lambda p, q: multiply(n, p, q), sizes) if sizes else 1


def reshape(n: OnnxNode, x: Atom, sizes: Iterable[Size]) -> Atom:
    return n.op.reshape(x, vector(n, sizes))


def reshape_like(n: OnnxNode, x: Atom, like: Atom) -> Atom:
    return reshape(n, x, sizes_of(n, like))


def along(n: OnnxNode, x: Atom, axis: int, rank: int) -> Atom:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return n.op.reshape(x, [-1, *[1] * (rank - 1 - n.axis(axis, rank))])


def positions(n: OnnxNode, size: Size) -> Atom:
    """0, 1 and so on, short of `size`."""
    return n.op.arange(0, as_scalar(n, size), 1)


def cut(n: OnnxNode, x: Atom, axis: int, start: Size, stop: Size, step: int = 1) -> Atom:
    return n.op.slice(x, vector(n, [start]), vector(n, [stop]), [axis], [step])


END = 2**63 - 1


def flip(n: OnnxNode, x: Atom, axis: int) -> Atom:
    return cut(n, x, axis, -1, -END, -1)


def onto(n: OnnxNode, op: str, x: Atom, y: Atom | None) -> Atom:
    """`op(x, y)` where only y may broadcast: runtimes refuse a y that would make x grow."""
    if y is None:
        return x
    result, shape, other = n.b.call(op, x, y), n.b.operand(x).shape, n.b.operand(y).shape
    if shape is None or other is None:
        return result
    if len(other) > len(shape):
        raise TypeMismatch(f"{y.type} does not broadcast to {x.type}")
    pairs = zip(reversed(shape), reversed(other), strict=False)
    if all(q == 1 or dims.differ(p, 1) or (p == q and p is not None) for p, q in pairs):
        return result
    return reshape_like(n, result, x)


def per_channel(n: OnnxNode, values: Atom, x: Atom) -> Atom:
    """A vector that must have one element for each channel of x, shaped to broadcast."""
    if n.b.operand(values).rank is not None:
        n.expect_rank(values, 1, "a per-channel input")
    return reshape(n, values, [size_of(n, x, 1), *[1] * (n.rank(x) - 2)])
