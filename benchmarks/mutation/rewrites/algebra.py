"""Rewrites that hold over the reals: regrouping, moving scales, and folding weights."""

import numpy as np
from onnx import NodeProto

from benchmarks.editor import Array, attributes
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import constant, producer, require, rule, scalar


@rule("Add")
def sum_regrouped(g: Graph, node: NodeProto) -> str:
    position = g.between(0, 1)
    first, second = producer(g, node.input[position], "Add").input
    return g.op("Add", first, g.op("Add", second, node.input[1 - position]))


@rule("Mul")
def product_distributed(g: Graph, node: NodeProto) -> str:
    x, shift = producer(g, node.input[0], "Add").input
    factor = constant(g, node.input[1])
    return g.op("Add", g.op("Mul", x, factor), constant(g, shift) * factor)


@rule("Div")
def division_by_reciprocal(g: Graph, node: NodeProto) -> str:
    return g.op("Mul", node.input[0], _factor(g, node))


@rule("Mul", "Div")
def scales_merged(g: Graph, node: NodeProto) -> str:
    inner = producer(g, node.input[0], "Mul", "Div")
    return g.op("Mul", inner.input[0], _factor(g, inner) * _factor(g, node))


@rule("Mul", "Div")
def scale_moved_into_matmul(g: Graph, node: NodeProto) -> str:
    left, right = producer(g, node.input[0], "MatMul").input
    factor = _factor(g, node)
    if g.is_constant(right):
        return g.op("MatMul", left, g.constant(right) * factor)
    if factor > 0 and g.chance():
        root = factor**0.5
        return g.op("MatMul", g.op("Mul", left, root), g.op("Mul", right, root))
    return g.op("MatMul", g.op("Mul", left, factor), right)


@rule("Mul", "Div")
def scale_moved_before_relu(g: Graph, node: NodeProto) -> str:
    relu = producer(g, node.input[0], "Relu", "LeakyRelu", "Abs")
    require(_factor(g, node) > 0)
    return g.op(relu.op_type, g.op(node.op_type, relu.input[0], node.input[1]), **attributes(relu))


@rule("MatMul")
def matmuls_merged(g: Graph, node: NodeProto) -> str:
    x, first = producer(g, node.input[0], "MatMul").input
    merged = constant(g, first).astype(np.float64) @ constant(g, node.input[1])
    return g.op("MatMul", x, merged.astype(np.float32))


@rule("MatMul")
def matmul_in_blocks(g: Graph, node: NodeProto) -> str:
    weight = constant(g, node.input[1])
    require(len(weight) > 1)
    cut = g.between(1, len(weight) - 1)
    head, tail = g.multi_op("Split", 2, node.input[0], [cut, len(weight) - cut], axis=-1)
    return g.op("Add", g.op("MatMul", head, weight[:cut]), g.op("MatMul", tail, weight[cut:]))


@rule("MatMul")
def hidden_units_permuted(g: Graph, node: NodeProto) -> str:
    activation = producer(g, node.input[0], "Relu", "Tanh", "Sigmoid", "Gelu", "LeakyRelu")
    product, bias = producer(g, activation.input[0], "Add").input
    x, weight = producer(g, product, "MatMul").input
    order = g.rng.permutation(g.size(product))
    hidden = g.op("MatMul", x, constant(g, weight)[:, order])
    hidden = g.op("Add", hidden, constant(g, bias)[order])
    hidden = g.op(activation.op_type, hidden, **attributes(activation))
    return g.op("MatMul", hidden, constant(g, node.input[1])[order])


@rule("MatMul")
def table_projected_first(g: Graph, node: NodeProto) -> str:
    table, ids = producer(g, node.input[0], "Gather").input
    projected = constant(g, table).astype(np.float64) @ constant(g, node.input[1])
    return g.op("Gather", projected.astype(np.float32), ids)


@rule("BatchNormalization")
def batch_norm_folded(g: Graph, node: NodeProto) -> str:
    conv = producer(g, node.input[0], "Conv")
    gain, shift = _gain_and_shift(g, node)
    weight = constant(g, conv.input[1]) * gain.reshape(-1, 1, 1, 1)
    bias = shift + (gain * constant(g, conv.input[2]) if len(conv.input) == 3 else 0)
    folded = (array.astype(np.float32) for array in (weight, bias))
    return g.op("Conv", conv.input[0], *folded, **attributes(conv))


@rule("BatchNormalization")
def batch_norm_as_affine(g: Graph, node: NodeProto) -> str:
    x = node.input[0]
    shape = [-1] + [1] * (g.rank(x) - 2)
    gain, shift = (g.like(x, array.reshape(shape)) for array in _gain_and_shift(g, node))
    return g.op("Add", g.op("Mul", x, gain), shift)


@rule("ReduceMean")
def mean_as_sum(g: Graph, node: NodeProto) -> str:
    count = np.prod([g.size(node.input[0], axis) for axis in constant(g, node.input[1])])
    require(count)
    return g.op("Div", g.op("ReduceSum", *node.input, **attributes(node)), float(count))


@rule("AveragePool")
def average_pool_as_conv(g: Graph, node: NodeProto) -> str:
    attrs = attributes(node)
    require(attrs.pop("count_include_pad") or not any(attrs["pads"]))
    channels, window = g.size(node.input[0], 1), attrs["kernel_shape"]
    weight = np.full((channels, 1, *window), 1 / np.prod(window), np.float32)
    return g.op("Conv", node.input[0], weight, group=channels, **attrs)


@rule("Div")
def divided_by_root_as_reciprocal(g: Graph, node: NodeProto) -> str:
    x, root = node.input
    producer(g, root, "Sqrt")
    return g.op("Mul", x, g.op("Reciprocal", root))


def _factor(g: Graph, node: NodeProto) -> float:
    """What a `Mul` or `Div` by a scalar constant multiplies by."""
    number = scalar(g, node.input[1])
    return number if node.op_type == "Mul" else 1 / number


def _gain_and_shift(g: Graph, node: NodeProto) -> tuple[Array, Array]:
    scale, bias, mean, variance = (constant(g, name).astype(np.float64) for name in node.input[1:])
    gain = scale / np.sqrt(variance + attributes(node)["epsilon"])
    return gain, bias - mean * gain
