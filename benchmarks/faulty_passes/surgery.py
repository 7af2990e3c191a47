"""The little that a peephole pass on ONNX needs."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper


class Graph:
    """A copy of a model, whose main graph is changed in place."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        self.graph = self.model.graph

    def producer(self, name: str, op_type: str) -> NodeProto | None:
        found = (node for node in self.graph.node if node.op_type == op_type)
        return next((node for node in found if name in node.output), None)

    def initializer(self, name: str) -> onnx.TensorProto | None:
        return next((tensor for tensor in self.graph.initializer if tensor.name == name), None)

    def constant(self, node: NodeProto, position: int) -> Any:
        """An input's contents, if it is there and is an initializer."""
        tensor = self.initializer(node.input[position]) if position < len(node.input) else None
        return None if tensor is None else numpy_helper.to_array(tensor)

    def add_constant(self, data: Any) -> str:
        name = f"folded_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(data), name))
        return name

    def shape(self, name: str) -> list[int | str] | None:
        for info in (*self.graph.input, *self.graph.value_info, *self.graph.output):
            if info.name == name and info.type.tensor_type.HasField("shape"):
                return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]
        return None

    def readers(self, name: str) -> int:
        return sum(read == name for read in _reads(self.graph))


def _reads(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (output.name for output in graph.output)
    for node in graph.node:
        yield from node.input
        for item in node.attribute:
            if item.HasField("g"):
                yield from _reads(item.g)


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    found = (helper.get_attribute_value(item) for item in node.attribute if item.name == name)
    return next(found, default)


def attributes(node: NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def become(node: NodeProto, op_type: str, *inputs: str, **attrs: Any) -> None:
    node.CopyFrom(helper.make_node(op_type, inputs, list(node.output), node.name, **attrs))


def on_each(op_type: str) -> Callable[[Callable[[Graph, NodeProto], None]], Any]:
    """Make a pass of a function that may change one node of this type."""

    def make(change: Callable[[Graph, NodeProto], None]) -> Any:
        @wraps(change, assigned=("__module__", "__name__", "__qualname__"))
        def transform(model: onnx.ModelProto) -> onnx.ModelProto:
            graph = Graph(model)
            for node in list(graph.graph.node):
                if node.op_type == op_type:
                    change(graph, node)
            return graph.model

        del transform.__wrapped__
        return transform

    return make
