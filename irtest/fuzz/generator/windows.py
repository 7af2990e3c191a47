"""Motifs of convolutions, pools and resizing."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import constant, operand, rank_of, shape_of, sibling, weights
from irtest.fuzz.generator.norms import batch_normalised
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom, symbol

_COORDINATES = ("half_pixel", "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
_NEAREST = ("floor", "floor", "round_prefer_floor", "round_prefer_ceil", "ceil")


def image(g: GraphBuilder) -> Atom:
    """A batch of channels with one or two spatial axes."""
    if g.chance(0.4):
        return operand(g, ranks=(3, 4), fixed=[1, 2, 3], least=2)
    space = [g.one(3, 4, 4, 5, 6) for _ in range(g.one(1, 2, 2))]
    batch = symbol("n") if g.chance(0.25) else g.one(1, 1, 2)
    return g.input(draws.some_dtype(g, "f"), [batch, g.one(1, 2, 2, 3, 4), *space])


def _sliding(g: GraphBuilder, window: list[int], padded: float) -> dict[str, Any]:
    rank = len(window)
    attrs: dict[str, Any] = {"strides": [g.one(1, 1, 2)] * rank}
    if g.chance(padded):
        halves = [size // 2 for size in window] * 2
        uneven = [g.rng.randrange(size) for size in window * 2]
        attrs["pads"] = g.one(halves, halves, uneven, uneven, g.one("same_upper", "same_lower"))
    elif g.chance(0.4):
        attrs["pads"] = [0] * 2 * rank
    if g.chance(0.1):
        attrs["dilations"] = [2] * rank
    return attrs


def _window(g: GraphBuilder, x: Atom, sizes: tuple[int, ...]) -> list[int]:
    space = rank_of(x) - 2
    return [g.one(*sizes)] * space if g.chance(0.7) else g.rng.choices(sizes, k=space)


def _convolved(g: GraphBuilder, op: str, x: Atom, weight: Atom, attrs: dict[str, Any]) -> Atom:
    if g.chance(0.45):
        return g.call(op, x, weight, **attrs)
    sizes = shape_of(weight)
    bias = weights(g, x, [sizes[0] if op == "conv" else sizes[1] * attrs["groups"]])
    return g.call("Conv" if op == "conv" else "ConvTranspose", x, weight, bias, **attrs)


def _filters(g: GraphBuilder, op: str, x: Atom) -> tuple[Atom, dict[str, Any]]:
    channels, window = shape_of(x)[1], _window(g, x, (1, 2, 3, 3))
    groups = g.one(*(n for n in (channels, 2) if channels % n == 0)) if g.chance(0.2) else 1
    each = g.one(1, 2, channels // groups)
    attrs = {**_sliding(g, window, 0.45), "groups": groups}
    if op == "conv":
        return draws.parameter(g, x, [each * groups, channels // groups, *window]), attrs
    g.require(not isinstance(attrs.get("pads"), str))
    return weights(g, x, [channels, each, *window]), attrs


def layer(g: GraphBuilder, op: str, x: Atom) -> Atom:
    """A convolution or a pool of `x`."""
    if op.startswith("conv"):
        return _convolved(g, op, x, *_filters(g, op, x))
    window = _window(g, x, (1, 2, 2, 2, 2, 3, 3, 3, 3, 3))
    # An average has two ways to treat its padding, so that is where it goes wrong.
    attrs = _sliding(g, window, 0.4 if op == "max_pool" else 0.65)
    attrs["ceil_mode"] = g.chance(0.3 if max(attrs["strides"]) > 1 else 0.03)
    if op == "average_pool":
        attrs["count_pads"] = g.chance(0.3)
    return g.call(op, x, window=window, **attrs)


@motif("max_pool", "conv", weight=2.5)
@motif("average_pool", weight=3)
def padded(g: GraphBuilder, op: str) -> Made:
    x = image(g)
    space = rank_of(x) - 2
    before, after = ([0, 0, *g.rng.choices((0, 1, 1, 2), k=space)] for _ in range(2))
    if g.chance(0.6):
        before = after = [0, 0] + [1] * space
    elif g.chance(0.25):
        before[g.one(1, -1)] = g.one(1, -1)
    mode = "constant" if g.chance(0.82) else g.one("reflect", "edge")
    value = 0.0 if g.chance(0.8) else g.one(1.0, -1.0, -np.inf if op == "max_pool" else 0.5)
    return layer(g, op, g.op.pad(x, before, after, constant(x, value), mode=mode))


def _per_channel(g: GraphBuilder, x: Atom) -> Atom:
    column = [shape_of(x)[1]] + [1] * (rank_of(x) - 2)
    shape = g.one(column, column, [1, *column], [1, *column], [], [1], shape_of(x)[-1:])
    return draws.commuted(g, g.one("add", "multiply"), x, weights(g, x, shape), 0.2)


@motif("batch_norm", weight=3)
@motif("shared", "affine", weight=2)
@motif("activation", "before", "layer", "parallel", weight=0.8)
def convolution(g: GraphBuilder, form: str) -> Made:
    x, op = image(g), "conv" if g.chance(0.85) else "conv_transpose"
    if form == "before":
        x = batch_normalised(g, x) if g.chance(0.4) else _per_channel(g, x)
    weight, attrs = _filters(g, op, x)
    y = _convolved(g, op, x, weight, attrs)
    if form == "layer":
        return layer(g, g.one("conv", "conv", "max_pool", "average_pool"), y)
    if form == "parallel":
        other = _convolved(g, op, x, weights(g, x, shape_of(weight)), attrs)
        return g.op.add(y, other) if g.chance(0.5) else g.op.concat(y, other, axis=1)
    if form == "affine" or (form == "shared" and g.chance(0.2)):
        y = _per_channel(g, _per_channel(g, y) if g.chance(0.3) else y)
    elif form in ("batch_norm", "shared"):
        y = batch_normalised(g, y)
    if form == "shared":
        other = _convolved(g, op, sibling(g, x), weight, attrs)
        other = batch_normalised(g, other) if g.chance(0.2) else other
        return g.op.add(y, other) if g.chance(0.5) else [y, other]
    if form == "activation" and g.chance(0.3):
        y = g.op.add(y, sibling(g, y))
    return draws.activation(g, y) if form == "activation" or g.chance(0.2) else y


@motif(weight=2)
def pooling(g: GraphBuilder) -> Made:
    x, op = image(g), g.one("max_pool", "average_pool")
    form = g.one("twice", "after", "after", "before", "whole")
    if form == "whole":
        window = shape_of(x)[2:]
        return g.call(op, x, window=window, pads=[g.one(0, 0, 1)] * 2 * len(window))
    if form == "after":
        return layer(g, op, g.one(draws.activation, _per_channel)(g, x))
    y = layer(g, op, x)
    return layer(g, op, y) if form == "twice" else draws.activation(g, y)


@motif("nearest", weight=2)
@motif("linear", weight=0.6)
def resizing(g: GraphBuilder, mode: str) -> Made:
    x = image(g)
    rank, factors = rank_of(x), (2.0, 2.0, 2.0, 2.0, 3.0, 1.0, 0.5, 1.5)
    scales = np.array([1, 1] + [g.one(*factors)] * (rank - 2), np.float32)
    target: Any = scales
    if isinstance(shape_of(x)[0], int) and g.chance(0.25):
        target = np.maximum(scales * shape_of(x), 1).astype(np.int64)
    attrs = {"mode": mode, "coordinates": g.one(*_COORDINATES), "nearest": g.one(*_NEAREST)}
    return g.op.resize(x, target, np.zeros(0, np.float32), axes=tuple(range(rank)), **attrs)
