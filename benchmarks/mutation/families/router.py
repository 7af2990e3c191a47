"""A choice between two paths, by a condition that few inputs meet."""

import numpy as np

from benchmarks.mutation import branches
from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph, Hint


def router(g: Graph) -> None:
    x = g.input("x", ["batch", g.between(8, 24)])
    hidden = layers.activation(g, layers.linear(g, x, g.between(8, 24)))
    rare = g.pick((_by_length, _by_counter, _by_count_of_ones, _by_sum))(g, x)
    width = g.between(4, 12)

    def path(inner: Graph, value: str) -> str:
        return layers.linear(inner, layers.activation(inner, layers.linear(inner, value, 8)), width)

    if g.chance(0.6):
        chosen = branches.choose(g, rare, hidden, path)
    else:
        chosen = g.op("Where", rare, path(g, hidden), path(g, hidden))
    g.output(layers.linear(g, chosen, g.between(3, 8)))


# Each condition leaves hints that meet it, at the very boundary if it is on integers.


def _by_length(g: Graph, x: str) -> str:
    limit = g.pick((24, 100, 512, 2000))
    g.hints.append(Hint(sizes={"batch": limit}))
    return g.op("GreaterOrEqual", g.op("Shape", x, end=1), [limit])


def _by_counter(g: Graph, x: str) -> str:
    limit = g.between(500, 60_000)
    g.hints.append(Hint(values={"step": limit}))
    step = g.input("step", [1], np.int64)
    return g.op(g.pick(("GreaterOrEqual", "Equal")), step, [limit])


def _by_count_of_ones(g: Graph, x: str) -> str:
    length = g.pick((32, 64, 128))
    limit = g.between(3 * length // 4, length - 1)
    g.hints.append(Hint(values={"mask": np.arange(length) < limit}))
    mask = g.input("mask", [length], np.int64, within=(0, 2))
    return g.op("GreaterOrEqual", g.op("ReduceSum", mask), [limit])


def _by_sum(g: Graph, x: str) -> str:
    level = g.pick((1.5, 2.5))
    g.hints.append(Hint(values={x: level + 0.5}))
    sums = g.op("ReduceSum", g.op("Tanh", g.op("Div", x, 4.0)), [1])
    limit = g.size(x) * float(np.tanh(level / 4))
    return g.op("Greater", g.op("ReduceMax", sums, [0], keepdims=0), limit)
