"""An order of bindings and commutative operands that depends only on what is computed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache

import xxhash
from attrs import evolve

from irtest.ir import dims, types, walk
from irtest.ir.expr import (
    Atom,
    Binding,
    Body,
    Call,
    Constant,
    Expr,
    Function,
    FunctionCall,
    Module,
    ShapeExpr,
    TupleItem,
    Var,
    commutes,
)
from irtest.ir.op import Attrs
from irtest.passes.manager import module_pass
from irtest.passes.rebuild import map_bodies, map_functions, one_block


@module_pass
def canonical_order(module: Module) -> Module:
    """Order bindings as side effects and results first need them, in one block to a body."""

    def reorder(function: Function) -> Function:
        digests = _Digests(function, module)
        return map_bodies(function, lambda body: _reordered(body, digests, module))

    return map_functions(module, reorder)


def _digest(*parts: object) -> int:
    return xxhash.xxh3_128_intdigest(ascii(parts).encode())


@lru_cache(maxsize=1024)
def _digest_of_attrs(attrs: Attrs) -> int:
    # Equal attributes may be spelled `True` or 1.
    items = (
        (name, int(value) if value is True or value is False else value)
        for name, value in attrs.items()
    )
    return _digest(*sorted(items))


class _Digests:
    """A hash of each value's computation in which no name takes part, nor any order."""

    def __init__(self, function: Function, module: Module) -> None:
        sites = types.symbol_sites(param.type for param in function.params)
        self._symbols = {name: dims.symbol(f"s{at}") for at, name in enumerate(sites)}
        self._module = module
        self._values: dict[Var, int] = {}
        self._effects = 0
        self._body(function, depth=0)

    def _body(self, body: Body, depth: int) -> int:
        for position, param in enumerate(body.params):
            self._values[param] = _digest(depth, position)
        for binding in body.bindings:
            self._values[binding.var] = self._expr(binding.value, depth)
        return self.of(body.result)

    def _expr(self, expr: Expr, depth: int) -> int:
        operands = [self.of(atom) for atom in walk.operands_of(expr)]
        head: list[object] = [self._body(body, depth + 1) for body in walk.bodies_of(expr)]
        if isinstance(expr, Call):
            head = [expr.op.name, _digest_of_attrs(expr.attrs)]
            operands = sorted(operands) if commutes(expr) else operands
        elif isinstance(expr, FunctionCall | TupleItem):
            head = [expr.function if isinstance(expr, FunctionCall) else expr.index]
        if walk.has_effects(expr, self._module):
            self._effects += 1
            head.append(self._effects)
        return _digest(head, operands)

    def of(self, atom: Atom) -> int:
        if isinstance(atom, Var):
            return self._values[atom]
        if isinstance(atom, Constant):
            return _digest(atom.type.dtype, atom.data.shape, atom.digest)
        if isinstance(atom, ShapeExpr):
            return _digest([dims.substitute(size, self._symbols) for size in atom.dims])
        return _digest(*map(self.of, atom.fields))


def _reordered(body: Body, digests: _Digests, module: Module) -> Body:
    def commuted(binding: Binding) -> Binding:
        call = binding.value
        if not isinstance(call, Call) or not commutes(call):
            return binding
        operands = sorted(call.operands, key=lambda x: (not isinstance(x, Var), digests.of(x)))
        return Binding(binding.var, Call(call.op, tuple(operands), call.attrs))

    ordered = in_order_of_need(map(commuted, body.bindings), body.result, module)
    return evolve(body, blocks=one_block(ordered))


def in_order_of_need(
    bindings: Iterable[Binding], result: Atom, module: Module | None = None
) -> list[Binding]:
    """`bindings` as side effects and then the result first need them, operands left to right."""
    waiting = {binding.var: binding for binding in bindings}
    effects = [var for var, binding in waiting.items() if walk.has_effects(binding.value, module)]
    # Dead bindings, if there are any, come last.
    roots = [*effects, *walk.free_vars(result), *waiting]
    ordered: list[Binding] = []
    stack: list[tuple[Binding | None, Iterator[Var]]] = [(None, iter(roots))]
    while stack:
        needed = next((var for var in stack[-1][1] if var in waiting), None)
        if needed is not None:
            binding = waiting.pop(needed)
            stack.append((binding, iter(walk.free_vars(binding.value))))
        elif (finished := stack.pop()[0]) is not None:
            ordered.append(finished)
    return ordered
