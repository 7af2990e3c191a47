"""Copies of IR with variables swapped, for passes that move bindings and infer nothing anew."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from attrs import evolve

from irtest.ir import walk
from irtest.ir.expr import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Expr,
    Function,
    FunctionCall,
    If,
    Loop,
    Module,
    TupleExpr,
    TupleItem,
    Var,
)

B = TypeVar("B", bound=Body)


def with_parts(expr: Expr, operands: Sequence[Atom], bodies: Sequence[Body] = ()) -> Expr:
    """`expr` with what `walk.operands_of` and `walk.bodies_of` give replaced."""
    if isinstance(expr, Call):
        return Call(expr.op, tuple(operands), expr.attrs)
    if isinstance(expr, FunctionCall):
        return FunctionCall(expr.function, tuple(operands))
    if isinstance(expr, TupleItem):
        return TupleItem(operands[0], expr.index)
    if isinstance(expr, If):
        return If(operands[0], *bodies)
    if isinstance(expr, Loop):
        return Loop(operands[0], operands[1], tuple(operands[2:]), bodies[0])
    return operands[0]


def swapped(atom: Atom, values: Mapping[Var, Atom]) -> Atom:
    if isinstance(atom, TupleExpr):
        return TupleExpr(tuple(swapped(item, values) for item in atom.fields))
    return values.get(atom, atom) if isinstance(atom, Var) else atom


def one_block(bindings: Iterable[Binding]) -> tuple[Block, ...]:
    block = Block(tuple(bindings))
    return (block,) if block.bindings else ()


def map_bodies(body: B, change: Callable[[Body], Body]) -> B:
    """`body` with `change` applied to every body inside it, innermost first, and then to itself."""

    def visit(binding: Binding) -> Binding:
        bodies = [map_bodies(inner, change) for inner in walk.bodies_of(binding.value)]
        if not bodies:
            return binding
        operands = walk.operands_of(binding.value)
        return Binding(binding.var, with_parts(binding.value, operands, bodies))

    blocks = tuple(Block(tuple(map(visit, b.bindings)), b.dataflow) for b in body.blocks)
    changed = change(evolve(body, blocks=blocks))
    return evolve(body, blocks=changed.blocks, result=changed.result)


def map_functions(module: Module, change: Callable[[Function], Function]) -> Module:
    return evolve(module, functions=tuple(map(change, module.functions)))


def with_sources(function: Function, more: Mapping[Var, Iterable[str]]) -> Function:
    """`function` in which some bindings have more source names."""
    values: dict[Var, Atom] = {}

    def copy_binding(binding: Binding) -> Binding:
        var, expr = binding.var, binding.value
        operands = [swapped(atom, values) for atom in walk.operands_of(expr)]
        expr = with_parts(expr, operands, [copy(inner) for inner in walk.bodies_of(expr)])
        if var in more:
            sources = tuple(dict.fromkeys((*var.sources, *more[var])))
            var = values[binding.var] = evolve(var, sources=sources)
        return Binding(var, expr)

    def copy(body: B) -> B:
        blocks = tuple(Block(tuple(map(copy_binding, b.bindings)), b.dataflow) for b in body.blocks)
        return evolve(body, blocks=blocks, result=swapped(body.result, values))

    return copy(function) if more else function
