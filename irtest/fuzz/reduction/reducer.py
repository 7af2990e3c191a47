"""Makes a model smaller for as long as it still fails."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import xxhash

from irtest.fuzz.editing import edits
from irtest.fuzz.editing.edit_graph import EditGraph, EditNode, Wire
from irtest.fuzz.models import editor_of, packed
from irtest.ir.dtypes import Array

Edit = Callable[..., Iterable[EditGraph]]

# Edits of single nodes are too many, and too slow to judge, on a graph of more nodes than this.
_SMALL = 64


class Stop(Exception):
    """Raise this from the test to end with the smallest model so far."""


class Reducer:
    """`model` is always the smallest one seen for which `fails` holds. ONNX stays ONNX."""

    def __init__(self, model: Any, fails: Callable[[Any], bool]) -> None:
        self.model = model
        self._editor = editor_of(model)
        self.graph = self._editor.first
        self._fails = fails
        self._tried: set[int] = set()
        self._sample: Mapping[Wire, Array] | None = None

    def cut(self) -> None:
        """Remove ops, inputs and outputs, until no more can go."""
        while True:
            before = self.graph
            self._first(edits.without_dead_nodes(self.graph))
            self._in_chunks(partial(_nodes, on_data=True), self._without)
            self._in_chunks(lambda graph: graph.outputs, edits.without_outputs)
            self._repeat(edits.without_idle)
            if _nodes(self.graph, on_data=False):
                # Arithmetic on sizes can become constants once the sizes are numbers.
                self._first(edits.with_fixed_sizes(self.graph))
                self._in_chunks(partial(_nodes, on_data=False), self._without)
            self._repeat(self._editor.unwrapped, may_grow=True)
            self._each_node()
            if self.graph is before:
                return

    def polish(self) -> None:
        """Shrink dims and constants, and cut whatever that has freed."""
        while True:
            before = self.graph
            self._repeat(edits.with_fixed_sizes)
            self._repeat(edits.with_smaller_sizes)
            for at in range(min(len(self.graph.constants), _SMALL)):
                for wire in islice(self.graph.constants, at, at + 1):
                    self._first(edits.with_simpler_constant(self.graph, wire))
            if self.graph is before:
                return
            self.cut()

    def _without(self, graph: EditGraph, nodes: Sequence[EditNode]) -> Iterator[EditGraph]:
        return edits.without(graph, nodes, self._sampled)

    def _sampled(self) -> Mapping[Wire, Array]:
        if self._sample is None:
            self._sample = {}
            with np.errstate(all="ignore"):
                self._sample = self._editor.sample(self.graph)
        return self._sample

    def _in_chunks(self, items: Callable[[EditGraph], Sequence[Any]], remove: Edit) -> None:
        """Remove halves, then quarters and so on: a few steps for each doubling of the size."""
        size = len(items(self.graph))
        while size:
            size = (min(size, len(items(self.graph))) + 1) // 2
            end = len(items(self.graph))
            while end > 0:
                start = max(0, end - size)
                self._first(remove(self.graph, items(self.graph)[start:end]))
                end = min(start, len(items(self.graph)))
            size = size if size > 1 else 0

    def _each_node(self) -> None:
        at = len(self.graph.nodes) if len(self.graph.nodes) <= _SMALL else 0
        while (at := min(at, len(self.graph.nodes)) - 1) >= 0:
            node = self.graph.nodes[at]
            if not self._first(edits.bypasses(self.graph, node)):
                self._first(edits.without(self.graph, [node], self._sampled, expose=True))

    def _repeat(self, edit: Edit, may_grow: bool = False) -> None:
        while self._first(edit(self.graph), may_grow):
            pass

    def _first(self, graphs: Iterable[EditGraph], may_grow: bool = False) -> bool:
        """Keep the first of these graphs that is smaller and still fails."""
        return any(self._attempt(graph, may_grow) for graph in _until_error(graphs))

    def _attempt(self, graph: EditGraph, may_grow: bool) -> bool:
        try:
            with np.errstate(all="ignore"):
                if not graph.outputs or not (may_grow or _is_edited(self.graph, graph)):
                    return False
                model, graph = self._editor.build(graph)
                if not may_grow and edits.weight(graph) >= edits.weight(self.graph):
                    return False
        except Exception:
            # Edits are blind to types, and any library may be the one to refuse the result.
            return False
        digest = xxhash.xxh3_128_intdigest(packed(model))
        if digest in self._tried:
            return False
        self._tried.add(digest)
        if not self._fails(model):
            return False
        self.model, self.graph, self._sample = model, graph, None
        return True


def _nodes(graph: EditGraph, on_data: bool) -> list[EditNode]:
    """Those that depend on the values of inputs, or else those that do not."""
    varying = graph.dependent(on_sizes=False)
    return [node for node in graph.nodes if varying.isdisjoint(node.outputs) != on_data]


def _is_edited(old: EditGraph, new: EditGraph) -> bool:
    """A quick test that spares the build of a large model."""
    return bool(new.sizes or new.aliases) or edits.weight(new) != edits.weight(old)


def _until_error(graphs: Iterable[EditGraph]) -> Iterator[EditGraph]:
    try:
        yield from graphs
    except Exception:
        return
