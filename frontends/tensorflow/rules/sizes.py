"""Arithmetic on sizes for rules. It emits ops only for the sizes that are not known as dims."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias, TypeGuard

from irtest.frontends.common.node import Unsupported
from irtest.frontends.tensorflow.node import TfNode
from irtest.ir import Atom, Dim, Sym, TypeMismatch, dims

Size: TypeAlias = int | Sym | Atom
"""A dim, or an int64 vector of one element."""

END = 2**63 - 1
"""A bound of a slice that is past every axis."""


def is_dim(size: Size) -> TypeGuard[int | Sym]:
    return isinstance(size, int | Sym)


def size_of(n: TfNode, x: Atom, axis: int) -> Size:
    size = n.shape(x)[n.axis(axis, n.rank(x))]
    return n.op.gather(n.op.shape_of(x), [axis]) if size is None else size


def sizes_of(n: TfNode, x: Atom) -> list[Size]:
    return [size_of(n, x, axis) for axis in range(n.rank(x))]


def entries(n: TfNode, x: Atom, count: int | None = None) -> list[Size]:
    """The elements of a small integer tensor, flattened. `count` is how many there must be."""
    operand = n.b.operand(x)
    known = operand.integers() if operand.value is not None else operand.elements()
    if known is None:
        raise Unsupported("the length of an input is only known at run time")
    if count not in (None, len(known)):
        raise TypeMismatch(f"expected {count} numbers, found {x.type}")
    flat = n.op.reshape(n.cast(x, "int64"), [-1]) if None in known else x
    return [n.op.gather(flat, [at]) if size is None else size for at, size in enumerate(known)]


def vector(n: TfNode, sizes: Iterable[Size]) -> Atom:
    sizes = list(sizes)
    if all(map(is_dim, sizes)):
        return n.b.atom(sizes)
    parts = [n.b.atom([size] if is_dim(size) else size) for size in sizes]
    return parts[0] if len(parts) == 1 else n.op.concat(*parts)


def as_scalar(n: TfNode, size: Size) -> Atom:
    return n.b.atom(size) if isinstance(size, int) else n.op.squeeze(vector(n, [size]), [0])


def _lifted(op: str, on_dims: Callable[[Dim, Dim], Dim]) -> Callable[[TfNode, Size, Size], Size]:
    def apply(n: TfNode, p: Size, q: Size) -> Size:
        dim = on_dims(p, q) if is_dim(p) and is_dim(q) else None
        return n.b.call(op, vector(n, [p]), vector(n, [q])) if dim is None else dim

    return apply


add = _lifted("add", dims.add)
subtract = _lifted("subtract", dims.subtract)
multiply = _lifted("multiply", dims.multiply)
floordiv = _lifted("floor_divide", dims.floordiv)


def at_most(p: Size, q: Size) -> bool:
    """Whether `p <= q` in every run."""
    return is_dim(p) and is_dim(q) and dims.at_most(p, q)


def insist_at_most(n: TfNode, p: Size, q: Size) -> None:
    """Fail unless `p <= q`, where TensorFlow does and our own op would not."""
    if not at_most(p, q):
        n.b.insist_on_size(vector(n, [subtract(n, q, p)]))


def insist_equal(n: TfNode, p: Size, q: Size) -> None:
    insist_at_most(n, p, q)
    insist_at_most(n, q, p)


def reshape(n: TfNode, x: Atom, sizes: Iterable[Size]) -> Atom:
    return n.op.reshape(x, vector(n, sizes))


def positions(n: TfNode, size: Size, trailing: int = 0) -> Atom:
    """0, 1 and so on, short of `size`, along an axis that has `trailing` others after it."""
    counted = n.op.arange(0, as_scalar(n, size), 1)
    return n.op.unsqueeze(counted, list(range(1, trailing + 1))) if trailing else counted


def transposed(n: TfNode, x: Atom, perm: Iterable[int]) -> Atom:
    perm = list(perm)
    return x if perm == list(range(n.rank(x))) else n.op.transpose(x, perm=perm)
