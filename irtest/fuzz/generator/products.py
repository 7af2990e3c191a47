"""Motifs of matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.activations import masked
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import parameter, shape_of, sibling, weights
from irtest.fuzz.generator.norms import batch_normalised
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom

_EQUATIONS = (
    *("ij,jk->ik", "ij,kj->ik", "ji,jk->ik", "ij,jk->ki", "bij,bjk->bik", "bij,bkj->bik"),
    *("ij,ij->i", "ij->ji", "ij->j", "i,j->ij", "bij,jk->bik", "ijk,jkl->il"),
)


def _last_two_swapped(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def _some_transpose(g: GraphBuilder, x: Atom) -> Atom:
    """The one that a fusion expects, or any."""
    rank = draws.rank_of(x)
    perm = _last_two_swapped(rank) if g.chance(0.2) else draws.permutation(g, rank)
    return g.op.transpose(x, perm=perm)


def _gemm(g: GraphBuilder, x: Atom, weight: Atom | None = None) -> Atom:
    flip_x, flip_weight = int(g.chance(0.2)), int(g.chance(0.4))
    inner = shape_of(x)[1 - flip_x]
    shape = [inner, g.one(2, 3, inner)][:: -1 if flip_weight else 1]
    weight = weight or parameter(g, x, shape)
    width = shape_of(weight)[1 - flip_weight]
    addend = parameter(g, x, g.one([width], [width], [1, width], [])) if g.chance(0.75) else None
    alpha, beta = (1.0 if g.chance(0.65) else g.one(0.5, 2.0, -1.0) for _ in range(2))
    flips: dict[str, Any] = {"transA": flip_x, "transB": flip_weight}
    return g.call("Gemm", x, weight, addend, alpha=alpha, beta=beta, **flips)


def projected(g: GraphBuilder, x: Atom, op: str = "matmul") -> Atom:
    if op == "Gemm":
        return _gemm(g, x)
    inner = shape_of(x)[-1]
    if isinstance(inner, int) and g.chance(0.05):
        return g.op.matmul(x, draws.constant(x, np.eye(inner)[:: g.one(1, -1)]))
    return g.op.matmul(x, parameter(g, x, [inner, g.one(2, 3, inner)]))


def _rows(g: GraphBuilder, op: str) -> Atom:
    return draws.operand(g, ranks=(2,) if op == "Gemm" else (2, 2, 2, 3, 3, 4), fixed=[-1], least=2)


@motif("matmul", "Gemm", weight=3)
def transposed_product(g: GraphBuilder, op: str) -> Made:
    x = _rows(g, op)
    if g.chance(0.6):
        x = g.input(draws.dtype_of(x), [g.one(2, 3)] * draws.rank_of(x))
    side = g.one("left", "left", "left", "right", "right", "both", "result")
    if side == "result":
        return _some_transpose(g, projected(g, x, op))
    x = x if side == "right" else _some_transpose(g, x)
    if side == "left":
        return projected(g, x, op)
    other = _some_transpose(g, sibling(g, x))
    return _gemm(g, x, other) if op == "Gemm" else g.op.matmul(x, other)


@motif("matmul", "Gemm", weight=3)
def dense(g: GraphBuilder, op: str) -> Made:
    """A product, and what people put after one."""
    x = _rows(g, op)
    if g.chance(0.2):
        x = g.call(g.one("multiply", "add"), x, draws.tempting(g, x, draws.FACTORS))
    y = projected(g, x, op)
    for name in g.rng.sample(["add", "add", "add", "scale", "norm", "again", "activation"], 2):
        if name == "add":
            row = shape_of(y)[-1:]
            shape = g.one(row, row, shape_of(y), draws.narrower_shape(g, y))
            y = draws.commuted(g, "add", y, parameter(g, y, shape))
        elif name == "scale":
            y = g.call(g.one("multiply", "divide"), y, draws.tempting(g, y, draws.FACTORS))
        elif name == "again":
            y = projected(g, y, op)
        else:
            y = (batch_normalised if name == "norm" else draws.activation)(g, y)
        if g.chance(0.6):
            break
    return y


@motif(weight=0.7)
def flattened_product(g: GraphBuilder) -> Made:
    """A product of all rows at once, whose result gets its axes back, or others."""
    x = draws.operand(g, ranks=(3,), fixed=draws.ALL)
    *outer, inner = shape_of(x)
    y = projected(g, g.op.reshape(x, [-1, inner]), g.one("matmul", "Gemm"))
    return g.op.reshape(y, [*outer[:: g.one(1, 1, -1)], shape_of(y)[-1]])


@motif(weight=1.2)
def parallel_products(g: GraphBuilder) -> Made:
    x = _rows(g, "matmul")
    shape = [shape_of(x)[-1], g.one(2, 3)]
    if g.chance(0.35):
        weight = weights(g, x, shape)
        y, other = g.op.matmul(x, weight), g.op.matmul(sibling(g, x), weight)
        y = g.op.multiply(y, g.one(*draws.FACTORS)) if g.chance(0.5) else y
        return g.call(g.one("add", "subtract"), y, other)
    results = [g.op.matmul(x, weights(g, x, shape)) for _ in range(g.one(2, 2, 3))]
    return g.op.add(*results[:2]) if g.chance(0.3) else results


@motif(weight=3)
def attention(g: GraphBuilder) -> Made:
    size, rank = g.one(2, 2, 3, 4), g.one(2, 3, 3, 3, 3, 4)
    shape = [min(size, 10 - 2 * rank)] * rank if g.chance(0.75) else draws.some_shape(g, rank)
    queries = g.input("float16" if g.chance(0.12) else draws.some_dtype(g, "f"), shape)
    keys, values = sibling(g, queries), sibling(g, queries)
    scale = g.one(size, size, 32) ** 0.5
    if early := g.chance(0.15):
        queries = g.op.multiply(queries, 1 / scale)
    scores = g.op.matmul(queries, _some_transpose(g, keys))
    if not early:
        scores = g.op.multiply(scores, 1 / scale) if g.chance(0.6) else g.op.divide(scores, scale)
    scores = masked(g, scores) if g.chance(0.2) else scores
    axis = g.one(-1, -1, rank - 1) if g.chance(0.85) else rank - 2
    return g.op.matmul(g.op.softmax(scores, axis=axis), values)


@motif(weight=0.8)
def contraction(g: GraphBuilder) -> Made:
    equation, dtype, same = g.one(*_EQUATIONS), draws.some_dtype(g, "f"), g.chance(0.5)
    sizes = {letter: 3 if same else g.one(2, 3, 4) for letter in "bijkl"}
    terms = equation.partition("->")[0].split(",")
    factors = [g.input(dtype, [sizes[letter] for letter in term]) for term in terms]
    return g.op.einsum(*factors, equation=equation)
