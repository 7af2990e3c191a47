"""Python numbers that are only known at run time: sizes, and what `item()` gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from attrs import frozen

from irtest.frontends.common.node import Unsupported
from irtest.ir import Atom, Builder, Dim, ShapeExpr, Sym, TensorType, dims

_DTYPES = ("bool", "int64", "float64")


def _operator(name: str, swapped: bool = False) -> Callable[[Symbolic, Any], Any]:
    def method(self: Symbolic, other: Any) -> Any:
        return apply(self.builder, name, *((other, self) if swapped else (self, other)))

    return method


@frozen
class Symbolic:
    """A bool, int or float, as a dim or a scalar of the graph.

    It does arithmetic as a number does, so that one lowering serves fixed and dynamic sizes. Code
    that needs its value declines the call. `==` tells whether two are known to be the same.
    """

    builder: Builder
    value: Sym | Atom

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)

    def __neg__(self) -> Any:
        return 0 - self

    def _decline(self, *_: Any) -> NoReturn:
        raise Unsupported("it needs a number that is only known at run time")

    __bool__ = __index__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _decline
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = _decline


Size: TypeAlias = Any
"""An `int` or a `Symbolic`."""


def dtype_of(number: Any) -> str:
    if isinstance(number, Symbolic):
        type_ = None if isinstance(number.value, Sym) else number.value.type
        return type_.dtype if isinstance(type_, TensorType) else "int64"
    if isinstance(number, bool):
        return "bool"
    # PyTorch's bound on a product of sizes can lie past the range of int64.
    return "int64" if isinstance(number, int) and -(2**63) <= number < 2**63 else "float64"


def dim_of(number: Any) -> Dim:
    if isinstance(number, Symbolic):
        return number.value if isinstance(number.value, Sym) else None
    return number if type(number) is int else None


def from_dim(builder: Builder, dim: int | Sym) -> Size:
    return dim if isinstance(dim, int) else Symbolic(builder, dim)


def from_atom(builder: Builder, scalar: Atom) -> Any:
    """The number that a tensor of rank 0 holds."""
    known = builder.operand(scalar)
    if known.value is not None:
        return known.value.item()
    dim = (known.elements() or [None])[0] if known.dtype == "int64" else None
    return Symbolic(builder, dim if isinstance(dim, Sym) else scalar)


def to_atom(builder: Builder, number: Any, dtype: str) -> Atom:
    if not isinstance(number, Symbolic):
        return builder.atom(np.array(number, dtype))
    atom = number.value
    if isinstance(atom, Sym):
        atom = builder.op.squeeze(ShapeExpr((atom,)), [0])
    return atom if dtype_of(number) == dtype else builder.op.cast(atom, dtype=dtype)


def apply(builder: Builder, op: str, *numbers: Any, least: str = "int64") -> Any:
    """An elementwise op on numbers, in the widest of their dtypes and `least`."""
    if op in dims.BY_OP and (dim := dims.BY_OP[op](*map(dim_of, numbers))) is not None:
        return from_dim(builder, dim)
    dtype = max([least, *map(dtype_of, numbers)], key=_DTYPES.index)
    return from_atom(builder, builder.call(op, *(to_atom(builder, n, dtype) for n in numbers)))


def vector(builder: Builder, sizes: Sequence[Size]) -> Atom:
    """Sizes as a vector of int64."""
    known = list(map(dim_of, sizes))
    if None not in known:
        return builder.atom(known)
    parts = [
        builder.op.unsqueeze(to_atom(builder, size, "int64"), [0]) if dim is None else [dim]
        for size, dim in zip(sizes, known, strict=True)
    ]
    return builder.op.concat(*parts)
