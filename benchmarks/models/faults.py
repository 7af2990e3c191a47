"""Single faults, planted in the middle of optimised models."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto

from benchmarks.editor import Editor
from benchmarks.models import cache

CHANGED_TOKEN = 20_348


@dataclass(frozen=True)
class Fault:
    """The model `name` is the model `optimised` with one fault in it."""

    plant: Callable[[Editor], None]
    optimised: str

    @property
    def name(self) -> str:
        return f"fault.{self.plant.__name__}"

    @property
    def original(self) -> str:
        """The name of the model as it was before the optimiser and the fault."""
        return self.optimised.partition(".")[0]

    @property
    def culprits_file(self) -> Path:
        return cache.folder() / f"{self.name}.culprits.json"

    def build(self, source: Path, target: Path) -> None:
        editor = Editor(onnx.load(source))
        self.plant(editor)
        with cache.writing(self.culprits_file) as draft:
            draft.write_text(json.dumps(editor.finish()))
        onnx.save(editor.model, target)


def epsilon(graph: Editor) -> None:
    """One layer norm adds 1e-5 to the variance, in place of 1e-12."""
    add = _middle(_feeding(graph, "Add", "Sqrt"))
    graph.set_operand(add, _constant_position(graph, add), 1e-5)


def tanh_gelu(graph: Editor) -> None:
    """One GELU uses the tanh approximation."""
    divide = _middle(_feeding(graph, "Div", "Erf"))
    (erf,) = graph.consumers(divide.output[0])
    x = divide.input[0]
    cubic = graph.op("Add", x, graph.op("Mul", graph.op("Pow", x, 3.0), 0.044715))
    graph.replace(erf.output[0], graph.op("Tanh", graph.op("Mul", cubic, math.sqrt(2 / math.pi))))


def mask_ignored(graph: Editor) -> None:
    """One attention layer also attends to padding."""
    add = _middle(_feeding(graph, "Add", "Softmax"))
    # Every layer reads the mask, and only this one reads its scores.
    scores = min(add.input, key=lambda value: len(graph.consumers(value)))
    graph.bypass(add, scores)


def embedding_row(graph: Editor) -> None:
    """One token has its neighbour's embedding."""
    (lookup,) = (node for node in graph.find("Gather") if node.input[1] == "input_ids")
    table = graph.constant(lookup.input[0])
    table[CHANGED_TOKEN] = table[CHANGED_TOKEN + 1]
    graph.set_operand(lookup, 0, table)


def conv_weight(graph: Editor) -> None:
    """The largest weight of one convolution is zero."""
    conv = _middle(graph.find("Conv"))
    weight = graph.constant(conv.input[1])
    weight.flat[np.abs(weight).argmax()] = 0
    graph.set_operand(conv, 1, weight)


def relu6(graph: Editor) -> None:
    """One `Relu` is `Clip(0, 6)`."""
    relu = _middle(graph.find("Relu"))
    graph.replace(relu.output[0], graph.op("Clip", relu.input[0], 0.0, 6.0))


def float16_detour(graph: Editor) -> None:
    """The result of one layer norm is rounded to half precision."""
    value = _middle(graph.find("LayerNormalization")).output[0]
    half = graph.op("Cast", value, to=TensorProto.FLOAT16)
    graph.replace(value, graph.op("Cast", half, to=TensorProto.FLOAT))


def baked_batch(graph: Editor) -> None:
    """One `Reshape` assumes a batch of one."""
    reshape = _middle([node for node in graph.find("Reshape") if graph.is_constant(node.input[1])])
    shape = graph.constant(reshape.input[1])
    shape[0] = 1
    graph.set_operand(reshape, 1, shape)


def dropped_bias(graph: Editor) -> None:
    """One projection, just before a residual connection, has no bias."""
    # Not just any bias: softmax cancels the one on the keys.
    add = _middle(
        [
            node
            for node in _feeding(graph, "Add", "Add")
            if any(graph.producer(value, "MatMul") for value in node.input)
        ]
    )
    graph.bypass(add, add.input[1 - _constant_position(graph, add)])


def leaky_slope(graph: Editor) -> None:
    """One `LeakyRelu` of the vocoder has the default slope of 0.01, in place of 0.1."""
    graph.set_attributes(_middle(graph.find("LeakyRelu")), alpha=0.01)


def _middle(nodes: Sequence[NodeProto]) -> NodeProto:
    if not nodes:
        raise LookupError("the optimised model no longer has the ops that this fault changes")
    return nodes[len(nodes) // 2]


def _feeding(graph: Editor, op_type: str, reader_type: str) -> list[NodeProto]:
    read = {value for reader in graph.find(reader_type) for value in reader.input}
    return [node for node in graph.find(op_type) if node.output[0] in read]


def _constant_position(graph: Editor, node: NodeProto) -> int:
    return [graph.is_constant(value) for value in node.input].index(True)


FAULTS = {
    fault.name: fault
    for fault in (
        Fault(epsilon, "minilm.onnxslim"),
        Fault(tanh_gelu, "minilm.onnxsim"),
        Fault(mask_ignored, "minilm.onnxscript"),
        Fault(embedding_row, "minilm.onnxslim"),
        Fault(conv_weight, "resnet50.onnxsim"),
        Fault(relu6, "resnet50.onnxscript"),
        Fault(float16_detour, "distilgpt2.onnxscript"),
        Fault(baked_batch, "minilm.ort_basic"),
        Fault(dropped_bias, "minilm.onnxslim"),
        Fault(leaky_slope, "piper.onnxslim"),
    )
}
