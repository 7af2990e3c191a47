"""Elementwise and bitwise ops. Operands are promoted to the result's dtype, as PyTorch does."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from irtest.frontends.common import formulas
from irtest.frontends.common.node import same_names
from irtest.frontends.torch.node import AtenNode, is_tensor, lowers, rule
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


def _unary(op: str, n: AtenNode, x: Atom) -> Atom:
    return n.b.call(op, n.cast(x))


def binary(op: str, n: AtenNode, x: Any, other: Any) -> Atom:
    op = _ON_BOOLEANS.get(op, op) if n.dtype == "bool" else op
    return n.b.call(op, n.cast(x), n.cast(other))


def _times(n: AtenNode, x: Any, factor: Any) -> Any:
    return x if factor == 1 else binary("multiply", n, x, factor)


def _weighted(op: str, n: AtenNode, x: Any, other: Any, alpha: Any = 1) -> Atom:
    return binary(op, n, x, _times(n, other, alpha))


def _scaling(op: str, n: AtenNode, x: Any, y: Any) -> Atom:
    """PyTorch scales a narrow float by a scalar in float32, so the scalar need not fit."""
    if is_narrow_float(n.dtype) and n.dtype_of(y) != n.dtype and not (is_tensor(y) and n.rank(y)):
        limits = float_format(n.dtype)
        if not (isinstance(y, int | float) and limits.smallest_normal <= abs(y) <= limits.largest):
            return n.cast(n.b.call(op, n.cast(n.cast(x), "float32"), n.cast(y, "float32")))
    return binary(op, n, x, y)


@lowers("div divide true_divide")
def divide(n: AtenNode, x: Any, other: Any, rounding_mode: str | None = None) -> Atom:
    n.require(rounding_mode in (None, "floor", "trunc"), f"it rounds by {rounding_mode!r}")
    quotient = _scaling("floor_divide" if rounding_mode == "floor" else "divide", n, x, other)
    return trunc(n, quotient) if rounding_mode == "trunc" else quotient


@lowers("trunc fix")
def trunc(n: AtenNode, x: Atom) -> Atom:
    return formulas.trunc(n.op, x) if is_float(n.dtype) else x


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
            return n.op.sqrt(base) if exponent > 0 else formulas.rsqrt(n.op, base)
        return n.op.power(base, raised)
    if isinstance(exponent, int):
        return n.op.power(base, raised)
    # Below 0, the powers of 1 and -1 go on alternating, and all others truncate to 0.
    negative = n.op.less(raised, 0)
    result = n.op.power(base, n.op.where(negative, n.op.mod(raised, 2), raised))
    fraction = n.op.logical_not(n.op.equal(n.op.absolute(base), 1))
    return n.op.where(n.op.logical_and(negative, fraction), 0, result)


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
    x = x if min is None else binary("maximum", n, x, min)
    return x if max is None else binary("minimum", n, x, max)


@lowers("addcmul addcdiv", widens=True)
def add_combined(n: AtenNode, x: Atom, tensor1: Atom, tensor2: Atom, value: Any) -> Atom:
    op = "multiply" if n.name == "addcmul" else "divide"
    return binary("add", n, x, binary(op, n, _times(n, tensor1, value), tensor2))


@lowers("lerp", widens=True)
def lerp(n: AtenNode, x: Atom, end: Atom, weight: Any) -> Atom:
    op, share, gap = n.op, n.cast(weight), binary("subtract", n, end, x)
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
    result = binary("maximum" if n.name == "fmax" else "minimum", n, x, other)
    if not is_float(n.dtype):
        return result
    return n.op.where(n.op.isnan(x), other, n.op.where(n.op.isnan(other), x, result))


for _names, _op in _UNARY.items():
    rule(_names, partial(_unary, _op))
for _names, _op in _BINARY.items():
    rule(_names, partial(binary, _op))
rule("add", partial(_weighted, "add"))
rule("sub subtract", partial(_weighted, "subtract"))
rule("rsub", lambda n, x, other, alpha=1: _weighted("subtract", n, other, x, alpha))
rule("mul multiply", lambda n, x, other: _scaling("multiply", n, x, other))
rule("floor_divide", lambda n, x, other: divide(n, x, other, "floor"))
rule("frac", lambda n, x: n.op.subtract(x, trunc(n, x)))
rule("square", lambda n, x: n.op.power(n.cast(x), 2))
rule("rsqrt", lambda n, x: formulas.rsqrt(n.op, n.cast(x)), widens=True)
rule("log2", lambda n, x: n.op.divide(n.op.log(n.cast(x)), math.log(2)), widens=True)
rule("log10", lambda n, x: n.op.divide(n.op.log(n.cast(x)), math.log(10)), widens=True)
rule("exp2", lambda n, x: n.op.power(2, n.cast(x)))
