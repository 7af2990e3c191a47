"""An order of bindings and commutative operands that depends only on what is computed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache

import xxhash
from attrs import evolve

from irtest import ir
from irtest.ir import dims, types, walk
from irtest.ir.expr import commutes
from irtest.passes.manager import module_pass
from irtest.passes.rebuild import map_bodies, map_functions, one_block


@module_pass
def canonical_order(module: ir.Module) -> ir.Module:
    """Order bindings as side effects and results first need them, in one block to a body."""

    def reorder(function: ir.Function) -> ir.Function:
        digests = _Digests(function, module)
        return map_bodies(function, lambda body: _reordered(body, digests, module))

    return map_functions(module, reorder)


def _digest(*parts: object) -> int:
    return xxhash.xxh3_128_intdigest(ascii(parts).encode())


@lru_cache(maxsize=1024)
def _digest_of_attrs(attrs: ir.Attrs) -> int:
    # Equal attributes may be spelled `True` or 1.
    items = (
        (name, int(value) if value is True or value is False else value)
        for name, value in attrs.items()
    )
    return _digest(*sorted(items))


class _Digests:
    """A hash of each value's computation in which no name takes part, nor any order."""

    def __init__(self, function: ir.Function, module: ir.Module) -> None:
        sites = types.symbol_sites(param.type for param in function.params)
        self._symbols = {name: dims.symbol(f"s{at}") for at, name in enumerate(sites)}
        self._module = module
        self._values: dict[ir.Var, int] = {}
        self._effects = 0
        self._body(function, depth=0)

    def _body(self, body: ir.Body, depth: int) -> int:
        for position, param in enumerate(body.params):
            self._values[param] = _digest(depth, position)
        for binding in body.bindings:
            self._values[binding.var] = self._expr(binding.value, depth)
        return self.of(body.result)

    def _expr(self, expr: ir.Expr, depth: int) -> int:
        operands = [self.of(atom) for atom in walk.operands_of(expr)]
        head: list[object] = [self._body(body, depth + 1) for body in walk.bodies_of(expr)]
        if isinstance(expr, ir.Call):
            head = [expr.op.name, _digest_of_attrs(expr.attrs)]
            operands = sorted(operands) if commutes(expr) else operands
        elif isinstance(expr, ir.FunctionCall | ir.TupleItem):
            head = [expr.function if isinstance(expr, ir.FunctionCall) else expr.index]
        if walk.has_effects(expr, self._module):
            self._effects += 1
            head.append(self._effects)
        return _digest(head, operands)

    def of(self, atom: ir.Atom) -> int:
        if isinstance(atom, ir.Var):
            return self._values[atom]
        if isinstance(atom, ir.Constant):
            return _digest(atom.type.dtype, atom.data.shape, atom.digest)
        if isinstance(atom, ir.ShapeExpr):
            return _digest([dims.substitute(size, self._symbols) for size in atom.dims])
        return _digest(*map(self.of, atom.fields))


def _reordered(body: ir.Body, digests: _Digests, module: ir.Module) -> ir.Body:
    def commuted(binding: ir.Binding) -> ir.Binding:
        call = binding.value
        if not isinstance(call, ir.Call) or not commutes(call):
            return binding
        operands = sorted(call.operands, key=lambda x: (not isinstance(x, ir.Var), digests.of(x)))
        return ir.Binding(binding.var, ir.Call(call.op, tuple(operands), call.attrs))

    ordered = in_order_of_need(map(commuted, body.bindings), body.result, module)
    return evolve(body, blocks=one_block(ordered))


def in_order_of_need(
    bindings: Iterable[ir.Binding], result: ir.Atom, module: ir.Module | None = None
) -> list[ir.Binding]:
    """`bindings` as side effects and then the result first need them, operands left to right."""
    waiting = {binding.var: binding for binding in bindings}
    effects = [var for var, binding in waiting.items() if walk.has_effects(binding.value, module)]
    # Dead bindings, if there are any, come last.
    roots = [*effects, *walk.free_vars(result), *waiting]
    ordered: list[ir.Binding] = []
    stack: list[tuple[ir.Binding | None, Iterator[ir.Var]]] = [(None, iter(roots))]
    while stack:
        needed = next((var for var in stack[-1][1] if var in waiting), None)
        if needed is not None:
            binding = waiting.pop(needed)
            stack.append((binding, iter(walk.free_vars(binding.value))))
        elif (finished := stack.pop()[0]) is not None:
            ordered.append(finished)
    return ordered
