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
    NONZERO,
    POSITIVE,
    UNIT,
    check_broadcast,
    define,
    floats,
    sample,
    steps_at,
)
from irtest.ops.elementwise import elementwise
from irtest.ops.special import special
from irtest.ops.terms import Term, flat, ir


def _dividing(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    def kernel(x: Array, y: Array) -> Array:
        if y.dtype.kind in "iu" and x.size and not y.all():
            raise ZeroDivisionError("integer division by zero")
        return function(x, y)

    return kernel


def _divide(x: Array, y: Array) -> Array:
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _on_naturals(function: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim]:
    """Truncating and flooring agree where neither operand is negative."""
    return lambda p, q: function(p, q) if dims.at_most(0, p) and dims.at_most(1, q) else None


def _by_positive(function: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim]:
    return lambda p, q: function(p, q) if dims.at_most(1, q) else None


def _negate_dim(p: Dim) -> Dim:
    return dims.multiply(p, -1)


def _erf(x: Array) -> Array:
    return special().erf(x)


def _integral(function: np.ufunc) -> Callable[[Array], Array]:
    return lambda x: x if x.dtype.kind in "iu" else function(x)


def _remainder_grad(g: Term, x: Term, divisor: Term, y: Term) -> tuple[Term, Term]:
    return g, -g * ir.rint((x - y) / divisor)


def _shared(g: Term, wins: Term, loses: Term) -> tuple[Term, Term]:
    """The gradient goes to the operand that was picked; at a tie each gets half."""
    half = 0.5 * g
    return ir.where(wins, g, ir.where(loses, 0, half)), ir.where(wins, 0, ir.where(loses, g, half))


def _asinh_grad(g: Term, x: Term, y: Term) -> Term:
    scale = ir.maximum(ir.absolute(x), 1)
    return g / scale / ir.sqrt((x / scale) ** 2 + (1 / scale) ** 2)


def _function(
    name: str,
    kernel: Callable[..., Array],
    doc: str,
    grad: Callable[[Term, Term, Term], Term],
    domain: Interval | None = None,
    **fields: Any,
) -> Op:
    return elementwise(
        name, kernel, doc, grad=grad, domains={0: domain} if domain else None, **fields
    )


_number = partial(elementwise, kinds="fi")
_exact = partial(elementwise, kinds="fi", role=Role.EXACT)
_step = partial(_exact, grad=flat)
_quotient = partial(elementwise, kinds="fi", domains={1: NONZERO})

add = _number(
    "add",
    np.add,
    "x + y.",
    commutative=True,
    on_dims=dims.add,
    grad=lambda g, p, q, y: (g, g),
    bounds=bounds.added,
)
subtract = _number(
    "subtract",
    np.subtract,
    "x - y.",
    on_dims=dims.subtract,
    grad=lambda g, p, q, y: (g, -g),
    bounds=bounds.added,
)
multiply = _number(
    "multiply",
    np.multiply,
    "x * y.",
    commutative=True,
    on_dims=dims.multiply,
    grad=lambda g, p, q, y: (g * q, g * p),
    bounds=bounds.multiplied,
)
divide = _quotient(
    "divide",
    _dividing(_divide),
    "x / y; integers truncate towards zero.",
    on_dims=_on_naturals(dims.floordiv),
    grad=lambda g, p, q, y: (g / q, -g * (y / q)),
    thresholds=(Threshold(1, jumps=True, repeats=True, kinds="i"),),
)
floor_divide = _quotient(
    "floor_divide",
    _dividing(np.floor_divide),
    "x / y rounded down.",
    on_dims=_by_positive(dims.floordiv),
    grad=flat,
    thresholds=(Threshold(1, jumps=True, repeats=True),),
)
mod = _quotient(
    "mod",
    _dividing(np.mod),
    "The remainder with the sign of y.",
    on_dims=_by_positive(dims.modulo),
    grad=_remainder_grad,
    bounds=bounds.remainder,
    thresholds=(Threshold(1, jumps=True, repeats=True),),
)
fmod = _quotient(
    "fmod",
    _dividing(np.fmod),
    "The remainder with the sign of x.",
    on_dims=_on_naturals(dims.modulo),
    grad=_remainder_grad,
    bounds=bounds.remainder,
    thresholds=(Threshold(1, jumps=True, repeats=True),),
)

# Not commutative: which of 0.0 and -0.0 wins depends on the order.
maximum = _exact(
    "maximum",
    np.maximum,
    "The larger, or NaN if either is.",
    on_dims=dims.maximum,
    grad=lambda g, p, q, y: _shared(g, p > q, p < q),
    thresholds=(Threshold(1),),
)
minimum = _exact(
    "minimum",
    np.minimum,
    "The smaller, or NaN if either is.",
    on_dims=dims.minimum,
    grad=lambda g, p, q, y: _shared(g, p < q, p > q),
    thresholds=(Threshold(1),),
)
negative = _exact("negative", np.negative, "-x.", on_dims=_negate_dim, grad=lambda g, x, y: -g)
absolute = _exact(
    "absolute",
    np.absolute,
    "|x|.",
    on_dims=lambda p: dims.maximum(p, _negate_dim(p)),
    grad=lambda g, x, y: ir.where(x > 0, g, ir.where(x < 0, -g, 0)),
    thresholds=AT_ZERO,
)
sign = _step("sign", np.sign, "-1, 0 or 1.", thresholds=(Threshold(jumps=True),))
floor = _step("floor", _integral(np.floor), "x rounded down.", thresholds=steps_at(1, -1))
ceil = _step("ceil", _integral(np.ceil), "x rounded up.", thresholds=steps_at(1, -1))
rint = _step(
    "rint",
    _integral(np.rint),
    "x rounded to the nearest integer, ties to even.",
    thresholds=steps_at(0.5, -0.5, -1.5),
)

reciprocal = _function("reciprocal", np.reciprocal, "1 / x.", lambda g, x, y: -g * y * y, NONZERO)
sqrt = _function("sqrt", np.sqrt, "The square root.", lambda g, x, y: g / (2 * y), NON_NEGATIVE)
exp = _function("exp", np.exp, "e to the power x.", lambda g, x, y: g * y, flattens=True)
expm1 = _function("expm1", np.expm1, "exp(x) - 1, accurate near 0.", lambda g, x, y: g * ir.exp(x))
log = _function("log", np.log, "The natural logarithm.", lambda g, x, y: g / x, POSITIVE)
log1p = _function(
    "log1p", np.log1p, "log(1 + x), accurate near 0.", lambda g, x, y: g / (1 + x), Interval(-1)
)
sin = _function(
    "sin",
    np.sin,
    "The sine.",
    lambda g, x, y: g * ir.cos(x),
    bounds=bounds.within(-1, 1),
    periodic=True,
)
cos = _function(
    "cos",
    np.cos,
    "The cosine.",
    lambda g, x, y: -g * ir.sin(x),
    bounds=bounds.within(-1, 1),
    periodic=True,
)
tan = _function(
    "tan", np.tan, "The tangent.", lambda g, x, y: g * (1 + y * y), bounds=None, periodic=True
)
asin = _function(
    "asin", np.arcsin, "The inverse sine.", lambda g, x, y: g / ir.sqrt((1 - x) * (1 + x)), UNIT
)
acos = _function(
    "acos", np.arccos, "The inverse cosine.", lambda g, x, y: -g / ir.sqrt((1 - x) * (1 + x)), UNIT
)
atan = _function("atan", np.arctan, "The inverse tangent.", lambda g, x, y: g / (1 + x * x))
sinh = _function("sinh", np.sinh, "The hyperbolic sine.", lambda g, x, y: g * ir.cosh(x))
cosh = _function("cosh", np.cosh, "The hyperbolic cosine.", lambda g, x, y: g * ir.sinh(x))
asinh = _function("asinh", np.arcsinh, "The inverse hyperbolic sine.", _asinh_grad)
acosh = _function(
    "acosh",
    np.arccosh,
    "The inverse hyperbolic cosine.",
    lambda g, x, y: g / ir.sqrt(x - 1) / ir.sqrt(x + 1),
    Interval(1),
)
atanh = _function(
    "atanh",
    np.arctanh,
    "The inverse hyperbolic tangent.",
    lambda g, x, y: g / ((1 - x) * (1 + x)),
    UNIT,
)
erf = elementwise(
    "erf",
    _erf,
    "The error function.",
    role=Role.SATURATES,
    grad=lambda g, x, y: g * ir.exp(-x * x) * (2 / math.sqrt(math.pi)),
)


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
    if x.size * y.size > FEW_ELEMENTS:
        check_broadcast(x, y)
    if x.dtype.kind != "i" or (y >= 0).all():
        return np.power(x, y)
    if ((x == 0) & (y < 0)).any():
        raise ZeroDivisionError("0 to a negative power")
    truncated = np.power(x, y & 1) * ((x == 1) | (x == -1))
    return np.where(y < 0, truncated, np.power(x, np.maximum(y, 0)))
