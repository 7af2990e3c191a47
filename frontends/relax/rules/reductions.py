"""Reductions and running totals."""

from __future__ import annotations

from irtest.frontends.common import formulas
from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.ir import Atom


def _axes(node: RelaxNode, x: Atom) -> list[int]:
    axes = node.attr("axis")
    node.require(axes != (), "TVM's types and kernels disagree on an empty list of axes")
    return list(range(node.rank(x)) if axes is None else axes)


@lowers("sum", "prod", "max", "min", "mean")
def reduce(node: RelaxNode, x: Atom) -> Atom:
    if node.name == "mean":
        node.require_float(x)
    return node.b.call(f"reduce_{node.name}", x, _axes(node, x), keepdims=node.attr("keepdims"))


@lowers("variance", "std")
def spread(node: RelaxNode, x: Atom) -> Atom:
    node.require_float(x)
    axes = _axes(node, x)
    mean = node.op.reduce_mean(x, axes, keepdims=True)
    variance = formulas.variance(node.op, x, mean, axes, node.attr("keepdims"))
    return node.op.sqrt(variance) if node.name == "std" else variance


@lowers("argmax", "argmin")
def position(node: RelaxNode, x: Atom) -> Atom:
    axis, keepdims = node.attr("axis"), node.attr("keepdims")
    if axis is not None:
        return node.b.call(node.name, x, axis=axis, keepdims=keepdims)
    found = node.b.call(node.name, node.reshape(x, [-1]), axis=0)
    return node.reshape(found, [1] * node.rank(x)) if keepdims else found


@lowers("cumsum", "cumprod")
def running(node: RelaxNode, x: Atom) -> Atom:
    axis, x = node.attr("axis"), node.cast(x, node.attr("dtype"))
    if axis is None:
        x, axis = node.reshape(x, [-1]), 0
    return node.b.call(node.name, x, axis, exclusive=bool(node.attr("exclusive")))


@lowers("collapse_sum_like", "collapse_sum_to")
def collapse_sum(node: RelaxNode, x: Atom, target: Atom) -> Atom:
    """Undoes a broadcast."""
    shape, wanted = node.shape(x), node.result_shape()
    padded = [1] * (len(shape) - len(wanted)) + wanted
    node.require(len(padded) == len(shape), "the target has more axes")
    axes = [at for at, size in enumerate(shape) if size != padded[at]]
    node.require(all(padded[at] == 1 for at in axes), "the sizes may not fit")
    return node.reshape(node.op.reduce_sum(x, axes, keepdims=True), wanted)
