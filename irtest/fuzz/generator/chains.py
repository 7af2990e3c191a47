"""Everyday ops in any order, for the rewrites that no other motif foresees."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from irtest.fuzz.generator import activations, draws, layouts, norms, products, slices, windows
from irtest.fuzz.generator.builder import GraphBuilder, Unfit, is_plain
from irtest.fuzz.generator.draws import dtype_of, rank_of, shape_of, some_axis
from irtest.fuzz.generator.from_registry import within
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom, TypeMismatch
from irtest.ir.op import Interval

Link = Callable[[GraphBuilder, Atom], Atom]

_ATTEMPTS = 4
_MAX_SIZE = 256
_FUNCTIONS = ("negative", "absolute", "sigmoid", "tanh", "exp", "floor", "rint", "sign")


def _unary(op: str, g: GraphBuilder, x: Atom) -> Atom:
    return g.call(op, x)


def _partial_function(op: str, g: GraphBuilder, x: Atom) -> Atom:
    """`x` is clamped only if it leaves the domain, since a clamp would part the two ops."""
    return g.call(op, within(g, x, Interval(0, nonzero=True) if op != "reciprocal" else None))


def _binary(op: str, g: GraphBuilder, x: Atom) -> Atom:
    return draws.commuted(g, op, x, draws.partner(g, x), 0.2)


def _reduced(op: str, g: GraphBuilder, x: Atom) -> Atom:
    return g.call(op, x, draws.some_axes(g, x), keepdims=g.chance(0.6))


def _windowed(op: str, g: GraphBuilder, x: Atom) -> Atom:
    g.require(rank_of(x) in (3, 4) and all(isinstance(size, int) for size in shape_of(x)[1:]))
    return windows.layer(g, op, x)


def _along(op: str, g: GraphBuilder, x: Atom) -> Atom:
    return g.call(op, x, axis=some_axis(g, x))


def _gathered(g: GraphBuilder, x: Atom) -> Atom:
    axis = some_axis(g, x, fixed=True)
    places = slices.indices(g, shape_of(x)[axis], g.one([], [1], [2], [3]), 0.2)
    return g.op.gather(x, places, axis=axis)


def _chosen(g: GraphBuilder, x: Atom) -> Atom:
    sides = [x, draws.partner(g, x)]
    return g.op.where(g.input("bool", shape_of(x), name="keep"), *sides[:: g.one(1, -1)])


_LINKS: dict[str, Link] = {
    **{op: partial(_unary, op) for op in _FUNCTIONS},
    **{op: partial(_partial_function, op) for op in ("sqrt", "log", "reciprocal")},
    **{op: partial(_binary, op) for op in ("add", "subtract", "multiply", "divide")},
    **{op: partial(_binary, op) for op in ("maximum", "minimum")},
    **{op: partial(activations.clamp, op) for op in ("relu", "leaky_relu", "clip")},
    **{op: partial(_reduced, op) for op in dict.fromkeys(norms.REDUCTIONS)},
    **{op: partial(_windowed, op) for op in ("conv", "conv_transpose", "max_pool", "average_pool")},
    **{op: partial(_along, op) for op in ("softmax", "log_softmax")},
    **{op: partial(layouts.relaid, op) for op in layouts.FORMS},
    **{op: partial(layouts.repeat, op) for op in ("expand", "tile")},
    "batch_norm": norms.batch_normalised,
    "cast": lambda g, x: g.op.cast(x, dtype=g.one("float16", "float32", "float64", "int32")),
    "concat": lambda g, x: g.op.concat(x, draws.sibling(g, x), axis=some_axis(g, x)),
    "cumsum": lambda g, x: g.op.cumsum(x, np.int64(some_axis(g, x))),
    "gather": _gathered,
    "matmul": products.projected,
    "pad": slices.with_border,
    "power": lambda g, x: g.op.power(x, g.one(2, 2, 3)),
    "slice": lambda g, x: slices.sliced(g, x, some_axis(g, x)),
    "where": _chosen,
}


def _linked(g: GraphBuilder, x: Atom, name: str) -> Atom:
    g.require(rank_of(x) > 0)
    y = _LINKS[name](g, x)
    g.require(g.example(y).size <= _MAX_SIZE and all(map(is_plain, shape_of(y))))
    return y


def _any_link(g: GraphBuilder, x: Atom) -> Atom:
    for _ in range(_ATTEMPTS if rank_of(x) and draws.kind_of(dtype_of(x)) == "f" else 0):
        with suppress(Unfit, TypeMismatch), g.tentatively():
            return _linked(g, x, g.one(*_LINKS))
    return x


@motif(*_LINKS, weight=0.9)
def chain(g: GraphBuilder, name: str) -> Made:
    """One op, with any other before it and any two after it."""
    x = draws.operand(g, ranks=(2, 3, 3, 3, 4, 4), fixed=[1, 2, 3], least=2)
    return _any_link(g, _any_link(g, _linked(g, _any_link(g, x), name)))
