"""Slices, gathers and scatters."""

from __future__ import annotations

from typing import Any

import tvm

from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.ir import Atom, dims
from irtest.ir.dims import Known

_REDUCTIONS = {"update": "none", "add": "add", "mul": "multiply", "max": "max", "min": "min"}


def _numbers(node: RelaxNode, argument: Any) -> list[Known]:
    node.require(isinstance(argument, tvm.ir.Tuple), "its bounds are not written in place")
    return list(map(node.sizes.dim, argument.fields))


@lowers("strided_slice", values=1)
def strided_slice(
    node: RelaxNode, x: Atom, axes: Any, begin: Any, end: Any, strides: Any = None
) -> Atom:
    cut = [node.axis(node.fixed(at, "an axis"), node.rank(x)) for at in _numbers(node, axes)]
    steps = [1] * len(cut) if strides is None else _numbers(node, strides)
    starts, stops, trusted = _numbers(node, begin), _numbers(node, end), node.attr("assume_inbound")
    for axis, start, stop, step in zip(cut, starts, stops, steps, strict=True):
        size = node.shape(x)[axis]
        if node.fixed(step, "a stride") < 0:
            node.require(dims.at_most(-size, start), "it may start before the front")
        if trusted:
            node.require(dims.at_most(1, step), "it runs backward without bounds")
            for low, high in ((0, start), (start, stop), (stop, size)):
                _require_order(node, low, high)
    return node.op.slice(x, node.sizes.vector(starts), node.sizes.vector(stops), cut, steps)


def _require_order(node: RelaxNode, low: Known, high: Known) -> None:
    node.require(not dims.at_most(high + 1, low), "it assumes bounds that do not hold")
    if not dims.at_most(low, high):
        node.scope.require(node.op.less_equal(node.sizes.scalar(low), node.sizes.scalar(high)))


@lowers("dynamic_strided_slice")
def dynamic_strided_slice(node: RelaxNode, x: Atom, begin: Atom, end: Atom, strides: Atom) -> Atom:
    steps = node.b.operand(strides).integers()
    node.require(steps is not None and min(steps, default=1) > 0, "a stride may be negative")
    op, shape = node.op, node.op.shape_of(x)
    first, last = (
        op.clip(op.where(op.less(bound, 0), op.add(bound, shape), bound), 0, shape)
        for bound in (begin, end)
    )
    # TVM fails on the negative length that crossed bounds give.
    node.scope.require(op.less(first, op.add(last, strides)))
    return op.slice(x, begin, end, list(range(node.rank(x))), strides)


def _from_front(node: RelaxNode, indices: Atom) -> Atom:
    """TVM does not count a negative index from the end: it reads outside the tensor."""
    known = node.known(indices)
    if not node.dtype(indices).startswith("u") and (known is None or (known < 0).any()):
        node.scope.require(node.op.greater_equal(indices, 0))
    return indices


@lowers("take")
def take(node: RelaxNode, x: Atom, indices: Atom) -> Atom:
    axis, mode = node.attr("axis"), node.choice("mode", ("fast", "wrap", "clip"))
    node.require(axis is not None or node.rank(x) == 1, "it has no axis")
    if mode == "fast":
        return node.op.gather(x, _from_front(node, indices), axis=axis or 0)
    size = node.shape(x)[axis or 0]
    indices = node.cast(indices, "int64")
    if mode == "wrap":
        indices = node.op.mod(indices, node.sizes.scalar(size))
    else:
        indices = node.op.clip(indices, 0, node.sizes.scalar(size - 1))
    return node.op.gather(x, indices, axis=axis or 0)


@lowers("gather_elements")
def gather_elements(node: RelaxNode, x: Atom, indices: Atom) -> Atom:
    return node.op.gather_elements(x, _from_front(node, indices), axis=node.attr("axis"))


@lowers("gather_nd")
def gather_nd(node: RelaxNode, x: Atom, indices: Atom) -> Atom:
    return node.op.gather_nd(x, _from_front(node, indices), batch_dims=node.attr("batch_dims"))


@lowers("index_tensor")
def index_tensor(node: RelaxNode, x: Atom, indices: Atom) -> Atom:
    """NumPy's indexing of the first axes by arrays."""
    arrays = [node.cast(array, "int64") for array in node.scope.fields(indices)]
    if len(arrays) == 1:
        return node.op.gather(x, _from_front(node, arrays[0]))
    shape = node.result_shape()
    common = node.sizes.vector(shape[: len(shape) - node.rank(x) + len(arrays)])
    columns = (node.op.unsqueeze(node.op.expand(array, common), [-1]) for array in arrays)
    return node.op.gather_nd(x, _from_front(node, node.op.concat(*columns, axis=-1)))


@lowers("scatter_elements")
def scatter_elements(node: RelaxNode, x: Atom, indices: Atom, updates: Atom) -> Atom:
    reduction = _REDUCTIONS[node.choice("reduction", _REDUCTIONS)]
    node.require(node.shape(indices) == node.shape(updates), "there are more updates than indices")
    axis = node.attr("axis")
    return node.op.scatter_elements(x, indices, updates, axis=axis, reduction=reduction)


@lowers("scatter_nd")
def scatter_nd(node: RelaxNode, x: Atom, indices: Atom, updates: Atom) -> Atom:
    reduction = _REDUCTIONS[node.choice("reduction", _REDUCTIONS)]
    return node.op.scatter_nd(x, _from_front(node, indices), updates, reduction=reduction)
