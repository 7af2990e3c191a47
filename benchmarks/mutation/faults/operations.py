"""Faults in which ops run, in what order, and on which operands."""

from onnx import NodeProto

from benchmarks.editor import attributes
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import producer, require, rule

_NEAR_MISSES = {
    "Abs": "Relu",
    "Add": "Sub",
    "And": "Or",
    "Atan": "Tanh",
    "Ceil": "Round",
    "Cos": "Sin",
    "Erf": "Tanh",
    "Floor": "Round",
    "GlobalAveragePool": "GlobalMaxPool",
    "HardSwish": "Gelu",
    "Max": "Min",
    "Min": "Max",
    "Or": "Xor",
    "ReduceMax": "ReduceMin",
    "ReduceMean": "ReduceSum",
    "ReduceSum": "ReduceMax",
    "Relu": "Gelu",
    "Sigmoid": "HardSigmoid",
    "Softplus": "Relu",
    "Softsign": "Tanh",
    "Tanh": "Softsign",
}
_UNARY = ("Abs", "Neg", "Not", "Relu", "Tanh", "Sqrt", "Clip", "Round", "Floor", "LeakyRelu")
_NORMS = ("LayerNormalization", "InstanceNormalization", "BatchNormalization")


@rule(*_NEAR_MISSES)
def near_miss_op(g: Graph, node: NodeProto) -> None:
    # Choosing the op type first keeps the common ones, such as Add, from crowding out the rest.
    require(g.chance(1 / len(g.find(node.op_type)) ** 2))
    g.set_op_type(node, _NEAR_MISSES[node.op_type])


@rule(*_UNARY, *_NORMS, "Transpose", "CumSum")
def unary_op_dropped(g: Graph, node: NodeProto) -> None:
    _drop(g, node, node.input[0])


@rule("Add", "Sub", "Mul", "Div", "Max", "Min", "And", "Or", "Where")
def binary_op_dropped(g: Graph, node: NodeProto) -> None:
    _drop(g, node, g.pick(node.input[-2:]))


@rule("Conv", "Gemm", "LayerNormalization")
def bias_dropped(g: Graph, node: NodeProto) -> str:
    require(len(node.input) == 3)
    return g.op(node.op_type, *node.input[:2], **attributes(node))


@rule("Add", "Mul", "Div", "Tanh", "Sigmoid", "Softmax", "LeakyRelu")
def op_applied_twice(g: Graph, node: NodeProto) -> str:
    return g.op(node.op_type, node.output[0], *node.input[1:], **attributes(node))


@rule("Sub", "Div", "Where", "Concat", "Less", "Greater", "MatMul")
def operands_swapped(g: Graph, node: NodeProto) -> None:
    *_, left, right = node.input
    require(node.op_type != "Div" or g.is_float(right))
    g.set_operand(node, len(node.input) - 2, right)
    g.set_operand(node, len(node.input) - 1, left)


@rule("Add", "Sub", "Mul", "Max", "Min", "MatMul", "Gemm", "Conv", "Where", "Concat", *_NORMS)
def wrong_operand(g: Graph, node: NodeProto) -> None:
    position = g.between(0, len(node.input) - 1)
    right = node.input[position]
    earlier = [name for other in g.nodes[: g.nodes.index(node)] for name in other.input if name]
    lookalikes = [
        name
        for name in earlier
        if name != right and (g.dtype(name), g.shape(name)) == (g.dtype(right), g.shape(right))
    ]
    require(lookalikes)
    g.set_operand(node, position, g.pick(lookalikes))


@rule(*_UNARY, "Sigmoid", "Gelu")
def hoisted_over_operand(g: Graph, node: NodeProto) -> str:
    """f(g(x, c)) becomes g(f(x), c)."""
    inner = producer(g, node.input[0], "Add", "Sub", "AveragePool", "BatchNormalization")
    hoisted = g.op(node.op_type, inner.input[0], *node.input[1:], **attributes(node))
    return g.op(inner.op_type, hoisted, *inner.input[1:], **attributes(inner))


@rule("Transpose")
def transpose_as_reshape(g: Graph, node: NodeProto) -> str:
    require(attributes(node)["perm"] != sorted(attributes(node)["perm"]))
    dims = [
        g.op("Shape", node.input[0], start=axis, end=axis + 1) for axis in attributes(node)["perm"]
    ]
    return g.op("Reshape", node.input[0], g.op("Concat", *dims, axis=0))


def _drop(g: Graph, node: NodeProto, kept: str) -> None:
    require(g.shape(kept) == g.shape(node.output[0]))
    if g.chance():
        g.bypass(node, kept)
    else:
        g.replace(node.output[0], g.op("Identity", kept))
