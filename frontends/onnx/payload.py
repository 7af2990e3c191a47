"""Packs one node into a model of its own, spelled so that equal nodes give equal bytes."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, TypeVar

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, helper

from irtest.frontends.onnx import topology
from irtest.frontends.onnx.node import OLDEST_OPSET, OnnxNode, declared_attributes, find_schema
from irtest.frontends.onnx.tensors import TensorReader
from irtest.frontends.onnx.topology import domain_of

Message = TypeVar("Message", FunctionProto, AttributeProto)

FIRST_IR_WITH_OVERLOADS = 10

CONSTANT = "constant"
"""Marks an input of a payload that is a constant in the model."""

_DRAWS = re.compile("Random|Bernoulli|Multinomial|Dropout|Sampling")


def drawing_nodes(model: onnx.ModelProto) -> list[NodeProto]:
    """The nodes that may draw random numbers. No schema says so for all domains; names do."""
    nodes = topology.all_nodes(model.graph.node, model.functions)
    return [node for node in nodes if _DRAWS.search(node.op_type)]


def without_sizes(declared: TypeProto) -> TypeProto:
    bare = TypeProto()
    bare.CopyFrom(declared)
    inner = bare
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        inner = inner.map_type.value_type if kind == "map_type" else getattr(inner, kind).elem_type
    if inner.HasField("tensor_type"):
        inner.tensor_type.ClearField("shape")
    return bare


def pack(node: OnnxNode, captured: Sequence[str], types: Sequence[TypeProto]) -> onnx.ModelProto:
    """A model that takes the node's inputs, then what it captures, and gives its outputs."""
    own, outputs = (f"x{position}" for position in range(len(types))), count()
    given = [next(own) if node.scope.values.get(name) is not None else "" for name in node.inputs]
    results = [name and f"y{next(outputs)}" for name in node.outputs]
    outer = ChainMap(dict(zip(captured, own, strict=True)))
    only = _Packer(node).node(node.proto, given, results, outer)
    functions = _functions_called(node, only)
    return model_of(only, types, _opsets(node, only, functions), functions)


def model_of(
    only: NodeProto,
    types: Sequence[TypeProto],
    versions: Mapping[str, int],
    functions: Sequence[FunctionProto] = (),
) -> onnx.ModelProto:
    """The model of one node, which reads `x0`, `x1` and so on, of these types."""
    inputs = [helper.make_value_info(f"x{at}", declared) for at, declared in enumerate(types)]
    outputs = [onnx.ValueInfoProto(name=name) for name in only.output if name]
    graph = helper.make_graph([only], "opaque", inputs, outputs)
    opsets = [helper.make_opsetid(*item) for item in sorted(versions.items())]
    oldest = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    version = max(oldest, FIRST_IR_WITH_OVERLOADS)
    return onnx.ModelProto(
        ir_version=version, opset_import=opsets, graph=graph, functions=functions
    )


def unpack(payload: bytes) -> onnx.ModelProto:
    """A damaged payload gives an empty model, which fits no call."""
    try:
        return onnx.ModelProto.FromString(payload)
    except DecodeError:
        return onnx.ModelProto()


def _functions_called(node: OnnxNode, only: NodeProto) -> list[FunctionProto]:
    known, found, pending = node.scope.model.functions, {}, [only]
    while pending:
        for inner in topology.all_nodes([pending.pop()]):
            key = topology.function_key(inner)
            if key in known and key not in found:
                found[key] = known[key]
                pending.extend(known[key].node)
    return [_self_contained(function, node.scope.model.tensors) for function in found.values()]


def _self_contained(source: Message, tensors: TensorReader) -> Message:
    """A copy whose tensors hold their contents, where the source may only say where they lie."""
    copy = type(source)()
    copy.CopyFrom(source)
    pending: list[Any] = [copy]
    while pending:
        part = pending.pop()
        if isinstance(part, onnx.TensorProto):
            part.CopyFrom(onnx.numpy_helper.from_array(tensors.read(part), part.name))
            continue
        for field, value in part.ListFields():
            if field.message_type is not None:
                pending += [value] if hasattr(value, "ListFields") else value
    return copy


def _opsets(node: OnnxNode, only: NodeProto, functions: Sequence[FunctionProto]) -> dict[str, int]:
    """The oldest opsets in which the ops mean the same, so that an upgrade is no difference."""
    versions: dict[str, int] = {}
    for inner in topology.all_nodes([only], functions):
        domain = domain_of(inner.domain)
        version = node.scope.opsets.get(domain, 1)
        if not functions and (schema := find_schema(domain, inner.op_type, version)):
            version = max(schema.since_version, 1 if domain else min(version, OLDEST_OPSET))
        versions[domain] = max(versions.get(domain, 0), version)
    return versions


class _Packer:
    """Copies nodes with their values numbered and their tensors inline."""

    def __init__(self, origin: OnnxNode) -> None:
        self._scope = origin.scope
        self._fresh = (f"v{number}" for number in count())

    def node(
        self, source: NodeProto, inputs: list[str], outputs: list[str], names: ChainMap[str, str]
    ) -> NodeProto:
        domain = domain_of(source.domain)
        while inputs and not inputs[-1]:
            inputs.pop()
        node = NodeProto(op_type=source.op_type, domain=domain, input=inputs, output=outputs)
        if source.overload:
            node.overload = source.overload
        schema = find_schema(domain, source.op_type, self._scope.opsets.get(domain, 1))
        declared = declared_attributes(schema)
        for attribute in sorted(source.attribute, key=lambda item: item.name):
            copy = self._attribute(attribute, names)
            if copy.name not in declared or copy != declared[copy.name].default_value:
                node.attribute.append(copy)
        return node

    def _attribute(self, source: AttributeProto, names: ChainMap[str, str]) -> AttributeProto:
        copy = AttributeProto(name=source.name, type=source.type)
        if source.type == AttributeProto.GRAPH:
            copy.g.CopyFrom(self._graph(source.g, names))
        elif source.type == AttributeProto.GRAPHS:
            copy.graphs.extend(self._graph(graph, names) for graph in source.graphs)
        elif source.type == AttributeProto.TENSOR:
            copy.t.CopyFrom(self._tensor(source.t, ""))
        elif source.type == AttributeProto.TENSORS:
            copy.tensors.extend(self._tensor(tensor, "") for tensor in source.tensors)
        else:
            copy = _self_contained(source, self._scope.model.tensors)
            copy.ClearField("doc_string")
        return copy

    def _tensor(
        self, source: onnx.TensorProto | onnx.SparseTensorProto, name: str
    ) -> onnx.TensorProto:
        return onnx.numpy_helper.from_array(self._scope.model.tensors.read(source), name)

    def _graph(self, source: GraphProto, outer: ChainMap[str, str]) -> GraphProto:
        names = outer.new_child({name: next(self._fresh) for name in topology.given_names(source)})
        graph = GraphProto(name="body")
        graph.input.extend(_declaration(item, names) for item in source.input)
        for name, tensor in topology.initializers(source):
            graph.initializer.append(self._tensor(tensor, names[name]))
        for inner in topology.in_order(source.node, names.maps[0], outer):
            inputs = [name and names[name] for name in inner.input]
            outputs = [name and next(self._fresh) for name in inner.output]
            graph.node.append(self.node(inner, inputs, outputs, names))
            names.update(zip(inner.output, outputs, strict=True))
        graph.output.extend(_declaration(item, names) for item in source.output)
        return graph


def _declaration(source: onnx.ValueInfoProto, names: ChainMap[str, str]) -> onnx.ValueInfoProto:
    copy = onnx.ValueInfoProto(name=names[source.name])
    if source.type.WhichOneof("value"):
        copy.type.CopyFrom(source.type)
    for size in copy.type.tensor_type.shape.dim:
        if size.HasField("dim_param"):
            size.ClearField("dim_param")
    return copy
