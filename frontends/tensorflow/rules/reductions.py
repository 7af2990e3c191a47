"""Reductions, running totals and rankings."""

from __future__ import annotations

from irtest.frontends.common import sizes
from irtest.frontends.tensorflow.node import TfNode, lowers
from irtest.ir import Atom
from irtest.ir.dtypes import is_integer

_REDUCERS = {
    "All": "reduce_min",
    "Any": "reduce_max",
    "Max": "reduce_max",
    "Mean": "reduce_mean",
    "Min": "reduce_min",
    "Prod": "reduce_prod",
    "Sum": "reduce_sum",
}


@lowers(_REDUCERS)
def reduction(n: TfNode, x: Atom, axes: Atom) -> Atom:
    if n.rank(axes) != 1:
        axes = n.op.reshape(axes, [-1])
    keepdims = n.attr("keep_dims")
    if n.kind != "Mean" or not is_integer(n.dtype(x)):
        return n.b.call(_REDUCERS[n.kind], x, axes, keepdims=keepdims)
    # Integers are summed in 64 bits, and the quotient is truncated.
    wide = "uint64" if n.dtype(x).startswith("u") else "int64"
    total = n.op.reduce_sum(n.cast(x, wide), axes, keepdims=keepdims)
    count = n.op.reduce_prod(n.op.gather(n.op.shape_of(x), axes), [0])
    return n.cast(n.op.divide(total, n.cast(count, wide)), n.dtype(x))


@lowers("ArgMax ArgMin")
def position(n: TfNode, x: Atom, axis: Atom) -> Atom:
    found = n.b.call(n.kind.lower(), x, axis=n.integer(axis, "the axis"))
    return n.cast(found, n.attr("output_type"))


@lowers("Cumsum Cumprod")
def running(n: TfNode, x: Atom, axis: Atom) -> Atom:
    flags = {name: n.attr(name) for name in ("exclusive", "reverse")}
    return n.b.call(n.kind.lower(), x, axis, **flags)


@lowers("TopKV2")
def top_k(n: TfNode, x: Atom, k: Atom) -> list[Atom]:
    n.require(n.attr("sorted"), "its order is left open")
    values, indices = n.b.items(n.op.top_k(x, sizes.vector(n, sizes.entries(n, k, 1))))
    return [values, n.cast(indices, n.attr("index_type") or "int32")]
