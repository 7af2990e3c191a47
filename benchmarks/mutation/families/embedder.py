"""Lookups in a table with as many rows as a real vocabulary."""

import math

import numpy as np

from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph

VOCABULARIES = (1000, 8192, 30_522, 50_257)


def embedder(g: Graph) -> None:
    rows, width = g.pick(VOCABULARIES), g.pick((8, 12, 16))
    tokens = [layers.batch_dim(g), "sequence" if g.chance() else g.between(3, 16)]
    ids = g.input("input_ids", tokens, np.int64, within=(0, rows))
    x = g.op("Gather", g.weights(rows, width), ids)
    if g.chance():
        x = g.op("Mul", x, math.sqrt(width))
    x = layers.activation(g, layers.linear(g, x, width))
    if g.chance():
        x = layers.norm(g, x)
    if g.chance(0.3):
        x = g.op("ReduceMean", x, [1], keepdims=0)
    g.output(layers.linear(g, x, g.between(3, 8)))
