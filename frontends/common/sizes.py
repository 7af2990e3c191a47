"""Arithmetic on sizes for rules. It emits ops only for the sizes that no type states."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import groupby
from typing import TypeAlias, TypeGuard

from irtest.frontends.common.node import SourceNode, Unsupported
from irtest.ir import Atom, Call, Dim, Sym, TypeMismatch, Var, dims
from irtest.ir.dims import END

Size: TypeAlias = int | Sym | Atom
"""A dim, or an int64 vector of one element."""

_KEEP_ENTRIES = ("expand", "reshape", "squeeze", "tile", "transpose", "unsqueeze")
_MOST_STEPS_BACK = 12


def is_dim(size: Size) -> TypeGuard[int | Sym]:
    return isinstance(size, int | Sym)


def at_most(p: Size, q: Size) -> bool:
    """Whether `p <= q` in every run."""
    return is_dim(p) and is_dim(q) and dims.at_most(p, q)


def size_of(n: SourceNode, x: Atom, axis: int) -> Size:
    axis = n.axis(axis, n.rank(x))
    size = n.shape(x)[axis]
    return n.op.gather(n.op.shape_of(x), [axis]) if size is None else size


def sizes_of(n: SourceNode, x: Atom, start: int = 0, stop: int | None = None) -> list[Size]:
    return [size_of(n, x, axis) for axis in range(n.rank(x))[start:stop]]


def entries(n: SourceNode, x: Atom, count: int | None = None) -> list[Size]:
    """The elements of a small integer tensor, flattened. `count` is how many there must be."""
    operand = n.b.operand(x)
    known = operand.integers() if operand.value is not None else operand.elements()
    if known is None:
        raise Unsupported("the length of an input is only known at run time")
    if count not in (None, len(known)):
        raise TypeMismatch(f"expected {count} numbers, found {x.type}")
    flat = n.op.reshape(n.cast(x, "int64"), [-1]) if None in known else x
    return [n.op.gather(flat, [at]) if size is None else size for at, size in enumerate(known)]


def common_entry(n: SourceNode, x: Atom, steps: int = _MOST_STEPS_BACK) -> Dim:
    """The size that every element of an int32 or int64 tensor is known to be, if there is one."""
    if not steps or n.dtype(x) not in ("int32", "int64"):
        return None
    known = set(n.b.operand(x).elements() or [None])
    if None not in known:
        return known.pop() if len(known) == 1 else None
    expr = n.b.definition(x)
    if isinstance(expr, Var):
        return common_entry(n, expr, steps - 1)
    if isinstance(expr, Call) and expr.op.name in ("cast", *_KEEP_ENTRIES):
        return common_entry(n, expr.operands[0], steps - 1)
    if isinstance(expr, Call) and expr.op.name in dims.BY_OP:
        return dims.BY_OP[expr.op.name](*(common_entry(n, y, steps - 1) for y in expr.operands))
    return None


def vector(n: SourceNode, sizes: Iterable[Size]) -> Atom:
    parts: list[Atom] = []
    for stated, run in groupby(sizes, is_dim):
        items = list(run)
        parts.extend([n.b.atom(items)] if stated else map(n.b.atom, items))
    if not parts:
        return n.b.atom([])
    return parts[0] if len(parts) == 1 else n.op.concat(*parts)


def as_scalar(n: SourceNode, size: Size) -> Atom:
    return n.b.atom(size) if isinstance(size, int) else n.op.squeeze(vector(n, [size]), [0])


def _arithmetic(op: str, n: SourceNode, p: Size, q: Size) -> Size:
    dim = dims.BY_OP[op](p, q) if is_dim(p) and is_dim(q) else None
    return n.b.call(op, vector(n, [p]), vector(n, [q])) if dim is None else dim


add = partial(_arithmetic, "add")
subtract = partial(_arithmetic, "subtract")
multiply = partial(_arithmetic, "multiply")
floordiv = partial(_arithmetic, "floor_divide")
minimum = partial(_arithmetic, "minimum")
maximum = partial(_arithmetic, "maximum")


def product(n: SourceNode, sizes: Sequence[Size]) -> Size:
    return reduce(lambda p, q: multiply(n, p, q), sizes) if sizes else 1


def reshape(n: SourceNode, x: Atom, sizes: Iterable[Size]) -> Atom:
    return n.op.reshape(x, vector(n, sizes))


def reshape_like(n: SourceNode, x: Atom, like: Atom) -> Atom:
    return reshape(n, x, sizes_of(n, like))


def transposed(n: SourceNode, x: Atom, perm: Iterable[int]) -> Atom:
    perm = list(perm)
    return x if perm == list(range(n.rank(x))) else n.op.transpose(x, perm=perm)


def along(n: SourceNode, x: Atom, axis: int, rank: int) -> Atom:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return n.op.reshape(x, [-1, *[1] * (rank - 1 - n.axis(axis, rank))])


def positions(n: SourceNode, size: Size, trailing: int = 0) -> Atom:
    """0, 1 and so on, short of `size`, along an axis that has `trailing` others after it."""
    counted = n.op.arange(0, as_scalar(n, size), 1)
    return n.op.unsqueeze(counted, list(range(1, trailing + 1))) if trailing else counted


def counted_from(n: SourceNode, start: Size, size: Size) -> Atom:
    """`start`, `start + 1` and so on: `size` numbers."""
    if is_dim(start):
        return n.op.arange(as_scalar(n, start), as_scalar(n, add(n, start, size)), 1)
    return n.op.add(positions(n, size), start)


def cut(n: SourceNode, x: Atom, axis: int, start: Size, stop: Size, step: int = 1) -> Atom:
    return n.op.slice(x, vector(n, [start]), vector(n, [stop]), [axis], [step])


def flip(n: SourceNode, x: Atom, axis: int) -> Atom:
    return cut(n, x, axis, -1, -END, -1)


def onto(n: SourceNode, op: str, x: Atom, y: Atom | None) -> Atom:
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


def per_channel(n: SourceNode, values: Atom, x: Atom) -> Atom:
    """A vector that must have one element for each channel of x, shaped to broadcast."""
    if n.b.operand(values).rank is not None:
        n.expect_rank(values, 1, "a per-channel input")
    return reshape(n, values, [size_of(n, x, 1), *[1] * (n.rank(x) - 2)])
