"""Passes that drop or open what means nothing: trivial bindings, repeats, calls, dead code."""

from __future__ import annotations

from attrs import evolve

from irtest.ir import Body, FunctionCall, Module, walk
from irtest.passes.manager import module_pass
from irtest.passes.numbering import Numbering
from irtest.passes.rebuild import map_bindings, map_bodies, map_functions
from irtest.passes.rewriter import Rewriter


@module_pass
def canonicalize_bindings(module: Module) -> Module:
    """Drop bindings of variables, literals and the items of tuple literals."""
    return Rewriter(forward=True).rewrite(module)


@module_pass
def eliminate_common_subexpressions(module: Module) -> Module:
    """Compute each value once. Side effects and separate random draws stay apart."""
    return Numbering().rewrite(module)


@module_pass
def inline_functions(module: Module) -> Module:
    """Replace calls by their bodies and branches on constants by the side they take."""
    return Rewriter(inline=True).rewrite(module)


@module_pass
def eliminate_dead_code(module: Module) -> Module:
    """Drop the bindings and private functions that no result or side effect needs."""

    def prune(body: Body) -> Body:
        live = set(walk.live_bindings(body, module))
        return map_bindings(body, lambda binding: binding if binding in live else None)

    pruned = map_functions(module, lambda function: map_bodies(function, prune))
    needed = {function.name for function in module.public}
    for function in reversed(pruned.functions):
        if function.name in needed:
            values = (binding.value for binding in walk.all_bindings(function.bindings))
            needed.update(value.function for value in values if isinstance(value, FunctionCall))
    return evolve(pruned, functions=tuple(f for f in pruned.functions if f.name in needed))
