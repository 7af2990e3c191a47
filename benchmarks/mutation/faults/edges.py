"""Faults that show only at a boundary, on extreme values or at certain sizes."""

import numpy as np
from onnx import NodeProto, TensorProto

from benchmarks.editor import attributes
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import constant, require, rule

_OTHER_STRICTNESS = {
    "Less": "LessOrEqual",
    "LessOrEqual": "Less",
    "Greater": "GreaterOrEqual",
    "GreaterOrEqual": "Greater",
}


@rule(*_OTHER_STRICTNESS)
def strictness_changed(g: Graph, node: NodeProto) -> None:
    g.set_op_type(node, _OTHER_STRICTNESS[node.op_type])


@rule("Round")
def ties_rounded_up(g: Graph, node: NodeProto) -> str:
    return g.op("Floor", g.op("Add", node.input[0], 0.5))


@rule("Ceil")
def ceil_as_floor_plus_one(g: Graph, node: NodeProto) -> str:
    return g.op("Add", g.op("Floor", node.input[0]), 1.0)


@rule("Relu")
def relu_capped(g: Graph, node: NodeProto) -> str:
    return g.op("Clip", node.input[0], 0.0, g.pick((6.0, 6.0, 100.0, 65504.0)))


@rule("Clip")
def clip_bound_dropped(g: Graph, node: NodeProto) -> str:
    x, low, high = node.input
    return g.op("Max", x, low) if g.chance() else g.op("Min", x, high)


@rule("MatMul", "Conv", "Mul", "Softmax")
def small_results_flushed(g: Graph, node: NodeProto) -> str:
    y = node.output[0]
    require(g.is_float(y))
    return g.op("Where", g.op("Less", g.op("Abs", y), g.pick((1e-2, 1e-3))), 0.0, y)


@rule("Softmax")
def softmax_unshifted(g: Graph, node: NodeProto) -> str:
    powers = g.op("Exp", node.input[0])
    return g.op("Div", powers, g.op("ReduceSum", powers, [attributes(node)["axis"]]))


@rule("Softplus", "Tanh")
def overflowing_formula(g: Graph, node: NodeProto) -> str:
    if node.op_type == "Softplus":
        return g.op("Log", g.op("Add", g.op("Exp", node.input[0]), 1.0))
    power = g.op("Exp", g.op("Mul", node.input[0], 2.0))
    return g.op("Div", g.op("Sub", power, 1.0), g.op("Add", power, 1.0))


@rule("MaxPool")
def pool_padded_with_zeros(g: Graph, node: NodeProto) -> None:
    top, left, bottom, right = attributes(node)["pads"]
    require(top)
    g.set_operand(node, 0, g.op("Pad", node.input[0], [0, 0, top, left, 0, 0, bottom, right]))
    g.set_attributes(node, pads=[0] * 4)


@rule("Div")
def division_rounds_down(g: Graph, node: NodeProto) -> str:
    x, divisor = node.input
    require(not g.is_float(x))
    return g.op("Div", g.op("Sub", x, g.op("Mod", x, divisor)), divisor)


@rule("Where", "Mul")
def mask_weakened(g: Graph, node: NodeProto) -> None:
    penalty = constant(g, node.input[-1])
    require(penalty.ndim == 0 and penalty < -1000)
    g.set_operand(node, len(node.input) - 1, g.pick((-10.0, -100.0)))


@rule("Reshape", "Flatten")
def batch_size_baked(g: Graph, node: NodeProto) -> str:
    require(g.shape(node.input[0])[0] == "batch")
    shape = np.array([0, -1]) if node.op_type == "Flatten" else constant(g, node.input[1])
    shape[0] = g.between(1, 2)
    return g.op("Reshape", node.input[0], shape)


@rule("ReduceMean")
def mean_count_baked(g: Graph, node: NodeProto) -> str:
    axes = constant(g, node.input[1])
    require(isinstance(g.shape(node.input[0])[axes[0]], str))
    total = g.op("ReduceSum", *node.input, **attributes(node))
    return g.op("Div", total, float(g.between(1, 4)))


@rule("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
def reduction_misses_the_tail(g: Graph, node: NodeProto) -> None:
    x, axis = node.input[0], int(constant(g, node.input[1])[0])
    size = g.size(x, axis)
    require(size != 1)
    length = size - 1 if size else g.pick((2, 4, 8))
    g.set_operand(node, 0, g.op("Slice", x, [0], [length], [axis]))


@rule("Floor", "Mod")
def truncated_toward_zero(g: Graph, node: NodeProto) -> str:
    x = node.input[0]
    if node.op_type == "Mod":
        return g.op("Mod", g.op("Abs", x), node.input[1])
    return g.op("Cast", g.op("Cast", x, to=TensorProto.INT64), to=TensorProto.FLOAT)
