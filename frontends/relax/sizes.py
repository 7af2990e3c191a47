"""Symbolic sizes and other arithmetic on plain numbers.

The IR has symbols only for the axes of parameters. Relax also defines them by `match_cast`, by
shapes and by numbers, so those are *local* symbols here: dims while lowering, and ops where used.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import tvm
import tvm_ffi
from tvm.ir import prim

from irtest.frontends.common.node import Unsupported
from irtest.frontends.relax.objects import dtype_of, extents_of, identity
from irtest.ir import Atom, Builder, Dim, Sym, dims, scalar, symbol
from irtest.ir.builder import apply_to_sizes
from irtest.ir.dims import Known
from irtest.ir.dtypes import is_float
from irtest.ir.names import Namer

_LEAST_INTEGER = -(2**63)

_BINARY: Mapping[type, str] = {
    prim.Add: "add",
    prim.Sub: "subtract",
    prim.Mul: "multiply",
    prim.Div: "divide",
    prim.Mod: "fmod",
    prim.FloorDiv: "floor_divide",
    prim.FloorMod: "mod",
    prim.Min: "minimum",
    prim.Max: "maximum",
    prim.EQ: "equal",
    prim.LT: "less",
    prim.LE: "less_equal",
    prim.GT: "greater",
    prim.GE: "greater_equal",
    prim.And: "logical_and",
    prim.Or: "logical_or",
}


def is_size(expr: Any) -> bool:
    return tvm.ir.is_prim_expr(expr) and str(expr.ty) in ("int64", "int32")


class Sizes:
    """The symbols in scope.

    `value_of` gives the number that any other variable holds, such as a symbol of the function
    `around` a local one.
    """

    def __init__(
        self, builder: Builder, value_of: Callable[[Any], Atom], around: Sizes | None
    ) -> None:
        self._b, self._value_of, self._around = builder, value_of, around
        self._names = Namer(())
        self._known: dict[int, Known] = {}
        self._expressions: dict[Any, Sym] = {}
        self._readers: dict[str, Callable[[], Atom]] = {}
        self._capped: dict[str, Dim] = {}

    def inner(self, inherits: bool = True) -> Sizes:
        """The scope of a branch or a callee, whose definitions do not show here."""
        inner = copy.copy(self)
        inner._known = dict(self._known) if inherits else {}
        inner._expressions = dict(self._expressions) if inherits else {}
        inner._around = self._around if inherits else None
        return inner

    def is_new(self, var: Any) -> bool:
        """Whether a mention of `var` here would be the first."""
        return not self.defines(var) and (self._around is None or self._around.is_new(var))

    def defines(self, var: Any) -> bool:
        return identity(var) in self._known

    def define(self, var: Any, size: Known) -> None:
        self._known[identity(var)] = size

    def new_symbol(self, name: str) -> Sym:
        """A symbol for the axis of a parameter. TVM lets different symbols have one name."""
        return symbol(self._names.fresh(name))

    def local_symbol(self, name: str, read: Callable[[], Atom], signed: bool = False) -> Sym:
        """A symbol whose value `read` emits, as an int64 scalar."""
        name = self._names.fresh(name)
        self._readers[name] = read
        return symbol(name, _LEAST_INTEGER if signed else 0)

    def holding(self, name: str, number: Atom) -> Known:
        """The dim that an integer of rank 0 holds."""
        (known,) = self._b.operand(number).elements() or [None]
        if known is not None:
            return known
        return self.local_symbol(name, lambda: self._cast(number, "int64"), signed=True)

    def cap(self, size: Known, most: int) -> None:
        """Say that a symbol has been checked to be no more than `most`."""
        for name in dims.symbols_of([size]):
            if size == symbol(name):
                self._capped[name] = dims.minimum(size, most)

    def at_most(self, low: Known, high: Known) -> bool:
        """Whether that is known to hold."""
        capped = {name: self._capped.get(name, symbol(name)) for name in dims.symbols_of([low])}
        return dims.at_most(low, high) or dims.at_most(dims.substitute(low, capped), high)

    def is_local(self, size: Known) -> bool:
        return any(name in self._readers for name in dims.symbols_of([size]))

    def dim(self, expr: Any) -> Known:
        if isinstance(expr, prim.IntImm):
            return int(expr.value)
        if isinstance(expr, tvm.ir.Var) and self.defines(expr):
            return self._known[identity(expr)]
        if isinstance(expr, prim.Cast) and str(expr.ty) == "int64" and is_size(expr.value):
            return self.dim(expr.value)
        if (apply := dims.BY_OP.get(_BINARY.get(type(expr), ""))) and is_size(expr):
            found = apply(self.dim(expr.a), self.dim(expr.b))
            if found is not None:
                return found
        if not tvm.ir.is_prim_expr(expr) or is_float(dtype_of(expr.ty)):
            raise Unsupported(f"{expr} is not an integer")
        key = tvm_ffi.StructuralKey(expr)
        if key not in self._expressions:
            self._expressions[key] = self.local_symbol(
                "size", lambda: self._cast(self.number(expr), "int64"), signed=True
            )
        return self._expressions[key]

    def of_type(self, type_: Any) -> list[Known] | None:
        """A tensor's sizes or a shape's values, as TVM has inferred them."""
        extents = extents_of(type_)
        return None if extents is None else list(map(self.dim, extents))

    def number(self, expr: Any) -> Atom:
        """Any arithmetic on numbers, as a tensor of rank 0."""
        op, dtype = self._b.op, dtype_of(expr.ty)
        if isinstance(expr, prim.IntImm | prim.FloatImm):
            return scalar(expr.value, dtype)
        if isinstance(expr, tvm.ir.Var):
            if self.defines(expr):
                return self._cast(self.scalar(self.dim(expr)), dtype)
            return self._value_of(expr)
        if type(expr) in _BINARY:
            return self._b.call(_BINARY[type(expr)], self.number(expr.a), self.number(expr.b))
        if isinstance(expr, prim.NE):
            return op.logical_not(op.equal(self.number(expr.a), self.number(expr.b)))
        if isinstance(expr, prim.Not):
            return op.logical_not(self.number(expr.a))
        if isinstance(expr, prim.Cast):
            return self._cast(self.number(expr.value), dtype)
        if isinstance(expr, prim.Select):
            return op.where(*map(self.number, (expr.condition, expr.true_value, expr.false_value)))
        if isinstance(expr, tvm.ir.Call) and getattr(expr.op, "name", "") == "prim.if_then_else":
            condition, then, otherwise = expr.args
            return self._b.if_(
                self.number(condition), lambda: self.number(then), lambda: self.number(otherwise)
            )
        raise Unsupported(f"the expression {expr} has no lowering")

    def _cast(self, x: Atom, dtype: str) -> Atom:
        return x if self._b.operand(x).dtype == dtype else self._b.op.cast(x, dtype=dtype)

    def scalar(self, size: Known) -> Atom:
        if isinstance(size, int):
            return scalar(size, "int64")
        if not self.is_local(size):
            return self._b.op.reshape([size], [])

        def named(found: dims.Symbol) -> Atom:
            read = self._readers.get(found.name)
            return read() if read else self.scalar(symbol(found.name))

        return dims.interpret(size, self.scalar, named, partial(apply_to_sizes, self._b))

    def vector(self, sizes: Sequence[Dim]) -> Atom:
        known = [size for size in sizes if size is not None]
        if len(known) < len(sizes):
            raise Unsupported("a size is unknown")
        if not any(map(self.is_local, known)):
            return self._b.atom(known)
        parts = [
            self._b.op.reshape(self.scalar(size), [1]) if self.is_local(size) else [size]
            for size in known
        ]
        return self._b.op.concat(*parts)
