"""Layers that several families use, each in the spellings that exporters give it."""

import math

from benchmarks.mutation.graph import Dim, Graph

EPSILONS = (1e-3, 1e-5, 1e-6, 1e-12)


def batch_dim(g: Graph) -> Dim:
    return "batch" if g.chance() else g.between(1, 4)


def linear(g: Graph, x: str, width: int) -> str:
    scale = g.size(x) ** -0.5
    if g.rank(x) == 2 and g.chance(0.4):
        weight = g.weights(width, g.size(x), scale=scale)
        return g.op("Gemm", x, weight, g.weights(width), transB=1, alpha=g.pick((1.0, 1.0, 0.7)))
    product = g.op("MatMul", x, g.weights(g.size(x), width, scale=scale))
    return g.op("Add", product, g.weights(width)) if g.chance(0.7) else product


def activation(g: Graph, x: str) -> str:
    match g.pick(("relu", "relu", "plain", "plain", "sloped", "clip", "silu", "gelu", "erf")):
        case "relu":
            return g.op("Relu", x)
        case "plain":
            return g.op(g.pick(("Tanh", "Sigmoid", "Softplus", "HardSwish", "Softsign")), x)
        case "sloped":
            op_type = g.pick(("LeakyRelu", "LeakyRelu", "Elu", "HardSigmoid"))
            return g.op(op_type, x, alpha=g.pick((0.1, 0.2, 0.3)))
        case "clip":
            return g.op("Clip", x, *g.pick(((0.0, 6.0), (-1.0, 1.0), (-2.5, 4.0))))
        case "silu":
            return g.op("Mul", x, g.op("Sigmoid", x))
        case "gelu":
            return g.op("Gelu", x, approximate=g.pick(("none", "none", "tanh")))
        case _:
            return gelu_by_erf(g, x)


def gelu_by_erf(g: Graph, x: str) -> str:
    gate = g.op("Add", g.op("Erf", g.op("Div", x, math.sqrt(2))), 1.0)
    return g.op("Mul", g.op("Mul", x, 0.5), gate)


def norm(g: Graph, x: str) -> str:
    """Layer or RMS normalisation of the last axis."""
    gain, bias, epsilon = g.gains(g.size(x)), g.weights(g.size(x)), g.pick(EPSILONS)
    if g.chance():
        return g.op("LayerNormalization", x, gain, bias, axis=-1, epsilon=epsilon)
    if g.chance():
        return g.op("Mul", over_rms(g, x, [-1], epsilon), gain)
    return g.op("Add", g.op("Mul", standardised(g, x, [-1], epsilon), gain), bias)


def standardised(g: Graph, x: str, axes: list[int], epsilon: float) -> str:
    return over_rms(g, g.op("Sub", x, g.op("ReduceMean", x, axes)), axes, epsilon)


def over_rms(g: Graph, x: str, axes: list[int], epsilon: float) -> str:
    mean_square = g.op("ReduceMean", g.op("Pow", x, 2.0), axes)
    return g.op("Div", x, g.op("Sqrt", g.op("Add", mean_square, epsilon)))


def batch_norm(g: Graph, x: str) -> str:
    channels = g.size(x, 1)
    gain, variance = g.gains(channels), g.gains(channels)
    bias, mean = g.weights(channels), g.weights(channels)
    return g.op("BatchNormalization", x, gain, bias, mean, variance, epsilon=g.pick((1e-3, 1e-5)))


def rescaled(g: Graph, x: str) -> str:
    return g.op(g.pick(("Mul", "Div")), x, g.pick((0.3, 0.5, 1.7, 3.0)))


def classifier(g: Graph, x: str) -> None:
    """End the graph with scores for a few classes, and sometimes with the best of them."""
    logits = linear(g, x, g.between(3, 8))
    match g.pick(("logits", "logits", "softmax", "softmax", "argmax", "topk")):
        case "logits":
            g.output(logits)
        case "softmax":
            g.output(g.op(g.pick(("Softmax", "LogSoftmax")), logits, axis=-1))
        case "argmax":
            g.output(g.op("ArgMax", logits, axis=-1, keepdims=0))
            g.output(g.op("ReduceMax", logits, [-1], keepdims=0))
        case _:
            for result in g.multi_op("TopK", 2, logits, [2], axis=-1):
                g.output(result)
