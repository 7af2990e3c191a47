"""ONNX ops that are several of ours, each on its own. They have no record to be drawn from."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import constant, operand, rank_of, shape_of, weights
from irtest.fuzz.generator.from_registry import within
from irtest.fuzz.generator.norms import some_epsilon
from irtest.fuzz.generator.slices import indices
from irtest.fuzz.generator.steps import Made, motif
from irtest.fuzz.generator.windows import image
from irtest.ir import Atom, symbol
from irtest.ir.op import Interval

_WEIGHT = 0.4

_ACTIVATIONS: dict[str, dict[str, tuple[float, ...]]] = {
    "Celu": {"alpha": (1.0, 0.5, 2.0)},
    "HardSigmoid": {"alpha": (0.2, 1 / 6, 0.5), "beta": (0.5, 0.5, 0.25)},
    "HardSwish": {},
    "Mish": {},
    "Selu": {"alpha": (1.6732632, 1.6732632, 2.0), "gamma": (1.050701, 1.050701, 1.0, 3.0)},
    "Shrink": {"lambd": (0.5, 1.0), "bias": (0.0, 0.5, 1.0)},
    "Softsign": {},
    "ThresholdedRelu": {"alpha": (1.0, 0.5, 0.0)},
}


def _at_times_activated(g: GraphBuilder, x: Atom) -> Atom:
    return draws.activation(g, x) if g.chance(0.3) else x


@motif(*_ACTIVATIONS, "PRelu", weight=_WEIGHT)
def named_activation(g: GraphBuilder, name: str) -> Made:
    if name == "PRelu":
        x = operand(g, ranks=(2, 3, 4), fixed=[1], least=2)
        column = [shape_of(x)[1]] + [1] * (rank_of(x) - 2)
        return g.call(name, x, weights(g, x, g.one(column, draws.narrower_shape(g, x))))
    x = _at_times_activated(g, operand(g))
    attrs: dict[str, Any] = {key: g.one(*choices) for key, choices in _ACTIVATIONS[name].items()}
    y = g.call(name, x, **attrs)
    return g.call(name, y, **attrs) if g.chance(0.25) else y


@motif("Sum", "Mean", "Max", "Min", weight=_WEIGHT)
def variadic(g: GraphBuilder, name: str) -> Made:
    x = operand(g)
    for _ in range(g.one(1, 1, 2)):
        others = (draws.partner(g, x) for _ in range(g.one(0, 1, 2, 2, 3)))
        x = g.call(name, x, *others)
    return x


@motif("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp", weight=_WEIGHT)
def compound_reduction(g: GraphBuilder, name: str) -> Made:
    x = _at_times_activated(g, operand(g, ranks=(2, 2, 3, 3, 4)))
    x = within(g, x, Interval(0, nonzero=True)) if name == "ReduceLogSum" else x
    return g.call(name, x, draws.some_axes(g, x), keepdims=g.chance(0.5))


@motif("GlobalAveragePool", "GlobalMaxPool", weight=_WEIGHT)
def global_pool(g: GraphBuilder, name: str) -> Made:
    pooled = g.call(name, _at_times_activated(g, image(g)))
    return g.call("Flatten", pooled, axis=1) if g.chance(0.4) else _at_times_activated(g, pooled)


@motif("RMSNormalization", "GroupNormalization", weight=_WEIGHT)
def named_norm(g: GraphBuilder, name: str) -> Made:
    if name == "RMSNormalization":
        x, axis = operand(g, ranks=(2, 3), fixed=[1, 2], least=2), g.one(-1, -1, 1)
        scale = weights(g, x, shape_of(x)[axis:])
        return g.call(name, x, scale, axis=axis, epsilon=some_epsilon(g))
    x = image(g)
    channels = shape_of(x)[1]
    groups = g.one(*(count for count in range(1, channels + 1) if channels % count == 0))
    vectors = (weights(g, x, [channels]) for _ in range(2))
    return g.call(name, x, *vectors, num_groups=groups, epsilon=some_epsilon(g))


@motif("DepthToSpace", "SpaceToDepth", weight=_WEIGHT)
def pixel_shuffle(g: GraphBuilder, name: str) -> Made:
    shuffle = partial(g.call, "DepthToSpace", blocksize=2, mode=g.one("DCR", "CRD"))
    batch = symbol("n") if g.chance(0.5) else 1
    if name == "DepthToSpace":
        return shuffle(g.input("float32", [batch, g.one(4, 8, 8, 12), 2, g.one(2, 3)]))
    y = g.call(name, g.input("float32", [batch, g.one(1, 2), 4, g.one(2, 4)]), blocksize=2)
    return shuffle(y) if g.chance(0.4) else y


@motif(weight=2 * _WEIGHT)
def triangle(g: GraphBuilder) -> Made:
    x = operand(g, ranks=(2, 2, 3), fixed=[-2, -1], least=2)
    for _ in range(g.one(1, 1, 2)):
        diagonal = g.one(None, *map(np.int64, (0, 1, 1, -1, -1)))
        x = g.call("Trilu", x, diagonal, upper=g.one(0, 1))
    return x


@motif("Hardmax", "OneHot", weight=_WEIGHT)
def marked(g: GraphBuilder, name: str) -> Made:
    if name == "Hardmax":
        x = _at_times_activated(g, operand(g, fixed=draws.ALL, least=2))
        return g.call(name, x, axis=draws.usually_last(g, x))
    depth, values = g.one(3, 4), constant("float32", g.one((0, 1), (0, 1), (-1, 2)))
    places = indices(g, depth, g.one([2], [3], [2, 3]), 0.8)
    return g.call(name, places, np.int64(depth), values, axis=g.one(-1, -1, 0))
