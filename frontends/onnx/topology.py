"""Which values the nodes of a graph read and define, and an order in which they can run."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence

from irtest.base.errors import Error
from irtest.frontends.onnx.fast_import import AttributeProto, GraphProto, NodeProto

_GRAPH = AttributeProto.GRAPH


def describe(node: NodeProto) -> str:
    """A node as messages name it."""
    if node.name:
        return f"{node.op_type} node {node.name!r}"
    return f"{node.op_type} node that gives {', '.join(map(repr, node.output)) or 'nothing'}"


def subgraphs(node: NodeProto) -> list[GraphProto]:
    found = []
    for attribute in node.attribute[:]:
        if attribute.type == _GRAPH and not attribute.ref_attr_name:
            found.append(attribute.g)
        found += attribute.graphs[:]
    return found


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """`nodes` and those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def given_names(graph: GraphProto) -> list[str]:
    """The values that a graph has before any of its nodes runs."""
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    return [item.name for items in (graph.input, graph.initializer, sparse) for item in items]


def captured(node: NodeProto) -> list[str]:
    """The values from outside that a node's subgraphs read, in order of first use."""
    found: dict[str, None] = {}
    for graph in subgraphs(node):
        local = {"", *given_names(graph), *(name for inner in graph.node for name in inner.output)}
        used = [name for inner in graph.node for name in (*inner.input, *captured(inner))]
        used += [output.name for output in graph.output]
        found.update((name, None) for name in used if name not in local)
    return list(found)


def in_order(
    nodes: Sequence[NodeProto], given: Collection[str], outer: Container[str]
) -> list[NodeProto]:
    """`nodes` with each after those it reads, and otherwise as written.

    `given` are the graph's own inputs and initializers, `outer` the values around it.
    """
    nodes = list(nodes[:])
    return nodes if _is_in_order(nodes, given) else _sorted(nodes, given, outer)


def _is_in_order(nodes: Iterable[NodeProto], given: Collection[str]) -> bool:
    """Whether each node reads only what this graph has defined, and defines nothing twice."""
    defined = {"", *given}
    for node in nodes:
        if not defined.issuperset(node.input[:]):
            return False
        if node.attribute and not defined.issuperset(captured(node)):
            return False
        for name in node.output[:]:
            if name and name in defined:
                return False
            defined.add(name)
    return True


def _sorted(
    nodes: list[NodeProto], given: Container[str], outer: Container[str]
) -> list[NodeProto]:
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise Error(f"{name!r} is defined twice, the second time by the {describe(node)}")
            producers[name] = position
    readers: dict[int, list[int]] = defaultdict(list)
    waiting = [0] * len(nodes)
    for position, node in enumerate(nodes):
        for name in filter(None, (*node.input, *captured(node))):
            # A subgraph may read an outer value before it defines its own of that name.
            if name in producers and (producers[name] < position or name not in outer):
                readers[producers[name]].append(position)
                waiting[position] += 1
            elif name not in given and name not in outer:
                raise Error(f"the {describe(node)} reads {name!r}, which nothing defines")
    ready = [position for position, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        position = heapq.heappop(ready)
        ordered.append(nodes[position])
        for reader in readers[position]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(nodes):
        raise Error(
            f"the graph has a cycle through the {describe(nodes[_on_cycle(readers, waiting)])}"
        )
    return ordered


def _on_cycle(readers: dict[int, list[int]], waiting: Sequence[int]) -> int:
    waits_for = {reader: at for at, found in readers.items() if waiting[at] for reader in found}
    position, seen = next(iter(waits_for)), set()
    while position not in seen:
        seen.add(position)
        position = waits_for[position]
    return position
