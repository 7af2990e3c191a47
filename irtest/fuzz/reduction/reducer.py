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

Edit = Callable[[], EditGraph]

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
            self._attempt(partial(edits.without_dead_nodes, self.graph))
            self._in_chunks(self._data_nodes, self._without)
            self._in_chunks(
                lambda: self.graph.outputs, lambda w: edits.without_outputs(self.graph, w)
            )
            self._repeat(lambda: edits.without_idle(self.graph))
            if self._other_nodes():
                # Arithmetic on sizes can become constants once the sizes are numbers.
                self._first(edits.with_fixed_sizes(self.graph))
                self._in_chunks(self._other_nodes, self._without)
            self._repeat(lambda: self._editor.unwrapped(self.graph), may_grow=True)
            self._each_node()
            if self.graph is before:
                return

    def polish(self) -> None:
        """Shrink dims and constants, and cut whatever that has freed."""
        while True:
            before = self.graph
            self._repeat(lambda: edits.with_fixed_sizes(self.graph))
            self._repeat(lambda: edits.with_smaller_sizes(self.graph))
            for at in range(min(len(self.graph.constants), _SMALL)):
                for wire in islice(self.graph.constants, at, at + 1):
                    self._first(edits.with_simpler_constant(self.graph, wire))
            if self.graph is before:
                return
            self.cut()

    def _data_nodes(self) -> list[EditNode]:
        varying = self.graph.dependent(on_sizes=False)
        return [node for node in self.graph.nodes if not varying.isdisjoint(node.outputs)]

    def _other_nodes(self) -> list[EditNode]:
        varying = self.graph.dependent(on_sizes=False)
        return [node for node in self.graph.nodes if varying.isdisjoint(node.outputs)]

    def _without(self, nodes: Sequence[EditNode], expose: bool = False) -> EditGraph:
        return edits.without(self.graph, nodes, self._sampled, expose)

    def _sampled(self) -> Mapping[Wire, Array]:
        if self._sample is None:
            self._sample = {}
            self._sample = self._editor.sample(self.graph)
        return self._sample

    def _in_chunks(
        self, items: Callable[[], Sequence[Any]], remove: Callable[[Any], EditGraph]
    ) -> None:
        """Remove halves, then quarters and so on: a few steps for each doubling of the size."""
        size = len(items())
        while size:
            size = (min(size, len(items())) + 1) // 2
            end = len(items())
            while end > 0:
                start = max(0, end - size)
                self._attempt(partial(remove, items()[start:end]))
                end = min(start, len(items()))
            size = size if size > 1 else 0

    def _each_node(self) -> None:
        at = len(self.graph.nodes) if len(self.graph.nodes) <= _SMALL else 0
        while (at := min(at, len(self.graph.nodes)) - 1) >= 0:
            node = self.graph.nodes[at]
            if not self._first(edits.bypasses(self.graph, node)):
                self._attempt(partial(self._without, [node], expose=True))

    def _repeat(self, variants: Callable[[], Iterable[EditGraph]], may_grow: bool = False) -> None:
        while self._first(variants(), may_grow):
            pass

    def _first(self, graphs: Iterable[EditGraph], may_grow: bool = False) -> bool:
        """Keep the first of these graphs that is smaller and still fails."""
        return any(self._attempt(partial(_same, graph), may_grow) for graph in _until_error(graphs))

    def _attempt(self, edit: Edit, may_grow: bool = False) -> bool:
        try:
            with np.errstate(all="ignore"):
                graph = edit()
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


def _same(graph: EditGraph) -> EditGraph:
    return graph


def _is_edited(old: EditGraph, new: EditGraph) -> bool:
    """A quick test that spares the build of a large model."""
    return bool(new.sizes or new.aliases) or edits.weight(new) != edits.weight(old)


def _until_error(graphs: Iterable[EditGraph]) -> Iterator[EditGraph]:
    try:
        yield from graphs
    except Exception:
        return
