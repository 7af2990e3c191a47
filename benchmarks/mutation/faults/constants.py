"""Faults in weights and other constants, and losses of precision."""

import numpy as np
from onnx import NodeProto, TensorProto, helper

from benchmarks.editor import Array
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import constant, require, rule

_WEIGHTED = (
    "Add",
    "BatchNormalization",
    "Conv",
    "ConvTranspose",
    "Gemm",
    "InstanceNormalization",
    "LayerNormalization",
    "MatMul",
    "Mul",
)
_COMPUTING = (*_WEIGHTED, "Sub", "Div", "Relu", "Softmax", "Tanh", "Gelu")


@rule(*_WEIGHTED)
def one_weight_changed(g: Graph, node: NodeProto) -> None:
    position, weight = _weight(g, node)
    weight.flat[g.rng.integers(weight.size)] *= g.pick((0.0, 0.5, 1.01, 2.0))
    g.set_operand(node, position, weight)


@rule(*_WEIGHTED)
def two_weights_swapped(g: Graph, node: NodeProto) -> None:
    position, weight = _weight(g, node)
    pair = g.rng.choice(weight.size, 2, replace=False)
    weight.flat[pair] = weight.flat[pair[::-1]]
    g.set_operand(node, position, weight)


@rule("MatMul", "Gemm", "Conv")
def weights_transposed(g: Graph, node: NodeProto) -> None:
    weight = constant(g, node.input[1])
    require(weight.shape[-1] == weight.shape[-2] > 1)
    g.set_operand(node, 1, weight.swapaxes(-1, -2))


@rule("Gather")
def one_table_row_changed(g: Graph, node: NodeProto) -> None:
    table = constant(g, node.input[0])
    row = g.between(1, len(table) - 1)
    table[row] = table[row - 1]
    g.set_operand(node, 0, table)


@rule("Add", "Mul", "Div", "Mod", "Clip", "Less", "Greater", "Equal", "Gather", "Trilu")
def integer_off_by_one(g: Graph, node: NodeProto) -> None:
    numbers = constant(g, node.input[1])
    require(numbers.dtype.kind == "i")
    numbers.flat[g.rng.integers(numbers.size)] -= 1
    g.set_operand(node, 1, numbers)


@rule("Slice")
def slice_off_by_one(g: Graph, node: NodeProto) -> None:
    start, end = constant(g, node.input[1]), constant(g, node.input[2])
    step = -1 if start.item() else 1
    g.set_operand(node, 1, start + step)
    g.set_operand(node, 2, end + step)


@rule("Mul", "Div", "Pow")
def scalar_slightly_off(g: Graph, node: NodeProto) -> None:
    number = constant(g, node.input[1])
    require(number.ndim == 0 and number.dtype.kind == "f")
    g.set_operand(node, 1, float(number) * (1 + g.pick((1e-2, 1e-3, -1e-3, 2e-4))))


@rule(*_COMPUTING)
def result_slightly_scaled(g: Graph, node: NodeProto) -> str:
    return g.op("Mul", _float_result(g, node), 1 + g.pick((1e-2, 1e-3, -1e-3, 2e-4)))


@rule(*_COMPUTING)
def result_slightly_shifted(g: Graph, node: NodeProto) -> str:
    return g.op("Add", _float_result(g, node), g.pick((1e-3, 1e-4, -1e-4)))


@rule(*_WEIGHTED)
def weights_in_half_precision(g: Graph, node: NodeProto) -> None:
    position, weight = _weight(g, node)
    g.set_operand(node, position, weight.astype(np.float16).astype(np.float32))


@rule(*_COMPUTING)
def float_detour(g: Graph, node: NodeProto) -> str:
    narrow = g.pick((TensorProto.FLOAT16, TensorProto.FLOAT16, TensorProto.BFLOAT16))
    return g.op("Cast", g.op("Cast", _float_result(g, node), to=narrow), to=TensorProto.FLOAT)


@rule("Add", "Sub", "Mul", "CumSum", "Max")
def integer_detour(g: Graph, node: NodeProto) -> str:
    dtype = g.dtype(node.output[0])
    require(dtype.kind == "i")
    narrow = TensorProto.INT16
    if dtype == np.int64:
        narrow = g.pick((TensorProto.INT32, TensorProto.FLOAT))
    detour = g.op("Cast", node.output[0], to=narrow)
    return g.op("Cast", detour, to=helper.np_dtype_to_tensor_dtype(dtype))


def _weight(g: Graph, node: NodeProto) -> tuple[int, Array]:
    """The position and contents of one of the node's constant float tensors."""
    position = g.between(1, len(node.input) - 1)
    weight = constant(g, node.input[position])
    require(weight.size > 1 and weight.dtype.kind == "f")
    return position, weight


def _float_result(g: Graph, node: NodeProto) -> str:
    require(g.is_float(node.output[0]))
    return node.output[0]
