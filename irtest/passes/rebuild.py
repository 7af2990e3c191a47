"""Copies of IR with variables swapped, for passes that move bindings and infer nothing anew."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from attrs import evolve

from irtest import ir
from irtest.ir import walk

B = TypeVar("B", bound=ir.Body)


def with_parts(
    expr: ir.Expr, operands: Sequence[ir.Atom], bodies: Sequence[ir.Body] = ()
) -> ir.Expr:
    """`expr` with what `walk.operands_of` and `walk.bodies_of` give replaced."""
    if isinstance(expr, ir.Call):
        return ir.Call(expr.op, tuple(operands), expr.attrs)
    if isinstance(expr, ir.FunctionCall):
        return ir.FunctionCall(expr.function, tuple(operands))
    if isinstance(expr, ir.TupleItem):
        return ir.TupleItem(operands[0], expr.index)
    if isinstance(expr, ir.If):
        return ir.If(operands[0], *bodies)
    if isinstance(expr, ir.Loop):
        return ir.Loop(operands[0], operands[1], tuple(operands[2:]), bodies[0])
    return operands[0]


def swapped(atom: ir.Atom, values: Mapping[ir.Var, ir.Atom]) -> ir.Atom:
    if isinstance(atom, ir.TupleExpr):
        return ir.TupleExpr(tuple(swapped(item, values) for item in atom.fields))
    return values.get(atom, atom) if isinstance(atom, ir.Var) else atom


def one_block(bindings: Iterable[ir.Binding]) -> tuple[ir.Block, ...]:
    block = ir.Block(tuple(bindings))
    return (block,) if block.bindings else ()


def map_bindings(body: B, change: Callable[[ir.Binding], ir.Binding | None]) -> B:
    """`body` with each of its own bindings changed, or dropped where `change` gives `None`."""
    blocks = (
        ir.Block(tuple(filter(None, map(change, b.bindings))), b.dataflow) for b in body.blocks
    )
    return evolve(body, blocks=tuple(block for block in blocks if block.bindings))


def map_bodies(body: B, change: Callable[[ir.Body], ir.Body]) -> B:
    """`body` with `change` applied to every body inside it, innermost first, and then to itself."""

    def visit(binding: ir.Binding) -> ir.Binding:
        bodies = [map_bodies(inner, change) for inner in walk.bodies_of(binding.value)]
        if not bodies:
            return binding
        operands = walk.operands_of(binding.value)
        return ir.Binding(binding.var, with_parts(binding.value, operands, bodies))

    changed = change(map_bindings(body, visit))
    return evolve(body, blocks=changed.blocks, result=changed.result)


def map_functions(module: ir.Module, change: Callable[[ir.Function], ir.Function]) -> ir.Module:
    return evolve(module, functions=tuple(map(change, module.functions)))


def with_sources(function: ir.Function, more: Mapping[ir.Var, Iterable[str]]) -> ir.Function:
    """`function` in which some bindings have more source names."""
    values: dict[ir.Var, ir.Atom] = {}

    def copy_binding(binding: ir.Binding) -> ir.Binding:
        var, expr = binding.var, binding.value
        operands = [swapped(atom, values) for atom in walk.operands_of(expr)]
        expr = with_parts(expr, operands, [copy(inner) for inner in walk.bodies_of(expr)])
        if var in more:
            sources = tuple(dict.fromkeys((*var.sources, *more[var])))
            var = values[binding.var] = evolve(var, sources=sources)
        return ir.Binding(var, expr)

    def copy(body: B) -> B:
        return evolve(map_bindings(body, copy_binding), result=swapped(body.result, values))

    return copy(function) if more else function
