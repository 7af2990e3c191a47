"""Reverse-mode differentiation, from IR to IR. The rules stand in the ops' records."""

from __future__ import annotations

from collections.abc import Iterable

from attrs import evolve

from irtest.base.wording import listed
from irtest.ir import Error, Function, Module, TupleType, Type, Var
from irtest.ir.dtypes import is_float
from irtest.ir.signatures import output_names
from irtest.passes.cleanup import eliminate_dead_code
from irtest.passes.differentiation.sweep import BackwardSweep, Tree, float_leaves
from irtest.passes.rewriter import Rewriter
from irtest.passes.state import without_writes

_SHOWN_PLACES = 3


class NotDifferentiable(Error):
    """Ops without a gradient lie between the inputs and the outputs."""

    def __init__(self, obstacles: dict[tuple[str, str], list[str]]) -> None:
        super().__init__(obstacles)
        self.obstacles = obstacles
        """By op and reason, the values that such calls give."""

    def __str__(self) -> str:
        lines = ["cannot differentiate; these ops lie between the inputs and the outputs:"]
        for (op, reason), places in self.obstacles.items():
            lines.append(f"  {op} at {listed(places, _SHOWN_PLACES)}: {reason}")
        return "\n".join([*lines, "Differentiate by inputs that do not reach them."])


def differentiate(module: Module, wrt: Iterable[str] | None = None, guarded: bool = True) -> Module:
    """The module that computes the gradients of `main`.

    It takes the inputs, then one cotangent for each float output. It gives a tuple with one
    gradient for each float input, or for each that `wrt` names, in that order. Unless `guarded`,
    a zero cotangent times an infinite slope is NaN, as it is in PyTorch.
    """
    if not isinstance(module, Module):
        found = type(module).__name__
        raise Error(f"differentiate takes a Module, not a {found}; use irtest.load first")
    name = module.main.name
    alone = tuple(evolve(function, public=function.name == name) for function in module.functions)
    flat = Rewriter(forward=True, inline=True).rewrite(Module(alone))
    flat = eliminate_dead_code(without_writes(flat))
    function = flat.main
    chosen = _chosen(function, wrt)
    sweep = BackwardSweep(flat, chosen, guarded)
    params = [sweep.builder.adopt(param) for param in function.params]
    found_by_var = sweep.through(function, params, _cotangents(sweep, function))
    if sweep.obstacles:
        ordered = reversed(sweep.obstacles.items())
        raise NotDifferentiable({key: list(reversed(places)) for key, places in ordered})
    gradients, names = [], []
    for param in chosen:
        leaves = sweep.dense(found_by_var.get(param), param)
        gradients += [leaf.atom for leaf in leaves]
        is_tuple = isinstance(param.type, TupleType)
        names += [f"grad_{param.name}" + f"_{at}" * is_tuple for at in range(len(leaves))]
    sweep.builder.function(tuple(gradients), outputs=names if len({*names}) == len(names) else ())
    return eliminate_dead_code(sweep.builder.module(module.notes))


def _chosen(function: Function, wrt: Iterable[str] | None) -> list[Var]:
    floats = {param.name: param for param in function.params if float_leaves(param.type)}
    if wrt is None:
        return [param for param in function.params if float_leaves(param.type)]
    names = [wrt] if isinstance(wrt, str) else list(wrt)
    for name in names:
        if name not in floats:
            known = ", ".join(floats) or "none"
            raise Error(f"wrt names {name!r}, but the float inputs of {function.name} are: {known}")
    return [floats[name] for name in names]


def _cotangents(sweep: BackwardSweep, function: Function) -> Tree:
    """Declares a parameter for each float output."""
    outputs = iter(output_names(function))
    taken = {param.name for param in function.params}

    def declare(type_: Type) -> Tree:
        if isinstance(type_, TupleType):
            return tuple(map(declare, type_.fields))
        name = f"cotangent_{next(outputs)}"
        while name in taken:
            name += "_"
        taken.add(name)
        return sweep.term(sweep.builder.param(name, type_)) if is_float(type_.dtype) else None

    return declare(function.result.type)
