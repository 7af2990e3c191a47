"""Algebraic identities that keep every bit. For floats that rules out `x + 0` and `x * 0`."""

from __future__ import annotations

import math

import numpy as np

from irtest.ir import dims
from irtest.ir.dtypes import ANY, Array, float_format, integer_range, is_float, is_integer, to_numpy
from irtest.ir.expr import Atom, Call, Constant, commutes
from irtest.ir.operand import Operand
from irtest.passes.canonical.shapes import uniform
from irtest.passes.rewriter import Rewriter, rule

_FLOATS = ("bfloat16", "float16", "float32", "float64")

# By op, the right operand that changes nothing. Commutative ops take it on either side.
_NEUTRAL_FLOAT = {
    "add": -0.0,
    "subtract": 0.0,
    "multiply": 1.0,
    "divide": 1.0,
    "maximum": -np.inf,
    "minimum": np.inf,
}
_NEUTRAL = {
    **dict.fromkeys(("add", "subtract", "left_shift", "right_shift"), 0),
    **dict.fromkeys(("bitwise_or", "bitwise_xor", "logical_or", "logical_xor"), 0),
    **dict.fromkeys(("multiply", "divide", "floor_divide", "power", "logical_and"), 1),
    "bitwise_and": -1,
}
_ABSORBING = {"multiply": 0, "bitwise_and": 0, "logical_and": 0, "logical_or": 1}
_CLAMPS = ("clip", "relu", "maximum", "minimum")
_ROUNDINGS = ("floor", "ceil", "rint")


def broadcast_like(rewriter: Rewriter, atom: Atom, *others: Atom) -> Atom:
    """`atom` in the shape that it would broadcast to beside `others`."""
    for other in others:
        atom = rewriter.op.expand(atom, rewriter.op.shape_of(other))
    return atom


def _holds(atom: Atom, number: float | Array | None) -> bool:
    found = uniform(atom)
    if found is None or number is None:
        return False
    return found.tobytes() == np.array(number).astype(found.dtype).tobytes()


def _neutral(name: str, dtype: str) -> float | Array | None:
    if dtype in _FLOATS:
        return _NEUTRAL_FLOAT.get(name)
    if is_integer(dtype) and name in ("maximum", "minimum"):
        return np.array(integer_range(dtype)[name == "minimum"], to_numpy(dtype))
    return _NEUTRAL.get(name) if dtype == "bool" or is_integer(dtype) else None


@rule(*_NEUTRAL, *_NEUTRAL_FLOAT, exact=True, keeps_failures=True)
def neutral_operand(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """`x * 1`, `x / 1`, `x - 0`, `x and true`, an integer `x + 0` and their like are `x`."""
    x, y = call.operands
    either_side = call.op.commutative or call.op.name in ("maximum", "minimum")
    for kept, other in ((x, y), (y, x))[: 1 + either_side]:
        if not isinstance(other, Constant) or rewriter.operand(kept).dtype == ANY:
            continue
        if _holds(other, _neutral(call.op.name, result.dtype)):
            return broadcast_like(rewriter, kept, other)
    return None


@rule(*_ABSORBING, exact=True)
def absorbing_operand(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """An integer `x * 0`, `x and false` and `x or true` are the constant."""
    if is_float(result.dtype):
        return None
    for constant, other in (call.operands, call.operands[::-1]):
        if _holds(constant, _ABSORBING[call.op.name]):
            return broadcast_like(rewriter, constant, other)
    return None


@rule("maximum", "minimum", "logical_and", "logical_or", "bitwise_and", "bitwise_or", exact=True)
def same_operand_twice(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """`max(x, x)` and `x and x` are `x`."""
    x, y = call.operands
    return x if x is y else None


@rule("subtract", "bitwise_xor", "logical_xor", exact=True)
def integer_cancels_itself(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """An integer `x - x` and `x xor x` are zero."""
    x, y = call.operands
    if x is not y or not (is_integer(result.dtype) or result.dtype == "bool"):
        return None
    return broadcast_like(rewriter, Constant(np.zeros((), to_numpy(result.dtype))), x)


@rule("negative", "logical_not", "bitwise_not", exact=True)
def double_negation(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A negation undoes one before it."""
    inner = rewriter.producer(call.operands[0], call.op.name)
    return None if inner is None else inner.operands[0]


@rule("relu", "absolute", "sign", exact=True)
def applied_twice(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """`relu`, `absolute` and `sign` do nothing to their own results."""
    (x,) = call.operands
    return x if rewriter.producer(x, call.op.name) else None


@rule(*_ROUNDINGS, exact=True)
def rounding_whole_numbers(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Integers, and floats that were just rounded, need no rounding."""
    (x,) = call.operands
    return x if is_integer(result.dtype) or rewriter.producer(x, *_ROUNDINGS) else None


@rule("clip", exact=True, keeps_failures=True)
def open_clip(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A clip that is open on one side is a maximum or a minimum."""
    x, low, high = call.operands
    if _holds(low, _neutral("maximum", result.dtype)):
        return rewriter.op.minimum(broadcast_like(rewriter, x, low), high)
    if _holds(high, _neutral("minimum", result.dtype)):
        return rewriter.op.maximum(x, broadcast_like(rewriter, low, high))
    return None


@rule("maximum", exact=True, keeps_failures=True)
def maximum_with_zero(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """`maximum(x, 0)`, for floats only in that order, is `relu(x)`."""
    for x, zero in (call.operands, call.operands[::-1])[: 1 + commutes(call)]:
        if rewriter.operand(x).dtype != ANY and _holds(zero, 0):
            return broadcast_like(rewriter, rewriter.op.relu(x), zero)
    return None


@rule(*_CLAMPS, exact=True, keeps_failures=True)
def clamps_combined(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Two clamps to constant bounds are one clip to the interval that they share."""
    if not (result.dtype in _FLOATS or is_integer(result.dtype)):
        return None
    outer = _as_clamp(call, result.dtype)
    inner = outer and _as_clamp(rewriter.producer(outer[0], *_CLAMPS), result.dtype)
    if not outer or not inner or rewriter.operand(inner[0]).dtype == ANY:
        return None
    low, high = max(inner[1], outer[1]), min(inner[2], outer[2])
    if low >= high:
        return None
    bounds = (np.array(bound).astype(to_numpy(result.dtype)) for bound in (low, high))
    return rewriter.op.clip(inner[0], *bounds)


def _as_clamp(call: Call | None, dtype: str) -> tuple[Atom, float, float] | None:
    """What a call clamps, and its two bounds, if no NaN or choice between zeros is at stake."""
    if call is None:
        return None
    name, (x, *given) = call.op.name, call.operands
    if name in ("maximum", "minimum") and _bound(x) is not None and (_bound(x) or commutes(call)):
        x, given = given[0], [x]
    numbers = [number for atom in given if (number := _bound(atom)) is not None]
    if len(numbers) < len(given):
        return None
    least, greatest = integer_range(dtype) if is_integer(dtype) else (-math.inf, math.inf)
    low = 0 if name == "relu" else least if name == "minimum" else numbers[0]
    return x, low, numbers[-1] if name in ("clip", "minimum") else greatest


def _bound(atom: Atom) -> float | None:
    if not isinstance(atom, Constant) or atom.data.ndim:
        return None
    number = atom.data.item()
    return None if math.isnan(number) or (number == 0 and math.copysign(1, number) < 0) else number


@rule("divide", exact=True, keeps_failures=True)
def division_by_a_power_of_two(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A float `x / 8` is `x * 0.125`: both round the same real number."""
    x, divisor = call.operands
    found = uniform(divisor) if result.dtype in _FLOATS else None
    if found is None or not isinstance(divisor, Constant):
        return None
    size, smallest = abs(float(found)), float_format(result.dtype).smallest_normal
    if math.frexp(size)[0] != 0.5 or not smallest <= size <= 1 / smallest:
        return None
    return rewriter.op.multiply(x, np.full_like(divisor.data, 1 / float(found)))


@rule("max_pool", "average_pool", exact=True)
def pool_of_one(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A window of one element that visits every element pools nothing."""
    (x,), attrs = call.operands, call.attrs
    idle = {*attrs["window"], *attrs["strides"]} == {1} and not any(attrs["pads"])
    shape = rewriter.operand(x).shape
    if not idle or shape is None or result.dtype not in _FLOATS:
        return None
    return x if all(dims.at_most(1, size) for size in shape[2:]) else None


@rule("resize", exact=True)
def resize_by_one(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Nearest neighbours at a scale of 1 are the elements themselves."""
    x, scales, _ = call.operands
    centred = call.attrs["coordinates"] in ("half_pixel", "pytorch_half_pixel", "asymmetric")
    by_one = is_float(rewriter.operand(scales).dtype) and _holds(scales, 1)
    return x if call.attrs["mode"] == "nearest" and centred and by_one else None
