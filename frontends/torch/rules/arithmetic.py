"""Elementwise and bitwise ops. Operands are promoted to the result's dtype, as PyTorch does."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from irtest.frontends.common import formulas
from irtest.frontends.common.node import require, same_names
from irtest.frontends.torch.node import AtenNode, is_tensor, lowers
from irtest.frontends.torch.tensors import is_narrow_float
from irtest.ir import Atom
from irtest.ir.dtypes import float_format, is_float

_UNARY = {
    **same_names("acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor log log1p"),
    **same_names("reciprocal relu sigmoid sin sinh sqrt tan tanh"),
    "abs absolute": "absolute",
    "neg negative": "negative",
    "round": "rint",
}
_BINARY = {
    **same_names("fmod logical_and logical_or logical_xor"),
    "bitwise_and __and__": "bitwise_and",
    "bitwise_or __or__": "bitwise_or",
    "bitwise_xor __xor__": "bitwise_xor",
    "bitwise_left_shift __lshift__": "left_shift",
    "bitwise_right_shift __rshift__": "right_shift",
    "maximum max.other": "maximum",
    "minimum min.other": "minimum",
    "remainder": "mod",
}
_ON_BOOLEANS = {
    **{f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor")},
    "add": "logical_or",
    "maximum": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
}


def _unary_rule(op: str) -> Callable[[AtenNode, Atom], Atom]:
    return lambda n, x: n.b.call(op, n.cast(x))


def binary(n: AtenNode, op: str, x: Any, y: Any) -> Atom:
    op = _ON_BOOLEANS.get(op, op) if n.dtype == "bool" else op
    return n.b.call(op, n.cast(x), n.cast(y))


def _binary_rule(op: str) -> Callable[[AtenNode, Any, Any], Atom]:
    return lambda n, x, other: binary(n, op, x, other)


for _names, _op in _UNARY.items():
    lowers(_names)(_unary_rule(_op))
for _names, _op in _BINARY.items():
    lowers(_names)(_binary_rule(_op))


def _times(n: AtenNode, x: Any, factor: Any) -> Any:
    return x if factor == 1 else binary(n, "multiply", x, factor)


@lowers("add")
def add(n: AtenNode, x: Any, other: Any, alpha: Any = 1) -> Atom:
    return binary(n, "add", x, _times(n, other, alpha))


@lowers("sub subtract")
def subtract(n: AtenNode, x: Any, other: Any, alpha: Any = 1) -> Atom:
    return binary(n, "subtract", x, _times(n, other, alpha))


@lowers("rsub")
def subtract_from(n: AtenNode, x: Any, other: Any, alpha: Any = 1) -> Atom:
    return subtract(n, other, x, alpha)


def _scaling(n: AtenNode, op: str, x: Any, y: Any) -> Atom:
    """PyTorch scales a narrow float by a scalar in float32, so the scalar need not fit."""
    if is_narrow_float(n.dtype) and n.dtype_of(y) != n.dtype and not (is_tensor(y) and n.rank(y)):
        limits = float_format(n.dtype)
        if not (isinstance(y, int | float) and limits.smallest_normal <= abs(y) <= limits.largest):
            return n.cast(n.b.call(op, n.cast(n.cast(x), "float32"), n.cast(y, "float32")))
    return binary(n, op, x, y)


@lowers("mul multiply")
def multiply(n: AtenNode, x: Any, other: Any) -> Atom:
    return _scaling(n, "multiply", x, other)


@lowers("div divide true_divide")
def divide(n: AtenNode, x: Any, other: Any, rounding_mode: str | None = None) -> Atom:
    require(rounding_mode in (None, "floor", "trunc"), f"it rounds by {rounding_mode!r}")
    quotient = _scaling(n, "floor_divide" if rounding_mode == "floor" else "divide", x, other)
    return trunc(n, quotient) if rounding_mode == "trunc" else quotient


@lowers("floor_divide")
def floor_divide(n: AtenNode, x: Any, other: Any) -> Atom:
    return divide(n, x, other, "floor")


@lowers("trunc fix")
def trunc(n: AtenNode, x: Atom) -> Atom:
    return formulas.trunc(n.op, x) if is_float(n.dtype) else x


@lowers("frac")
def frac(n: AtenNode, x: Atom) -> Atom:
    return n.op.subtract(x, trunc(n, x))


@lowers("sign sgn")
def sign(n: AtenNode, x: Atom) -> Atom:
    if not is_float(n.dtype):
        return x if n.dtype == "bool" else n.op.sign(x)
    return n.op.where(n.op.isnan(x), 0, n.op.sign(x))


@lowers("pow", widens=True)
def power(n: AtenNode, x: Any, exponent: Any) -> Atom:
    base, raised = n.cast(x), n.cast(exponent)
    if is_float(n.dtype):
        # PyTorch takes a square root for these, which unlike a power is NaN at minus infinity.
        if exponent in (0.5, -0.5):
            return n.op.sqrt(base) if exponent > 0 else rsqrt(n, base)
        return n.op.power(base, raised)
    if isinstance(exponent, int):
        return n.op.power(base, raised)
    # Below 0, the powers of 1 and -1 go on alternating, and all others truncate to 0.
    negative = n.op.less(raised, 0)
    result = n.op.power(base, n.op.where(negative, n.op.mod(raised, 2), raised))
    fraction = n.op.logical_not(n.op.equal(n.op.absolute(base), 1))
    return n.op.where(n.op.logical_and(negative, fraction), 0, result)


@lowers("square")
def square(n: AtenNode, x: Atom) -> Atom:
    return n.op.power(n.cast(x), 2)


@lowers("rsqrt", widens=True)
def rsqrt(n: AtenNode, x: Atom) -> Atom:
    return formulas.rsqrt(n.op, n.cast(x))


@lowers("log2 log10", widens=True)
def logarithm(n: AtenNode, x: Atom) -> Atom:
    return n.op.divide(n.op.log(n.cast(x)), math.log(int(n.name.removeprefix("log"))))


@lowers("exp2")
def exp2(n: AtenNode, x: Atom) -> Atom:
    return n.op.power(2, n.cast(x))


def _is_negative(n: AtenNode, x: Atom) -> Atom:
    """Unlike a comparison, this tells -0.0 from 0.0."""
    return n.op.less(n.op.add(x, n.op.reciprocal(x)), 0)


@lowers("atan2 arctan2", widens=True)
def atan2(n: AtenNode, x: Atom, other: Atom) -> Atom:
    op, rise, run = n.op, n.cast(x), n.cast(other)
    up, across = op.absolute(rise), op.absolute(run)
    # 0 / 0 and inf / inf have angles too.
    slope = op.where(op.equal(up, across), op.sign(up), op.divide(up, across))
    angle = op.atan(slope)
    angle = op.where(_is_negative(n, run), op.subtract(math.pi, angle), angle)
    return op.where(_is_negative(n, rise), op.negative(angle), angle)


@lowers("clamp clip clamp_min clamp_max")
def clamp(n: AtenNode, x: Atom, min: Any = None, max: Any = None) -> Atom:
    if min is not None and max is not None and n.dtype != "bool":
        return n.op.clip(n.cast(x), n.cast(min), n.cast(max))
    x = x if min is None else binary(n, "maximum", x, min)
    return x if max is None else binary(n, "minimum", x, max)


@lowers("addcmul addcdiv", widens=True)
def add_combined(n: AtenNode, x: Atom, tensor1: Atom, tensor2: Atom, value: Any) -> Atom:
    op = "multiply" if n.name == "addcmul" else "divide"
    return binary(n, "add", x, binary(n, op, _times(n, tensor1, value), tensor2))


@lowers("lerp", widens=True)
def lerp(n: AtenNode, x: Atom, end: Atom, weight: Any) -> Atom:
    op, share, gap = n.op, n.cast(weight), binary(n, "subtract", end, x)
    forward = op.add(n.cast(x), op.multiply(share, gap))
    backward = op.subtract(n.cast(end), op.multiply(gap, op.subtract(1, share)))
    return op.where(op.less(op.absolute(share), 0.5), forward, backward)


@lowers("nan_to_num")
def nan_to_num(n: AtenNode, x: Atom, nan: Any, posinf: Any, neginf: Any) -> Atom:
    if not is_float(n.dtype):
        return x
    largest = float_format(n.dtype).largest
    low = n.cast(-largest if neginf is None else neginf)
    high = n.cast(largest if posinf is None else posinf)
    finite = n.op.where(n.op.isinf(x), n.op.where(n.op.less(x, 0), low, high), x)
    return n.op.where(n.op.isnan(x), n.cast(nan or 0), finite)


@lowers("fmax fmin")
def extreme_number(n: AtenNode, x: Atom, other: Atom) -> Atom:
    """Unlike `maximum` and `minimum`, these pick the operand that is not NaN."""
    x, other = n.cast(x), n.cast(other)
    result = binary(n, "maximum" if n.name == "fmax" else "minimum", x, other)
    if not is_float(n.dtype):
        return result
    return n.op.where(n.op.isnan(x), other, n.op.where(n.op.isnan(other), x, result))
