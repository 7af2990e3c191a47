"""Rewrites between one op and the several that define it."""

from onnx import NodeProto

from benchmarks.editor import attributes
from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import constant, producer, require, rule, scalar


@rule("Add")
def gemm_fused(g: Graph, node: NodeProto) -> str:
    x, weight = producer(g, node.input[0], "MatMul").input
    require(g.rank(x) == 2)
    return g.op("Gemm", x, constant(g, weight).T, constant(g, node.input[1]), transB=1)


@rule("Gemm")
def gemm_decomposed(g: Graph, node: NodeProto) -> str:
    x, weight, bias = node.input
    alpha = attributes(node).get("alpha", 1.0)
    return g.op("Add", g.op("MatMul", x, constant(g, weight).T * alpha), bias)


@rule("Add")
def layer_norm_fused(g: Graph, node: NodeProto) -> str:
    normalised, gain = producer(g, node.input[0], "Mul").input
    centred, root = producer(g, normalised, "Div").input
    x, mean = producer(g, centred, "Sub").input
    require(producer(g, mean, "ReduceMean").input[0] == x)
    epsilon = scalar(g, producer(g, producer(g, root, "Sqrt").input[0], "Add").input[1])
    gain_and_bias = constant(g, gain), constant(g, node.input[1])
    require(all(array.shape == (g.size(x),) for array in gain_and_bias))
    return g.op("LayerNormalization", x, *gain_and_bias, axis=-1, epsilon=epsilon)


@rule("LayerNormalization")
def layer_norm_decomposed(g: Graph, node: NodeProto) -> str:
    x, gain, bias = node.input
    normalised = layers.standardised(g, x, [-1], attributes(node)["epsilon"])
    return g.op("Add", g.op("Mul", normalised, gain), bias)


@rule("InstanceNormalization")
def instance_norm_decomposed(g: Graph, node: NodeProto) -> str:
    gain, bias = (constant(g, name).reshape(-1, 1, 1) for name in node.input[1:])
    normalised = layers.standardised(g, node.input[0], [2, 3], attributes(node)["epsilon"])
    return g.op("Add", g.op("Mul", normalised, gain), bias)


@rule("Mul")
def gelu_fused(g: Graph, node: NodeProto) -> str:
    x, half = producer(g, node.input[0], "Mul").input
    erf, one = producer(g, node.input[1], "Add").input
    divided = producer(g, producer(g, erf, "Erf").input[0], "Div")
    require(divided.input[0] == x and (scalar(g, half), scalar(g, one)) == (0.5, 1))
    require(abs(scalar(g, divided.input[1]) ** 2 - 2) < 1e-6)
    return g.op("Gelu", x, approximate="none")


@rule("Gelu")
def gelu_decomposed(g: Graph, node: NodeProto) -> str:
    require(attributes(node)["approximate"] == b"none")
    return layers.gelu_by_erf(g, node.input[0])


@rule("Softmax", "LogSoftmax")
def softmax_decomposed(g: Graph, node: NodeProto) -> str:
    x, axes = node.input[0], [attributes(node)["axis"]]
    shifted = g.op("Sub", x, g.op("ReduceMax", x, axes))
    powers = g.op("Exp", shifted)
    total = g.op("ReduceSum", powers, axes)
    if node.op_type == "Softmax":
        return g.op("Div", powers, total)
    return g.op("Sub", shifted, g.op("Log", total))


@rule("Sigmoid", "Softsign", "HardSigmoid", "HardSwish", "LeakyRelu")
def activation_decomposed(g: Graph, node: NodeProto) -> str:
    x, attrs = node.input[0], attributes(node)
    match node.op_type:
        case "Sigmoid":
            return g.op("Reciprocal", g.op("Add", g.op("Exp", g.op("Neg", x)), 1.0))
        case "Softsign":
            return g.op("Div", x, g.op("Add", g.op("Abs", x), 1.0))
        case "HardSigmoid":
            return g.op("Clip", g.op("Add", g.op("Mul", x, attrs["alpha"]), 0.5), 0.0, 1.0)
        case "HardSwish":
            return g.op("Mul", x, g.op("HardSigmoid", x, alpha=1 / 6))
        case _:
            return g.op("Where", g.op("Less", x, 0.0), g.op("Mul", x, attrs["alpha"]), x)


@rule("Conv")
def padding_made_explicit(g: Graph, node: NodeProto) -> None:
    top, left, bottom, right = attributes(node)["pads"]
    require(top)
    g.set_operand(node, 0, g.op("Pad", node.input[0], [0, 0, top, left, 0, 0, bottom, right]))
    g.set_attributes(node, pads=[0] * 4)


@rule("Conv")
def padding_fused(g: Graph, node: NodeProto) -> None:
    pad = producer(g, node.input[0], "Pad")
    require(attributes(pad).get("mode", b"constant") == b"constant")
    require(not any(attributes(node)["pads"]))
    g.set_attributes(node, pads=constant(g, pad.input[1])[[2, 3, 6, 7]].tolist())
    g.set_operand(node, 0, pad.input[0])


@rule("Conv")
def conv_bias_split_off(g: Graph, node: NodeProto) -> str:
    require(len(node.input) == 3)
    x, weight, bias = node.input
    unbiased = g.op("Conv", x, weight, **attributes(node))
    return g.op("Add", unbiased, constant(g, bias).reshape(-1, 1, 1))


@rule("MatMul")
def parallel_matmuls_merged(g: Graph, node: NodeProto) -> None:
    x = node.input[0]
    group = [n for n in g.find("MatMul") if n.input[0] == x and g.is_constant(n.input[1])]
    require(len(group) > 1)
    widths = [g.size(member.input[1]) for member in group]
    weights = g.op("Concat", *(member.input[1] for member in group), axis=1)
    parts = g.multi_op("Split", len(group), g.op("MatMul", x, weights), widths, axis=-1)
    for member, part in zip(group, parts, strict=True):
        g.replace(member.output[0], part)


@rule("Transpose")
def transposes_composed(g: Graph, node: NodeProto) -> str:
    inner = producer(g, node.input[0], "Transpose")
    first, second = attributes(inner)["perm"], attributes(node)["perm"]
    return g.op("Transpose", inner.input[0], perm=[first[axis] for axis in second])
