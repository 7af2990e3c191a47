"""Converters of reductions, matrix products and normalisations."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from irtest.base.errors import Error
from irtest.codegen.onnx.draft import Draft, Value
from irtest.codegen.onnx.table import converts, fits_attribute, flag, rounded_once
from irtest.frontends.onnx.tensors import code_of

_MAX_WRITTEN_ONES = 256


@converts(reduce_sum="ReduceSum", reduce_mean="ReduceMean", reduce_prod="ReduceProd")
@converts(reduce_max="ReduceMax", reduce_min="ReduceMin")
def reduce(op_type: str, g: Draft, x: Value, axes: Value, *, keepdims: bool) -> Value:
    if axes.shape == (0,):
        return g.Identity(x)
    if op_type != "ReduceSum":
        if axes.data is not None and g.opset < 18:
            return g.node(op_type, x, axes=axes.data.reshape(-1).tolist(), keepdims=int(keepdims))
        g.need(18)
    maybe_empty = flag(axes.sizes() is None)
    axes = g.vector(axes)
    return g.node(op_type, x, axes, keepdims=int(keepdims), noop_with_empty_axes=maybe_empty)


@converts(argmax="ArgMax", argmin="ArgMin")
def _position(op_type: str, g: Draft, x: Value, *, axis: int, keepdims: bool, last: bool) -> Value:
    return g.node(op_type, x, axis=axis, keepdims=int(keepdims), select_last_index=flag(last))


@converts(softmax="Softmax", log_softmax="LogSoftmax", concat="Concat")
def _along_an_axis(op_type: str, g: Draft, *operands: Value, axis: int) -> Value:
    return g.node(op_type, *operands, axis=axis)


@converts("einsum")
def _einsum(g: Draft, *operands: Value, equation: str) -> Value:
    return g.Einsum(*operands, equation=equation.replace(" ", ""))


@converts(cumsum="CumSum", cumprod="CumProd")
def _running(
    op_type: str, g: Draft, x: Value, axis: Value, *, exclusive: bool, reverse: bool
) -> Value:
    along = g.cast(g.scalar(axis), "int64")
    return g.node(op_type, x, along, exclusive=flag(exclusive), reverse=flag(reverse))


@converts("top_k")
def _top_k(g: Draft, x: Value, k: Value, *, axis: int, largest: bool) -> tuple[Value, ...]:
    return g.several(2, "TopK", x, g.vector(k), axis=axis, largest=int(largest))


@converts("layer_norm")
def _layer_norm(g: Draft, x: Value, *, axis: int, epsilon: float) -> Value:
    if not fits_attribute(epsilon, x):
        if x.rank is None and axis >= 0:
            raise Error("with this epsilon it needs a tensor of known rank")
        axes = g.constant(list(range(axis, (x.rank or 0) if axis >= 0 else 0)))
        mean = partial(reduce, "ReduceMean", g, axes=axes, keepdims=True)
        centred = g.Sub(x, mean(x))
        return g.Div(centred, g.Sqrt(g.Add(mean(g.Mul(centred, centred)), epsilon)))
    # ONNX requires a scale, so pass ones. `fusion.tidy` replaces them if the graph has its own.
    fixed = x.sizes(slice(axis, None))
    sizes = g.Slice(g.shape_of(x), [axis], [np.iinfo(np.int64).max]) if fixed is None else fixed
    if fixed is not None and math.prod(fixed) <= _MAX_WRITTEN_ONES:
        ones = g.constant(np.ones(fixed), x.dtype)
    else:
        ones = g.Expand(g.constant(1, x.dtype), sizes)
    stash = code_of("float64") if x.dtype == "float64" else None
    return g.LayerNormalization(x, ones, axis=axis, epsilon=float(epsilon), stash_type=stash)


@converts("batch_norm")
def _batch_norm(g: Draft, x: Value, *stats: Value, axis: int, epsilon: float) -> Value:
    if x.rank is not None:
        axis = axis % x.rank
    if axis == 1 and fits_attribute(epsilon, x):
        return g.BatchNormalization(x, *stats, epsilon=float(epsilon))
    return _spelled_out_batch_norm(g, x, *stats, axis=axis, epsilon=epsilon)


@rounded_once
def _spelled_out_batch_norm(g: Draft, x: Value, *stats: Value, axis: int, epsilon: float) -> Value:
    if x.rank is None and axis >= 0:
        raise Error(f"along axis {axis} this needs a tensor of known rank")
    column = [-1] + [1] * ((x.rank or 0) - axis - 1)
    scale, bias, mean, variance = (g.Reshape(vector, column) for vector in stats)
    return g.Add(g.Mul(g.Sub(x, mean), g.Div(scale, g.Sqrt(g.Add(variance, epsilon)))), bias)
