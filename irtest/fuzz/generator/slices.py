"""Motifs of slices, joins, pads, gathers and scatters."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import constant, operand, rank_of, shape_of, sibling, some_axis
from irtest.fuzz.generator.layouts import batch, size_along
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom

_OPEN = 2**63 - 1


def sliced(g: GraphBuilder, x: Atom, axis: int) -> Atom:
    others = [at for at in range(rank_of(x)) if at != axis % rank_of(x)]
    axes = [axis, g.one(*others)] if others and g.chance(0.15) else [axis]
    starts, stops, steps = zip(*(_bounds(g, shape_of(x)[at]) for at in axes), strict=True)
    return g.op.slice(x, list(starts), list(stops), axes, list(steps))


def _bounds(g: GraphBuilder, size: Any) -> tuple[int, int, int]:
    step = g.one(1, 1, 1, 1, 1, 2, 2, -1)
    if step < 0:
        start, stop = g.one(-1, -1, _OPEN), g.one(-_OPEN, -_OPEN, 0)
    else:
        ends = (size, size - 1) if isinstance(size, int) else (2, 3)
        start, stop = g.one(0, 0, 0, 1, 1, 2, -2), g.one(_OPEN, _OPEN, _OPEN, 2**31 - 1, -1, *ends)
    return start, stop, step


@motif("once", "twice", weight=2)
@motif("joined", "padded", weight=0.8)
def slicing(g: GraphBuilder, form: str) -> Made:
    x = operand(g, "fi", (1, 2, 2, 3), draws.ALL if g.chance(0.7) else (), 3)
    axis = some_axis(g, x)
    if form == "twice":
        x, axis = sliced(g, x, axis), axis if g.chance(0.6) else some_axis(g, x)
    elif form == "joined":
        x = g.op.concat(x, sibling(g, x), axis=axis)
    elif form == "padded":
        x = with_border(g, x)
    y = sliced(g, x, axis)
    is_sized = isinstance(shape_of(y)[axis], int)
    return g.op.reduce_max(y, [axis]) if is_sized and g.chance(0.1) else y


@motif("split", "slices", weight=1.3)
def pieces(g: GraphBuilder, form: str) -> Made:
    """Parts of a tensor, which are used apart or joined again, not always as they were."""
    x = operand(g, "fi", (1, 2, 2, 3), draws.ALL, 2)
    axis = some_axis(g, x)
    size = shape_of(x)[axis]
    cuts = sorted(g.rng.sample(range(1, size), min(size - 1, g.one(0, 1, 1, 1, 2, 2))))
    spans = list(pairwise([0, *([size // 2] if g.chance(0.4) else cuts), size]))
    if form == "split":
        parts = g.items(g.op.split(x, [stop - start for start, stop in spans], axis=axis))
    else:
        spans[0] = (0, g.one(spans[0][1], spans[0][1], spans[0][1] + 1))
        parts = [g.op.slice(x, [start], [stop], [axis], [1]) for start, stop in spans]
    if g.chance(0.35):
        return parts if g.chance(0.7) else draws.activation(g, parts[-1])
    parts = g.one(parts, parts, parts[::-1], parts[::-1], parts[1:])
    return g.op.concat(*parts, axis=axis if g.chance(0.8) else some_axis(g, x))


@motif(weight=2)
def joins(g: GraphBuilder) -> Made:
    x = operand(g, "fi", (1, 2, 2, 3))
    axis = some_axis(g, x)
    inner = g.op.concat(x, sibling(g, x), axis=axis)
    if g.chance(0.2) and isinstance(size := shape_of(inner)[axis], int):
        first = g.one(size // 2, 1)
        return g.items(g.op.split(inner, [first, size - first], axis=axis))
    axis = axis if g.chance(0.55) else some_axis(g, x)
    shape = [g.one(1, 2) if at == axis % rank_of(x) else n for at, n in enumerate(shape_of(inner))]
    parts = [inner, inner if g.chance(0.15) else draws.parameter(g, x, shape)]
    return g.op.concat(*parts[:: g.one(1, -1)], axis=axis)


def with_border(g: GraphBuilder, x: Atom) -> Atom:
    widths = g.one((0, 0, 1, 1, 2), (0, 1), (0, 1), (0, 0, 1, -1), (0,))
    before, after = (g.rng.choices(widths, k=rank_of(x)) for _ in range(2))
    mode = "constant" if g.chance(0.75) else g.one("reflect", "edge")
    return g.op.pad(x, before, after, constant(x, g.one(0, 0, 0, 1, -2)), mode=mode)


@motif(weight=1.5)
def pads(g: GraphBuilder) -> Made:
    y = with_border(g, operand(g, ranks=(1, 2, 2, 3), fixed=draws.ALL, least=2))
    return with_border(g, y) if g.chance(0.65) else draws.activation(g, y)


@motif(weight=1.2)
def roll(g: GraphBuilder) -> Made:
    """A rotation by a shift that wraps around a size known only at run time."""
    x = batch(g)
    size = size_along(g, x, 0)
    cut = g.op.subtract(size, g.op.mod([g.one(1, 2, 3, 5, 5, 7)], size))
    tail, head = g.op.slice(x, cut, size, [0], [1]), g.op.slice(x, [0], cut, [0], [1])
    return g.op.concat(tail, head, axis=0)


def indices(g: GraphBuilder, size: int, shape: list[int], fed: float, dtype: str = "int64") -> Atom:
    numbers = g.numbers.integers(g.one(0, -size), size, shape)
    return g.input(dtype, shape, numbers, "index") if g.chance(fed) else constant(dtype, numbers)


@motif("fed", "constant", weight=1.6)
def lookup(g: GraphBuilder, form: str) -> Made:
    x = operand(g, ranks=(1, 1, 2, 2, 3), fixed=draws.ALL, least=2)
    x = draws.weights(g, x, shape_of(x)) if form == "fed" and g.chance(0.3) else x
    for _ in range(g.one(1, 1, 1, 2)):
        axis = 0 if g.chance(0.5) and rank_of(x) else some_axis(g, x)
        size, dtype = shape_of(x)[axis], g.one("int64", "int64", "int64", "int32")
        places = indices(g, size, g.one([], [1], [2], [3], [2, 2]), form == "fed", dtype)
        if form == "constant" and g.chance(0.45):
            runs = range(size), range(size)[::-1], range(1, size), range(-2, 0), range(-1, 1)
            places = constant(dtype, list(g.one(*runs)))
        x = g.op.gather(x, places, axis=axis)
    return x


@motif("whole", "fed", weight=1.6)
@motif("elements", weight=0.7)
def scatter(g: GraphBuilder, form: str) -> Made:
    x = operand(g, ranks=(1, 2, 2, 3), fixed=draws.ALL, least=2)
    (rows, *rest), reduction = shape_of(x), g.one("add", "add", "add", "none", "multiply", "max")
    # Without a reduction, no standard says which of two updates of one place stays.
    order: Any = np.arange(rows) if g.chance(0.75) else g.numbers.permutation(rows)
    if form == "elements":
        places: Any = np.broadcast_to(order[:2].reshape(-1, *[1] * len(rest)), [2, *rest]).copy()
        places = places if reduction == "none" else indices(g, rows, [2, *rest], 0.6)
        return g.op.scatter_elements(x, places, sibling(g, x, [2, *rest]), reduction=reduction)
    count = rows if form == "whole" else g.one(2, 3, 3)
    if form == "whole" or reduction == "none":
        count = min(count, rows)
        places = order[:count, None]
    else:
        places = indices(g, rows, [count, 1], 0.7)
    return g.op.scatter_nd(x, places, sibling(g, x, [count, *rest]), reduction=reduction)
