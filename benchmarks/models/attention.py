"""Fuses attention as onnxruntime's transformer optimiser does for the exports that it knows.

Its patterns date from transformers 4, and miss the attention that version 5 exports.
"""

from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper


class _Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.makers = {name: node for node in graph.node for name in node.output}
        self.readers = {name: node for node in graph.node for name in node.input}
        self.weights = {tensor.name: tensor for tensor in graph.initializer}

    def constant(self, name: str) -> Any:
        if name in self.weights:
            return numpy_helper.to_array(self.weights[name])
        if (maker := self.makers[name]).op_type == "Identity":
            return self.constant(maker.input[0])
        return numpy_helper.to_array(maker.attribute[0].t)

    def before_heads(self, name: str) -> str:
        while self.makers[name].op_type != "Reshape":
            name = self.makers[name].input[0]
        return self.makers[name].input[0]

    def dense(self, name: str) -> tuple[str, Any, Any] | None:
        """The input, the weight and the bias of the layer that gives `name`."""
        if (addition := self.makers[name]).op_type != "Add":
            return None
        x, weight = self.makers[addition.input[1]].input
        return x, self.constant(weight), self.constant(addition.input[0])

    def stored(self, name: str, parts: list[Any]) -> str:
        self.graph.initializer.append(numpy_helper.from_array(np.concatenate(parts, -1), name))
        return name


def fuse_attention(graph: onnx.GraphProto, heads: int) -> None:
    """Leaves the nodes that it replaces, for the caller to prune."""
    g = _Graph(graph)
    for softmax in [node for node in graph.node if node.op_type == "Softmax"]:
        mixed = last = g.readers[softmax.output[0]]
        while mixed.op_type != "MatMul":
            mixed = last = g.readers[mixed.output[0]]
        while last.op_type != "Reshape":
            last = g.readers[last.output[0]]
        last.CopyFrom(_fused(g, softmax, mixed.input[1], last.output[0], heads))


def _fused(g: _Graph, softmax: NodeProto, values: str, output: str, heads: int) -> NodeProto:
    scaled, mask = g.makers[softmax.input[0]], []
    if scaled.op_type == "Add":
        scaled, mask = g.makers[scaled.input[0]], [scaled.input[1]]
    qkv = [g.before_heads(name) for name in (*g.makers[scaled.input[0]].input, values)]
    scale = float(g.constant(scaled.input[1]))
    attributes: dict[str, Any] = {"domain": "com.microsoft", "num_heads": heads, "scale": scale}
    layers = [layer for name in qkv if (layer := g.dense(name))]
    if len(layers) == len(qkv):
        op, (inputs, weights, biases) = "Attention", map(list, zip(*layers, strict=True))
        qkv = [inputs[0], g.stored(f"{output}.qkv", weights), g.stored(f"{output}.bias", biases)]
    else:
        op = "MultiHeadAttention"
    return helper.make_node(op, [*qkv, *(mask and ["", "", *mask])], [output], **attributes)
