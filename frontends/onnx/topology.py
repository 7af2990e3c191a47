"""Walks ONNX's messages: what nodes read, define and call, and an order in which they can run."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from irtest.base.errors import InvalidModel
from irtest.frontends.onnx.fast_import import AttributeProto, FunctionProto, GraphProto, NodeProto

_GRAPH = AttributeProto.GRAPH

FunctionKey = tuple[str, str, str]


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[Any]) -> dict[str, int]:
    return {domain_of(item.domain): item.version for item in imports}


def function_key(part: FunctionProto | NodeProto) -> FunctionKey:
    """A function and the nodes that call it have the same key."""
    name = part.op_type if isinstance(part, NodeProto) else part.name
    return domain_of(part.domain), name, part.overload


def label_of(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node.domain) else node.op_type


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


def all_nodes(
    nodes: Iterable[NodeProto], functions: Iterable[FunctionProto] = ()
) -> Iterator[NodeProto]:
    """`nodes`, the nodes of `functions`, and those of their subgraphs."""
    for node in chain(nodes, *(function.node for function in functions)):
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def all_graphs(graph: GraphProto) -> list[GraphProto]:
    """`graph` and every graph inside it."""
    return [graph, *(inner for node in all_nodes(graph.node) for inner in subgraphs(node))]


def reads(node: NodeProto) -> list[str]:
    """The values that a node reads, also from within its subgraphs."""
    return [*filter(None, node.input), *captured(node)]


def initializers(graph: GraphProto) -> list[tuple[str, Any]]:
    """The dense and then the sparse ones, with their names."""
    sparse = [(tensor.values.name, tensor) for tensor in graph.sparse_initializer]
    return [*((tensor.name, tensor) for tensor in graph.initializer), *sparse]


def given_names(graph: GraphProto) -> list[str]:
    """The values that a graph has before any of its nodes runs."""
    return [item.name for item in graph.input] + [name for name, _ in initializers(graph)]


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
    import networkx as nx

    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise InvalidModel(
                    f"{name!r} is defined twice, the second time by the {describe(node)}"
                )
            producers[name] = position
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(nodes)))
    for position, node in enumerate(nodes):
        for name in reads(node):
            # A subgraph may read an outer value before it defines its own of that name.
            if name in producers and (producers[name] < position or name not in outer):
                graph.add_edge(producers[name], position)
            elif name not in given and name not in outer:
                raise InvalidModel(f"the {describe(node)} reads {name!r}, which nothing defines")
    try:
        return [nodes[position] for position in nx.lexicographical_topological_sort(graph)]
    except nx.NetworkXUnfeasible:
        node = nodes[nx.find_cycle(graph)[0][0]]
        raise InvalidModel(f"the graph has a cycle through the {describe(node)}") from None
