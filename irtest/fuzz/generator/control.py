"""Motifs of branches, loops, calls and bindings that only give another name."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import evolve

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import constant, dtype_of, operand, rank_of, shape_of
from irtest.fuzz.generator.layouts import size_along
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom, Builder, symbol


def _condition(g: GraphBuilder, form: str, x: Atom) -> Any:
    if form == "flag":
        return g.input("bool", [], True, "flag")
    if form == "constant":
        return np.bool_(g.chance(0.5))
    if form == "data":
        total = g.call(g.one("reduce_sum", "reduce_max"), x, list(range(rank_of(x))))
        return g.op.greater(total, g.one(0.0, 0.0, 1.0, 10.0))
    size = g.call("Size", x) if g.chance(0.4) else g.op.squeeze(size_along(g, x, 0), [0])
    limit = g.one(1, 2, 4, 10, 16, 32, 40, 64)
    return g.call(g.one("greater", "greater", "greater", "less", "equal"), size, limit)


@motif("flag", "size", weight=1.6)
@motif("constant", "data", weight=0.7)
def branch(g: GraphBuilder, form: str) -> Made:
    x = operand(g)
    if form == "size":
        x = g.input(dtype_of(x), [symbol("n"), *g.one([], [], [2])])

    def arm() -> Atom:
        if g.chance(0.2):
            return x if g.chance(0.5) else draws.activation(g, x)
        return g.call(g.one("add", "multiply"), x, constant(x, g.one(*draws.FACTORS)))

    condition = _condition(g, form, x)
    y = g.if_(g.op.logical_not(condition) if g.chance(0.2) else condition, arm, arm)
    return draws.activation(g, y) if g.chance(0.4) else y


@motif("fed", weight=1.6)
@motif("constant", weight=1)
def loop(g: GraphBuilder, form: str) -> Made:
    """A loop whose body is often one that a second trip adds nothing to."""
    x = operand(g, ranks=(1, 2, 2, 3))
    trips = g.input("int64", [], 2, "trips") if form == "fed" else np.int64(g.one(0, 0, 1, 2, 3))
    op = g.one("maximum", "maximum", "minimum", "relu", "absolute", "add", "multiply", "count")
    number, scans = constant(x, g.one(0.75, 0.5, -0.5, 2.0)), form == "constant" and g.chance(0.3)

    def body(trip: Any, state: Any) -> tuple[Any, ...]:
        g.examples.update({trip: np.array(0, np.int64), state: g.example(x)})
        if op == "count":
            after = g.op.add(state, g.op.cast(trip, dtype=dtype_of(x)))
        else:
            after = g.call(op, state) if op in ("relu", "absolute") else g.call(op, state, number)
        return (True, after, *([g.op.negative(after)] if scans else []))

    g.require(not scans or trips)
    return g.items(g.loop(trips, np.bool_(g.chance(0.93)), [x], body))


@motif(weight=0.8)
def helper(g: GraphBuilder) -> Made:
    """A private function that is called once or twice. In ONNX it is inlined."""
    x, b, name = operand(g), Builder(), f"helper{len(g.functions)}"
    p, q = b.param("p", x.type, ()), b.param("q", x.type, ())
    result = b.op.subtract(b.op.multiply(p, g.one(*draws.FACTORS)), q)
    g.functions[name] = evolve(b.function(result, name), public=False)
    y = g.call_function(name, x, draws.sibling(g, x))
    return g.call_function(name, x, y) if g.chance(0.5) else y


@motif(weight=0.8)
def aliases(g: GraphBuilder) -> Made:
    """A constant with a binding of its own, or a value that passes through a tuple."""
    x = operand(g)
    other = g.bind(draws.tempting(g, x)) if g.chance(0.5) else draws.sibling(g, x, shape_of(x))
    if g.chance(0.5):
        other, x = g.items(g.bind((other, x)))
    return g.call(g.one("subtract", "multiply", "add"), x, other)
