"""Gathers and scatters. As on TensorFlow's CPU kernels, an index out of range is a failure."""

from __future__ import annotations

from irtest.frontends.common import sizes
from irtest.frontends.tensorflow.node import TfNode, lowers, rule, zero
from irtest.frontends.tensorflow.values import Variable
from irtest.ir import Atom, TypeMismatch
from irtest.ir.dtypes import integer_range

rule("Where", lambda n, x: n.op.transpose(n.op.nonzero(x), perm=(1, 0)))


def from_the_front(n: TfNode, indices: Atom) -> Atom:
    """`indices`, with each negative one out of range: ours would count it from the end."""
    known = n.known(indices)
    if n.dtype(indices).startswith("u") or (known is not None and (known >= 0).all()):
        return indices
    if n.dtype(indices) != "int32":
        indices = n.cast(indices, "int64")
    return n.op.where(n.op.less(indices, 0), integer_range(n.dtype(indices))[1], indices)


@lowers("Gather GatherV2", ignores="validate_indices")
def gather(n: TfNode, x: Atom, indices: Atom, axis: Atom | None = None) -> Atom:
    batch = n.attr("batch_dims") or 0
    batch += n.rank(indices) if batch < 0 else 0
    along = n.axis(batch if axis is None else n.integer(axis, "the axis"), n.rank(x))
    if batch == 0:
        return n.op.gather(x, from_the_front(n, indices), axis=along)
    if not 0 < batch <= min(along, n.rank(indices)):
        raise TypeMismatch(f"batch_dims is {batch}, with axis {along} and {indices.type} indices")
    front = [*range(batch), along, *range(batch, along), *range(along + 1, n.rank(x))]
    places = n.op.unsqueeze(from_the_front(n, indices), [-1])
    found = n.op.gather_nd(sizes.transposed(n, x, front), places, batch_dims=batch)
    picked, passed = n.rank(indices), n.rank(indices) + along - batch
    back = [*range(batch), *range(picked, passed), *range(batch, picked)]
    return sizes.transposed(n, found, [*back, *range(passed, n.rank(found))])


def coordinates(n: TfNode, indices: Atom) -> Atom:
    n.choice("bad_indices_policy", (None, "", "DEFAULT", "ERROR"))
    n.require(n.rank(indices) and n.shape(indices)[-1] != 0, "its indices have no coordinates")
    return from_the_front(n, indices)


@lowers("GatherNd")
def gather_nd(n: TfNode, x: Atom, indices: Atom) -> Atom:
    return n.op.gather_nd(x, coordinates(n, indices))


@lowers("ResourceGather ResourceGatherNd", numeric=False, ignores="validate_indices")
def gather_from_variable(n: TfNode, variable: Variable, indices: Atom) -> Atom:
    return (gather if n.kind == "ResourceGather" else gather_nd)(n, n.contents(variable), indices)


_REDUCTIONS = {
    "ScatterNd": "add",
    "TensorScatterAdd": "add",
    "TensorScatterMax": "max",
    "TensorScatterMin": "min",
    "TensorScatterSub": "add",
    "TensorScatterUpdate": "none",
}


@lowers(_REDUCTIONS)
def scatter(n: TfNode, *inputs: Atom) -> Atom:
    if n.kind == "ScatterNd":
        indices, updates, shape = inputs
        x = n.op.expand(zero(n.dtype(updates)), shape)
    else:
        x, indices, updates = inputs
    n.require(n.rank(indices) >= 2, "its indices are a vector")
    if n.kind == "TensorScatterSub":
        updates = n.op.negative(updates)
    return n.op.scatter_nd(x, coordinates(n, indices), updates, reduction=_REDUCTIONS[n.kind])
