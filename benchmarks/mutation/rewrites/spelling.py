"""Rewrites that say the same thing with other ops."""

import numpy as np
from onnx import NodeProto, TensorProto

from benchmarks.editor import attributes
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import constant, require, rule, scalar

_MIRRORED = {
    "Less": "Greater",
    "Greater": "Less",
    "LessOrEqual": "GreaterOrEqual",
    "GreaterOrEqual": "LessOrEqual",
}


@rule("Add", "Mul", "And", "Or", "Equal", *_MIRRORED)
def operands_commuted(g: Graph, node: NodeProto) -> str:
    return g.op(_MIRRORED.get(node.op_type, node.op_type), node.input[1], node.input[0])


@rule("Where")
def condition_negated(g: Graph, node: NodeProto) -> str:
    condition, if_true, if_false = node.input
    return g.op("Where", g.op("Not", condition), if_false, if_true)


@rule("And", "Or")
def de_morgan(g: Graph, node: NodeProto) -> str:
    dual = "Or" if node.op_type == "And" else "And"
    return g.op("Not", g.op(dual, *(g.op("Not", operand) for operand in node.input)))


@rule("Sub")
def subtraction_as_negated_sum(g: Graph, node: NodeProto) -> str:
    return g.op("Add", node.input[0], g.op("Neg", node.input[1]))


@rule("Pow")
def square_as_product(g: Graph, node: NodeProto) -> str:
    require(scalar(g, node.input[1]) == 2)
    return g.op("Mul", node.input[0], node.input[0])


@rule("Relu", "Clip")
def clamp_as_min_max(g: Graph, node: NodeProto) -> str:
    if node.op_type == "Relu":
        return g.op("Max", node.input[0], 0.0)
    x, low, high = node.input
    return g.op("Min", g.op("Max", x, low), high)


@rule("Max", "Min")
def integer_extreme_as_select(g: Graph, node: NodeProto) -> str:
    require(not g.is_float(node.input[0]))
    wins = g.op("Greater" if node.op_type == "Max" else "Less", *node.input)
    return g.op("Where", wins, *node.input)


@rule("Less", "Greater")
def integer_bound_made_inclusive(g: Graph, node: NodeProto) -> str:
    bound = constant(g, node.input[1])
    require(bound.dtype.kind == "i")
    step = -1 if node.op_type == "Less" else 1
    return g.op(f"{node.op_type}OrEqual", node.input[0], bound + step)


@rule("Mod")
def remainder_by_division(g: Graph, node: NodeProto) -> str:
    x, divisor = node.input
    truncated = g.op("Sub", x, g.op("Mul", g.op("Div", x, divisor), divisor))
    negative = g.op("Less", truncated, g.like(x, 0))
    return g.op("Where", negative, g.op("Add", truncated, divisor), truncated)


@rule("Ceil", "ReduceMin")
def mirrored_through_negation(g: Graph, node: NodeProto) -> str:
    mirror = "Floor" if node.op_type == "Ceil" else "ReduceMax"
    negated = g.op("Neg", node.input[0])
    return g.op("Neg", g.op(mirror, negated, *node.input[1:], **attributes(node)))


@rule("MatMul")
def matmul_as_einsum(g: Graph, node: NodeProto) -> str:
    left, right = ("abc"[: g.rank(operand) - 2] for operand in node.input)
    return g.op("Einsum", *node.input, equation=f"{left}ij,{right}jk->{left}ik")


@rule("Conv")
def pointwise_conv_as_matmul(g: Graph, node: NodeProto) -> str:
    attrs, weight = attributes(node), constant(g, node.input[1])
    require(weight.shape[2:] == (1, 1) and attrs["group"] == 1 and attrs["strides"] == [1, 1])
    pixels = g.op("Transpose", node.input[0], perm=[0, 2, 3, 1])
    mixed = g.op("MatMul", pixels, weight[:, :, 0, 0].T)
    if len(node.input) == 3:
        mixed = g.op("Add", mixed, node.input[2])
    return g.op("Transpose", mixed, perm=[0, 3, 1, 2])


@rule("GlobalAveragePool", "Flatten")
def head_respelled(g: Graph, node: NodeProto) -> str:
    if node.op_type == "Flatten":
        return g.op("Reshape", node.input[0], [0, -1])
    return g.op("ReduceMean", node.input[0], [2, 3])


@rule("Reshape")
def reshape_by_computed_shape(g: Graph, node: NodeProto) -> None:
    shape = constant(g, node.input[1])
    copied = int(np.count_nonzero(shape == 0))
    require(copied and not shape[:copied].any())
    leading = g.op("Shape", node.input[0], end=copied)
    g.set_operand(node, 1, g.op("Concat", leading, shape[copied:], axis=0))


@rule("Split")
def split_as_slices(g: Graph, node: NodeProto) -> None:
    bounds = [0, *np.cumsum(constant(g, node.input[1])).tolist()]
    axes = [attributes(node)["axis"]]
    for part, start, end in zip(list(node.output), bounds, bounds[1:], strict=False):
        g.replace(part, g.op("Slice", node.input[0], [start], [end], axes))


@rule("Softmax", "LogSoftmax", "Concat", "ArgMax", "GatherElements")
def axis_from_the_other_end(g: Graph, node: NodeProto) -> None:
    axis, rank = attributes(node)["axis"], g.rank(node.input[0])
    require(rank)
    g.set_attributes(node, axis=axis + rank if axis < 0 else axis - rank)


@rule("Relu", "Tanh", "Sigmoid", "Abs", "Neg")
def run_transposed(g: Graph, node: NodeProto) -> str:
    require(g.rank(node.input[0]) > 1)
    perm = g.rng.permutation(g.rank(node.input[0])).tolist()
    moved = g.op(node.op_type, g.op("Transpose", node.input[0], perm=perm))
    return g.op("Transpose", moved, perm=np.argsort(perm).tolist())


@rule("Add", "Mul", "MatMul", "Conv", "Relu")
def idle_op_inserted(g: Graph, node: NodeProto) -> str:
    y = node.output[0]
    match g.pick(("identity", "times one", "wider")):
        case "identity":
            return g.op("Identity", y)
        case "times one":
            return g.op("Mul", y, g.like(y, 1))
        case _:
            require(g.is_float(y))
            return g.op("Cast", g.op("Cast", y, to=TensorProto.DOUBLE), to=TensorProto.FLOAT)
