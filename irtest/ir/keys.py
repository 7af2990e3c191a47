"""Hashable keys that are equal for the same computation on the same values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from irtest.ir import walk
from irtest.ir.expr import (
    Atom,
    Binding,
    Body,
    Call,
    Expr,
    FunctionCall,
    TupleExpr,
    TupleItem,
    Var,
    commutes,
)

Identify = Callable[[Atom], Hashable]
"""Gives equal results for atoms that are to count as the same value."""


def head_of(expr: Expr) -> Hashable:
    """What `expr` does, apart from its operands and its bodies."""
    if isinstance(expr, Call):
        return expr.op, expr.attrs
    if isinstance(expr, FunctionCall):
        return expr.function
    return expr.index if isinstance(expr, TupleItem) else type(expr).__name__


def operands_key(expr: Expr, identify: Identify) -> Hashable:
    operands = tuple(map(identify, walk.operands_of(expr)))
    return frozenset(operands) if isinstance(expr, Call) and commutes(expr) else operands


def expr_key(expr: Expr, identify: Identify, depth: int = 0) -> Hashable:
    bodies = tuple(body_key(body, identify, depth + 1) for body in walk.bodies_of(expr))
    return head_of(expr), operands_key(expr, identify), *bodies


def body_key(body: Body, outside: Identify, depth: int = 0) -> Hashable:
    return bindings_key(body.params, body.bindings, [body.result], outside, depth)


def bindings_key(
    params: Iterable[Var],
    bindings: Iterable[Binding],
    results: Iterable[Atom],
    outside: Identify,
    depth: int = 0,
) -> Hashable:
    """Inner values are known by their place, and all others through `outside`."""
    places: dict[Atom, Hashable] = {param: (depth, -at) for at, param in enumerate(params, 1)}

    def identify(atom: Atom) -> Hashable:
        if isinstance(atom, TupleExpr):
            return tuple(map(identify, atom.fields))
        return places[atom] if isinstance(atom, Var) and atom in places else outside(atom)

    steps: list[Hashable] = []
    for binding in bindings:
        if isinstance(binding.value, Var):
            places[binding.var] = identify(binding.value)
            continue
        steps.append(expr_key(binding.value, identify, depth))
        places[binding.var] = (depth, len(steps))
    return *steps, *map(identify, results)
