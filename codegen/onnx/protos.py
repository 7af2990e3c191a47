"""Turns a draft into ONNX's messages, giving every value a name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import onnx
from onnx import helper, numpy_helper

from irtest.codegen.onnx.draft import DraftGraph, DraftNode, Value
from irtest.codegen.onnx.opaque import Splicer
from irtest.frontends.onnx.signature import declare
from irtest.frontends.onnx.tensors import code_of
from irtest.ir.dtypes import ANY, Array

# Shapes, axes and scales must stay in the model itself, where shape inference can read them.
_ALWAYS_INSIDE_BYTES = 1024


def valid_text(name: str) -> str:
    """Protobuf holds only text that UTF-8 can encode."""
    return name.encode(errors="backslashreplace").decode()


class Names:
    """One name for each value, unique across a graph and all graphs within it."""

    def __init__(self) -> None:
        self._taken = {""}
        self._counts: Counter[str] = Counter()
        self._given: dict[Value, str] = {}

    def __contains__(self, value: Value) -> bool:
        return value in self._given

    def __getitem__(self, value: Value | None) -> str:
        if value is not None and value not in self._given:
            self._given[value] = self.fresh(value.stem)
        return "" if value is None else self._given[value]

    def grant(self, value: Value, wishes: Sequence[str]) -> None:
        """Give a nameless value the first of `wishes` that is free."""
        free = (name for name in map(valid_text, wishes) if name not in self._taken)
        if value not in self._given and (name := next(free, None)) is not None:
            self._given[value] = self.fresh(name)

    def fresh(self, stem: str) -> str:
        name = stem = valid_text(stem)
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem or 'value'}_{self._counts[stem]}"
        self._taken.add(name)
        return name


class ProtoWriter:
    def __init__(self, main: DraftGraph, names: Names, opset: int) -> None:
        self.model = onnx.ModelProto()
        self.weights: list[tuple[int, Array]] = []
        """The initializers that are still without their data, by position."""
        nodes = [node for graph in main.walk() for node in graph.nodes]
        self._names = names
        self._splicer = Splicer(opset, nodes, names.fresh)
        inner = [value for graph in main.walk() for value in graph.inputs]
        read = dict.fromkeys(value for node in nodes for value in node.inputs)
        constants = [value for value in read if value is not None and value.data is not None]
        # Where one source op became several of ours, its name belongs to the last of them.
        results = [value for node in reversed(nodes) for value in node.outputs]
        for value in (*results, *constants, *inner):
            names.grant(value, value.wishes)
        claims = Counter(name for value in (*results, *constants) for name in value.sources)
        for value in (*results, *constants):
            names.grant(value, [name for name in reversed(value.sources) if claims[name] == 1])
        for constant in constants:
            assert constant.data is not None
            self.initializer(constant, constant.data)
        self._graph(main, self.model.graph)
        self.model.functions.extend(self._splicer.functions.values())
        imports = sorted(self._splicer.versions.items())
        self.model.opset_import.extend(helper.make_opsetid(*entry) for entry in imports)

    def initializer(self, value: Value, data: Array) -> None:
        initializers = self.model.graph.initializer
        if data.nbytes <= _ALWAYS_INSIDE_BYTES or data.dtype == object:
            initializers.append(numpy_helper.from_array(data, self._names[value]))
            return
        self.weights.append((len(initializers), data))
        initializers.add(name=self._names[value], data_type=code_of(value.dtype), dims=data.shape)

    def _graph(self, graph: DraftGraph, into: onnx.GraphProto) -> None:
        into.input.extend(map(self._value_info, graph.inputs))
        for node in graph.nodes:
            self._node(node, into)
        into.output.extend(map(self._value_info, graph.outputs))

    def _value_info(self, value: Value) -> onnx.ValueInfoProto:
        declared = value.foreign_type if value.dtype == ANY else declare(value.dtype, value.shape)
        return onnx.ValueInfoProto(name=self._names[value], type=declared)

    def _node(self, node: DraftNode, into: onnx.GraphProto) -> None:
        inputs = [self._names[value] for value in node.inputs]
        outputs = [self._names[value] for value in node.outputs]
        if node.payload is not None:
            self._splicer.splice(node, inputs + outputs, into)
            return
        # Nodes and values have separate namespaces, so a node can take its output's unique name.
        proto = into.node.add(op_type=node.op_type, input=inputs, output=outputs, name=outputs[0])
        if node.doc:
            proto.doc_string = node.doc
        for name, attr in node.attrs.items():
            if isinstance(attr, DraftGraph):
                inner = proto.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
                inner.name = name
                self._graph(attr, inner)
            else:
                proto.attribute.append(helper.make_attribute(name, attr))
