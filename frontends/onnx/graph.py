"""Lowers graphs node by node: by rule, else by function body, else as an opaque call."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import partial
from types import NoneType
from typing import TYPE_CHECKING, Any

from attrs import define, evolve, field

from irtest.base.errors import InvalidModel
from irtest.frontends.common.builder import TentativeBuilder
from irtest.frontends.common.node import Unsupported
from irtest.frontends.onnx import conformance, functions, private_ops, rules, topology
from irtest.frontends.onnx.node import (
    MICROSOFT,
    RULES,
    Foreign,
    OnnxNode,
    OnnxRule,
    TensorList,
    Value,
)
from irtest.frontends.onnx.private_ops import MEANINGS
from irtest.frontends.onnx.tensors import TensorReader
from irtest.ir import Atom, Constant, Error, TupleExpr, TypeMismatch, Var
from irtest.ir.dtypes import ANY
from irtest.ir.expr import ATOMS

if TYPE_CHECKING:
    from onnx import FunctionProto, GraphProto, NodeProto, TypeProto

_NO_TENSOR = "no tensor"


@define
class OnnxModel:
    """What the graphs of one model share."""

    tensors: TensorReader
    functions: Mapping[topology.FunctionKey, FunctionProto]
    opsets: Mapping[str, int]
    builder: TentativeBuilder = field(factory=TentativeBuilder)
    reasons: dict[Atom, str] = field(factory=dict)
    """For each opaque call, its op and why that has no lowering."""
    notes: dict[str, str] = field(factory=dict)
    """What reports should say of the model; the first note on each subject."""


@define
class OnnxScope:
    """The values in sight of one graph or function body."""

    model: OnnxModel
    opsets: Mapping[str, int]
    values: ChainMap[str, Value | None] = field(factory=ChainMap)
    declared: Mapping[str, TypeProto] = field(factory=dict)
    """What the model claims of its values. Only opaque calls go by it."""
    sources: tuple[str, ...] | None = None
    """Inside a function, the outputs of the node that called it."""
    trips: tuple[Atom, ...] = ()
    """The counters of the loops around it."""
    strict: bool = False
    """Whether a node without a lowering gives up the whole body instead of going opaque."""

    def lower_graph(self, graph: GraphProto, arguments: Mapping[str, Value]) -> list[Value]:
        """The outputs of a graph, or of a subgraph that sees this scope."""
        given: dict[str, Value | None] = {}
        for name, tensor in topology.initializers(graph):
            if name in given:
                raise Error(f"the initializer {name!r} is defined twice")
            given[name] = arguments.get(name) or Constant(self.model.tensors.read(tensor), name)
        given.update(arguments)
        declared = {item.name: item.type for item in (*graph.value_info, *graph.output)}
        inner = evolve(self, values=self.values.new_child(given), declared=declared)
        results = inner._lower_nodes(graph.node, [output.name for output in graph.output])
        conformance.check_declared(graph, given)
        return results

    def _lower_nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Value]:
        for proto in topology.in_order(nodes, self.values.maps[0], self.values.parents):
            try:
                self._lower_node(OnnxNode(proto, self))
            except Error as error:
                raise type(error)(f"{topology.describe(proto)}: {error}") from error
        results = []
        for name in outputs:
            if (value := self.values.get(name)) is None:
                raise InvalidModel(f"nothing defines the output {name!r}")
            results.append(value)
        return results

    def _lower_node(self, node: OnnxNode) -> None:
        # This runs for every node, so it avoids context managers and ChainMap's slow lookup.
        b, names, own = node.b, node.outputs, self.values.maps[0]
        inputs = [
            (own[name] if name in own else self.values[name]) if name else None
            for name in node.inputs
        ]
        while inputs and inputs[-1] is None:
            inputs.pop()
        start, outer = b.mark(), b.sources
        b.sources = self.sources or tuple(filter(None, names))
        try:
            try:
                results = self._lower_natively(node, inputs)
            except Unsupported as reason:
                b.take_back(start)
                results = self._lower_opaquely(node, inputs, reason)
            made = b.made_since(start[0])
            for name, result in zip(names, results, strict=False):
                if name:
                    own[name] = self._named(result, name, made)
        finally:
            b.sources = outer

    def _lower_opaquely(
        self, node: OnnxNode, inputs: Sequence[Value | None], reason: Unsupported
    ) -> list[Any]:
        if self.strict:
            raise Unsupported(f"its definition uses {node.label}, where {reason}") from None
        from irtest.frontends.onnx import fallback

        return fallback.opaque_call(node, inputs, str(reason))

    def _named(self, value: Value, name: str, made: set[Var]) -> Any:
        """Each output gets a binding of its own, also where the node only passes a value on."""
        if isinstance(value, TensorList):
            return value
        if isinstance(value, Foreign):
            return evolve(value, atom=self._named(value.atom, name, made))
        b = self.model.builder
        var = value if isinstance(value, Var) and value in made else b.bind(value)
        assert isinstance(var, Var)
        made.discard(var)
        b.christen(var, name, self.sources or (name,))
        return var

    def _lower_natively(self, node: OnnxNode, inputs: Sequence[Value | None]) -> list[Any]:
        if not self.strict:
            conformance.check_node(node, inputs)
        known = self.model.functions
        if known and (local := known.get(topology.function_key(node.proto))) is not None:
            return self._inline(node, local, inputs, self.strict)
        if MEANINGS and (meaning := MEANINGS.get(node.label)) is not None:
            if not isinstance(meaning, private_ops.Graph):
                return private_ops.python_call(node, inputs)
            return self._inline(node, private_ops.body_for(node, meaning, inputs), inputs, True)
        node.require_known_version()
        rule = RULES.get((node.domain, node.op_type))
        if rule is None:
            return self._inline(node, functions.standard_body(node, inputs), inputs, strict=True)
        results = _apply(rule, node, inputs)
        if node.unread:
            raise Unsupported(f"{', '.join(sorted(node.unread))} has no lowering")
        for position, name in enumerate(node.outputs):
            if name and (position >= len(results) or results[position] is None):
                raise Unsupported(f"output {position} has no lowering")
        if node.domain == MICROSOFT:
            from irtest.frontends.onnx import kernel_check

            kernel_check.check(node, inputs, partial(self._lower_apart, rule))
        return results

    def _lower_apart(
        self, rule: OnnxRule, proto: NodeProto, b: TentativeBuilder, inputs: Sequence[Atom | None]
    ) -> list[Any]:
        """Applies a rule in a builder of its own, which leaves the model as it is."""
        scope = OnnxScope(evolve(self.model, builder=b), self.opsets)
        return _apply(rule, OnnxNode(proto, scope), inputs)

    def _inline(
        self, node: OnnxNode, function: FunctionProto, inputs: Sequence[Value | None], strict: bool
    ) -> list[Any]:
        if len(inputs) > len(function.input) or len(node.proto.output) > len(function.output):
            raise InvalidModel(
                f"the function has {len(function.input)} inputs and {len(function.output)} outputs"
            )
        arguments = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        inner = OnnxScope(
            self.model,
            {**self.opsets, **topology.opsets_of(function.opset_import)},
            ChainMap(arguments),
            {item.name: item.type for item in function.value_info},
            node.b.sources,
            self.trips,
            strict,
        )
        wanted = [name for at, name in enumerate(function.output) if node.wants(at)]
        results = iter(inner._lower_nodes(functions.instantiate(function, node), wanted))
        return [next(results) if name else None for name in node.proto.output]


def _apply(rule: OnnxRule, node: OnnxNode, inputs: Sequence[Value | None]) -> list[Any]:
    if node.domain == "" and node.schema is None and node.op_type not in rules.BEFORE_THEIR_OPSET:
        raise Unsupported(f"it is not part of opset {node.opset}")
    if len(inputs) < rule.required or NoneType in map(type, inputs[: rule.required]):
        raise InvalidModel(f"expected {rule.required} inputs, found {list(node.proto.input)}")
    node.require(rule.most is None or len(inputs) <= rule.most, "its last input has no lowering")
    dtypes = tuple([node.dtype(x) if isinstance(x, ATOMS) else x and _NO_TENSOR for x in inputs])
    if not rule.takes_any_value:
        node.require(_NO_TENSOR not in dtypes, "an input is a sequence, map or optional")
        node.require(ANY not in dtypes, "the type of an input is unknown")
    try:
        results = rule.lower(node, *inputs)
    except TypeMismatch:
        unusual = sorted({"string", "complex64", "complex128"}.intersection(dtypes))
        node.require(not unusual, f"it has no lowering for {' or '.join(unusual)}")
        raise
    results = results if isinstance(results, list) else [results]
    if not node.checks:
        return results
    # Tied to a result by a tuple, a check is not dead code, and proofs still see the result.
    return [x and node.b.item(TupleExpr((x, *node.checks)), 0) for x in results]
