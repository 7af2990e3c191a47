"""Faults that are small on ordinary inputs, yet well above rounding."""

from onnx import NodeProto

from benchmarks.editor import attributes
from benchmarks.mutation.families.decoder import decoder
from benchmarks.mutation.families.embedder import embedder
from benchmarks.mutation.families.encoder import encoder
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import producer, require, rule, scalar


@rule("LayerNormalization", families=(encoder, embedder))
def epsilon_of_another_library(g: Graph, node: NodeProto) -> None:
    """Keras takes 1e-3 where PyTorch takes 1e-5."""
    g.set_attributes(node, epsilon=1e-5 if attributes(node)["epsilon"] > 1e-4 else 1e-3)


@rule("Sqrt", families=(encoder, embedder))
def epsilon_outside_the_root(g: Graph, node: NodeProto) -> str:
    mean_square, epsilon = producer(g, node.input[0], "Add").input
    require(scalar(g, epsilon) > 1e-4)
    return g.op("Add", g.op("Sqrt", mean_square), epsilon)


@rule("MatMul", "Softmax", "LayerNormalization", families=(decoder, encoder, embedder))
def scaled_by_half_a_percent(g: Graph, node: NodeProto) -> str:
    return g.op("Mul", node.output[0], g.pick((0.995, 1.005)))
