"""Slices, gathers and scatters."""

from __future__ import annotations

from typing import Any

import tvm

from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.ir import Atom, dims
from irtest.ir.dims import Known

_REDUCTIONS = {"update": "none", "add": "add", "mul": "multiply", "max": "max", "min": "min"}


def _numbers(n: RelaxNode, argument: Any) -> list[Known]:
    n.require(isinstance(argument, tvm.ir.Tuple), "its bounds are not written in place")
    return list(map(n.sizes.dim, argument.fields))


@lowers("strided_slice", values=1)
def strided_slice(
    n: RelaxNode, x: Atom, axes: Any, begin: Any, end: Any, strides: Any = None
) -> Atom:
    cut = [n.axis(n.fixed(at, "an axis"), n.rank(x)) for at in _numbers(n, axes)]
    steps = [1] * len(cut) if strides is None else _numbers(n, strides)
    starts, stops, trusted = _numbers(n, begin), _numbers(n, end), n.attr("assume_inbound")
    for axis, start, stop, step in zip(cut, starts, stops, steps, strict=True):
        size = n.shape(x)[axis]
        if n.fixed(step, "a stride") < 0:
            n.require(dims.at_most(-size, start), "it may start before the front")
        if trusted:
            n.require(dims.at_most(1, step), "it runs backward without bounds")
            for low, high in ((0, start), (start, stop), (stop, size)):
                _require_order(n, low, high)
    return n.op.slice(x, n.sizes.vector(starts), n.sizes.vector(stops), cut, steps)


def _require_order(n: RelaxNode, low: Known, high: Known) -> None:
    n.require(not dims.at_most(high + 1, low), "it assumes bounds that do not hold")
    if not dims.at_most(low, high):
        n.b.insist(n.op.less_equal(n.sizes.scalar(low), n.sizes.scalar(high)))


@lowers("dynamic_strided_slice")
def dynamic_strided_slice(n: RelaxNode, x: Atom, begin: Atom, end: Atom, strides: Atom) -> Atom:
    steps = n.b.operand(strides).integers()
    n.require(steps is not None and min(steps, default=1) > 0, "a stride may be negative")
    op, shape = n.op, n.op.shape_of(x)
    first, last = (
        op.clip(op.where(op.less(bound, 0), op.add(bound, shape), bound), 0, shape)
        for bound in (begin, end)
    )
    # TVM fails on the negative length that crossed bounds give.
    n.b.insist(op.less(first, op.add(last, strides)))
    return op.slice(x, begin, end, list(range(n.rank(x))), strides)


def _from_front(n: RelaxNode, indices: Atom) -> Atom:
    """TVM does not count a negative index from the end: it reads outside the tensor."""
    known = n.known(indices)
    if not n.dtype(indices).startswith("u") and (known is None or (known < 0).any()):
        n.b.insist(n.op.greater_equal(indices, 0))
    return indices


@lowers("take")
def take(n: RelaxNode, x: Atom, indices: Atom) -> Atom:
    axis, mode = n.attr("axis"), n.choice("mode", ("fast", "wrap", "clip"))
    n.require(axis is not None or n.rank(x) == 1, "it has no axis")
    if mode == "fast":
        return n.op.gather(x, _from_front(n, indices), axis=axis or 0)
    size = n.shape(x)[axis or 0]
    indices = n.cast(indices, "int64")
    if mode == "wrap":
        indices = n.op.mod(indices, n.sizes.scalar(size))
    else:
        indices = n.op.clip(indices, 0, n.sizes.scalar(size - 1))
    return n.op.gather(x, indices, axis=axis or 0)


@lowers("gather_elements")
def gather_elements(n: RelaxNode, x: Atom, indices: Atom) -> Atom:
    return n.op.gather_elements(x, _from_front(n, indices), axis=n.attr("axis"))


@lowers("gather_nd")
def gather_nd(n: RelaxNode, x: Atom, indices: Atom) -> Atom:
    return n.op.gather_nd(x, _from_front(n, indices), batch_dims=n.attr("batch_dims"))


@lowers("index_tensor")
def index_tensor(n: RelaxNode, x: Atom, indices: Atom) -> Atom:
    """NumPy's indexing of the first axes by arrays."""
    arrays = [n.cast(array, "int64") for array in n.scope.fields(indices)]
    if len(arrays) == 1:
        return n.op.gather(x, _from_front(n, arrays[0]))
    shape = n.result_shape()
    common = n.sizes.vector(shape[: len(shape) - n.rank(x) + len(arrays)])
    columns = (n.op.unsqueeze(n.op.expand(array, common), [-1]) for array in arrays)
    return n.op.gather_nd(x, _from_front(n, n.op.concat(*columns, axis=-1)))


@lowers("scatter_elements")
def scatter_elements(n: RelaxNode, x: Atom, indices: Atom, updates: Atom) -> Atom:
    reduction = _REDUCTIONS[n.choice("reduction", _REDUCTIONS)]
    n.require(n.shape(indices) == n.shape(updates), "there are more updates than indices")
    axis = n.attr("axis")
    return n.op.scatter_elements(x, indices, updates, axis=axis, reduction=reduction)


@lowers("scatter_nd")
def scatter_nd(n: RelaxNode, x: Atom, indices: Atom, updates: Atom) -> Atom:
    reduction = _REDUCTIONS[n.choice("reduction", _REDUCTIONS)]
    return n.op.scatter_nd(x, _from_front(n, indices), updates, reduction=reduction)
