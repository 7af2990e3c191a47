"""Shapes, and tensors made out of a few numbers."""

from __future__ import annotations

import math

import numpy as np

from irtest.frontends.common import sizes
from irtest.frontends.tensorflow.node import TfNode, lowers, rule, zero
from irtest.ir import Atom, scalar
from irtest.ir.dtypes import is_float

rule("Shape ShapeN", lambda n, *xs: [n.cast(n.op.shape_of(x), n.attr("out_type")) for x in xs])
rule("Size", lambda n, x: n.cast(n.op.reduce_prod(n.op.shape_of(x), [0]), n.attr("out_type")))
rule("Rank", lambda n, x: scalar(n.rank(x), "int32"))


@lowers("Fill")
def fill(n: TfNode, shape: Atom, value: Atom) -> Atom:
    n.expect_rank(value, 0)
    return n.op.expand(value, shape)


@lowers("ZerosLike OnesLike")
def filled_like(n: TfNode, x: Atom) -> Atom:
    return n.op.expand(scalar(int(n.kind == "OnesLike"), n.dtype(x)), n.op.shape_of(x))


@lowers("Range")
def range_(n: TfNode, start: Atom, stop: Atom, step: Atom) -> Atom:
    """Unlike ours, TensorFlow's range fails when the step leads away from the stop."""
    result, stride = n.op.arange(start, stop, step), n.known(step)
    if is_float(n.dtype(start)):
        _require_same_length(n, start, stop, step, result)
    if stride is None:
        away = n.op.where(n.op.greater(step, 0), n.op.less(stop, start), n.op.less(start, stop))
        n.b.insist(n.op.logical_not(away))
        return result
    low, high = (start, stop) if stride > 0 else (stop, start)
    if is_float(n.dtype(start)):
        n.b.insist(n.op.less_equal(low, high))
    else:
        n.insist_at_most(*sizes.entries(n, low, 1), *sizes.entries(n, high, 1))
    return result


def _require_same_length(n: TfNode, start: Atom, stop: Atom, step: Atom, result: Atom) -> None:
    """TensorFlow counts the elements in the range's own dtype, and we do in float64."""
    first, last, stride = map(n.known, (start, stop, step))
    if first is not None and last is not None and stride is not None:
        same = n.shape(result) == (math.ceil(abs((last - first) / stride)),)
    else:
        same = first == 0 and stride == 1
    n.require(same, "its length depends on rounding")


@lowers("OneHot")
def one_hot(n: TfNode, indices: Atom, depth: Atom, on: Atom, off: Atom) -> Atom:
    rank = n.rank(indices) + 1
    axis = n.axis(n.attr("axis"), rank)
    (count,) = sizes.entries(n, depth, 1)
    n.insist_at_most(0, count)
    column = n.op.unsqueeze(n.cast(indices, "int64"), [axis])
    return n.op.where(n.op.equal(column, sizes.positions(n, count, rank - 1 - axis)), on, off)


@lowers("MatrixBandPart")
def band_part(n: TfNode, x: Atom, below: Atom, above: Atom) -> Atom:
    rows, columns = sizes.size_of(n, x, -2), sizes.size_of(n, x, -1)
    offsets = n.op.subtract(sizes.positions(n, columns), sizes.positions(n, rows, 1))
    lower, upper = n.integer(below, "num_lower"), n.integer(above, "num_upper")
    if lower >= 0:
        n.insist_at_most(lower, rows)
        x = n.op.where(n.op.greater_equal(offsets, -lower), x, zero(n.dtype(x)))
    if upper >= 0:
        n.insist_at_most(upper, columns)
        x = n.op.where(n.op.less_equal(offsets, upper), x, zero(n.dtype(x)))
    return x


@lowers("RandomUniform RandomStandardNormal")
def random(n: TfNode, shape: Atom) -> Atom:
    seeds = np.array([n.attr("seed"), n.attr("seed2")], np.int64)
    parts = [n.op.unsqueeze(trip, [0]) for trip in n.scope.trips]
    key = n.op.concat(seeds, *parts) if parts else seeds if seeds.any() else 0
    op = "random_uniform" if n.kind == "RandomUniform" else "random_normal"
    return n.b.call(op, shape, key, dtype=n.attr("dtype"))
