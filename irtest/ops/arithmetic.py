"""Elementwise arithmetic and elementary functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from irtest.ir import dims
from irtest.ir.dims import Dim
from irtest.ir.dtypes import Array, is_integer
from irtest.ir.op import Interval, Role
from irtest.ir.operand import Check, Operand
from irtest.ir.types import TensorType, Type
from irtest.ops.define import NON_NEGATIVE, NONZERO, POSITIVE, UNIT, define, floats, sample
from irtest.ops.elementwise import elementwise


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
    from scipy import special

    return special.erf(x)


def _integral(function: np.ufunc) -> Callable[[Array], Array]:
    return lambda x: x if x.dtype.kind in "iu" else function(x)


_number = partial(elementwise, kinds="fi")
_exact = partial(elementwise, kinds="fi", role=Role.EXACT)
_quotient = partial(elementwise, kinds="fi", domains={1: NONZERO})

add = _number("add", np.add, "x + y.", commutative=True, on_dims=dims.add)
subtract = _number("subtract", np.subtract, "x - y.", on_dims=dims.subtract)
multiply = _number("multiply", np.multiply, "x * y.", commutative=True, on_dims=dims.multiply)
divide = _quotient(
    "divide",
    _dividing(_divide),
    "x / y; integers truncate towards zero.",
    on_dims=_on_naturals(dims.floordiv),
)
floor_divide = _quotient(
    "floor_divide",
    _dividing(np.floor_divide),
    "x / y rounded down.",
    on_dims=_by_positive(dims.floordiv),
)
mod = _quotient(
    "mod", _dividing(np.mod), "The remainder with the sign of y.", on_dims=_by_positive(dims.modulo)
)
fmod = _quotient(
    "fmod",
    _dividing(np.fmod),
    "The remainder with the sign of x.",
    on_dims=_on_naturals(dims.modulo),
)

# Not commutative: which of 0.0 and -0.0 wins depends on the order.
maximum = _exact("maximum", np.maximum, "The larger, or NaN if either is.", on_dims=dims.maximum)
minimum = _exact("minimum", np.minimum, "The smaller, or NaN if either is.", on_dims=dims.minimum)
negative = _exact("negative", np.negative, "-x.", on_dims=_negate_dim)
absolute = _exact(
    "absolute", np.absolute, "|x|.", on_dims=lambda p: dims.maximum(p, _negate_dim(p))
)
sign = _exact("sign", np.sign, "-1, 0 or 1.")
floor = _exact("floor", _integral(np.floor), "x rounded down.")
ceil = _exact("ceil", _integral(np.ceil), "x rounded up.")
rint = _exact("rint", _integral(np.rint), "x rounded to the nearest integer, ties to even.")

reciprocal = elementwise("reciprocal", np.reciprocal, "1 / x.", domains={0: NONZERO})
sqrt = elementwise("sqrt", np.sqrt, "The square root.", domains={0: NON_NEGATIVE})
exp = elementwise("exp", np.exp, "e to the power x.")
expm1 = elementwise("expm1", np.expm1, "exp(x) - 1, accurate near 0.")
log = elementwise("log", np.log, "The natural logarithm.", domains={0: POSITIVE})
log1p = elementwise("log1p", np.log1p, "log(1 + x), accurate near 0.", domains={0: Interval(-1)})
sin = elementwise("sin", np.sin, "The sine.")
cos = elementwise("cos", np.cos, "The cosine.")
tan = elementwise("tan", np.tan, "The tangent.")
asin = elementwise("asin", np.arcsin, "The inverse sine.", domains={0: UNIT})
acos = elementwise("acos", np.arccos, "The inverse cosine.", domains={0: UNIT})
atan = elementwise("atan", np.arctan, "The inverse tangent.")
sinh = elementwise("sinh", np.sinh, "The hyperbolic sine.")
cosh = elementwise("cosh", np.cosh, "The hyperbolic cosine.")
asinh = elementwise("asinh", np.arcsinh, "The inverse hyperbolic sine.")
acosh = elementwise("acosh", np.arccosh, "The inverse hyperbolic cosine.", domains={0: Interval(1)})
atanh = elementwise("atanh", np.arctanh, "The inverse hyperbolic tangent.", domains={0: UNIT})
erf = elementwise("erf", _erf, "The error function.", role=Role.SATURATES)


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
)
def power(x: Array, y: Array) -> Array:
    """x to the power y; integers truncate towards zero."""
    if x.dtype.kind == "f" and y.size == 1 and y.ndim <= x.ndim and y.item() == 2:
        return x * x
    if x.dtype.kind != "i" or (y >= 0).all():
        return np.power(x, y)
    if ((x == 0) & (y < 0)).any():
        raise ZeroDivisionError("0 to a negative power")
    return np.where(
        y < 0, np.power(x, y & 1) * ((x == 1) | (x == -1)), np.power(x, np.maximum(y, 0))
    )
