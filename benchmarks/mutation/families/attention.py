"""One transformer block, with embeddings and padding or causal masks."""

import math

import numpy as np
from onnx import TensorProto

from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Dim, Graph

MAX_POSITIONS = 16


def attention(g: Graph) -> None:
    heads, head_width = g.between(1, 3), g.between(3, 6)
    tokens = [layers.batch_dim(g), "sequence" if g.chance() else g.between(3, 7)]
    width = heads * head_width
    x = _embedding(g, tokens, width) if g.chance() else g.input("x", [*tokens, width])

    def project(perm: list[int]) -> str:
        split = g.op("Reshape", layers.linear(g, x, width), [0, 0, heads, head_width])
        return g.op("Transpose", split, perm=perm)

    scores = g.op("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1]))
    scores = _masked(g, g.op("Div", scores, math.sqrt(head_width)), tokens)
    mixed = g.op("MatMul", g.op("Softmax", scores, axis=-1), project([0, 2, 1, 3]))
    merged = g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])
    y = g.op("Add", x, layers.linear(g, merged, width))
    if g.chance(0.6):
        y = layers.norm(g, y)
    if g.chance(0.3):
        y = layers.linear(g, layers.activation(g, layers.linear(g, y, 2 * width)), width)
    g.output(g.op("ReduceMean", y, [1], keepdims=0) if g.chance(0.25) else y)


def _embedding(g: Graph, tokens: list[Dim], width: int) -> str:
    vocabulary = g.pick((11, 50, 300))
    ids = g.input("input_ids", tokens, np.int64, within=(0, vocabulary))
    words = g.op("Gather", g.weights(vocabulary, width, scale=1.0), ids)
    if g.chance():
        return words
    length = g.op("Shape", ids, start=1)
    positions = g.op("Slice", g.weights(MAX_POSITIONS, width), [0], length, [0])
    return g.op("Add", words, positions)


def _masked(g: Graph, scores: str, tokens: list[Dim]) -> str:
    match g.pick(("none", "additive", "additive", "select", "causal")):
        case "none":
            return scores
        case "additive":
            mask = g.input("attention_mask", tokens, np.int64, within=(0, 2))
            kept = g.op("Cast", g.op("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT)
            return g.op("Add", scores, g.op("Mul", g.op("Sub", 1.0, kept), -10_000.0))
        case "select":
            kept = g.op("Unsqueeze", g.input("mask", tokens, np.bool_), [1, 2])
            return g.op("Where", kept, scores, g.pick((-1e9, -math.inf)))
        case _:
            penalty = g.op("Expand", -1e9, g.op("Shape", scores, start=2))
            return g.op("Add", scores, g.op("Trilu", penalty, np.int64(1), upper=1))
