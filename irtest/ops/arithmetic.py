"""Elementwise arithmetic and elementary functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from irtest.ir import Dim, Op, Role, TensorType, Type, dims
from irtest.ir.dtypes import Array, is_integer
from irtest.ir.limits import FEW_ELEMENTS
from irtest.ir.op import Interval, Threshold
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds
from irtest.ops.define import (
    AT_ZERO,
    NON_NEGATIVE,
    POSITIVE,
    check_broadcast,
    define,
    floats,
    sample,
)
from irtest.ops.elementwise import elementwise, elementwise_kernel
from irtest.ops.special import special
from irtest.ops.terms import Term, flat, ir

OnDims = Callable[[Dim, Dim], Dim]

_NONZERO = Interval(nonzero=True)
_UNIT = Interval(-1, 1)

_additive = partial(elementwise, kinds="fi", bounds=bounds.added)
_exact = partial(elementwise, kinds="fi", role=Role.EXACT)

add = _additive("add", np.add, "x + y.", lambda g, p, q, y: (g, g), commutative=True)
subtract = _additive("subtract", np.subtract, "x - y.", lambda g, p, q, y: (g, -g))
multiply = elementwise(
    "multiply",
    np.multiply,
    "x * y.",
    lambda g, p, q, y: (g * q, g * p),
    kinds="fi",
    commutative=True,
    bounds=bounds.multiplied,
)
negative = _exact(
    "negative", np.negative, "-x.", lambda g, x, y: -g, on_dims=partial(dims.subtract, 0)
)
absolute = _exact(
    "absolute",
    np.absolute,
    "|x|.",
    lambda g, x, y: ir.where(x > 0, g, ir.where(x < 0, -g, 0)),
    on_dims=lambda p: dims.maximum(p, dims.subtract(0, p)),
    thresholds=AT_ZERO,
)


def _quotient(
    name: str, function: Callable[..., Array], doc: str, steps: str = "fi", **fields: Any
) -> Op:
    """An op that fails on an integer divisor of 0. `steps` are the kinds of dtype it jumps on."""

    def kernel(x: Array, y: Array) -> Array:
        if x.size * y.size > FEW_ELEMENTS:
            check_broadcast(x, y)
        if y.dtype.kind in "iu" and x.size and not y.all():
            raise ZeroDivisionError("integer division by zero")
        return function(x, y)

    fields.update(thresholds=(Threshold(1, jumps=True, repeats=True, kinds=steps),))
    return elementwise(name, kernel, doc, domain=_NONZERO, kinds="fi", **fields)


def _on_naturals(function: OnDims) -> OnDims:
    """Truncating and flooring agree where neither operand is negative."""
    return lambda p, q: function(p, q) if dims.at_most(0, p) and dims.at_most(1, q) else None


def _by_positive(function: OnDims) -> OnDims:
    return lambda p, q: function(p, q) if dims.at_most(1, q) else None


_remainder = partial(
    _quotient, grad=lambda g, p, q, y: (g, -g * ir.rint((p - y) / q)), bounds=bounds.remainder
)

divide = _quotient(
    "divide",
    lambda x, y: (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y,
    "x / y; integers truncate towards zero.",
    steps="i",
    on_dims=_on_naturals(dims.floordiv),
    grad=lambda g, p, q, y: (g / q, -g * (y / q)),
)
floor_divide = _quotient(
    "floor_divide",
    np.floor_divide,
    "x / y rounded down.",
    on_dims=_by_positive(dims.floordiv),
    grad=flat,
)
mod = _remainder(
    "mod", np.mod, "The remainder with the sign of y.", on_dims=_by_positive(dims.modulo)
)
fmod = _remainder(
    "fmod", np.fmod, "The remainder with the sign of x.", on_dims=_on_naturals(dims.modulo)
)


def _shared(g: Term, wins: Term, loses: Term) -> tuple[Term, Term]:
    """The gradient goes to the operand that was picked; at a tie each gets half."""
    half = 0.5 * g
    return ir.where(wins, g, ir.where(loses, 0, half)), ir.where(wins, 0, ir.where(loses, g, half))


# Not commutative: which of 0.0 and -0.0 wins depends on the order.
_extreme = partial(_exact, thresholds=(Threshold(1),))

maximum = _extreme(
    "maximum",
    np.maximum,
    "The larger, or NaN if either is.",
    lambda g, p, q, y: _shared(g, p > q, p < q),
)
minimum = _extreme(
    "minimum",
    np.minimum,
    "The smaller, or NaN if either is.",
    lambda g, p, q, y: _shared(g, p < q, p > q),
)


def _rounding(function: np.ufunc, doc: str, *steps: float) -> Op:
    """An op that rounds to whole numbers. `steps` are a few of the places where it jumps."""

    def kernel(x: Array) -> Array:
        return x if x.dtype.kind in "iu" else function(x)

    thresholds = tuple(Threshold(number=n, jumps=True, repeats=True, kinds="f") for n in steps)
    return _exact(function.__name__, kernel, doc, flat, thresholds=thresholds)


floor = _rounding(np.floor, "x rounded down.", 1, -1)
ceil = _rounding(np.ceil, "x rounded up.", 1, -1)
rint = _rounding(np.rint, "x rounded to the nearest integer, ties to even.", 0.5, -0.5, -1.5)
sign = _exact("sign", np.sign, "-1, 0 or 1.", flat, thresholds=(Threshold(jumps=True),))


def _asinh_grad(g: Term, x: Term, y: Term) -> Term:
    scale = ir.maximum(ir.absolute(x), 1)
    return g / scale / ir.sqrt((x / scale) ** 2 + (1 / scale) ** 2)


_wave = partial(elementwise, bounds=bounds.within(-1, 1), periodic=True)

reciprocal = elementwise(
    "reciprocal", np.reciprocal, "1 / x.", lambda g, x, y: -g * y * y, _NONZERO
)
sqrt = elementwise("sqrt", np.sqrt, "The square root.", lambda g, x, y: g / (2 * y), NON_NEGATIVE)
exp = elementwise("exp", np.exp, "e to the power x.", lambda g, x, y: g * y, flattens=True)
expm1 = elementwise(
    "expm1", np.expm1, "exp(x) - 1, accurate near 0.", lambda g, x, y: g * ir.exp(x)
)
log = elementwise("log", np.log, "The natural logarithm.", lambda g, x, y: g / x, POSITIVE)
log1p = elementwise(
    "log1p", np.log1p, "log(1 + x), accurate near 0.", lambda g, x, y: g / (1 + x), Interval(-1)
)
sin = _wave("sin", np.sin, "The sine.", lambda g, x, y: g * ir.cos(x))
cos = _wave("cos", np.cos, "The cosine.", lambda g, x, y: -g * ir.sin(x))
tan = _wave("tan", np.tan, "The tangent.", lambda g, x, y: g * (1 + y * y), bounds=None)
asin = elementwise(
    "asin", np.arcsin, "The inverse sine.", lambda g, x, y: g / ir.sqrt((1 - x) * (1 + x)), _UNIT
)
acos = elementwise(
    "acos", np.arccos, "The inverse cosine.", lambda g, x, y: -g / ir.sqrt((1 - x) * (1 + x)), _UNIT
)
atan = elementwise("atan", np.arctan, "The inverse tangent.", lambda g, x, y: g / (1 + x * x))
sinh = elementwise("sinh", np.sinh, "The hyperbolic sine.", lambda g, x, y: g * ir.cosh(x))
cosh = elementwise("cosh", np.cosh, "The hyperbolic cosine.", lambda g, x, y: g * ir.sinh(x))
asinh = elementwise("asinh", np.arcsinh, "The inverse hyperbolic sine.", _asinh_grad)
acosh = elementwise(
    "acosh",
    np.arccosh,
    "The inverse hyperbolic cosine.",
    lambda g, x, y: g / ir.sqrt(x - 1) / ir.sqrt(x + 1),
    Interval(1),
)
atanh = elementwise(
    "atanh",
    np.arctanh,
    "The inverse hyperbolic tangent.",
    lambda g, x, y: g / ((1 - x) * (1 + x)),
    _UNIT,
)


@elementwise_kernel(
    role=Role.SATURATES, grad=lambda g, x, y: g * ir.exp(-x * x) * (2 / math.sqrt(math.pi))
)
def erf(x: Array) -> Array:
    """The error function."""
    return special().erf(x)


def _power_grad(g: Term, x: Term, p: Term, y: Term) -> tuple[Term, Term]:
    flat_in_p = ir.equal(x, 0) & (p >= 0)
    by_x = ir.where(ir.equal(p, 0), 0, g * (p * x ** (p - 1)))
    return by_x, ir.where(flat_in_p, 0, g * (y * ir.log(x)))


def _power_type(check: Check, x: Operand, y: Operand) -> Type:
    dtype = check.dtype(x, y, kinds="fi")
    if is_integer(dtype) and (y.value is None or (y.value < 0).any()):
        check.may_fail()
    return TensorType(dtype, check.broadcast(x.shape, y.shape))


@define(
    _power_type,
    Role.ROUNDS,
    lambda rng: [sample(floats(rng, 2, 3, within=POSITIVE), floats(rng, 3)), sample([2, -3], 3)],
    elementwise=True,
    domains={0: POSITIVE},
    exact_operands=(1,),
    grad=_power_grad,
)
def power(x: Array, y: Array) -> Array:
    """x to the power y; integers truncate towards zero."""
    if x.dtype.kind == "f" and y.size == 1 and y.ndim <= x.ndim and y.item() == 2:
        return x * x
    if x.dtype == np.float32 and y.size == 1 and y.ndim <= x.ndim and y.item() == 3:
        # NumPy's own power is thirty times slower on negative numbers, as in a GELU.
        return (np.square(x, dtype=np.float64) * x).astype(np.float32)
    if x.size * y.size > FEW_ELEMENTS:
        check_broadcast(x, y)
    if x.dtype.kind != "i" or (y >= 0).all():
        return np.power(x, y)
    if ((x == 0) & (y < 0)).any():
        raise ZeroDivisionError("0 to a negative power")
    truncated = np.power(x, y & 1) * ((x == 1) | (x == -1))
    return np.where(y < 0, truncated, np.power(x, np.maximum(y, 0)))
