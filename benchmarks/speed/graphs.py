"""The small and the long models. Each call builds new objects, so nothing can be kept by `id`."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from benchmarks.editor import Array

UNIT_INPUT = (1, 3, 10, 10)

_CHANNELS, _CLASSES = 8, 10
_FEATURES = _CHANNELS * 8 * 8
_EPSILON = 1e-5
_NORM = ("scale", "shift", "mean", "variance")

node = helper.make_node


def unit_model(seed: int = 0) -> ModelProto:
    """Conv, batch norm, relu, linear and softmax, with weights drawn from `seed`."""
    nodes = [
        node("Conv", ["x", "kernel", "kernel_bias"], ["conv"]),
        node("BatchNormalization", ["conv", *_NORM], ["norm"], epsilon=_EPSILON),
        *_head("norm"),
    ]
    return _model(nodes, _weights(seed), UNIT_INPUT, (1, _CLASSES))


def respelled(seed: int = 0) -> ModelProto:
    """`unit_model` with other names, constant nodes, identities, and defaults written out."""
    constants = _weights(seed) | {"rows": np.array([1, -1], np.int64)}
    nodes = [
        *(
            node("Constant", [], [name], value=numpy_helper.from_array(array))
            for name, array in constants.items()
        ),
        node("Identity", ["x"], ["v0"]),
        node("Conv", ["v0", "kernel", "kernel_bias"], ["v1"], pads=[0] * 4, strides=[1, 1]),
        node("BatchNormalization", ["v1", *_NORM], ["v2"]),
        node("Relu", ["v2"], ["v3"]),
        node("Identity", ["v3"], ["v4"]),
        node("Reshape", ["v4", "rows"], ["v5"]),
        node("Gemm", ["v5", "matrix", "matrix_bias"], ["v6"], transB=1, alpha=1.0),
        node("Softmax", ["v6"], ["y"], axis=1),
    ]
    return _model(nodes, {}, UNIT_INPUT, (1, _CLASSES))


def folded(seed: int = 0) -> ModelProto:
    """`unit_model` with its norm folded into the convolution."""
    weights = _weights(seed)
    scale, shift, mean, variance = (weights.pop(name) for name in _NORM)
    factor = scale / np.sqrt(variance + np.float32(_EPSILON))
    weights["kernel"] = weights["kernel"] * factor[:, None, None, None]
    weights["kernel_bias"] = (weights["kernel_bias"] - mean) * factor + shift
    nodes = [node("Conv", ["x", "kernel", "kernel_bias"], ["conv"]), *_head("conv")]
    return _model(nodes, weights, UNIT_INPUT, (1, _CLASSES))


def chain(length: int, commuted: bool = False) -> ModelProto:
    """`length` nodes that each read the one before, and that no rule can merge."""
    steps = cycle([("Mul", "gain"), ("Add", "x"), ("Tanh",)])
    names = ["x", *(f"v{index}" for index in range(1, length)), "y"]
    nodes = []
    for before, after, (op_type, *others) in zip(names, names[1:], steps, strict=False):
        operands = [*others, before] if commuted else [before, *others]
        nodes.append(node(op_type, operands, [after]))
    return _model(nodes, {"gain": np.linspace(0.6, 0.9, 4, dtype=np.float32)}, (2, 4), (2, 4))


def many_symbols(count: int, rewritten: bool = False) -> ModelProto:
    """Inputs of `count` lengths, each with a name of its own, joined and then scaled twice."""
    inputs = {f"x{at}": [f"n{at}", 4] for at in range(count)}
    scales = {"p": np.float32(0.21)} if rewritten else {"p": np.float32(0.3), "q": np.float32(0.7)}
    names = ["joined", *(f"by_{name}" for name in scales)]
    nodes = [node("Concat", list(inputs), ["joined"], axis=0)]
    nodes += [
        node("Mul", [x, scale], [y]) for x, scale, y in zip(names, scales, names[1:], strict=False)
    ]
    nodes.append(node("Tanh", [names[-1]], ["y"]))
    return _of_inputs(nodes, scales, inputs, ["rows", 4])


def converging(length: int, rewritten: bool = False) -> ModelProto:
    """Steps towards a fixed point, so that most values are equal. Each is rewritten, inexactly."""
    constants = {"third": np.float32(1 / 3), "three": np.float32(3)}
    scaling = ("Div", "three") if rewritten else ("Mul", "third")
    steps = cycle([scaling, ("Add", "x"), ("Tanh",)])
    names = ["x", *(f"v{index}" for index in range(1, length)), "y"]
    nodes = [
        node(op_type, [before, *others], [after])
        for before, after, (op_type, *others) in zip(names, names[1:], steps, strict=False)
    ]
    return _of_inputs(nodes, constants, {"x": [2, 4]}, [2, 4])


def many_inputs(count: int, swapped: bool = False) -> ModelProto:
    """A weighted sum of `count` inputs, of which two in the middle may have changed places."""
    order = [f"x{at}" for at in range(count)]
    inputs = {name: [2, 4] for name in order}
    if swapped:
        order[count // 3], order[count // 2] = order[count // 2], order[count // 3]
    weights = {f"w{at}": np.float32(1 + at / count) for at in range(count)}
    nodes = [node("Mul", [x, f"w{at}"], [f"t{at}"]) for at, x in enumerate(order)]
    totals = ["t0", *(f"s{at}" for at in range(1, count - 1)), "y"]
    nodes += [node("Add", [totals[at - 1], f"t{at}"], [totals[at]]) for at in range(1, count)]
    return _of_inputs(nodes, weights, inputs, [2, 4])


def _head(features: str) -> list[NodeProto]:
    return [
        node("Relu", [features], ["active"]),
        node("Flatten", ["active"], ["flat"]),
        node("Gemm", ["flat", "matrix", "matrix_bias"], ["logits"], transB=1),
        node("Softmax", ["logits"], ["y"]),
    ]


def _weights(seed: int) -> dict[str, Array]:
    rng = np.random.default_rng(seed)
    weights = {
        "kernel": rng.normal(0, 0.2, (_CHANNELS, 3, 3, 3)),
        "kernel_bias": rng.normal(0, 0.1, _CHANNELS),
        "scale": rng.uniform(0.5, 1.5, _CHANNELS),
        "shift": rng.normal(0, 0.1, _CHANNELS),
        "mean": rng.normal(0, 0.1, _CHANNELS),
        "variance": rng.uniform(0.5, 1.5, _CHANNELS),
        "matrix": rng.normal(0, 0.05, (_CLASSES, _FEATURES)),
        "matrix_bias": rng.normal(0, 0.1, _CLASSES),
    }
    return {name: array.astype(np.float32) for name, array in weights.items()}


def _model(
    nodes: Sequence[NodeProto], weights: Mapping[str, Array], x: Sequence[int], y: Sequence[int]
) -> ModelProto:
    return _of_inputs(nodes, weights, {"x": x}, y)


def _of_inputs(
    nodes: Sequence[NodeProto],
    weights: Mapping[str, Any],
    inputs: Mapping[str, Sequence[int | str]],
    y: Sequence[int | str],
) -> ModelProto:
    graph = helper.make_graph(
        nodes,
        "main",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, x) for name, x in inputs.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, y)],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
