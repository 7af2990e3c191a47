"""Motifs of activations, clamps and softmaxes, as single ops and spelled out."""

from __future__ import annotations

import math

import numpy as np

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import commuted, constant, operand, tempting, usually_last
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom
from irtest.ir.dtypes import float_format

_BOUNDS = (-6.0, -2.0, -1.0, -0.5, 0.0, 0.0, 0.5, 1.0, 2.0, 6.0)
_SLOPES = (0.01, 0.1, 0.2, 1.25, 1.5, 2.0, 3.0, -0.5, 0.0, 1.0)
_COMMON = (
    *("relu", "relu", "relu", "negative", "negative", "absolute", "absolute", "sigmoid", "tanh"),
    *("leaky_relu", "clip", "exp", "floor", "ceil", "sign", "softmax", "elu"),
)


def about(g: GraphBuilder, number: float) -> float:
    """A constant of a formula, or now and then a near miss."""
    return number if g.chance(0.85) else number * g.one(1.01, 0.9, 2.0)


def clamp(name: str, g: GraphBuilder, x: Atom) -> Atom:
    low, high = sorted(g.rng.sample(_BOUNDS, 2))
    if name == "relu":
        return g.op.relu(x)
    if name == "leaky_relu":
        return g.op.leaky_relu(x, alpha=float(np.float32(g.one(*_SLOPES))))
    if name != "clip":
        return commuted(g, name, x, tempting(g, x, _BOUNDS), 0.2)
    if g.chance(0.15):
        bound = constant(x, g.one(low, high))
        return g.call("Clip", x, *g.one((bound, None), (None, bound)))
    return g.op.clip(x, low, high)


@motif("relu,clip", weight=2)
@motif("clip,clip", "clip,relu", "any", weight=1)
@motif("maximum,minimum", "minimum,maximum", weight=0.7)
def clamps(g: GraphBuilder, chain: str) -> Made:
    x, names = operand(g), chain.split(",")
    if chain == "any":
        names = g.rng.choices(["relu", "leaky_relu", "clip", "maximum", "minimum"], k=2)
    for name in names:
        x = clamp(name, g, x)
    return x


@motif(weight=5)
def unary_chain(g: GraphBuilder) -> Made:
    """The commonest functions of one operand, often one after itself."""
    x, name = operand(g), g.one(*_COMMON)
    for _ in range(g.one(2, 3, 3, 4)):
        if name == "softmax":
            x = g.op.softmax(x, axis=usually_last(g, x))
        else:
            x = clamp(name, g, x) if name in ("clip", "leaky_relu") else g.call(name, x)
        name = name if g.chance(0.3) else g.one(*_COMMON)
    return x


@motif("maximum", weight=3)
@motif("where", weight=1)
def rectifier(g: GraphBuilder, form: str) -> Made:
    x = operand(g)
    slope = tempting(g, x, _SLOPES, () if g.chance(0.8) else None)
    is_plain = g.chance(0.08 if form == "maximum" else 0.35)
    other = constant(x, 0) if is_plain else commuted(g, "multiply", x, slope)
    if form == "maximum":
        return commuted(g, "maximum" if g.chance(0.85) else "minimum", x, other)
    edge = g.one(0, 0, 0, 0.5)
    if g.chance(0.5):
        return g.op.where(g.call(g.one("greater", "greater_equal"), x, edge), x, other)
    return g.op.where(g.call(g.one("less", "less_equal"), x, edge), other, x)


@motif("erf", "tanh", "op", weight=0.7)
def gaussian_unit(g: GraphBuilder, form: str) -> Made:
    x = operand(g)
    x = g.op.add(x, draws.weights(g, x, draws.narrower_shape(g, x))) if g.chance(0.3) else x
    if form == "op":
        return g.op.gelu(x, tanh=g.chance(0.4))
    if form == "tanh":
        cube = g.op.power(x, 3) if g.chance(0.6) else g.op.multiply(g.op.multiply(x, x), x)
        inner = g.op.add(x, commuted(g, "multiply", cube, about(g, 0.044715)))
        curve = g.op.tanh(commuted(g, "multiply", inner, about(g, math.sqrt(2 / math.pi))))
    elif g.chance(0.7):
        curve = g.op.erf(g.op.divide(x, about(g, math.sqrt(2))))
    else:
        curve = g.op.erf(g.op.multiply(x, about(g, math.sqrt(0.5))))
    gate, half = commuted(g, "add", curve, about(g, 1.0)), about(g, 0.5)
    p, q, r = g.one((x, gate, half), (x, gate, half), (x, half, gate), (gate, half, x))
    return commuted(g, "multiply", g.op.multiply(p, q), r)


@motif("hard", weight=1.4)
@motif("swish", "softplus", "exponential", weight=0.8)
def smooth(g: GraphBuilder, form: str) -> Made:
    x = operand(g)
    gated = x if g.chance(0.8) else draws.sibling(g, x)
    if form == "swish":
        inner = x if g.chance(0.6) else g.op.multiply(x, g.one(1.702, 2.0, 1.0))
        gate = g.op.sigmoid(inner) if g.chance(0.8) else g.op.tanh(g.op.softplus(inner))
        return commuted(g, "multiply", gated, gate)
    if form == "hard":
        if g.chance(0.5):
            gate = g.call("HardSigmoid", x, alpha=g.one(1 / 6, 0.2), beta=about(g, 0.5))
            return commuted(g, "multiply", gated, gate)
        gate = g.op.clip(g.op.add(x, about(g, 3.0)), 0, about(g, 6.0))
        return g.op.divide(g.op.multiply(gated, gate) if g.chance(0.7) else gate, about(g, 6.0))
    if form == "softplus":
        if g.chance(0.5):
            return g.op.softplus(x)
        return g.op.log(commuted(g, "add", g.op.exp(x), about(g, 1.0)))
    if g.chance(0.4):
        return g.op.reciprocal(commuted(g, "add", g.op.exp(g.op.negative(x)), about(g, 1.0)))
    if g.chance(0.3):
        return g.op.multiply(g.op.exp(x), g.op.exp(draws.sibling(g, x)))
    tail = g.op.subtract(g.op.exp(x), 1)
    return g.op.where(g.op.greater(x, 0), x, g.op.multiply(tail, g.one(1.0, 0.5)))


def masked(g: GraphBuilder, scores: Atom) -> Atom:
    """Scores of which an input hides some, behind one of the numbers that models use for that."""
    shape, lowest = draws.shape_of(scores), -float_format(draws.dtype_of(scores)).largest
    keep = g.input("bool", g.one(shape, shape, shape[-1:]), True, "keep")
    fill = constant(scores, max(lowest, g.one(lowest, lowest, -3e38, -1e9, -1e4)))
    fill = constant(scores, -np.inf) if g.chance(0.12) else fill
    if g.chance(0.5):
        return g.op.where(keep, scores, fill)
    return g.op.add(scores, g.op.where(keep, constant(scores, 0), fill))


@motif("masked", weight=2.5)
@motif("log", weight=1.5)
@motif("spelled", "flattened", "shifted", weight=1)
def softmaxes(g: GraphBuilder, form: str) -> Made:
    x = operand(g, ranks=(3, 3, 4) if form == "flattened" else (1, 2, 2, 3))
    axis = usually_last(g, x)
    if form == "masked":
        return g.op.softmax(masked(g, x), axis=axis)
    if form == "shifted":
        op = g.one("add", "subtract", "multiply")
        return g.op.softmax(g.call(op, x, draws.partner(g, x)), axis=axis)
    if form == "flattened":
        rows = g.op.softmax(g.call("Flatten", x, axis=g.one(1, 1, 1, 2)), axis=g.one(1, 1, -1))
        is_static = all(isinstance(size, int) for size in draws.shape_of(x))
        return g.op.reshape(
            rows, draws.shape_of(x) if is_static and g.chance(0.5) else g.op.shape_of(x)
        )
    if form == "log":
        if g.chance(0.6):
            return g.op.log_softmax(x, axis=axis)
        return g.op.log(g.op.softmax(x, axis=axis))
    if g.chance(0.7):
        x = g.op.subtract(x, g.op.reduce_max(x, [axis], keepdims=True))
    grown = g.op.exp(x)
    total = g.op.reduce_sum(grown, [axis if g.chance(0.8) else usually_last(g, x)], keepdims=True)
    return g.op.divide(grown, total) if g.chance(0.7) else g.op.subtract(x, g.op.log(total))


@motif("position", weight=3)
@motif("extreme", weight=1.5)
def ranked(g: GraphBuilder, form: str) -> Made:
    """A ranking of what a function gave. Only a strictly rising one can be left out or moved."""
    x = operand(g, fixed=[-1], least=2)
    name = g.one("relu", "relu", "relu", "scale", "softmax", "activation", "other")
    if name == "scale":
        x = g.op.multiply(x, tempting(g, x, draws.FACTORS))
    elif name == "softmax":
        x = g.call(g.one("softmax", "log_softmax"), x, axis=usually_last(g, x))
    elif name == "activation":
        x = draws.activation(g, x)
    else:
        x = g.call(g.one("absolute", "floor", "exp", "negative") if name == "other" else name, x)
    axis, keepdims = usually_last(g, x), g.chance(0.5)
    if form == "position":
        op = g.one("argmax", "argmax", "argmax", "argmin")
        return g.call(op, x, axis=axis, keepdims=keepdims, last=g.chance(0.2))
    if g.chance(0.4):
        return g.items(g.op.top_k(x, [g.one(1, 2)], axis=-1, largest=g.chance(0.5)))
    return g.call(g.one("reduce_max", "reduce_min"), x, [axis], keepdims=keepdims)


@motif(weight=1)
def ties(g: GraphBuilder) -> Made:
    """The first and the last place of an extreme."""
    x, op = operand(g, "fi", fixed=[-1], least=2), g.one("argmax", "argmax", "argmin")
    axis, keepdims = usually_last(g, x), g.chance(0.5)
    places = [g.call(op, x, axis=axis, keepdims=keepdims, last=last) for last in (False, True)]
    return g.op.subtract(*places) if g.chance(0.5) else places
