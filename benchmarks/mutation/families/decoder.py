"""Causal attention over any length, with positions and masks that matter only on long inputs."""

import math

import numpy as np
from onnx import TensorProto

from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph, Hint

WINDOWS = (16, 50, 128, 256, 512, 1000, 2048, 4096)
BLOCKS = (16, 32, 64, 128, 384, 1024)
TABLE_LENGTHS = (128, 512, 1024, 2048, 4096)


def decoder(g: Graph) -> None:
    width = g.pick((8, 12, 16))
    x = g.input("x", [g.pick((1, "batch")), "sequence", width])
    length = g.op("Gather", g.op("Shape", x), np.int64(1))
    positions = g.op("Range", np.int64(0), length, np.int64(1))
    mask, span = g.pick((("causal", 0), ("window", g.pick(WINDOWS)), ("block", g.pick(BLOCKS))))
    x = _with_positions(g, x, positions, span)
    keys = g.op("Transpose", layers.linear(g, x, width), perm=[0, 2, 1])
    scores = g.op("Div", g.op("MatMul", layers.linear(g, x, width), keys), math.sqrt(width))
    masked = g.op("Where", _visible(g, positions, mask, span), scores, -math.inf)
    mixed = g.op("MatMul", g.op("Softmax", masked, axis=-1), layers.linear(g, x, width))
    g.output(g.op("Add", x, mixed))
    g.hints.append(past(span))


def past(length: int) -> Hint:
    """An input with a few tokens more than `length`."""
    return Hint(sizes={"sequence": length + 8})


def _with_positions(g: Graph, x: str, positions: str, span: int) -> str:
    width = g.size(x)
    match g.pick(("none", "gathered", "sliced", "sinusoid")):
        case "none":
            return x
        case "sinusoid":
            counted = g.op("Unsqueeze", g.op("Cast", positions, to=TensorProto.FLOAT), [1])
            # Powers of two give exact angles, whose rounding would else hide one key in thousands.
            frequencies = 2.0 ** -np.linspace(0, 13, width // 2).round()
            angles = g.op("Mul", counted, g.like(x, frequencies))
            return g.op("Add", x, g.op("Concat", g.op("Sin", angles), g.op("Cos", angles), axis=1))
        case lookup:
            table = g.weights(max(g.pick(TABLE_LENGTHS), 2 * span), width)
            if lookup == "gathered":
                return g.op("Add", x, g.op("Gather", table, positions))
            return g.op("Add", x, g.op("Slice", table, [0], g.op("Shape", x, start=1, end=2), [0]))


def _visible(g: Graph, positions: str, mask: str, span: int) -> str:
    """Which keys each query attends to."""
    queries, keys = g.op("Unsqueeze", positions, [1]), g.op("Unsqueeze", positions, [0])
    causal = g.op("GreaterOrEqual", queries, keys)
    if mask == "window":
        return g.op("And", causal, g.op("Less", g.op("Sub", queries, keys), np.int64(span)))
    if mask == "block":
        blocks = g.op("Div", positions, np.int64(span))
        return g.op("And", causal, g.op("Equal", g.op("Unsqueeze", blocks, [1]), blocks))
    return causal
