"""Arithmetic, comparisons, logic, activations, casts, and other ops that are just one of ours."""

from __future__ import annotations

from typing import Any

from tvm.ir import prim

from irtest.frontends.common import formulas
from irtest.frontends.common.node import same_names
from irtest.frontends.relax.node import RelaxNode, lowers, rule
from irtest.ir import Atom, scalar
from irtest.ir.dtypes import is_float, is_integer, to_numpy

_UNARY = {
    **same_names("acos acosh asin asinh atan atanh ceil cos cosh erf exp floor isinf isnan log"),
    **same_names("logical_not negative shape_of sigmoid sign sin sinh sqrt tan tanh"),
    "abs": "absolute",
    "nn.relu": "relu",
    "round": "rint",
}
_BINARY = {
    **same_names("add subtract multiply divide maximum minimum equal less less_equal"),
    **same_names("greater greater_equal logical_and logical_or logical_xor"),
    "mod": "fmod",
}

rule(_UNARY, lambda n, x: n.b.call(_UNARY[n.name], x))
rule(_BINARY, lambda n, x, y: n.b.call(_BINARY[n.name], x, y))
rule("floor_divide", lambda n, x, y: formulas.floored_quotient(n.op, x, y, n.dtype(x)))
rule("isfinite", lambda n, x: n.op.logical_not(n.op.logical_or(n.op.isinf(x), n.op.isnan(x))))
rule("power", lambda n, x, y: n.op.power(n.floating(x), y))
rule("trunc", lambda n, x: formulas.trunc(n.op, n.floating(x)))
rule("rsqrt", lambda n, x: formulas.rsqrt(n.op, x))
rule("size", lambda n, x: n.op.reduce_prod(n.op.shape_of(x), [0]))
rule("square", lambda n, x: formulas.square(n.op, x))
rule("ewise_fma", lambda n, x, y, z: n.op.add(n.op.multiply(x, y), z))
rule("where", lambda n, condition, x, y: n.op.where(condition, x, y))
rule("builtin.stop_lift_params grad.no_grad", lambda n, x: x)
rule("grad.start_checkpoint grad.end_checkpoint", lambda n, x: x)
# Where a tensor lives does not change what it holds.
rule("hint_on_device", lambda n, x: x, ignores="device_type index memory_scope")
rule("to_vdevice", lambda n, x: x, ignores="dst_vdevice")

rule("nn.leakyrelu", lambda n, x: n.op.leaky_relu(x, alpha=n.coefficient("alpha", x)))
rule("nn.gelu nn.gelu_tanh", lambda n, x: n.op.gelu(x, tanh=n.name == "nn.gelu_tanh"))
rule("nn.softplus", lambda n, x: formulas.softplus(n.op, x, n.attr("beta"), n.attr("threshold")))
# TVM drops nothing, whatever the rate. The second result is the mask.
rule("nn.dropout", lambda n, x: (x, n.op.expand(n.number(1, x), n.op.shape_of(x))), ignores="rate")
rule("nn.log_softmax", lambda n, x: n.op.log_softmax(x, axis=n.attr("axis")))
rule("nn.softmax", lambda n, x: n.op.softmax(x, axis=n.attr("axis")))
rule("nn.selu", lambda n, x: formulas.selu(n.op, x))
rule("nn.silu", lambda n, x: n.op.multiply(x, n.op.sigmoid(x)))


@lowers("nn.prelu")
def prelu(n: RelaxNode, x: Atom, slope: Atom) -> Atom:
    after = n.rank(x) - n.axis(n.attr("axis"), n.rank(x)) - 1
    scaled = n.op.multiply(x, n.reshape(slope, [-1, *[1] * after]))
    return n.op.where(n.op.greater(x, 0), x, scaled)


@lowers("bitwise_not bitwise_and bitwise_or bitwise_xor")
def bitwise(n: RelaxNode, x: Atom, *others: Atom) -> Atom:
    op = n.name.replace("bitwise", "logical") if n.dtype(x) == "bool" else n.name
    return n.b.call(op, x, *others)


@lowers("left_shift right_shift")
def shift(n: RelaxNode, x: Atom, count: Atom) -> Atom:
    """TVM leaves a shift past the width undefined, so here it fails."""
    n.require(is_integer(n.dtype(x)), f"it is given {n.dtype(x)}")
    bits, known = to_numpy(n.dtype(x)).itemsize * 8, n.known(count)
    if known is None or ((known < 0) | (known >= bits)).any():
        n.b.insist(n.op.equal(n.op.clip(count, 0, bits - 1), count))
    return n.b.call(n.name, x, count)


@lowers("not_equal")
def not_equal(n: RelaxNode, x: Atom, y: Atom) -> Atom:
    if is_float(n.dtype(x)):
        # TVM's comparison is the ordered one: NaN is not unequal to anything.
        return n.op.logical_or(n.op.less(x, y), n.op.greater(x, y))
    return n.op.logical_not(n.op.equal(x, y))


@lowers("floor_mod")
def floor_mod(n: RelaxNode, x: Atom, y: Atom) -> Atom:
    if is_float(n.dtype(x)):
        return n.op.subtract(x, n.op.multiply(n.op.floor(n.op.divide(x, y)), y))
    return n.op.mod(x, y)


def number_as(n: RelaxNode, expr: Any, dtype: str) -> Atom:
    """An argument that is a plain number, in the dtype of the tensor that it meets."""
    if isinstance(expr, prim.IntImm | prim.FloatImm) and (is_float(dtype) or str(expr.ty) == dtype):
        return scalar(expr.value, dtype)
    return n.cast(n.scope.value(expr), dtype)


@lowers("clip", values=1)
def clip(n: RelaxNode, x: Atom, low: Any, high: Any) -> Atom:
    bounds = [number_as(n, bound, n.dtype(x)) for bound in (low, high)]
    least, most = (n.known(bound) for bound in bounds)
    if least is not None and most is not None and least <= most:
        return n.op.clip(x, *bounds)
    # Where the bounds cross, TVM gives the lower one.
    return n.op.maximum(n.op.minimum(x, bounds[1]), bounds[0])


@lowers("astype wrap_param")
def astype(n: RelaxNode, x: Atom) -> Atom:
    dtype = n.attr("dtype")
    n.require(dtype, "it has no dtype")
    return n.op.cast(x, dtype=dtype)
