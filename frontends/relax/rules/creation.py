"""Ops that make tensors or shapes out of a few numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm.ir import prim

from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.frontends.relax.rules.arithmetic import number_as
from irtest.ir import Atom, Constant, scalar
from irtest.ir.dims import Known
from irtest.ir.dtypes import is_integer, to_numpy
from irtest.ir.limits import check_size


def _fill(node: RelaxNode, like: Atom, value: Atom | int) -> Atom:
    is_like = node.name.endswith("_like")
    source = like if is_like or isinstance(value, int) else value
    dtype = node.attr("dtype") or node.dtype(source)
    filler = scalar(value, dtype) if isinstance(value, int) else node.cast(value, dtype)
    return node.op.expand(filler, node.op.shape_of(like) if is_like else like)


@lowers("full", "full_like")
def full(node: RelaxNode, like: Atom, value: Atom) -> Atom:
    return _fill(node, like, value)


@lowers("zeros", "zeros_like", "ones", "ones_like")
def zeros_or_ones(node: RelaxNode, like: Atom) -> Atom:
    return _fill(node, like, int(node.name.startswith("ones")))


@lowers("arange", values=0)
def arange(node: RelaxNode, start: Any, stop: Any, step: Any) -> Atom:
    bounds, dtype = (start, stop, step), node.attr("dtype")
    if all(is_integer(str(bound.ty)) for bound in bounds):
        numbers = (node.sizes.scalar(node.sizes.dim(bound)) for bound in bounds)
        return node.cast(node.op.arange(*numbers), dtype)
    is_fixed = all(isinstance(bound, prim.IntImm | prim.FloatImm) for bound in bounds)
    node.require(is_fixed, "a bound that is no integer is only known at run time")
    check_size(node.result_shape())  # type: ignore[arg-type]
    # TVM makes this constant with NumPy too.
    return Constant(np.arange(start.value, stop.value, step.value, dtype=to_numpy(dtype)))


def positions(node: RelaxNode, size: Known) -> Atom:
    return node.op.arange(0, node.sizes.scalar(size), 1)


def diagonals(node: RelaxNode, rows: Known, columns: Known) -> Atom:
    """For each element of a matrix, how far right of the main diagonal it is."""
    return node.op.subtract(positions(node, columns), node.op.unsqueeze(positions(node, rows), [1]))


@lowers("tril", "triu", values=1)
def triangle(node: RelaxNode, x: Atom, offset: Any) -> Atom:
    compare = node.op.less_equal if node.name == "tril" else node.op.greater_equal
    kept = compare(diagonals(node, *node.shape(x)[-2:]), number_as(node, offset, "int64"))
    return node.op.where(kept, x, node.number(0, x))


def _eye(node: RelaxNode, offset: Any, dtype: str) -> Atom:
    ones = node.op.equal(diagonals(node, *node.result_shape()), number_as(node, offset, "int64"))
    return node.cast(ones, dtype)


@lowers("eye", values=0)
def eye(node: RelaxNode, rows: Any, columns: Any, offset: Any) -> Atom:
    return _eye(node, offset, node.attr("dtype"))


@lowers("eye_like", values=1)
def eye_like(node: RelaxNode, x: Atom, offset: Any) -> Atom:
    node.choice("dtype", (None, node.dtype(x)))
    return _eye(node, offset, node.dtype(x))


@lowers("one_hot")
def one_hot(node: RelaxNode, indices: Atom, on: Atom, off: Atom) -> Atom:
    node.require(node.dtype(indices) in ("int32", "int64"), "its indices are not int32 or int64")
    rank = node.rank(indices) + 1
    axis = node.axis(node.attr("axis"), rank)
    classes = node.cast(positions(node, node.attr("depth")), node.dtype(indices))
    classes = node.reshape(classes, [-1, *[1] * (rank - axis - 1)])
    return node.op.where(node.op.equal(node.op.unsqueeze(indices, [axis]), classes), on, off)


@lowers("shape_to_tensor", "tensor_to_shape")
def as_vector(node: RelaxNode, vector: Atom) -> Atom:
    return node.cast(vector, "int64")
