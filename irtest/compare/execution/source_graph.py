"""A model in its own nodes, from which parts are cut for a runtime to run.

Making an inner value an output stops the fusion that may hold a fault. A part keeps its inner
values inside, and is fed with the reference's values, so that nothing before it matters.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import networkx as nx
from attrs import frozen

from irtest.compare.execution.judging import all_errors
from irtest.ir.dtypes import Array

Key: TypeAlias = Hashable
"""Stands for one value of a graph."""
Values: TypeAlias = Mapping[Key, Array]


@frozen(eq=False)
class Node:
    op: str
    names: Sequence[str]
    """What the user calls its results."""
    reads: Sequence[Key]
    gives: Sequence[Key]
    varies: bool
    """Whether it depends on what an input holds. The others make constants, sizes and masks."""


@frozen(eq=False)
class Part:
    core: Sequence[int]
    """The nodes that were asked for, by their places in the graph."""
    nodes: Sequence[int]
    """Those, and the ones that they need and that cannot be fed in their place."""
    inputs: Sequence[Key]
    outputs: Sequence[Key]


class SourceGraph(ABC):
    """One call of a model: its nodes in an order in which they can run, and their values."""

    def __init__(
        self, nodes: Sequence[Node], inputs: Collection[Key], outputs: Sequence[Key]
    ) -> None:
        self.nodes, self.inputs, self.outputs = nodes, set(inputs), outputs
        self.producers = {key: at for at, node in enumerate(nodes) for key in node.gives}
        self.edges: nx.DiGraph[int] = nx.DiGraph()
        self.edges.add_nodes_from(range(len(nodes)))
        for at, node in enumerate(nodes):
            self.edges.add_edges_from((self.producers[x], at) for x in self._made(node.reads))

    @abstractmethod
    def run(self, replaced: Values) -> Values:
        """The reference's tensors, where those in `replaced` are not computed but taken."""

    @abstractmethod
    def model(self, part: Part) -> tuple[Any, Any]:
        """A part as a model of the whole's own kind, with example inputs if it needs any."""

    @abstractmethod
    def saved(self, part: Part) -> tuple[str, bytes, dict[str, Array]] | None:
        """A file's suffix and contents, and the arrays that it takes."""

    @cached_property
    def values(self) -> Values:
        return self.run({})

    @cached_property
    def varying(self) -> list[int]:
        """The nodes that parts are made of."""
        live = set(map(self.producers.__getitem__, self._made(self.outputs)))
        for at in reversed(range(len(self.nodes))):
            # A node that gives nothing is there for what it writes.
            if at in live or not self.nodes[at].gives:
                live.update([at], self.edges.predecessors(at))
        varying = [at for at in sorted(live) if self.nodes[at].varies]
        return varying or sorted(live)

    def errors_in(self, found: Mapping[Key, Array | None]) -> Array:
        """Against the reference, as one vector."""
        keys = [key for key in found if key in self.values]
        return all_errors((self.values[key] for key in keys), (found[key] for key in keys))

    def _made(self, keys: Iterable[Key]) -> list[Key]:
        return [key for key in keys if key in self.producers]

    def part(self, core: Iterable[int]) -> Part:
        """Its outputs are what the rest of the graph uses, so it can be fused as it is there."""
        core = sorted(core)
        inside, pending = set(core), list(core)
        while pending:
            for key in self._made(self.nodes[pending.pop()].reads):
                at = self.producers[key]
                if at not in inside and not (self.nodes[at].varies and key in self.values):
                    inside.add(at)
                    pending.append(at)
        nodes = sorted(inside)
        read = dict.fromkeys(key for at in nodes for key in self.nodes[at].reads)
        fed = (x for x in read if x in self.inputs or self.producers.get(x, core[0]) not in inside)
        return Part(core, nodes, list(fed), self._leaving(core, inside, read))

    def _leaving(self, core: Sequence[int], inside: set[int], read: Collection[Key]) -> list[Key]:
        found = []
        for at in core:
            users = (self.nodes[x] for x in self.edges.successors(at) if x not in inside)
            # Whoever only asks for the shape of a value does not keep it from being fused away.
            wanted = {
                x for user in users if user.varies >= self.nodes[at].varies for x in user.reads
            }
            for key in self.nodes[at].gives:
                is_used = key in wanted or key in self.outputs or key not in read
                found += [key] if is_used and key in self.values else []
        return found

    def upstream(self, part: Part, key: Key) -> list[int]:
        """The nodes of a part's core that one of its values is computed from."""
        last = self.producers[key]
        reached = nx.ancestors(self.edges.subgraph(part.nodes), last)
        return [at for at in part.core if at == last or at in reached]
