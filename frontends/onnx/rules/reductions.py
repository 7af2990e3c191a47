"""Reductions and rankings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irtest.base.errors import InvalidModel
from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.frontends.onnx.rules.layout import axes_of
from irtest.ir import Atom
from irtest.ir.dtypes import is_float


def sum_of_squares(op: Any, x: Atom, axes: Any, keepdims: bool) -> Atom:
    return op.reduce_sum(op.multiply(x, x), axes, keepdims=keepdims)


def _log_sum_exp(op: Any, x: Atom, axes: Atom, keepdims: bool) -> Atom:
    peak = op.reduce_max(x, axes, keepdims=True)
    peak = op.where(op.isinf(peak), 0, peak)
    total = op.reduce_sum(op.exp(op.subtract(x, peak)), axes, keepdims=True)
    result = op.add(op.log(total), peak)
    return result if keepdims else op.squeeze(result, axes)


Reduce = Callable[[Any, Atom, Any, bool], Atom]
_OF_ANY_NUMBER: dict[str, Reduce] = {
    "ReduceL1": lambda op, x, axes, keep: op.reduce_sum(op.absolute(x), axes, keepdims=keep),
    "ReduceMax": lambda op, x, axes, keep: op.reduce_max(x, axes, keepdims=keep),
    "ReduceMean": lambda op, x, axes, keep: op.reduce_mean(x, axes, keepdims=keep),
    "ReduceMin": lambda op, x, axes, keep: op.reduce_min(x, axes, keepdims=keep),
    "ReduceProd": lambda op, x, axes, keep: op.reduce_prod(x, axes, keepdims=keep),
    "ReduceSum": lambda op, x, axes, keep: op.reduce_sum(x, axes, keepdims=keep),
    "ReduceSumSquare": sum_of_squares,
}
_OF_FLOATS: dict[str, Reduce] = {
    "ReduceL2": lambda op, x, axes, keep: op.sqrt(sum_of_squares(op, x, axes, keep)),
    "ReduceLogSum": lambda op, x, axes, keep: op.log(op.reduce_sum(x, axes, keepdims=keep)),
    "ReduceLogSumExp": _log_sum_exp,
}
REDUCERS = {**_OF_ANY_NUMBER, **_OF_FLOATS}


@lowers(*REDUCERS)
def reduce(n: OnnxNode, x: Atom, axes: Any = None) -> Atom:
    axes, idle = axes_of(n, axes), n.flag("noop_with_empty_axes")
    if axes is None:
        axes = [] if idle else list(range(n.rank(x)))
    dtype = n.dtype(x)
    if n.op_type in _OF_FLOATS:
        x = n.widened(x) if is_float(dtype) else n.cast(x, "float64")
    return n.cast(REDUCERS[n.op_type](n.op, x, axes, n.flag("keepdims")), dtype)


@lowers("TopK")
def top_k(n: OnnxNode, x: Atom, k: Any = None) -> list[Atom]:
    if n.version < 10:
        k = sizes.vector(n, [n.attr("k")])
    elif k is None:
        raise InvalidModel("from opset 10 on, k must be an input")
    n.require(n.flag("sorted", True), "the order of an unsorted result is up to the runtime")
    return n.b.items(n.op.top_k(x, k, axis=n.attr("axis"), largest=n.flag("largest", True)))
