"""Passes into and out of dataflow blocks."""

from __future__ import annotations

from itertools import groupby

from attrs import evolve

from irtest.ir import Binding, Block, Body, Module, walk
from irtest.passes.manager import module_pass
from irtest.passes.rebuild import map_bodies, map_functions, one_block


@module_pass
def to_dataflow(module: Module) -> Module:
    """Put each run of bindings without control flow or side effects into one dataflow block."""

    def is_pure(binding: Binding) -> bool:
        return not walk.bodies_of(binding.value) and not walk.has_effects(binding.value, module)

    def regroup(body: Body) -> Body:
        runs = groupby(body.bindings, is_pure)
        return evolve(body, blocks=tuple(Block(tuple(run), pure) for pure, run in runs))

    return map_functions(module, lambda function: map_bodies(function, regroup))


@module_pass
def from_dataflow(module: Module) -> Module:
    """Put the bindings of each body into one plain block."""

    def flatten(body: Body) -> Body:
        return evolve(body, blocks=one_block(body.bindings))

    return map_functions(module, lambda function: map_bodies(function, flatten))
