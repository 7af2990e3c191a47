"""Moves groups of bindings into functions of their own: the part that all fusion passes share.

A group has one result, and nothing outside it reads its other values. So it hides no value, and
no path can leave it and come back, which is what would make a cycle.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from attrs import evolve, frozen

from irtest import ir
from irtest.ir import dims, types, walk
from irtest.ir.names import Hint, Namer
from irtest.passes.cleanup import canonicalize_bindings
from irtest.passes.rebuild import map_bindings, map_bodies, one_block, swapped, with_parts
from irtest.passes.rewriter import Rewriter
from irtest.passes.rule_passes import use_counts

COMPOSITE = "composite"
"""The attribute of a fused function that holds the name of its pattern."""


@frozen(eq=False)
class Group:
    """Bindings of one body, in order. The last is the result."""

    bindings: Sequence[ir.Binding]
    name: str
    composite: str


class FunctionGraph(ir.Builder):
    """What is known of the values of an existing function, for patterns to match."""

    def __init__(self, function: ir.Function, module: ir.Module) -> None:
        super().__init__()
        self.functions = dict(module.by_name)
        self._uses = use_counts(function)
        for binding in walk.all_bindings(function.bindings):
            self._facts[binding.var] = self.infer(binding.value).fact
            self._definitions[binding.var] = binding.value

    def uses(self, var: ir.Var) -> int:
        return self._uses[var]


Find = Callable[[ir.Body, FunctionGraph], Iterable[Group]]


def fuse_groups(module: ir.Module, find: Find) -> ir.Module:
    """Turn the groups that `find` gives for each body into calls. Fused functions stay whole."""
    plain = canonicalize_bindings(module)
    namer = Namer(plain.by_name)
    functions: list[ir.Function] = []
    for function in plain.functions:
        if COMPOSITE not in function.attrs:
            function = _fused(function, plain, find, namer, functions)
        functions.append(function)
    if len(functions) == len(plain.functions):
        return module
    # Infer all types again: a call hides what was known, such as the contents of a shape.
    return Rewriter().rewrite(evolve(plain, functions=tuple(functions)))


def _fused(
    function: ir.Function, module: ir.Module, find: Find, namer: Namer, made: list[ir.Function]
) -> ir.Function:
    graph = FunctionGraph(function, module)

    def fuse_body(body: ir.Body) -> ir.Body:
        groups = {group.bindings[-1]: group for group in find(body, graph)}
        hidden = {binding for group in groups.values() for binding in group.bindings[:-1]}

        def call(binding: ir.Binding) -> ir.Binding | None:
            if binding not in groups:
                return None if binding in hidden else binding
            callee, arguments = _outlined(groups[binding], function, namer)
            made.append(callee)
            return ir.Binding(binding.var, ir.FunctionCall(callee.name, arguments))

        return map_bindings(body, call)

    return map_bodies(function, fuse_body)


def _outlined(
    group: Group, caller: ir.Function, namer: Namer
) -> tuple[ir.Function, tuple[ir.Var, ...]]:
    """The function that computes a group, and the arguments to call it with."""
    inside = {binding.var for binding in group.bindings}
    read = [atom for binding in group.bindings for atom in walk.reads(binding.value)]
    arguments = list(dict.fromkeys(x for x in read if isinstance(x, ir.Var) and x not in inside))
    sizes = [size for atom in read if isinstance(atom, ir.ShapeExpr) for size in atom.dims]
    arguments += _symbol_carriers(arguments, dims.symbols_of(sizes), caller)
    params: dict[ir.Var, ir.Atom] = {var: ir.Var(Hint(var.name), var.type) for var in arguments}
    bindings = [
        ir.Binding(
            b.var, with_parts(b.value, [swapped(x, params) for x in walk.operands_of(b.value)])
        )
        for b in group.bindings
    ]
    function = ir.Function(
        tuple(param for param in params.values() if isinstance(param, ir.Var)),
        one_block(bindings),
        bindings[-1].var,
        name=namer.fresh(group.name),
        public=False,
        attrs=ir.Attrs({COMPOSITE: group.composite}),
    )
    return function, tuple(arguments)


def _symbol_carriers(
    arguments: Sequence[ir.Var], used: Sequence[str], caller: ir.Function
) -> list[ir.Var]:
    """The caller's parameters to pass on, so that every symbol is the size of some axis."""
    sites = types.symbol_sites(param.type for param in caller.params)
    carriers: list[ir.Var] = []
    while True:
        given = [var.type for var in (*arguments, *carriers)]
        wanted = [*used, *(name for type_ in given for name in types.symbols_of(type_))]
        bound = types.symbol_sites(given)
        missing = next((name for name in wanted if name not in bound), None)
        if missing is None:
            return carriers
        carriers.append(caller.params[sites[missing][0]])
