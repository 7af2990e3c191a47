"""Arithmetic, comparisons, logic, activations, casts, and other ops that are just one of ours."""

from __future__ import annotations

import math
from functools import reduce

from irtest.frontends.common import formulas, sizes
from irtest.frontends.common.node import same_names
from irtest.frontends.tensorflow.node import TfNode, lowers, rule
from irtest.frontends.tensorflow.tensors import tensor_dtype
from irtest.ir import Atom
from irtest.ir.dtypes import is_float, to_numpy
from irtest.ir.operand import Check

_SAME_NAME = """
    Acos Acosh Add Asin Asinh Atan Atanh BitwiseAnd BitwiseOr BitwiseXor Ceil Cos Cosh Elu Erf Exp
    Expm1 Floor Greater GreaterEqual Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr
    LogSoftmax Maximum Minimum Reciprocal Relu Reshape Rint Sigmoid Sign Sin Sinh Softmax Softplus
    Sqrt Tan Tanh Tile
"""
DIRECT = same_names(_SAME_NAME) | {
    "Abs": "absolute",
    "AddV2": "add",
    "Div": "divide",
    "FloorMod": "mod",
    "Inv": "reciprocal",
    "Invert": "bitwise_not",
    "IsInf": "isinf",
    "IsNan": "isnan",
    "Mod": "fmod",
    "Mul": "multiply",
    "Neg": "negative",
    "Pow": "power",
    "RealDiv": "divide",
    "Round": "rint",
    "SelectV2": "where",
    "Sub": "subtract",
    "TruncateMod": "fmod",
}
_MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}


def _unless_zero(n: TfNode, guard: Atom, result: Atom) -> Atom:
    return n.op.where(n.op.equal(guard, 0), 0, result)


@lowers("Erfc")
def erfc(n: TfNode, x: Atom) -> Atom:
    """1 - erf(x) loses its digits for large x, so the tail uses gelu(z) / z, the normal CDF."""
    z = n.op.multiply(n.op.clip(x, 0.5, 32), -math.sqrt(2))
    tail = n.op.multiply(n.op.divide(n.op.gelu(z), z), 2)
    return n.op.where(n.op.greater(x, 0.5), tail, n.op.subtract(1, n.op.erf(x)))


@lowers("TruncateDiv")
def truncate_divide(n: TfNode, x: Atom, y: Atom) -> Atom:
    quotient = n.op.divide(x, y)
    return formulas.trunc(n.op, quotient) if is_float(n.dtype(x)) else quotient


@lowers("LeftShift RightShift")
def shift(n: TfNode, x: Atom, count: Atom) -> Atom:
    clamped = n.op.clip(count, 0, 8 * to_numpy(n.dtype(x)).itemsize - 1)
    return n.b.call("left_shift" if n.kind == "LeftShift" else "right_shift", x, clamped)


@lowers("Equal NotEqual")
def equal(n: TfNode, x: Atom, y: Atom) -> Atom:
    result, check = n.op.equal(x, y), Check()
    check.broadcast(n.shape(x), n.shape(y))
    # With this attribute off, as `x == y` sets it, shapes that do not broadcast give a scalar.
    if not n.attr("incompatible_shape_error") and (check.conditions or check.unsure):
        n.note(f"the operands of {n.name} are taken to broadcast")
    return result if n.kind == "Equal" else n.op.logical_not(result)


@lowers("Select")
def select(n: TfNode, condition: Atom, x: Atom, y: Atom) -> Atom:
    """Nothing broadcasts, but a vector picks whole rows."""
    rank, wanted = n.rank(x), sizes.sizes_of(n, x)
    n.expect_rank(y, rank)
    n.expect_rank(condition, rank if n.rank(condition) > 1 else min(n.rank(condition), rank))
    for other in (condition, y):
        for size, expected in zip(sizes.sizes_of(n, other), wanted, strict=False):
            n.insist_equal(size, expected)
    if n.rank(condition) == 1 < rank:
        condition = n.op.unsqueeze(condition, list(range(1, rank)))
    return n.op.where(condition, x, y)


@lowers("LeakyRelu")
def leaky_relu(n: TfNode, x: Atom) -> Atom:
    # The kernel holds alpha in the dtype of x.
    alpha = float(to_numpy(n.dtype(x)).type(n.attr("alpha")))
    return n.op.leaky_relu(x, alpha=alpha)


@lowers("Cast")
def cast(n: TfNode, x: Atom) -> Atom:
    dtype = tensor_dtype(n.attr("DstT"))
    if n.attr("Truncate") and is_float(n.dtype(x)) and is_float(dtype):
        x = _truncated(n, x, dtype)
    return n.op.cast(x, dtype=dtype)


def _truncated(n: TfNode, x: Atom, dtype: str) -> Atom:
    """`x` without the bits of its mantissa that `dtype` has no room for."""
    source = n.dtype(x)
    n.require({source, dtype} <= _MANTISSA_BITS.keys(), "it truncates to or from 8 bits")
    dropped = _MANTISSA_BITS[source] - _MANTISSA_BITS[dtype]
    width = to_numpy(source).itemsize
    # The kernel from float64 to bfloat16 rounds whatever it is told.
    if width <= to_numpy(dtype).itemsize or (source, dtype) == ("float64", "bfloat16"):
        return x
    bits = n.op.bitwise_and(n.op.bitcast(x, dtype=f"int{8 * width}"), -(1 << dropped))
    return n.op.where(n.op.isnan(x), x, n.op.bitcast(bits, dtype=source))


@lowers("Bitcast")
def bitcast(n: TfNode, x: Atom) -> Atom:
    dtype = tensor_dtype(n.attr("type"))
    n.require(to_numpy(dtype).itemsize == to_numpy(n.dtype(x)).itemsize, "the widths differ")
    return n.op.bitcast(x, dtype=dtype)


rule(DIRECT, lambda n, *inputs: n.b.call(DIRECT[n.kind], *inputs))
rule("AddN", lambda n, *terms: reduce(n.op.add, terms))
rule("DivNoNan", lambda n, x, y: _unless_zero(n, y, n.op.divide(x, y)))
rule("FloorDiv", lambda n, x, y: formulas.floored_quotient(n.op, x, y, n.dtype(x)))
rule("IsFinite", lambda n, x: n.op.less(n.op.absolute(x), math.inf))
rule("MulNoNan", lambda n, x, y: _unless_zero(n, y, n.op.multiply(x, y)))
rule("Relu6", lambda n, x: n.op.clip(x, 0, 6))
rule("Rsqrt", lambda n, x: formulas.rsqrt(n.op, x))
rule("Selu", lambda n, x: formulas.selu(n.op, x))
rule("Softsign", lambda n, x: n.op.divide(x, n.op.add(n.op.absolute(x), 1)))
rule("Square", lambda n, x: formulas.square(n.op, x))
rule("SquaredDifference", lambda n, x, y: formulas.square(n.op, n.op.subtract(x, y)))
rule("Xdivy", lambda n, x, y: _unless_zero(n, x, n.op.divide(x, y)))
rule("Xlog1py", lambda n, x, y: _unless_zero(n, x, n.op.multiply(x, n.op.log1p(y))))
rule("Xlogy", lambda n, x, y: _unless_zero(n, x, n.op.multiply(x, n.op.log(y))))
