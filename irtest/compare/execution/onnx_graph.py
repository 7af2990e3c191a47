"""Cuts an ONNX model in parts that keep its own nodes, names and opsets."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

import onnx

from irtest.compare.execution.ir_graph import Reference
from irtest.compare.execution.source_graph import Node, Part, SourceGraph, Values
from irtest.frontends.onnx import topology
from irtest.frontends.onnx.reading import read_whole
from irtest.frontends.onnx.tensors import code_of
from irtest.io.model_files import identify
from irtest.ir.dtypes import Array, name_of
from irtest.ir.signatures import tensor_type


class OnnxGraph(SourceGraph):
    def __init__(self, source: Any, reference: Reference) -> None:
        self._whole = (
            read_whole(identify(source)) if isinstance(source, str | os.PathLike) else source
        )
        self._reference, graph, lowered = reference, self._whole.graph, reference.graph
        self._protos = topology.in_order(graph.node, set(topology.given_names(graph)), ())
        # The frontend gives each of the model's values a variable of its own name.
        self._vars = {x.name: x for x in lowered.reads if x.sources == (x.name,)}
        self._declared = {x.name: x for x in (*graph.value_info, *graph.input)}
        inputs = [param.name for param in lowered.params]
        varying, nodes = set(inputs), []
        for proto in self._protos:
            reads, gives = topology.reads(proto), list(filter(None, proto.output))
            varies = proto.op_type not in ("Shape", "Size") and not varying.isdisjoint(reads)
            varying.update(gives if varies else ())
            nodes.append(Node(topology.label_of(proto), gives, reads, gives, varies))
        super().__init__(nodes, inputs, [output.name for output in graph.output])

    def run(self, replaced: Values) -> Values:
        values = self._reference.run({self._vars[str(key)]: x for key, x in replaced.items()})
        return {name: values[var] for name, var in self._vars.items() if var in values}

    def model(self, part: Part) -> tuple[Any, Any]:
        whole, nodes = self._whole, [self._protos[at] for at in part.nodes]
        model = onnx.ModelProto(ir_version=whole.ir_version, opset_import=whole.opset_import)
        model.functions.extend(whole.functions)
        graph = model.graph
        graph.name = whole.graph.name or "part"
        graph.node.extend(nodes)
        graph.input.extend(self._declaration(str(key)) for key in part.inputs)
        graph.output.extend(self._declaration(str(key), is_output=True) for key in part.outputs)
        read = {name for node in nodes for name in topology.reads(node)} - set(part.inputs)
        graph.initializer.extend(x for x in whole.graph.initializer if x.name in read)
        graph.sparse_initializer.extend(
            x for x in whole.graph.sparse_initializer if x.values.name in read
        )
        # An initializer that can be fed is not folded, so it has to stay an input.
        graph.input.extend(x for x in whole.graph.input if x.name in read)
        inner = {name for node in nodes for name in node.output} - set(part.outputs)
        graph.value_info.extend(x for x in whole.graph.value_info if x.name in inner)
        return model, None

    def _declaration(self, name: str, is_output: bool = False) -> onnx.ValueInfoProto:
        """A size that varies in the whole does so in the part, as a runtime may go by that."""
        own = self._declared.get(name)
        if own is not None and own.type.tensor_type.HasField("shape") and not is_output:
            return own
        value, inferred = self.values[name], tensor_type(self._vars[name]).shape
        sizes = [
            size if size is None or isinstance(size, int) else None if is_output else str(size)
            for size in inferred or [None] * value.ndim
        ]
        return onnx.helper.make_tensor_value_info(name, code_of(name_of(value.dtype)), sizes)

    def saved(self, part: Part) -> tuple[str, bytes, dict[str, Array]] | None:
        with suppress(ValueError):
            data = self.model(part)[0].SerializeToString()
            return ".onnx", data, {str(key): self.values[key] for key in part.inputs}
        return None
