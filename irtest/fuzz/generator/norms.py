"""Motifs of reductions and normalisations."""

from __future__ import annotations

import numpy as np

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.algebra import square
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import operand, rank_of, shape_of, some_axes, weights
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom, dims

REDUCTIONS = ("reduce_sum", "reduce_sum", "reduce_mean", "reduce_mean", "reduce_max", "reduce_min")


def some_epsilon(g: GraphBuilder) -> float:
    return float(np.float32(g.one(*draws.EPSILONS)))


def batch_normalised(g: GraphBuilder, x: Atom) -> Atom:
    channels = shape_of(x)[1:2]
    g.require(channels and isinstance(channels[0], int))
    scale, bias, mean = (weights(g, x, channels) for _ in range(3))
    variance = weights(g, x, channels, positive=True).data
    variance = variance / 100 if g.chance(0.2) else variance
    return g.op.batch_norm(x, scale, bias, mean, variance, epsilon=some_epsilon(g))


def _affine(g: GraphBuilder, x: Atom) -> Atom:
    last = shape_of(x)[-1:]
    if g.chance(0.3):
        return x
    x = draws.commuted(g, "multiply", x, weights(g, x, last))
    return draws.commuted(g, "add", x, weights(g, x, last)) if g.chance(0.7) else x


def _over_root(g: GraphBuilder, x: Atom, power: Atom) -> Atom:
    if g.chance(0.1):
        return g.op.divide(x, g.op.add(g.op.sqrt(power), some_epsilon(g)))
    root = g.op.sqrt(g.op.add(power, some_epsilon(g)))
    return g.op.divide(x, root) if g.chance(0.8) else g.op.multiply(x, g.op.reciprocal(root))


@motif("layer", weight=3)
@motif("rms", "variance", weight=1)
def spelled_norm(g: GraphBuilder, form: str) -> Made:
    x = operand(g, ranks=(2, 2, 3), fixed=[-1], least=2)
    axes = [g.one(-1, -1, rank_of(x) - 1)] if g.chance(0.75) else some_axes(g, x)
    if form != "rms":
        x = g.op.subtract(x, g.op.reduce_mean(x, axes, keepdims=True))
    power = g.op.reduce_mean(square(g, x), axes, keepdims=form != "variance" or g.chance(0.5))
    return power if form == "variance" else _affine(g, _over_root(g, x, power))


@motif("layer", "batch", weight=2)
@motif("instance", weight=0.7)
def norm(g: GraphBuilder, form: str) -> Made:
    x = operand(g, ranks=(3, 4) if form == "instance" else (2, 2, 3, 4), fixed=[1, 2, 3], least=2)
    if g.chance(0.35):
        x = (
            g.op.add(x, draws.sibling(g, x))
            if g.chance(0.6)
            else g.op.multiply(x, draws.tempting(g, x))
        )
    if form == "batch":
        y = batch_normalised(g, x)
        return g.one(batch_normalised, draws.activation, _affine)(g, y) if g.chance(0.5) else y
    if form == "instance":
        vectors = (weights(g, x, shape_of(x)[1:2]) for _ in range(2))
        return g.call("InstanceNormalization", x, *vectors, epsilon=some_epsilon(g))
    axis = -1 if g.chance(0.7) else g.rng.randrange(1, rank_of(x))
    scale, bias = (weights(g, x, shape_of(x)[axis:]) for _ in range(2))
    shift = bias if g.chance(0.7) else None
    y = g.call("LayerNormalization", x, scale, shift, axis=axis, epsilon=some_epsilon(g))
    return _affine(g, y) if g.chance(0.2) else y


@motif("op", "spelled", weight=1)
def unit_length(g: GraphBuilder, form: str) -> Made:
    x = operand(g, ranks=(1, 2, 2, 3))
    axis = draws.usually_last(g, x)
    if form == "op":
        return g.call("LpNormalization", x, axis=axis, p=g.one(2, 2, 2, 1))
    if g.chance(0.5):
        length: Atom = g.call("ReduceL2", x, [axis], keepdims=True)
    else:
        length = g.op.sqrt(g.op.reduce_sum(square(g, x), [axis], keepdims=True))
    guard = g.one("maximum", "maximum", "add", "")
    return g.op.divide(x, g.call(guard, length, some_epsilon(g)) if guard else length)


@motif("twice", weight=2)
@motif("restored", "scaled", "siblings", weight=1)
def reductions(g: GraphBuilder, form: str) -> Made:
    x = operand(g, "fi", (2, 2, 3, 3, 4))
    op, axes, keepdims = g.one(*REDUCTIONS), some_axes(g, x), g.chance(0.5)
    if form == "scaled" and g.chance(0.6):
        x = draws.commuted(g, g.one("multiply", "add"), x, draws.tempting(g, x))
        return g.call(op, x, axes, keepdims=keepdims)
    y = g.call(op, x, axes, keepdims=keepdims and form != "restored")
    if form == "siblings":
        return [y, g.call(g.one(*REDUCTIONS), x, axes, keepdims=keepdims)]
    if form == "restored":
        back = axes if g.chance(0.6) else [g.rng.randint(0, rank_of(y))]
        return g.op.unsqueeze(y, back)
    if form == "scaled":
        count = dims.product(shape_of(x)[axis] for axis in axes)
        return g.op.divide(y, count + g.one(0, 0, 1) if isinstance(count, int) else 2)
    second = op if g.chance(0.75) else g.one(*REDUCTIONS)
    return g.call(second, y, some_axes(g, y), keepdims=g.chance(0.5))


@motif(weight=1)
def long_reduction(g: GraphBuilder) -> Made:
    """More terms than a pass's short path takes."""
    x = g.input("float32", g.one([70], [300], [2, 1100], [4100], [12_000]), 1.0)
    if g.chance(0.2):
        x = g.op.multiply(g.input("float32", [200, 1], 1.0), g.input("float32", [1, 100], 1.0))
    axes = list(range(rank_of(x))) if g.chance(0.8) else [-1]
    op = g.one("reduce_mean", "reduce_mean", *REDUCTIONS[:5])
    return g.call(op, x, axes, keepdims=g.chance(0.5))
