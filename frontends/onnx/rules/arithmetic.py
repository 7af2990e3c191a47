"""Elementwise arithmetic and casts that take more than a row in `direct`."""

from __future__ import annotations

from functools import reduce

import numpy as np

from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.ir import Atom
from irtest.ir.dtypes import Array, is_float, is_integer, is_lossless, to_numpy
from irtest.ops.conversion import is_whole_bytes

VARIADIC = {"Max": "maximum", "Mean": "add", "Min": "minimum", "Sum": "add"}


@lowers(*VARIADIC)
def variadic(n: OnnxNode, first: Atom, *others: Atom) -> Atom:
    result = reduce(lambda p, q: n.b.call(VARIADIC[n.op_type], p, q), others, first)
    return n.op.divide(result, len(others) + 1) if n.op_type == "Mean" else result


@lowers("Erf")
def erf(n: OnnxNode, x: Atom) -> Atom:
    n.require(is_float(n.dtype(x)), "it has no lowering for integers")
    return n.op.erf(x)


@lowers("Mod")
def mod(n: OnnxNode, x: Atom, y: Atom) -> Atom:
    return n.b.call("fmod" if n.flag("fmod") else "mod", x, y)


@lowers("BitShift")
def bit_shift(n: OnnxNode, x: Atom, y: Atom) -> Atom:
    return n.b.call(f"{n.choice('direction', ('LEFT', 'RIGHT')).lower()}_shift", x, y)


@lowers("Pow")
def power(n: OnnxNode, x: Atom, y: Atom) -> Atom:
    base, exponent = n.dtype(x), n.dtype(y)
    if is_lossless(exponent, base) or (is_integer(exponent) and _fits(n.known(y), base)):
        return n.op.power(x, n.cast(y, base))
    # Rounding the exponent to the dtype of the base could turn an odd one even.
    widest = "int64" if is_integer(base) and is_integer(exponent) else "float64"
    shared = exponent if is_lossless(base, exponent) else widest
    return n.cast(n.op.power(n.cast(x, shared), n.cast(y, shared)), base)


def _fits(numbers: Array | None, dtype: str) -> bool:
    if numbers is None:
        return False
    with np.errstate(all="ignore"):
        return bool((numbers.astype(to_numpy(dtype)).astype(np.float64) == numbers).all())


@lowers("IsInf")
def is_inf(n: OnnxNode, x: Atom) -> Atom:
    negative, positive = n.flag("detect_negative"), n.flag("detect_positive")
    infinite = n.op.isinf(x)
    if negative and positive:
        return infinite
    if not (negative or positive):
        return n.op.logical_and(infinite, False)
    return n.op.logical_and(infinite, n.b.call("less" if negative else "greater", x, 0))


@lowers("Cast", "CastLike")
def cast(n: OnnxNode, x: Atom, like: Atom | None = None) -> Atom:
    n.require(like is not None or n.op_type == "Cast", "the type to cast to is missing")
    dtype = n.dtype_attr("to") if like is None else n.dtype(like)
    n.require((dtype == "string") == (n.dtype(x) == "string"), "it converts to or from text")
    # `round_mode` only affects float8_e8m0fnu, which is refused, so just mark it as read.
    n.attr("round_mode")
    n.require(dtype != "float8_e8m0fnu", "it has no lowering for float8_e8m0fnu")
    return n.op.cast(x, dtype=dtype, saturate=saturates(n, dtype))


def saturates(n: OnnxNode, dtype: str) -> bool:
    """Whether a conversion clamps. The attribute is for float8; narrower floats always do."""
    asked = n.flag("saturate", True)
    return asked if dtype.startswith("float8") else dtype.startswith(("float4", "float6_"))


@lowers("BitCast")
def bit_cast(n: OnnxNode, x: Atom) -> Atom:
    dtype = n.dtype_attr("to")
    n.require(is_whole_bytes(dtype) and is_whole_bytes(n.dtype(x)), "a type is under a byte wide")
    return n.op.bitcast(x, dtype=dtype)
