"""Motifs of transposes, reshapes, broadcasts and shapes that are computed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import dtype_of, operand, rank_of, shape_of, some_axis
from irtest.fuzz.generator.norms import REDUCTIONS
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom, dims, symbol

FORMS = ("reshape", "flatten", "squeeze", "unsqueeze", "transpose")


@motif(weight=3)
def transposes(g: GraphBuilder) -> Made:
    x = operand(g, "fi", (2, 3, 3, 3, 3, 4))
    if g.chance(0.4):
        x = g.input(dtype_of(x), [g.one(2, 3)] * g.one(3, 3, 4))
    for _ in range(g.one(2, 2, 2, 3)):
        x = g.op.transpose(x, perm=draws.permutation(g, rank_of(x)))
    return x


def _along_axes(g: GraphBuilder, x: Atom) -> Atom:
    """An op that a layout op can pass only if its axes or its other operands are changed too."""
    form = g.one("binary", "binary", "activation", "reduce", "softmax", "concat", "pad", "slice")
    if form == "binary":
        return draws.commuted(g, g.one("add", "multiply", "subtract"), x, draws.partner(g, x))
    if form == "reduce":
        return g.call(g.one(*REDUCTIONS), x, draws.some_axes(g, x), keepdims=g.chance(0.5))
    if form == "softmax":
        return g.op.softmax(x, axis=some_axis(g, x))
    if form == "concat":
        return g.op.concat(x, draws.sibling(g, x), axis=some_axis(g, x))
    if form == "pad" and rank_of(x):
        return g.op.pad(x, *(g.rng.choices((0, 1), k=rank_of(x)) for _ in range(2)), 0)
    if form == "slice":
        return g.op.slice(x, [0], [g.one(1, 2)], [some_axis(g, x)], [1])
    return draws.activation(g, x)


@motif("op", weight=3)
@motif("both", weight=1)
def transposed(g: GraphBuilder, form: str) -> Made:
    x = operand(g, ranks=(2, 3, 3, 4))
    perm = draws.permutation(g, rank_of(x))
    y = g.op.transpose(x, perm=perm)
    if form == "both":
        other = perm if g.chance(0.5) else draws.permutation(g, len(perm))
        sides = y, g.op.transpose(draws.sibling(g, x), perm=other)
        y = g.op.concat(*sides, axis=some_axis(g, y)) if g.chance(0.3) else g.op.subtract(*sides)
    else:
        y = _along_axes(g, y)
    if rank_of(y) == len(perm) and g.chance(0.5):
        back = tuple(np.argsort(perm).tolist())
        return g.op.transpose(y, perm=g.one(back, back, perm))
    return y


def _regrouped(g: GraphBuilder, shape: list[Any]) -> list[Any]:
    """Other sizes with the same product. Some of the first ones stay."""
    kept = min(g.one(0, 0, 1, 1, 2), max(len(shape) - 1, 0))
    rest = math.prod(size for size in shape[kept:] if isinstance(size, int))
    sizes = [size for size in shape[kept:] if not isinstance(size, int)]
    for _ in range(g.one(0, 1, 1, 2)):
        factor = g.one(*[n for n in range(2, 7) if rest % n == 0] * 3, 1)
        sizes.append(factor)
        rest //= factor
    return [*shape[:kept], *sizes, rest]


def _reshaped(g: GraphBuilder, x: Atom) -> Atom:
    """A reshape whose target says 0 for a size that stays, and -1 for one that follows."""
    shape = shape_of(x)
    g.require(None not in shape)
    target = list(shape) if shape and g.chance(0.1) else _regrouped(g, shape)
    for at, (old, new) in enumerate(zip(shape, target, strict=False)):
        if old == new and g.chance(0.65 if isinstance(old, int) else 0.9):
            target[at] = 0
    unknown = [at for at, size in enumerate(target) if not isinstance(size, int)]
    if unknown or g.chance(0.35):
        target[unknown[0] if unknown else g.one(-1, g.rng.randrange(len(target)))] = -1
    return g.op.reshape(x, target, zero_copies=0 in target)


def relaid(form: str, g: GraphBuilder, x: Atom) -> Atom:
    rank = rank_of(x)
    ones = [at for at, size in enumerate(shape_of(x)) if size == 1]
    if form == "squeeze" and ones:
        return g.op.squeeze(x, draws.written(g, ones if g.chance(0.5) else [g.one(*ones)], rank))
    if form in ("squeeze", "unsqueeze"):
        count = g.one(1, 1, 2)
        axes = sorted(g.rng.sample(range(rank + count), count))
        return g.op.unsqueeze(x, draws.written(g, axes, rank + count))
    if form == "flatten":
        return g.call("Flatten", x, axis=g.one(min(rank, 1), g.rng.randint(-rank, rank)))
    if form == "transpose" and rank:
        return g.op.transpose(x, perm=draws.permutation(g, rank))
    return _reshaped(g, x)


@motif("reshape,reshape", weight=3)
@motif("any,any", weight=2)
@motif("unsqueeze,squeeze", "squeeze,unsqueeze", "reshape,op,reshape", weight=0.9)
@motif("unsqueeze,unsqueeze", "squeeze,squeeze", "reshape,transpose,reshape", weight=0.6)
def reshapes(g: GraphBuilder, chain: str) -> Made:
    x = first = operand(g, "fi", (2, 2, 3, 3, 4))
    if chain.startswith("squeeze"):
        shape = [1, 1, *draws.some_shape(g, g.one(1, 2))]
        x = g.input(dtype_of(x), g.rng.sample(shape, len(shape)))
    if chain == "unsqueeze,squeeze" and g.chance(0.5):
        x = g.input(dtype_of(x), g.rng.sample([1, 2, 3], 3))
    if chain == "reshape,op,reshape" and g.chance(0.5):
        return g.op.reshape(_along_axes(g, _reshaped(g, x)), g.op.shape_of(first))
    for form in chain.split(","):
        if form == "any":
            form = g.one(*FORMS, "flatten")
        x = _along_axes(g, x) if form == "op" else relaid(form, g, x)
    return x


def repeat(op: str, g: GraphBuilder, x: Atom) -> Atom:
    if op == "tile":
        return g.op.tile(x, g.rng.choices((1, 1, 2, 3), k=rank_of(x)))
    sizes = [g.one(1, 3) if size == 1 else g.one(1, size) for size in shape_of(x)]
    return g.op.expand(x, [*g.one([], [], [1], [2]), *sizes])


@motif("expand", "tile", weight=1.2)
def repeated(g: GraphBuilder, op: str) -> Made:
    x = operand(g, "fi", (1, 2, 2, 3))
    if g.chance(0.5):
        x = g.input(dtype_of(x), [g.one(1, size) for size in shape_of(x)])
    for _ in range(g.one(1, 1, 2)):
        x = repeat(op, g, x)
    return _along_axes(g, x) if g.chance(0.5) else x


def size_along(g: GraphBuilder, x: Atom, axis: int) -> Atom:
    """The size of an axis as a vector, read in one of the ways that exporters have."""
    form = g.one("range", "gather", "scalar", "slice")
    if form == "range":
        return g.call("Shape", x, start=axis, end=axis + 1)
    shape = g.op.shape_of(x)
    if form == "slice":
        return g.op.slice(shape, [axis], [axis + 1], [0], [1])
    if form == "gather":
        return g.op.gather(shape, [axis])
    return g.op.unsqueeze(g.op.gather(shape, np.int64(axis)), [0])


def batch(g: GraphBuilder) -> Atom:
    """An input whose first size is a symbol."""
    rest = draws.some_shape(g, g.one(1, 1, 2), draws.ALL)
    return g.input(draws.some_dtype(g, "f"), [symbol("n"), *rest])


@motif("reshape", "tile", weight=1.3)
@motif("expand", "fill", "count", weight=0.7)
def computed_shape(g: GraphBuilder, form: str) -> Made:
    x = batch(g) if g.chance(0.8) else operand(g, ranks=(2, 3), fixed=[1, 2])
    rest = shape_of(x)[1:]
    if form == "fill":
        value = draws.constant(x, g.one(0.0, 0.0, 1.0, 0.5))
        filled = g.call("ConstantOfShape", g.op.shape_of(x), value=value)
        if g.chance(0.2):
            return g.op.cast(filled, dtype=g.one("int64", "bool", "float16"))
        return g.call(g.one("add", "multiply"), g.one(x, draws.weights(g, x, rest)), filled)
    size = size_along(g, x, 0)
    if form == "count":
        if g.chance(0.4):
            places = g.op.arange(np.int64(0), g.op.squeeze(size, [0]), np.int64(1))
            return g.op.cast(places, dtype=dtype_of(x))
        return g.op.divide(g.op.reduce_sum(x, [0]), g.op.cast(size, dtype=dtype_of(x)))
    if form == "reshape":
        parts: list[Any] = [[size] for size in _regrouped(g, rest)]
        parts[-1] = [-1] if (copies := g.chance(0.5)) and g.chance(0.5) else parts[-1]
        parts.insert(g.one(0, 0, 1), size)
        return g.op.reshape(x, g.op.concat(*parts), zero_copies=copies)
    row = draws.weights(g, x, [1, *rest])
    rows = g.call(form, row, g.op.concat(size, [1] * len(rest)))
    return g.op.concat(rows, x, axis=1) if g.chance(0.6) else g.op.add(rows, x)


@motif(weight=0.8)
def empty(g: GraphBuilder) -> Made:
    """A tensor without elements, where a 0 in a shape is a size."""
    x = operand(g, ranks=(2, 3), fixed=draws.ALL)
    shape = shape_of(x)
    nothing = g.input(dtype_of(x), [0, *shape[1:]], 0.0)
    if g.chance(0.4):
        return g.op.concat(*g.rng.sample([x, nothing], 2), axis=0)
    size = size_along(g, nothing, 0) if g.chance(0.5) else None
    width = [dims.product(shape[1:])]
    return g.op.reshape(nothing, g.op.concat(width, size) if size else [*width, 0])


@motif(weight=2.5)
def no_op(g: GraphBuilder) -> Made:
    """An op that does nothing, next to an input, an output or neither."""
    x = operand(g)
    x = draws.activation(g, x) if g.chance(0.4) else x
    for _ in range(g.one(1, 1, 2)):
        form = g.one("Identity", "Identity", "Dropout", "Dropout", "concat", "cast", "other")
        if form == "Dropout":
            ratio = np.float32(g.one(0.0, 0.1, 0.5))
            x = g.call(form, x, *[ratio, np.False_][: g.one(0, 1, 1, 2)])
        elif form == "cast":
            x = g.op.cast(x, dtype=dtype_of(x))
        elif form == "other":
            x = g.op.transpose(x, perm=tuple(range(rank_of(x))))
        else:
            x = g.call(form, x)
    return draws.activation(g, x) if g.chance(0.5) else x
