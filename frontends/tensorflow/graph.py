"""Lowers graphs node by node: by rule, else as an opaque call, else not at all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import define, field, frozen

from irtest.base.errors import InvalidModel
from irtest.frontends.common.node import Unsupported
from irtest.frontends.tensorflow import allowed, fallback, signatures
from irtest.frontends.tensorflow.checks import CheckingBuilder
from irtest.frontends.tensorflow.node import RULES, TfNode
from irtest.frontends.tensorflow.topology import Port, TfGraph
from irtest.frontends.tensorflow.values import (
    HANDLES,
    NOT_TENSORS,
    Incomplete,
    Missing,
    Value,
    Variable,
)
from irtest.ir import Atom, Error, LimitExceeded, TypeMismatch, Var
from irtest.ir.calls import MAX_CALL_DEPTH

MAX_NODES = 2_000_000
"""The most nodes that a model may have once its functions are inlined."""

_NOT_REAL = frozenset({"string", "complex64", "complex128"})


@define
class TfModel:
    """What the graphs of one model share."""

    library: Mapping[str, Any]
    builder: CheckingBuilder = field(factory=CheckingBuilder)
    functions: dict[str, TfGraph] = field(factory=dict)
    opaque: dict[str, str] = field(factory=dict)
    """By node, the op that became an opaque call and why."""
    refused: dict[str, str] = field(factory=dict)
    """By node, the op that can be neither lowered nor run, and why."""
    notes: dict[str, None] = field(factory=dict)
    contents: dict[Variable, Atom] = field(factory=dict)
    """What each variable that is state holds now. The others are constants."""
    writers: dict[Variable, list[str]] = field(factory=dict)
    """The nodes that write to each."""
    nodes: int = 0

    def function(self, name: str) -> TfGraph:
        if name not in self.library:
            raise InvalidModel(f"the model has no function called {name!r}")
        if name not in self.functions:
            self.functions[name] = TfGraph.of_function(self.library[name])
        return self.functions[name]


@frozen
class TfScope:
    """One use of a graph or function."""

    lowering: TfModel
    graph: TfGraph
    prefix: str = ""
    """The path of the calls that led here, which starts the source name of each value."""
    callers: tuple[str, ...] = ()
    trips: tuple[Atom, ...] = ()
    """The counters of the loops around it."""

    def lower(self, arguments: Sequence[Value]) -> list[Value]:
        graph = self.graph
        if len(arguments) != len(graph.arguments):
            raise InvalidModel(f"expected {len(graph.arguments)} arguments, found {len(arguments)}")
        self.lowering.nodes += len(graph.steps) + 1
        if self.lowering.nodes > MAX_NODES:
            raise LimitExceeded(f"the model has over {MAX_NODES:,} nodes once calls are inlined")
        values = dict(zip(graph.arguments, arguments, strict=True))
        refused: set[str] = set()

        def value_at(port: Port) -> Value:
            if port not in values and port.node not in refused:
                raise InvalidModel(f"nothing defines the tensor {str(port)!r}")
            return values.get(port, Missing())

        for proto, inputs in graph.steps:
            try:
                results = self._lower_node(TfNode(proto, self), list(map(value_at, inputs)))
            except Error as error:
                raise type(error)(f"node {proto.name!r} ({proto.op}): {error}") from error
            if results is None:
                refused.add(proto.name)
            values.update((Port(proto.name, at), x) for at, x in enumerate(results or ()))
        return list(map(value_at, graph.results))

    def call(
        self, node: TfNode, function: str, arguments: Sequence[Value], trip: Atom | None = None
    ) -> list[Value]:
        """Inline a function of the model's library."""
        if function in self.callers:
            raise Error(f"the function {function} calls itself")
        if len(self.callers) >= MAX_CALL_DEPTH:
            raise LimitExceeded(f"functions call each other more than {MAX_CALL_DEPTH} deep")
        graph = self.lowering.function(function)
        trips = self.trips if trip is None else (*self.trips, trip)
        inner = TfScope(self.lowering, graph, f"{node.name}/", (*self.callers, function), trips)
        return inner.lower(arguments)

    def _lower_node(self, node: TfNode, inputs: Sequence[Value]) -> list[Value] | None:
        b = node.b
        if signatures.definition_of(node.kind) is None and node.kind in self.lowering.library:
            return self.call(node, node.kind, inputs)
        start = b.position
        try:
            with b.source(node.name):
                results = self._by_rule_or_opaque(node, inputs)
        except Unsupported as reason:
            self.lowering.refused[node.name] = f"{node.kind} ({reason})"
            return None
        except Incomplete:
            return None
        made = b.made_since(start)
        for position, result in enumerate(results):
            # A value from inside an inlined function keeps the name it has there.
            if isinstance(result, Var) and result in made and result.sources == (node.name,):
                name = str(Port(node.name, position))
                b.christen(result, name, (name,))
                made.discard(result)
        return results

    def _by_rule_or_opaque(self, node: TfNode, inputs: Sequence[Value]) -> list[Value]:
        if node.kind not in RULES:
            allowed.check(node.kind)
        stated = signatures.stated_attributes(node.proto)
        _check_dtypes(node, "inputs", inputs, signatures.input_dtypes(node.proto))
        try:
            with node.b.attempt():
                return _by_rule(node, inputs, stated)
        except (Unsupported, TypeMismatch) as reason:
            if not allowed.may_run(node.kind):
                raise
            results = fallback.opaque_call(node, inputs)
            self.lowering.opaque[node.name] = f"{node.kind} ({reason})"
            return results


def _by_rule(node: TfNode, inputs: Sequence[Value], stated: Sequence[str]) -> list[Value]:
    node.require(node.kind in RULES, "it has no lowering")
    rule, dtypes = RULES[node.kind], signatures.output_dtypes(node.proto)
    if rule.numeric:
        node.require(not any(isinstance(x, NOT_TENSORS) for x in inputs), "an input is no tensor")
        unusual = _NOT_REAL.intersection([*dtypes, *signatures.input_dtypes(node.proto)])
        node.require(not unusual, f"it has no lowering for {' or '.join(sorted(unusual))}")
    results = rule.lower(node, *inputs)
    results = results if isinstance(results, list) else [results]
    consumed = node.read.union(signatures.typing_attributes(node.kind), rule.ignores.split())
    unread = [name for name in stated if name not in consumed]
    node.require(not unread, f"{', '.join(unread)} has no lowering")
    for position in range(len(results), len(dtypes)):
        node.require(not node.wants(position), f"output {position} has no lowering")
    _check_dtypes(node, "outputs", results, dtypes[: len(results)])
    return results


def _check_dtypes(
    node: TfNode, what: str, values: Sequence[Value], declared: Sequence[str]
) -> None:
    """Check values against the attributes that state dtypes and counts, so no rule has to."""
    if any(isinstance(value, Missing) for value in values):
        raise Incomplete
    found = [HANDLES[type(x)] if isinstance(x, NOT_TENSORS) else node.dtype(x) for x in values]
    if found != list(declared):
        # The outputs come from our own rule.
        kind = InvalidModel if what == "inputs" else Error
        raise kind(f"it declares the {what} ({', '.join(declared)}), found ({', '.join(found)})")
