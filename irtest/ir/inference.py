"""Works out all that can be known of a call before a run: its type and, if small, its contents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from attrs import frozen

from irtest.base.errors import CannotRun, Error, TypeMismatch
from irtest.ir import types
from irtest.ir.dims import Dim, Sym, as_dim
from irtest.ir.dtypes import Array, integer_range, is_float, is_integer, to_numpy
from irtest.ir.expr import Atom, Call, Constant, ShapeExpr, Var
from irtest.ir.op import UNPREDICTABLE, Attrs, IndexInto, Interval, Op, Role
from irtest.ir.operand import (
    MAX_EVALUATED_SIZE,
    MAX_SYMBOLIC_SIZE,
    Check,
    Condition,
    Fact,
    Operand,
    fact_of_array,
    fact_of_shape,
    fact_of_type,
)
from irtest.ir.types import TensorType, Type

KERNEL_FAILURES = (ValueError, IndexError, TypeError, ArithmeticError)
"""How NumPy and our kernels refuse operands."""

# Arithmetic on sizes is followed only while this many bits are left for the symbols.
_SIZE_BITS = 20
# Looking a member up on its enum is slow.
_OPAQUE = Role.OPAQUE


@frozen(eq=False)
class Inferred:
    """What is known of a result, and what it takes for the expression to run."""

    fact: Fact
    conditions: tuple[Condition, ...] = ()
    unsure: bool = False


def fact_of_dims(dtype: str, array: Array) -> Operand:
    """The fact for an object array of dims, some of which may be unknown."""
    items = list(array.flat)
    low, high = integer_range(dtype)
    if any(_may_wrap(item, low, high) for item in items):
        return fact_of_shape(dtype, array.shape)
    if all(isinstance(item, int) for item in items):
        return fact_of_array(np.array(items, to_numpy(dtype)).reshape(array.shape))
    if all(item is None for item in items):
        return fact_of_shape(dtype, array.shape)
    return _partial_fact(dtype, array.shape, tuple(items))


@lru_cache(maxsize=4096)
def _partial_fact(dtype: str, shape: tuple[int, ...], items: tuple[Dim, ...]) -> Operand:
    partial = np.array(list(map(as_dim, items)), object).reshape(shape)
    partial.setflags(write=False)
    return Operand(dtype, shape, partial=partial)


@lru_cache(maxsize=4096)
def _fact_of_sizes(sizes: tuple[Dim, ...]) -> Operand:
    return fact_of_dims("int64", np.array(sizes, object))


def fact_of_atom(atom: Atom, known: Mapping[Var, Fact]) -> Fact:
    """What is known of `atom`. Of a variable that is not in `known`, only its type is."""
    if isinstance(atom, Var):
        found = known.get(atom)
        return fact_of_type(atom.type) if found is None else found
    if isinstance(atom, Constant):
        return atom.fact
    if isinstance(atom, ShapeExpr):
        return _fact_of_sizes(atom.dims)
    return tuple(fact_of_atom(item, known) for item in atom.fields)


def _may_wrap(item: Dim, low: int, high: int) -> bool:
    if isinstance(item, Sym):
        return any(abs(coefficient) > high >> _SIZE_BITS for _, coefficient in item.terms)
    return item is not None and not low <= item <= high


def infer_call(call: Call, operands: Sequence[Operand]) -> Inferred:
    """Infer a call through a cache. Weights enter the key by type only, so none is kept alive."""
    op, general = call.op, list(operands)
    for position, operand in enumerate(operands):
        if operand.value is not None and operand.value.size > MAX_EVALUATED_SIZE:
            if position in op.domains or not is_float(operand.dtype):
                return _infer(op, call.attrs, *operands)
            general[position] = fact_of_shape(operand.dtype, operand.shape)
    return (_infer if op.role is _OPAQUE else _remembered)(op, call.attrs, *general)


def _infer(op: Op, given: Attrs, *operands: Operand) -> Inferred:
    check, attrs = Check(), {name: given[name] for name in given}
    try:
        arity = len(op.operand_names)
        fits = len(operands) >= arity - 1 if op.variadic else len(operands) == arity
        if not fits:
            raise TypeMismatch(f"expected the operands ({', '.join(op.operand_names)})")
        type_ = op.infer(check, *operands, **attrs)
    except (Error, *KERNEL_FAILURES) as error:
        shown = [str(operand.type) for operand in operands]
        shown += [f"{name}={value!r:.60}" for name, value in attrs.items()]
        raise TypeMismatch(f"{op.name}({', '.join(shown)}): {error}") from error
    if op.role not in UNPREDICTABLE:
        if (evaluated := _evaluate(op, attrs, operands, type_)) is not None:
            return Inferred(evaluated)
        _check_contents(op, attrs, operands, check)
    fact = _symbolic(op, attrs, operands, type_) or fact_of_type(type_)
    return Inferred(fact, tuple(check.conditions), check.unsure)


_remembered = lru_cache(maxsize=4096)(_infer)


def _evaluate(
    op: Op, attrs: Mapping[str, Any], operands: Sequence[Operand], type_: Type
) -> Fact | None:
    for operand in operands:
        if operand.value is None or operand.value.size > MAX_EVALUATED_SIZE:
            return None
    sizes = (leaf.size for leaf in types.leaves(type_))
    if not all(isinstance(size, int) and size <= MAX_EVALUATED_SIZE for size in sizes):
        return None
    try:
        with np.errstate(all="ignore"):
            result = op(*(operand.value for operand in operands), **attrs)
    except (CannotRun, *KERNEL_FAILURES):
        return None
    return tuple(map(fact_of_array, result)) if isinstance(result, tuple) else fact_of_array(result)


def _check_contents(
    op: Op, attrs: Mapping[str, Any], operands: Sequence[Operand], check: Check
) -> None:
    """Add the failures that come from operands' contents, which no type rule sees."""
    for position, domain in op.domains.items():
        operand = operands[position]
        if isinstance(domain, IndexInto):
            sizes = domain.sizes(*(item.type for item in operands), **attrs)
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


def _symbolic(
    op: Op, attrs: Mapping[str, Any], operands: Sequence[Operand], type_: Type
) -> Operand | None:
    if op.symbolic is None or not isinstance(type_, TensorType):
        return None
    # Sizes fit 32 bits; a narrower integer could wrap.
    if type_.dtype not in ("int64", "int32", "bool") or not type_.is_static:
        return None
    size: Any = type_.size
    if size > MAX_SYMBOLIC_SIZE:
        return None
    try:
        result = op.symbolic(*operands, **attrs)
    except KERNEL_FAILURES:
        return None
    if result is None:
        return None
    return fact_of_dims(type_.dtype, np.asarray(result, object).reshape(type_.shape))  # type: ignore[arg-type]
