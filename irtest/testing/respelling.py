"""Other spellings of a module, which change nothing that a pass should care about."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import TypeVar

from attrs import evolve

from irtest.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Constant,
    Expr,
    Module,
    ShapeExpr,
    TupleExpr,
    Var,
    walk,
)
from irtest.passes.rebuild import map_bindings, map_bodies, map_functions, swapped, with_parts

B = TypeVar("B", bound=Body)


def add_trivial_bindings(module: Module, rng: Random, share: float) -> Module:
    return _bind_operands(module, lambda atom: isinstance(atom, Var) and rng.random() < share)


def bind_constants(module: Module, rng: Random, share: float) -> Module:
    literal = Constant | ShapeExpr
    return _bind_operands(module, lambda atom: isinstance(atom, literal) and rng.random() < share)


def _bind_operands(module: Module, chosen: Callable[[Atom], bool]) -> Module:
    """Give each chosen operand or result a binding of its own, just before it is read."""

    def bound(atom: Atom, bindings: list[Binding]) -> Atom:
        if isinstance(atom, TupleExpr):
            return TupleExpr(tuple(bound(item, bindings) for item in atom.fields))
        if not chosen(atom):
            return atom
        bindings.append(Binding(Var("alias", atom.type), atom))
        return bindings[-1].var

    def respell(body: Body) -> Body:
        blocks: list[tuple[list[Binding], bool]] = []
        for block in body.blocks or (Block(()),):
            bindings: list[Binding] = []
            for binding in block.bindings:
                operands = [bound(atom, bindings) for atom in walk.operands_of(binding.value)]
                value = with_parts(binding.value, operands, walk.bodies_of(binding.value))
                bindings.append(Binding(binding.var, value))
            blocks.append((bindings, block.dataflow))
        result = bound(body.result, blocks[-1][0])
        kept = tuple(Block(tuple(bindings), dataflow) for bindings, dataflow in blocks if bindings)
        return evolve(body, blocks=kept, result=result)

    return _each_body(module, respell)


def inline_constants(module: Module, rng: Random, share: float) -> Module:
    def choose(var: Var, value: Expr) -> Atom | Binding:
        if isinstance(value, Constant | ShapeExpr) and rng.random() < share:
            return value
        return Binding(var, value)

    return map_functions(module, lambda function: _rebound(function, choose, {}))


def rename(module: Module, rng: Random, share: float) -> Module:
    def choose(var: Var, value: Expr) -> Atom | Binding:
        name = f"v{rng.getrandbits(32):08x}"
        return Binding(Var(name, var.type, (name,)) if rng.random() < share else var, value)

    return map_functions(module, lambda function: _rebound(function, choose, {}))


def _rebound(body: B, choose: Callable[[Var, Expr], Atom | Binding], values: dict[Var, Atom]) -> B:
    """`choose` gives each binding anew, or else the atom that its readers are to take."""

    def copy(binding: Binding) -> Binding | None:
        operands = [swapped(atom, values) for atom in walk.operands_of(binding.value)]
        bodies = [_rebound(inner, choose, values) for inner in walk.bodies_of(binding.value)]
        chosen = choose(binding.var, with_parts(binding.value, operands, bodies))
        values[binding.var] = chosen.var if isinstance(chosen, Binding) else chosen
        return chosen if isinstance(chosen, Binding) else None

    return evolve(map_bindings(body, copy), result=swapped(body.result, values))


def split_blocks(module: Module, rng: Random, share: float) -> Module:
    def pieces(block: Block) -> Iterator[Block]:
        count = len(block.bindings)
        cuts = [0, *(at for at in range(1, count) if rng.random() < share), count]
        for start, stop in pairwise(cuts):
            yield Block(block.bindings[start:stop], block.dataflow)

    return _each_block(module, pieces)


def reorder(module: Module, rng: Random, share: float) -> Module:
    def shuffled(block: Block) -> Iterator[Block]:
        position = {binding.var: at for at, binding in enumerate(block.bindings)}
        values = [binding.value for binding in block.bindings]
        needs = [{position[v] for v in walk.free_vars(value) if v in position} for value in values]
        pinned = [at for at, value in enumerate(values) if walk.has_effects(value, module)]
        order = other_order(needs, pinned, rng, share)
        yield Block(tuple(block.bindings[at] for at in order), block.dataflow)

    return _each_block(module, shuffled)


def other_order(
    needs: Sequence[Collection[int]], pinned: Sequence[int], rng: Random, share: float
) -> list[int]:
    """Positions in an order where each follows those it needs, and `pinned` ones keep theirs.

    With a share of 1, the latest that is ready always goes first.
    """
    import networkx as nx

    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(needs)))
    graph.add_edges_from((p, at) for at, needed in enumerate(needs) for p in needed if p != at)
    nx.add_path(graph, pinned)
    rank = [-at if rng.random() < share else -rng.random() * len(needs) for at in range(len(needs))]
    return list(nx.lexicographical_topological_sort(graph, rank.__getitem__))


def _each_block(module: Module, change: Callable[[Block], Iterable[Block]]) -> Module:
    def respell(body: Body) -> Body:
        return evolve(body, blocks=tuple(new for block in body.blocks for new in change(block)))

    return _each_body(module, respell)


def _each_body(module: Module, change: Callable[[Body], Body]) -> Module:
    return map_functions(module, lambda function: map_bodies(function, change))


RESPELLINGS = {
    "constants inlined": inline_constants,
    "constants bound": bind_constants,
    "trivial bindings added": add_trivial_bindings,
    "bindings reordered": reorder,
    "blocks split": split_blocks,
    "names changed": rename,
}
