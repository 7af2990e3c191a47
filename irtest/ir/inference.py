"""Works out all that can be known of a call before a run: its type and, if small, its contents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from irtest.ir import types
from irtest.ir.dims import Dim, Sym
from irtest.ir.dtypes import Array, integer_range, is_integer, name_of, to_numpy
from irtest.ir.errors import CannotRun, Error, TypeMismatch
from irtest.ir.expr import Atom, Call, Constant, ShapeExpr, Var
from irtest.ir.op import IndexInto, Interval, Role
from irtest.ir.operand import MAX_SYMBOLIC_SIZE, Check, Condition, Fact, Operand, fact_of_type
from irtest.ir.types import TensorType, Type

KERNEL_FAILURES = (ValueError, IndexError, TypeError, ArithmeticError)
"""How NumPy and our kernels refuse operands."""

# Shapes, axes and scales are this small. Folding anything larger is left to a pass.
_MAX_EVALUATED_SIZE = 256
# Arithmetic on sizes is followed only while this many bits are left for the symbols.
_SIZE_BITS = 20


@frozen(eq=False)
class Inferred:
    """What is known of a result, and what it takes for the expression to run."""

    fact: Fact
    conditions: tuple[Condition, ...] = ()
    unsure: bool = False


def fact_of_array(array: Array) -> Operand:
    return Operand(name_of(array.dtype), array.shape, array)


def fact_of_dims(dtype: str, array: Array) -> Operand:
    """The fact for an object array of dims, some of which may be unknown."""
    items = list(array.flat)
    low, high = integer_range(dtype)
    if any(_may_wrap(item, low, high) for item in items):
        return Operand(dtype, array.shape)
    if all(isinstance(item, int) for item in items):
        return Operand(dtype, array.shape, np.array(items, to_numpy(dtype)).reshape(array.shape))
    if all(item is None for item in items):
        return Operand(dtype, array.shape)
    return Operand(dtype, array.shape, partial=array)


def fact_of_atom(atom: Atom, known: Mapping[Var, Fact]) -> Fact:
    """What is known of `atom`. Of a variable that is not in `known`, only its type is."""
    if isinstance(atom, Var):
        found = known.get(atom)
        return fact_of_type(atom.type) if found is None else found
    if isinstance(atom, Constant):
        return fact_of_array(atom.data)
    if isinstance(atom, ShapeExpr):
        return fact_of_dims("int64", np.array(atom.dims, object))
    return tuple(fact_of_atom(item, known) for item in atom.fields)


def _may_wrap(item: Dim, low: int, high: int) -> bool:
    if isinstance(item, Sym):
        return any(abs(coefficient) > high >> _SIZE_BITS for _, coefficient in item.terms)
    return item is not None and not low <= item <= high


def infer_call(call: Call, operands: Sequence[Operand]) -> Inferred:
    op, check = call.op, Check()
    try:
        arity = len(op.operand_names)
        fits = len(operands) >= arity - 1 if op.variadic else len(operands) == arity
        check.that(fits, f"expected the operands ({', '.join(op.operand_names)})")
        type_ = op.infer(check, *operands, **call.attrs)
        if op.role is Role.OPAQUE:
            check.that(all(map(_is_well_formed, types.leaves(type_))), "a result has a bad shape")
    except (Error, *KERNEL_FAILURES) as error:
        shown = [str(operand.type) for operand in operands]
        shown += [f"{name}={value!r:.60}" for name, value in call.attrs.items()]
        raise TypeMismatch(f"{op.name}({', '.join(shown)}): {error}") from error
    if op.role not in (Role.DRAWS, Role.OPAQUE):
        if (evaluated := _evaluate(call, operands, type_)) is not None:
            return Inferred(evaluated)
        _check_contents(call, operands, check)
    fact = _symbolic(call, operands, type_) or fact_of_type(type_)
    return Inferred(fact, tuple(check.conditions), check.unsure)


def _is_well_formed(type_: TensorType) -> bool:
    """An opaque call's types come straight from its attributes, which may hold anything."""
    sizes = () if type_.shape is None else type_.shape
    return isinstance(sizes, tuple) and all(
        size is None or isinstance(size, Sym) or (type(size) is int and size >= 0) for size in sizes
    )


def _evaluate(call: Call, operands: Sequence[Operand], type_: Type) -> Fact | None:
    values = [operand.value for operand in operands]
    if any(value is None or value.size > _MAX_EVALUATED_SIZE for value in values):
        return None
    sizes = (leaf.size for leaf in types.leaves(type_))
    if not all(isinstance(size, int) and size <= _MAX_EVALUATED_SIZE for size in sizes):
        return None
    try:
        with np.errstate(all="ignore"):
            result = call.op(*values, **call.attrs)
    except (CannotRun, *KERNEL_FAILURES):
        return None
    return tuple(map(fact_of_array, result)) if isinstance(result, tuple) else fact_of_array(result)


def _check_contents(call: Call, operands: Sequence[Operand], check: Check) -> None:
    """Add the failures that come from operands' contents, which no type rule sees."""
    for position, domain in call.op.domains.items():
        operand = operands[position]
        if isinstance(domain, IndexInto):
            sizes = domain.sizes(*(item.type for item in operands), **call.attrs)
            if operand.value is None or len(sizes) != 1:
                check.may_fail()
            elif operand.value.size:
                reach = max(int(operand.value.max()) + 1, -int(operand.value.min()))
                try:
                    check.at_most(reach, sizes[0], "an index is out of range")
                except TypeMismatch:
                    check.may_fail()
        elif isinstance(domain, Interval) and domain.nonzero and is_integer(operand.dtype):
            check.unsure |= operand.value is None or not operand.value.all()


def _symbolic(call: Call, operands: Sequence[Operand], type_: Type) -> Operand | None:
    if call.op.symbolic is None or not isinstance(type_, TensorType) or not type_.is_static:
        return None
    size: Any = type_.size
    # Sizes fit 32 bits; a narrower integer could wrap.
    if type_.dtype not in ("int64", "int32", "bool") or size > MAX_SYMBOLIC_SIZE:
        return None
    try:
        result = call.op.symbolic(*operands, **call.attrs)
    except KERNEL_FAILURES:
        return None
    if result is None:
        return None
    return fact_of_dims(type_.dtype, np.asarray(result, object).reshape(type_.shape))  # type: ignore[arg-type]
