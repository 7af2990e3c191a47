"""One form for the nodes of a `GraphDef` and of a `FunctionDef`, and the order they run in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
from attrs import frozen

from irtest.base.errors import InvalidModel
from irtest.frontends.tensorflow import signatures
from irtest.ir import Error

OLD_CONTROL_FLOW = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")
OLD_CONTROL_FLOW_ADVICE = (
    "TensorFlow 1 control flow has no lowering; freeze with lower_control_flow=False"
)


class Port(NamedTuple):
    """One output of a node, or an argument of a function."""

    node: str
    position: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.position}" if self.position else self.node


def by_name(protos: Iterable[Any]) -> dict[str, Any]:
    nodes: dict[str, Any] = {}
    for proto in protos:
        if proto.name in nodes:
            raise InvalidModel(f"two nodes are called {proto.name!r}")
        nodes[proto.name] = proto
    return nodes


def producer(reference: str) -> str:
    return reference.removeprefix("^").partition(":")[0]


def port_of(reference: str, nodes: Mapping[str, Any]) -> Port:
    """Reads "node", "node:1" and, as functions write it, "node:output_name:1"."""
    name, *rest = reference.split(":")
    if len(rest) > 2 or (rest and not rest[-1].isdecimal()):
        raise InvalidModel(f"{reference!r} does not name a tensor")
    position = int(rest[-1]) if rest else 0
    is_named = len(rest) == 2 and name in nodes
    definition = signatures.definition_of(nodes[name].op) if is_named else None
    if definition is None:
        return Port(name, position)
    for argument in definition.output_arg:
        if argument.name == rest[0]:
            return Port(name, position)
        position += len(signatures.argument_dtypes(nodes[name], argument))
    raise InvalidModel(f"the node {name!r} has no output called {rest[0]!r}")


@frozen(eq=False)
class TfGraph:
    """Nodes, the ports that are fed, those that are fetched, and nodes that run for effect."""

    nodes: Mapping[str, Any]
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]
    effects: tuple[str, ...] = ()

    @classmethod
    def of_function(cls, function: Any) -> TfGraph:
        nodes, signature = by_name(function.node_def), function.signature
        if unset := [arg.name for arg in signature.output_arg if arg.name not in function.ret]:
            raise InvalidModel(
                f"the function {signature.name} does not give its result {unset[0]!r}"
            )
        return cls(
            nodes,
            tuple(Port(arg.name) for arg in signature.input_arg),
            tuple(port_of(function.ret[arg.name], nodes) for arg in signature.output_arg),
            tuple(sorted(function.control_ret.values())),
        )

    def inputs_of(self, proto: Any) -> list[Port]:
        return [port_of(name, self.nodes) for name in proto.input if not name.startswith("^")]

    @cached_property
    def steps(self) -> list[tuple[Any, list[Port]]]:
        """The nodes that would run, with their inputs: each after those, and else in order."""
        needs = self._needs([*(port.node for port in self.results), *self.effects])
        position = {name: at for at, name in enumerate(self.nodes)}
        try:
            names = list(nx.lexicographical_topological_sort(needs.reverse(), position.__getitem__))
        except nx.NetworkXUnfeasible:
            cycle = [name for name, *_ in nx.find_cycle(needs)]
            looped = any(self.nodes[name].op == "NextIteration" for name in cycle)
            cause = OLD_CONTROL_FLOW_ADVICE if looped else "the graph has a cycle"
            kind = Error if looped else InvalidModel
            raise kind(f"the node {cycle[0]!r} depends on itself: {cause}") from None
        return [(self.nodes[name], self.inputs_of(self.nodes[name])) for name in names]

    @cached_property
    def used(self) -> frozenset[Port]:
        return frozenset(self.results).union(*(inputs for _, inputs in self.steps))

    def origin(self, port: Port) -> Port:
        """Where a value comes from, behind any `Identity` nodes."""
        for _ in self.nodes:
            proto = self.nodes.get(port.node)
            if proto is None or proto.op != "Identity" or not (inputs := self.inputs_of(proto)):
                break
            port = inputs[0]
        return port

    def _needs(self, roots: list[str]) -> nx.DiGraph[str]:
        """The nodes that `roots` need and that are not fed, with an edge to each that they read."""
        fed = {port.node for port in self.arguments}
        graph: nx.DiGraph[str] = nx.DiGraph([("", root) for root in roots])
        for name in self.nodes.keys() - fed:
            graph.add_edges_from((name, producer(item)) for item in self.nodes[name].input)
        needed = nx.descendants(graph, "") - fed if roots else set()
        if missing := needed - self.nodes.keys():
            raise InvalidModel(f"the graph reads {min(missing)!r}, but has no node of that name")
        return graph.subgraph(needed)
