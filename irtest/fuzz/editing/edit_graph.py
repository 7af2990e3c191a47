"""A model as nodes and wires, so that the reducer cuts ONNX and our IR with the same edits."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

from attrs import evolve, field, frozen

from irtest.ir import Dim, Sym, TensorType, Type, dims, types
from irtest.ir.dtypes import ANY, Array

Wire: TypeAlias = Hashable


@frozen(eq=False)
class EditNode:
    op: str
    inputs: tuple[Wire, ...]
    """Also what its bodies read from outside."""
    outputs: tuple[Wire, ...]
    source: Any
    """The node as the model spells it."""
    settings: Hashable = None
    reads_only_shapes: bool = False
    is_op: bool = True
    """False for what computes nothing: a trivial binding, a tuple's item."""


@frozen(eq=False)
class EditGraph:
    inputs: Mapping[Wire, Type]
    constants: Mapping[Wire, Array]
    nodes: tuple[EditNode, ...]
    outputs: tuple[Wire, ...]
    types: Mapping[Wire, Type]
    aliases: Mapping[Wire, Wire] = field(factory=dict)
    """Wires that others replace. This and `sizes` are edits that the next build carries out."""
    sizes: Mapping[str, Dim] = field(factory=dict)

    def resolved(self, wire: Wire) -> Wire:
        while wire in self.aliases:
            wire = self.aliases[wire]
        return wire

    @property
    def ops(self) -> list[str]:
        return [node.op for node in self.nodes if node.is_op]

    @property
    def read(self) -> set[Wire]:
        return {*self.outputs, *(wire for node in self.nodes for wire in node.inputs)}

    @property
    def symbols(self) -> list[str]:
        return list(dict.fromkeys(s for t in self.inputs.values() for s in types.symbols_of(t)))

    def dependent(self, *, on_sizes: bool) -> set[Wire]:
        """The wires that vary with the inputs' values, and `on_sizes` also with their shapes."""
        found = set(self.inputs)
        for node in self.nodes:
            if (on_sizes or not node.reads_only_shapes) and not found.isdisjoint(node.inputs):
                found.update(node.outputs)
        return found


class Editor(Protocol):
    """Converts between one kind of model and edit graphs, keeping how each node is spelled."""

    @property
    def first(self) -> EditGraph:
        """The graph of the model that this was made for."""

    def build(self, graph: EditGraph) -> tuple[Any, EditGraph]:
        """The model, and its graph with every type inferred anew. Raises unless it is valid."""

    def sample(self, graph: EditGraph) -> Mapping[Wire, Array]:
        """The value of each wire on one ordinary input."""

    def unwrapped(self, graph: EditGraph) -> Iterator[EditGraph]:
        """The graph with its calls inlined, or a branch in the place of its `if`."""


def as_input(type_: Type | None) -> TensorType | None:
    """The type of an input that can stand for a value: a size such as `2 * n` gets a name."""
    if not isinstance(type_, TensorType) or type_.dtype == ANY or type_.shape is None:
        return None

    def named(size: Dim) -> Dim:
        if isinstance(size, Sym) and size.symbol is None:
            return dims.symbol(f"size_{zlib.crc32(str(size).encode()) % 1000}")
        return size

    return TensorType(type_.dtype, tuple(map(named, type_.shape)))


def needed(graph: EditGraph, roots: Iterable[Wire]) -> tuple[list[EditNode], set[Wire]]:
    """The nodes, in order, and the wires that `roots` depend on."""
    wires = set(map(graph.resolved, roots))
    nodes = []
    for node in reversed(graph.nodes):
        if not wires.isdisjoint(node.outputs):
            wires.update(map(graph.resolved, node.inputs))
            nodes.append(node)
    return nodes[::-1], wires


def tidied(old: EditGraph, new: EditGraph) -> EditGraph:
    """`new` without what the edit has left unused. What was unused before may matter."""
    read = old.read
    idle = [wire for wire in (*old.inputs, *old.constants) if wire not in read]
    dead = [node for node in new.nodes if read.isdisjoint(node.outputs)]
    nodes, wires = needed(new, [*new.outputs, *idle, *(w for node in dead for w in node.outputs)])
    return evolve(
        new,
        inputs={wire: type_ for wire, type_ in new.inputs.items() if wire in wires},
        constants={wire: data for wire, data in new.constants.items() if wire in wires},
        nodes=tuple(nodes),
    )
