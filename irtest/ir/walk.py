"""Walks over the IR. They recurse on the nesting of bodies, never on the depth of a graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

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
    Module,
    ShapeExpr,
    TupleExpr,
    TupleItem,
    Var,
)
from irtest.ir.op import Role

_OPAQUE = Role.OPAQUE
_EFFECTFUL: WeakKeyDictionary[Module, set[str]] = WeakKeyDictionary()


def operands_of(expr: Expr) -> tuple[Atom, ...]:
    """The atoms that `expr` names itself, without those inside its bodies."""
    if isinstance(expr, (Call, FunctionCall)):
        return expr.operands
    if isinstance(expr, TupleItem):
        return (expr.value,)
    if isinstance(expr, If):
        return (expr.condition,)
    if isinstance(expr, Loop):
        return (expr.trips, expr.condition, *expr.state)
    return (expr,)


def bodies_of(expr: Expr) -> tuple[Body, ...]:
    if isinstance(expr, If):
        return (expr.then, expr.otherwise)
    return (expr.body,) if isinstance(expr, Loop) else ()


def flatten(atoms: Iterable[Atom]) -> Iterator[Var | Constant | ShapeExpr]:
    """`atoms` with tuple literals opened, left to right."""
    for atom in atoms:
        if isinstance(atom, TupleExpr):
            yield from flatten(atom.fields)
        else:
            yield atom


def reads(expr: Expr) -> list[Var | Constant | ShapeExpr]:
    """Everything from outside that `expr` reads, also from within its bodies."""
    if isinstance(expr, Call) and TupleExpr not in map(type, expr.operands):
        return list(expr.operands)  # type: ignore[arg-type]
    found = list(flatten(operands_of(expr)))
    for body in bodies_of(expr):
        found += outer_reads(body)
    return found


def outer_reads(body: Body) -> list[Var | Constant | ShapeExpr]:
    """Everything that `body` reads and does not define."""
    local = {*body.params, *(binding.var for binding in body.bindings)}
    inner = [atom for binding in body.bindings for atom in reads(binding.value)]
    inner.extend(flatten([body.result]))
    return [atom for atom in inner if not (isinstance(atom, Var) and atom in local)]


def free_vars(expr: Expr) -> list[Var]:
    return [atom for atom in reads(expr) if isinstance(atom, Var)]


def all_bindings(bindings: Iterable[Binding]) -> Iterator[Binding]:
    """`bindings` and those of their nested bodies, each after the ones inside it."""
    for binding in bindings:
        if not isinstance(binding.value, Call):
            for body in bodies_of(binding.value):
                yield from all_bindings(body.bindings)
        yield binding


def has_effects(expr: Expr, module: Module | None = None) -> bool:
    """Whether running `expr` does more than give a value, so that it must be kept, and in order."""
    if isinstance(expr, Call):
        return not expr.attrs["pure"] if expr.op.role is _OPAQUE else expr.op.name == "write"
    if isinstance(expr, FunctionCall):
        return module is not None and expr.function in _effectful_functions(module)
    bodies = bodies_of(expr)
    return bool(bodies) and any(has_effects(x.value, module) for y in bodies for x in y.bindings)


def is_stored(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.op.name == "stored"


def _effectful_functions(module: Module) -> set[str]:
    if (found := _EFFECTFUL.get(module)) is None:
        callers = defaultdict(list)
        pending = []
        for function in module.functions:
            for binding in all_bindings(function.bindings):
                if isinstance(binding.value, FunctionCall):
                    callers[binding.value.function].append(function.name)
                elif isinstance(binding.value, Call) and has_effects(binding.value):
                    pending.append(function.name)
        found = set()
        while pending:
            found.add(name := pending.pop())
            pending += callers.pop(name, ())
        _EFFECTFUL[module] = found
    return found


def live_bindings(body: Body, module: Module | None = None) -> list[Binding]:
    """The bindings of `body` that its result or a side effect needs, in order.

    A `stored` value is part of the interface, so it stays even if nothing reads it.
    """
    needed = set(free_vars(body.result))
    live = []
    for binding in reversed(list(body.bindings)):
        expr = binding.value
        if binding.var in needed or has_effects(expr, module) or is_stored(expr):
            needed.update(free_vars(expr))
            live.append(binding)
    return live[::-1]


def last_uses(body: Body) -> list[list[Var]]:
    """For each binding, the values bound in `body` that nothing after that binding reads."""
    bindings = list(body.bindings)
    pending = {binding.var for binding in bindings} - set(free_vars(body.result))
    found = []
    for binding in reversed(bindings):
        touched = dict.fromkeys([*free_vars(binding.value), binding.var])
        found.append([var for var in touched if var in pending])
        pending.difference_update(touched)
    return found[::-1]


def constants_in(bindings: Iterable[Binding], results: Iterable[Atom] = ()) -> list[Constant]:
    atoms = [*results, *(atom for binding in bindings for atom in reads(binding.value))]
    return [atom for atom in atoms if isinstance(atom, Constant)]


def opaque_calls(bindings: Iterable[Binding]) -> list[Call]:
    exprs = (binding.value for binding in all_bindings(bindings))
    return [expr for expr in exprs if isinstance(expr, Call) and expr.op.role is _OPAQUE]
