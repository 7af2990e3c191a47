"""Ops that make tensors or shapes out of a few numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm.ir import prim

from irtest.frontends.relax.node import RelaxNode, lowers, rule
from irtest.frontends.relax.rules.arithmetic import number_as
from irtest.ir import Atom, Constant, scalar
from irtest.ir.dims import Known
from irtest.ir.dtypes import is_integer, to_numpy
from irtest.ir.limits import check_size


@lowers("full full_like")
def full(n: RelaxNode, like: Atom, value: Atom | int) -> Atom:
    is_like = n.name.endswith("_like")
    source = like if is_like or isinstance(value, int) else value
    dtype = n.attr("dtype") or n.dtype(source)
    filler = scalar(value, dtype) if isinstance(value, int) else n.cast(value, dtype)
    return n.op.expand(filler, n.op.shape_of(like) if is_like else like)


@lowers("arange", values=0)
def arange(n: RelaxNode, start: Any, stop: Any, step: Any) -> Atom:
    bounds, dtype = (start, stop, step), n.attr("dtype")
    if all(is_integer(str(bound.ty)) for bound in bounds):
        numbers = (n.sizes.scalar(n.sizes.dim(bound)) for bound in bounds)
        return n.cast(n.op.arange(*numbers), dtype)
    is_fixed = all(isinstance(bound, prim.IntImm | prim.FloatImm) for bound in bounds)
    n.require(is_fixed, "a bound that is no integer is only known at run time")
    check_size(n.result_shape())  # type: ignore[arg-type]
    # TVM makes this constant with NumPy too.
    return Constant(np.arange(start.value, stop.value, step.value, dtype=to_numpy(dtype)))


def positions(n: RelaxNode, size: Known) -> Atom:
    return n.op.arange(0, n.sizes.scalar(size), 1)


def diagonals(n: RelaxNode, rows: Known, columns: Known) -> Atom:
    """For each element of a matrix, how far right of the main diagonal it is."""
    return n.op.subtract(positions(n, columns), n.op.unsqueeze(positions(n, rows), [1]))


@lowers("tril triu", values=1)
def triangle(n: RelaxNode, x: Atom, offset: Any) -> Atom:
    compare = n.op.less_equal if n.name == "tril" else n.op.greater_equal
    kept = compare(diagonals(n, *n.shape(x)[-2:]), number_as(n, offset, "int64"))
    return n.op.where(kept, x, n.number(0, x))


def _eye(n: RelaxNode, offset: Any, dtype: str) -> Atom:
    ones = n.op.equal(diagonals(n, *n.result_shape()), number_as(n, offset, "int64"))
    return n.cast(ones, dtype)


@lowers("eye_like", values=1)
def eye_like(n: RelaxNode, x: Atom, offset: Any) -> Atom:
    n.choice("dtype", (None, n.dtype(x)))
    return _eye(n, offset, n.dtype(x))


@lowers("one_hot")
def one_hot(n: RelaxNode, indices: Atom, on: Atom, off: Atom) -> Atom:
    n.require(n.dtype(indices) in ("int32", "int64"), "its indices are not int32 or int64")
    rank = n.rank(indices) + 1
    axis = n.axis(n.attr("axis"), rank)
    classes = n.cast(positions(n, n.attr("depth")), n.dtype(indices))
    classes = n.reshape(classes, [-1, *[1] * (rank - axis - 1)])
    return n.op.where(n.op.equal(n.op.unsqueeze(indices, [axis]), classes), on, off)


rule("zeros zeros_like", lambda n, like: full(n, like, 0))
rule("ones ones_like", lambda n, like: full(n, like, 1))
rule("eye", lambda n, rows, columns, offset: _eye(n, offset, n.attr("dtype")), values=0)
rule("shape_to_tensor tensor_to_shape", lambda n, vector: n.cast(vector, "int64"))
