"""Lays expressions and statements out as lines of the text form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from irtest.ir import walk
from irtest.ir.builder import number_dtypes
from irtest.ir.dims import Sym
from irtest.ir.dtypes import is_float, is_integer
from irtest.ir.expr import (
    Atom,
    Binding,
    Body,
    Call,
    Constant,
    Expr,
    FunctionCall,
    If,
    Loop,
    TupleExpr,
    TupleItem,
    Var,
)
from irtest.ir.op import Attrs
from irtest.ir.text import literals
from irtest.ir.types import TensorType

_INDENT = "    "
_WIDTH = 100
_MAX_SHOWN_BYTES = 32


class Printer:
    """Expressions and statements. Subclasses say how things are named and how much is shown."""

    elide = True

    def var(self, var: Var) -> str:
        raise NotImplementedError

    def callee(self, name: str) -> str:
        raise NotImplementedError

    def large(self, constant: Constant) -> str:
        raise NotImplementedError

    def assignment(self, var: Var, value: str) -> str:
        return f"{self.var(var)} = {value}"

    def param(self, var: Var) -> str:
        return self.var(var)

    def body_name(self, loop: Var) -> str:
        return "body"

    def attribute(self, value: Any) -> str:
        return literals.value_text(value)

    def atom(self, atom: Atom, number_dtype: str | None = None) -> str:
        """`number_dtype` is the dtype that a bare number would get here."""
        if isinstance(atom, Var):
            return self.var(atom)
        if isinstance(atom, TupleExpr):
            return literals.tuple_text([self.atom(item) for item in atom.fields])
        if not isinstance(atom, Constant):
            sizes = [literals.dim_text(dim) for dim in atom.dims]
            symbolic = any(isinstance(dim, Sym) for dim in atom.dims)
            return literals.list_text(sizes) if symbolic else f"shape({', '.join(sizes)})"
        values = (
            literals.python_values(atom) if atom.data.size <= literals.MAX_INLINE_SIZE else None
        )
        if values is None:
            return self.large(atom)
        text = literals.literal_text(atom, values, _reads_back(atom, number_dtype))
        return f"{text} @ {literals.quote(atom.name)}" if atom.name and not self.elide else text

    def expression(self, expr: Expr) -> str:
        if isinstance(expr, Call):
            return f"{expr.op.name}({', '.join([*self._operands(expr), *self._attrs(expr)])})"
        if isinstance(expr, FunctionCall):
            return f"{self.callee(expr.function)}({', '.join(map(self.atom, expr.operands))})"
        if isinstance(expr, TupleItem):
            return f"{self.atom(expr.value)}[{expr.index}]"
        assert not isinstance(expr, If | Loop)
        return self.atom(expr)

    def _operands(self, call: Call) -> list[str]:
        bare = {at for at, atom in enumerate(call.operands) if _is_number(atom)}
        wanted: Sequence[str | None] = ()
        # A number that needs its dtype written out then lends that dtype to the others.
        while bare:
            types = [None if at in bare else atom.type for at, atom in enumerate(call.operands)]
            wanted = number_dtypes(call.op, types)
            wrong = [at for at in bare if not _reads_back(call.operands[at], wanted[at])]
            if not wrong:
                break
            bare.remove(min(wrong))
        return [
            self.atom(atom, wanted[at] if at in bare else "")
            for at, atom in enumerate(call.operands)
        ]

    def _attrs(self, call: Call) -> Iterator[str]:
        defaults = call.op.defaults
        if call.attrs == defaults:
            return
        for name, value in call.attrs.items():
            if name not in defaults or not _is_same(value, defaults[name]):
                hidden = self.elide and isinstance(value, bytes) and len(value) > _MAX_SHOWN_BYTES
                yield f"{name}={'...' if hidden else self.attribute(value)}"

    def binding(self, binding: Binding) -> Iterator[str]:
        var, expr = binding.var, binding.value
        if isinstance(expr, If):
            heads = f"if {self.atom(expr.condition)}:", "else:"
            for head, body in zip(heads, walk.bodies_of(expr), strict=True):
                yield head
                yield from _indented(self.blocks(body))
                yield _INDENT + self.assignment(var, self.atom(body.result))
        elif isinstance(expr, Loop):
            name = self.body_name(var)
            yield from self.definition(name, expr.body)
            operands = ", ".join(map(self.atom, walk.operands_of(expr)))
            yield self.assignment(var, f"loop({name}, {operands})")
        else:
            yield self.assignment(var, self.expression(expr))

    def blocks(self, body: Body) -> Iterator[str]:
        after_bare = False
        for block in body.blocks:
            if not block.bindings:
                continue
            lines = (line for binding in block.bindings for line in self.binding(binding))
            after_bare = not block.dataflow and not after_bare
            if after_bare:
                yield from lines
            else:
                yield "with dataflow():" if block.dataflow else "with block():"
                yield from _indented(lines)

    def definition(self, name: str, body: Body, returns: str = "") -> Iterator[str]:
        params = [self.param(param) for param in body.params]
        head = f"def {name}({', '.join(params)}){returns}:"
        if len(head) <= _WIDTH or not params:
            yield head
        else:
            yield from (f"def {name}(", *(f"{_INDENT}{p}," for p in params), f"){returns}:")
        yield from _indented(self.blocks(body))
        yield f"{_INDENT}return {self.atom(body.result)}"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (_INDENT + line for line in lines)


def _is_same(value: Any, default: Any) -> bool:
    """Equal floats may still differ in the sign of a zero."""
    return value is default or (value == default and Attrs(x=value) == Attrs(x=default))


def _is_number(atom: Any) -> bool:
    if not isinstance(atom, Constant) or atom.data.ndim:
        return False
    kind = is_float(atom.type.dtype) or is_integer(atom.type.dtype)
    return kind and literals.python_values(atom) is not None


def _reads_back(atom: Atom, number_dtype: str | None) -> bool:
    """Whether a bare number gives this constant's dtype. `None` stands for float32 or int64."""
    assert isinstance(atom.type, TensorType)
    if number_dtype is None:
        return atom.type.dtype in ("float32", "int64")
    return atom.type.dtype == number_dtype
