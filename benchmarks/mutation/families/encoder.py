"""Wide layers behind norms, whose values can go far beyond those that random inputs give."""

from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph


def encoder(g: Graph) -> None:
    """Takes one input `x`, and treats each of its rows alone."""
    width = g.pick((48, 64, 96, 128))
    x = g.input("x", ["batch", width])
    for _ in range(g.between(1, 2)):
        hidden = layers.activation(g, layers.linear(g, x, width))
        x = layers.norm(g, g.op("Add", x, layers.linear(g, hidden, width)))
    y = layers.linear(g, x, g.between(4, 16))
    if g.chance():
        # The score has a deviation near 1, so that random inputs hardly ever open the gate.
        score = g.op("MatMul", x, g.weights(width, 1, scale=width**-0.5))
        gate = g.op("Greater", score, g.pick((4.5, 5.0, 6.0)))
        y = g.op("Where", gate, layers.linear(g, x, g.size(y)), y)
    g.output(y)
