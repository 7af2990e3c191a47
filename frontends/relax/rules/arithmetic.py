"""Elementwise arithmetic, comparisons, logic, casts, and other ops without attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tvm.ir import prim

from irtest.frontends.common import formulas
from irtest.frontends.common.node import same_names
from irtest.frontends.relax.node import RelaxNode, lowers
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
    **same_names("add subtract multiply divide maximum minimum reshape equal less less_equal"),
    **same_names("greater greater_equal logical_and logical_or logical_xor"),
    "mod": "fmod",
}
_FORMULAS: dict[str, Callable[[Any, Atom], Atom]] = {
    "isfinite": lambda op, x: op.logical_not(op.logical_or(op.isinf(x), op.isnan(x))),
    "nn.selu": formulas.selu,
    "nn.silu": lambda op, x: op.multiply(x, op.sigmoid(x)),
    "rsqrt": formulas.rsqrt,
    "size": lambda op, x: op.reduce_prod(op.shape_of(x), [0]),
    "square": formulas.square,
}


@lowers(*_UNARY)
def unary(node: RelaxNode, x: Atom) -> Atom:
    return node.b.call(_UNARY[node.name], x)


@lowers(*_BINARY)
def binary(node: RelaxNode, x: Atom, y: Atom) -> Atom:
    return node.b.call(_BINARY[node.name], x, y)


@lowers(*_FORMULAS)
def by_formula(node: RelaxNode, x: Atom) -> Atom:
    return _FORMULAS[node.name](node.op, x)


@lowers("ewise_fma")
def ewise_fma(node: RelaxNode, x: Atom, y: Atom, z: Atom) -> Atom:
    return node.op.add(node.op.multiply(x, y), z)


@lowers("where")
def where(node: RelaxNode, condition: Atom, x: Atom, y: Atom) -> Atom:
    return node.op.where(condition, x, y)


@lowers("bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor")
def bitwise(node: RelaxNode, x: Atom, *others: Atom) -> Atom:
    op = node.name.replace("bitwise", "logical") if node.dtype(x) == "bool" else node.name
    return node.b.call(op, x, *others)


@lowers("left_shift", "right_shift")
def shift(node: RelaxNode, x: Atom, count: Atom) -> Atom:
    """TVM leaves a shift past the width undefined, so here it fails."""
    node.require(is_integer(node.dtype(x)), f"it is given {node.dtype(x)}")
    bits, known = to_numpy(node.dtype(x)).itemsize * 8, node.known(count)
    if known is None or ((known < 0) | (known >= bits)).any():
        node.scope.require(node.op.equal(node.op.clip(count, 0, bits - 1), count))
    return node.b.call(node.name, x, count)


@lowers("not_equal")
def not_equal(node: RelaxNode, x: Atom, y: Atom) -> Atom:
    if is_float(node.dtype(x)):
        # TVM's comparison is the ordered one: NaN is not unequal to anything.
        return node.op.logical_or(node.op.less(x, y), node.op.greater(x, y))
    return node.op.logical_not(node.op.equal(x, y))


@lowers("floor_divide")
def floor_divide(node: RelaxNode, x: Atom, y: Atom) -> Atom:
    """Unlike NumPy, TVM floors the rounded quotient: 1 // 0.1 is 10."""
    if is_float(node.dtype(x)):
        return node.op.floor(node.op.divide(x, y))
    return node.op.floor_divide(x, y)


@lowers("floor_mod")
def floor_mod(node: RelaxNode, x: Atom, y: Atom) -> Atom:
    if is_float(node.dtype(x)):
        return node.op.subtract(x, node.op.multiply(floor_divide(node, x, y), y))
    return node.op.mod(x, y)


@lowers("power")
def power(node: RelaxNode, x: Atom, y: Atom) -> Atom:
    node.require_float(x)
    return node.op.power(x, y)


@lowers("trunc")
def trunc(node: RelaxNode, x: Atom) -> Atom:
    node.require_float(x)
    return formulas.trunc(node.op, x)


def number_as(node: RelaxNode, expr: Any, dtype: str) -> Atom:
    """An argument that is a plain number, in the dtype of the tensor that it meets."""
    if isinstance(expr, prim.IntImm | prim.FloatImm) and (is_float(dtype) or str(expr.ty) == dtype):
        return scalar(expr.value, dtype)
    return node.cast(node.scope.value(expr), dtype)


@lowers("clip", values=1)
def clip(node: RelaxNode, x: Atom, low: Any, high: Any) -> Atom:
    bounds = [number_as(node, bound, node.dtype(x)) for bound in (low, high)]
    least, most = (node.known(bound) for bound in bounds)
    if least is not None and most is not None and least <= most:
        return node.op.clip(x, *bounds)
    # Where the bounds cross, TVM gives the lower one.
    return node.op.maximum(node.op.minimum(x, bounds[1]), bounds[0])


@lowers("astype", "wrap_param")
def astype(node: RelaxNode, x: Atom) -> Atom:
    dtype = node.attr("dtype")
    node.require(dtype, "it has no dtype")
    node.require(node.name == "astype" or dtype == node.dtype(x), "it changes the dtype")
    return node.op.cast(x, dtype=dtype)


@lowers("builtin.stop_lift_params", "grad.no_grad", "grad.start_checkpoint", "grad.end_checkpoint")
def marker(node: RelaxNode, x: Atom) -> Atom:
    return x


@lowers("hint_on_device", "to_vdevice")
def placement(node: RelaxNode, x: Atom) -> Atom:
    """Where a tensor lives does not change what it holds."""
    is_hint = node.name == "hint_on_device"
    for name in ("device_type", "index", "memory_scope") if is_hint else ("dst_vdevice",):
        node.attr(name)
    return x
