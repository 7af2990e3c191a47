"""Selections and writes that are spelled out as gathers and scatters."""

from __future__ import annotations

from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.ir import Atom


@lowers("NonZero")
def nonzero(n: OnnxNode, x: Atom) -> Atom:
    n.require(n.b.operand(x).rank != 0, "runtimes disagree on its result for a scalar")
    return n.op.nonzero(x)


@lowers("Compress")
def compress(n: OnnxNode, x: Atom, condition: Atom) -> Atom:
    chosen, axis = n.op.squeeze(n.op.nonzero(condition), [0]), n.attr("axis")
    if axis is None:
        return n.op.gather(n.op.reshape(x, [-1]), chosen)
    return n.op.gather(x, chosen, axis=axis)


@lowers("OneHot")
def one_hot(n: OnnxNode, indices: Atom, depth: Atom, values: Atom) -> Atom:
    rank = n.rank(indices) + 1
    axis = n.axis(n.attr("axis"), rank)
    count = n.op.reshape(n.cast(depth, "int64"), [])
    chosen = n.op.unsqueeze(n.cast(indices, "int64"), [axis])
    # Opset 9 did not yet promise that negative indices count from the end, but runtimes do so.
    chosen = n.op.where(n.op.less(chosen, 0), n.op.add(chosen, count), chosen)
    hot = n.op.equal(chosen, sizes.along(n, n.op.arange(0, count, 1), axis, rank))
    return n.op.where(hot, n.op.gather(values, 1), n.op.gather(values, 0))


@lowers("ReverseSequence")
def reverse_sequence(n: OnnxNode, x: Atom, lengths: Atom) -> Atom:
    time, batch = n.choice("time_axis", (0, 1)), n.choice("batch_axis", (0, 1))
    n.require(time != batch, "time_axis is also batch_axis")
    steps = sizes.along(n, sizes.positions(n, sizes.size_of(n, x, time)), time, n.rank(x))
    last = n.op.subtract(sizes.along(n, lengths, batch, n.rank(x)), 1)
    source = n.op.where(n.op.less_equal(steps, last), n.op.subtract(last, steps), steps)
    return n.op.gather_elements(x, n.op.expand(source, n.op.shape_of(x)), axis=time)


@lowers("TensorScatter")
def tensor_scatter(n: OnnxNode, cache: Atom, update: Atom, starts: Atom | None = None) -> Atom:
    rank = n.rank(cache)
    axis = n.axis(n.attr("axis"), rank)
    places = sizes.along(n, sizes.positions(n, sizes.size_of(n, update, axis)), axis, rank)
    if starts is not None:
        places = n.op.add(places, sizes.along(n, starts, 0, rank))
    if n.choice("mode", ("linear", "circular")) == "circular":
        places = n.op.mod(places, sizes.vector(n, [sizes.size_of(n, cache, axis)]))
    places = n.op.expand(places, n.op.shape_of(update))
    return n.op.scatter_elements(cache, places, update, axis=axis)
