"""Motifs of elementwise arithmetic, logic and casts."""

from __future__ import annotations

from typing import Any

from irtest.fuzz.generator import draws
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import commuted, constant, dtype_of, operand, partner, tempting
from irtest.fuzz.generator.from_registry import within
from irtest.fuzz.generator.steps import Made, motif
from irtest.ir import Atom
from irtest.ir.op import Interval, lookup

_NEAR_ZERO = (0.0, 0.0, 0.0, -0.0, 1e-9, 1e-9, 1e-12, -1e-7, 1e-5)
_NEAR_ONE = (1.0, 1.0, 1.0, 1.000005, 0.9999, 1.001, -1.0, 0.0)
_LARGE = (32767.0, 65504.0, 1e5, 2e4, 1e9, 3e38, 255.0)
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal")
_CAST_TARGETS = ("float16",) * 3 + ("float32",) * 3 + ("float64", "int32", "int64", "bool")
_UNDOING = (
    *(("exp", "log"), ("log", "exp"), ("sqrt", "square"), ("square", "sqrt"), ("sin", "asin")),
    *(("negative", "negative"), ("reciprocal", "reciprocal"), ("sqrt", "reciprocal")),
    *(("negative", "absolute"), ("absolute", "negative"), ("negative", "relu"), ("sqrt", "log")),
    *(("relu", "relu"), ("relu", "absolute"), ("sigmoid", "log"), ("floor", "ceil")),
    *(("sigmoid", "sigmoid"), ("tanh", "tanh"), ("square", "log"), ("absolute", "sqrt")),
)


def square(g: GraphBuilder, x: Atom) -> Atom:
    return g.op.multiply(x, x) if g.chance(0.5) else g.op.power(x, 2)


def _by_constant(g: GraphBuilder, op: str, x: Atom) -> Atom:
    if op != "divide":
        return commuted(g, op, x, tempting(g, x), 0.2)
    return g.op.divide(
        x, tempting(g, x, draws.FACTORS if draws.kind_of(dtype_of(x)) == "f" else (2, 3))
    )


@motif("add", "multiply", weight=3)
@motif("subtract", "divide", weight=1)
def neutral(g: GraphBuilder, op: str) -> Made:
    """An operand that changes nothing, or next to nothing, or only the shape."""
    x = operand(g, "f" if op == "divide" else "fi")
    numbers = _NEAR_ZERO if op in ("add", "subtract") else _NEAR_ONE
    y = commuted(g, op, x, tempting(g, x, numbers))
    return draws.activation(g, y) if g.chance(0.5) else y


@motif(weight=1.5)
def broadcast_only(g: GraphBuilder) -> Made:
    """A neutral operand whose one effect is a result with more axes, or longer ones."""
    x = operand(g, "fi", (0, 1, 1, 1, 2, 2, 3))
    op = g.one("add", "add", "add", "multiply", "multiply")
    op = g.one(op, op, op, "subtract" if op == "add" else "divide")
    shape = [g.one(1, 1, 1, 2)] + [1] * draws.rank_of(x)
    y = commuted(g, op, x, constant(x, int(op in ("multiply", "divide")), shape), 0.15)
    return draws.activation(g, y) if g.chance(0.5) else y


@motif(weight=2)
def signed_zero(g: GraphBuilder) -> Made:
    """Arithmetic with a zero, and then a finite function that tells -0 from 0."""
    x = operand(g)
    x = g.op.negative(x) if g.chance(0.3) else x
    op = g.one("add", "add", "add", "add", "subtract", "multiply")
    x = commuted(g, op, x, g.one(0.0, 0.0, 0.0, 0.0, 0.0, -0.0), 0.5 if op == "subtract" else 0.15)
    inverse = g.op.reciprocal(x) if g.chance(0.7) else g.op.divide(1, x)
    return g.op.clip(inverse, -4, 4) if g.chance(0.7) else g.op.tanh(inverse)


@motif(weight=3)
def constant_chain(g: GraphBuilder) -> Made:
    x = operand(g, "fi")
    family = g.one(("add", "subtract"), ("multiply", "divide"), ("add", "multiply", "divide"))
    for _ in range(g.one(2, 2, 3)):
        x = _by_constant(g, g.one(*family), x)
    return x


@motif(weight=4)
def undoing(g: GraphBuilder) -> Made:
    """Two functions of which the second undoes or repeats the first, at least for some numbers."""
    x, (first, second) = operand(g), g.one(*_UNDOING)
    x = x if first == "square" else within(g, x, lookup(first).domains.get(0))
    for name in (first, second):
        x = square(g, x) if name == "square" else g.call(name, x)
    return x


@motif(weight=1.5)
def cancelling(g: GraphBuilder) -> Made:
    x = operand(g, "fi")
    y = partner(g, x)
    form = g.one("self", "there and back", "common factor", "negated", "quotient")
    if form == "self":
        ops = ("subtract", "add", "maximum", "equal", "less_equal", "divide")
        return g.call(g.one(*ops[: 6 if draws.kind_of(dtype_of(x)) == "f" else 5]), x, x)
    if form == "there and back":
        there, back = g.one(("add", "subtract"), ("multiply", "divide"), ("divide", "multiply"))
        y = within(g, y, Interval(nonzero=True))
        return g.call(back, g.call(there, x, y), y)
    if form == "common factor":
        products = commuted(g, "multiply", x, y), commuted(g, "multiply", x, partner(g, x))
        return g.call(g.one("add", "subtract"), *products)
    if form == "negated":
        op = g.one("add", "subtract", "multiply", "maximum")
        if g.chance(0.4):
            return g.op.negative(g.call(op, x, y))
        return commuted(g, op, g.op.negative(x), g.op.negative(y) if g.chance(0.4) else y, 0.5)
    g.require(draws.kind_of(dtype_of(x)) == "f")
    return commuted(g, "multiply", y, g.op.reciprocal(x) if g.chance(0.5) else g.op.divide(1, x))


@motif(weight=1.5)
def powers(g: GraphBuilder) -> Made:
    x = operand(g)
    for _ in range(g.one(1, 1, 2)):
        exponent = g.one(2, 2, 2, 3, 1, 0, -1, -2, 0.5, 0.5, -0.5, 1.5, 2.001)
        x = g.op.power(x if exponent % 1 == 0 else within(g, x, Interval(0)), exponent)
    return x


@motif(weight=2)
def rounding(g: GraphBuilder) -> Made:
    x = operand(g)
    if g.chance(0.4):
        x = g.op.add(x, 0.5) if g.chance(0.4) else g.op.multiply(x, g.one(2.0, 4.0, 10.0))
    y = g.call(g.one("rint", "rint", "rint", "floor", "floor", "ceil"), x)
    return g.op.cast(y, dtype=g.one("int32", "int64")) if g.chance(0.2) else y


@motif("divide", "floor_divide", "mod", "fmod", weight=1.2)
def integer_division(g: GraphBuilder, op: str) -> Made:
    x = operand(g, "i")
    divisor = tempting(g, x, (2, 2, 3, 4, 4, 7, 8, -2, -3))
    if op == "floor_divide" and g.chance(0.7 if g.for_onnx else 0.3):
        return g.op.divide(g.op.subtract(x, g.op.mod(x, divisor)), divisor)
    y = g.call(op, x, divisor)
    return g.call(g.one("multiply", op), y, divisor) if g.chance(0.25) else y


@motif(weight=1.5)
def wide_integers(g: GraphBuilder) -> Made:
    x = g.input("int64", draws.some_shape(g, g.one(1, 2))) if g.chance(0.7) else operand(g, "i")
    x = x if dtype_of(x) == "int64" else g.op.cast(x, dtype="int64")
    other = tempting(g, x, (50_000, 1000, 65_536, 2**24 + 1, 2**31, 3)) if g.chance(0.7) else None
    y = commuted(g, g.one("multiply", "multiply", "add"), x, other or draws.sibling(g, x))
    return _by_constant(g, g.one("add", "divide"), y) if g.chance(0.5) else y


@motif(weight=1.5)
def large_constant(g: GraphBuilder) -> Made:
    """A number that a narrower float cannot hold."""
    x, size = operand(g), g.one(*_LARGE)
    op = g.one("minimum", "minimum", "maximum", "clip", "add", "multiply", "divide")
    if op == "clip":
        return g.op.clip(x, constant(x, g.one(-size, 0.0)), constant(x, size))
    return g.call(op, x, constant(x, -size if op == "maximum" else size))


@motif("plain", "negated", weight=2)
def comparison(g: GraphBuilder, form: str) -> Made:
    x = operand(g, "fi")
    y = partner(g, x)
    p, q = x, y
    if g.chance(0.25):
        op, shift = g.one("add", "multiply", "subtract"), tempting(g, x, shape=())
        p, q = g.call(op, x, shift), g.call(op, y, shift) if g.chance(0.6) else y
    mask = commuted(g, g.one(*_COMPARISONS), p, q, 0.2)
    if g.chance(0.2):
        mask = g.call(g.one("logical_or", "logical_and"), mask, g.call(g.one(*_COMPARISONS), p, q))
    if form == "negated":
        mask = g.op.logical_not(mask)
    if g.chance(0.15):
        return commuted(g, "multiply", x, g.op.cast(mask, dtype=dtype_of(x)))
    return g.op.where(mask, *g.one((x, y), (y, x), (x, 0))) if g.chance(0.5) else mask


@motif(weight=1.5)
def selection(g: GraphBuilder) -> Made:
    x = operand(g, "fi")
    mask: Atom = g.input("bool", g.one(draws.shape_of(x), [2, *draws.shape_of(x)], []), name="keep")
    if g.chance(0.3):
        mask = tempting(g, mask)
    chosen = g.op.logical_not(mask) if g.chance(0.3) else mask
    sides: list[Any] = [x, x if g.chance(0.2) else partner(g, x)]
    y = g.op.where(chosen, *sides[:: g.one(1, -1)])
    return g.op.where(mask, *[y, partner(g, x)][:: g.one(1, -1)]) if g.chance(0.3) else y


@motif(weight=1)
def logic(g: GraphBuilder) -> Made:
    p = operand(g, "b")
    sides = [g.op.logical_not(x) if g.chance(0.4) else x for x in (p, partner(g, p))]
    y: Atom = g.call(g.one("logical_and", "logical_or", "logical_xor", "equal"), *sides)
    for _ in range(g.one(0, 1, 2)):
        y = g.op.logical_not(y)
    return y


@motif("round_trip", weight=3)
@motif("chain", "around", weight=1.5)
def casts(g: GraphBuilder, form: str) -> Made:
    x = operand(g, "fib")
    if g.chance(0.3):
        x = g.input(g.one("float64", "float64", "int64", "int32"), draws.shape_of(x))
    home, y = dtype_of(x), x
    narrow = ("int8", "uint8", "int32", "float32") if draws.kind_of(home) == "i" else ()
    y = g.op.cast(y, dtype=g.one(*_CAST_TARGETS, *narrow * 2))
    if form == "chain":
        return g.op.cast(y, dtype=g.one(*_CAST_TARGETS)) if g.chance(0.8) else y
    if form == "around":
        is_number = dtype_of(y) != "bool" and g.chance(0.6)
        y = _by_constant(g, g.one("add", "multiply"), y) if is_number else draws.activation(g, y)
    y = g.call("CastLike", y, x) if g.chance(0.07) else g.op.cast(y, dtype=home)
    return g.op.subtract(x, y) if home != "bool" and g.chance(0.2) else y


@motif(weight=0.7)
def quantised(g: GraphBuilder) -> Made:
    x, dtype = operand(g), g.one("uint8", "int8")
    g.require(dtype_of(x) == "float32")
    for _ in range(g.one(1, 1, 2)):
        x = draws.activation(g, x) if g.chance(0.4) else x
        grid = constant(x, g.one(0.05, 0.125, 0.02)), constant(dtype, g.one(0, 0, 10, 127))
        x = g.call("DequantizeLinear", g.call("QuantizeLinear", x, *grid), *grid)
    return x


@motif(weight=1)
def wide_arithmetic(g: GraphBuilder) -> Made:
    """Arithmetic in float64 or float16, whose precision a pass might change."""
    x = g.input(g.one("float64", "float64", "float16"), draws.some_shape(g, g.one(1, 2)))
    y = g.op.multiply(x, g.one(x, constant(x, g.one(0.1, 1 / 3, 32**-0.5))))
    return g.op.add(y, g.one(x, constant(x, 0.1)))
