"""Reductions and running totals."""

from __future__ import annotations

from irtest.frontends.common import formulas
from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.ir import Atom


def _axes(n: RelaxNode, x: Atom) -> list[int]:
    axes = n.attr("axis")
    n.require(axes != (), "TVM's types and kernels disagree on an empty list of axes")
    return list(range(n.rank(x)) if axes is None else axes)


@lowers("sum prod max min mean")
def reduce(n: RelaxNode, x: Atom) -> Atom:
    x = n.floating(x) if n.name == "mean" else x
    return n.b.call(f"reduce_{n.name}", x, _axes(n, x), keepdims=n.attr("keepdims"))


@lowers("variance std")
def spread(n: RelaxNode, x: Atom) -> Atom:
    axes = _axes(n, n.floating(x))
    mean = n.op.reduce_mean(x, axes, keepdims=True)
    variance = formulas.variance(n.op, x, mean, axes, n.attr("keepdims"))
    return n.op.sqrt(variance) if n.name == "std" else variance


@lowers("argmax argmin")
def position(n: RelaxNode, x: Atom) -> Atom:
    axis, keepdims = n.attr("axis"), n.attr("keepdims")
    if axis is not None:
        return n.b.call(n.name, x, axis=axis, keepdims=keepdims)
    found = n.b.call(n.name, n.reshape(x, [-1]), axis=0)
    return n.reshape(found, [1] * n.rank(x)) if keepdims else found


@lowers("cumsum cumprod")
def running(n: RelaxNode, x: Atom) -> Atom:
    axis, x = n.attr("axis"), n.cast(x, n.attr("dtype"))
    if axis is None:
        x, axis = n.reshape(x, [-1]), 0
    return n.b.call(n.name, x, axis, exclusive=bool(n.attr("exclusive")))


@lowers("collapse_sum_like collapse_sum_to")
def collapse_sum(n: RelaxNode, x: Atom, target: Atom) -> Atom:
    """Undoes a broadcast."""
    shape, wanted = n.shape(x), n.result_shape()
    padded = [1] * (len(shape) - len(wanted)) + wanted
    n.require(len(padded) == len(shape), "the target has more axes")
    axes = [at for at, size in enumerate(shape) if size != padded[at]]
    n.require(all(padded[at] == 1 for at in axes), "the sizes may not fit")
    return n.reshape(n.op.reduce_sum(x, axes, keepdims=True), wanted)
