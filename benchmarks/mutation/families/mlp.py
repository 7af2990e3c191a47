"""Multilayer perceptrons with norms, gates and residual connections."""

from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph


def mlp(g: Graph) -> None:
    rows = [layers.batch_dim(g), *([g.between(2, 5)] if g.chance(0.25) else [])]
    x = g.input("x", [*rows, g.between(4, 24)])
    for _ in range(g.between(1, 4)):
        x = _block(g, x)
    layers.classifier(g, x)


def _block(g: Graph, x: str) -> str:
    width = g.size(x) if g.chance() else g.between(4, 24)
    low_rank = layers.linear(g, x, g.between(3, 6)) if g.chance(0.2) else x
    y = layers.linear(g, low_rank, width)
    if g.chance(0.2):
        y = layers.rescaled(g, y)
    if g.rank(y) == 2 and g.chance(0.2):
        y = layers.batch_norm(g, y)
    y = layers.activation(g, y)
    if g.chance(0.2):
        y = g.op("Mul", y, layers.linear(g, x, width))
    elif g.chance(0.15):
        y = layers.rescaled(g, y)
    if width == g.size(x) and g.chance(0.7):
        y = g.op("Add", x, y)
    return layers.norm(g, y) if g.chance(0.35) else y
