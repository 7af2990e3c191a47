"""Faults in an op's attributes, or in the operands that stand for attributes."""

import numpy as np
from onnx import NodeProto

from benchmarks.editor import attributes
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import constant, producer, require, rule, scalar

_FLAGS = {
    "ArgMax": ("select_last_index", 0),
    "AveragePool": ("count_include_pad", 0),
    "CumSum": ("exclusive", 0),
    "Mod": ("fmod", 0),
    "TopK": ("largest", 1),
    "Trilu": ("upper", 1),
}
_MODES = {
    "DepthToSpace": ("mode", ("DCR", "CRD")),
    "Pad": ("mode", ("constant", "edge", "reflect")),
    "Resize": ("coordinate_transformation_mode", ("asymmetric", "align_corners")),
    "ScatterElements": ("reduction", ("max", "mul")),
}


@rule(*_FLAGS)
def flipped_flag(g: Graph, node: NodeProto) -> None:
    name, default = _FLAGS[node.op_type]
    g.set_attributes(node, **{name: 1 - attributes(node).get(name, default)})


@rule(*_MODES)
def wrong_mode(g: Graph, node: NodeProto) -> None:
    name, modes = _MODES[node.op_type]
    current = attributes(node).get(name)
    g.set_attributes(node, **{name: g.pick([m for m in modes if m.encode() != current])})


@rule("Softmax", "LogSoftmax")
def wrong_softmax_axis(g: Graph, node: NodeProto) -> None:
    g.set_attributes(node, axis=_other_axis(g, node, attributes(node)["axis"]))


@rule("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "CumSum")
def wrong_reduced_axis(g: Graph, node: NodeProto) -> None:
    axes = constant(g, node.input[1])
    require(axes.size == 1)
    g.set_operand(node, 1, np.full_like(axes, _other_axis(g, node, axes.item())))


@rule("Transpose")
def wrong_permutation(g: Graph, node: NodeProto) -> None:
    perm, shape = attributes(node)["perm"], g.shape(node.output[0])
    i, j = g.rng.choice(len(perm), 2, replace=False)
    require(shape[i] == shape[j])
    perm[i], perm[j] = perm[j], perm[i]
    g.set_attributes(node, perm=perm)


@rule("LayerNormalization", "InstanceNormalization", "BatchNormalization", "Sqrt")
def wrong_epsilon(g: Graph, node: NodeProto) -> None:
    factor = g.pick((0.1, 10.0, 100.0))
    if node.op_type == "Sqrt":
        add = producer(g, node.input[0], "Add")
        g.set_operand(add, 1, scalar(g, add.input[1]) * factor)
    else:
        g.set_attributes(node, epsilon=attributes(node)["epsilon"] * factor)


@rule("LeakyRelu", "Elu", "HardSigmoid", "Gemm")
def wrong_alpha(g: Graph, node: NodeProto) -> None:
    g.set_attributes(node, alpha=attributes(node).get("alpha", 1.0) * g.pick((0.1, 0.99, 1.2)))


@rule("Conv", "MaxPool", "AveragePool")
def lopsided_padding(g: Graph, node: NodeProto) -> None:
    top, left, bottom, right = attributes(node)["pads"]
    require(bottom > 0)
    g.set_attributes(node, pads=[top + 1, left, bottom - 1, right])


@rule("Conv")
def dilation_ignored(g: Graph, node: NodeProto) -> None:
    attrs = attributes(node)
    require(attrs.get("dilations") == [2, 2] and attrs["pads"] == [2] * 4)
    g.set_attributes(node, dilations=[1, 1], pads=[1] * 4)


@rule("Gelu")
def other_gelu(g: Graph, node: NodeProto) -> None:
    exact = attributes(node)["approximate"] == b"none"
    g.set_attributes(node, approximate="tanh" if exact else "none")


def _other_axis(g: Graph, node: NodeProto, axis: int) -> int:
    rank = g.rank(node.input[0])
    return (axis + g.between(1, rank - 1)) % rank
