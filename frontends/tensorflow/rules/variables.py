"""Reads and writes of variables. Nodes are lowered in an order in which they may run."""

from __future__ import annotations

from irtest.frontends.common import sizes
from irtest.frontends.tensorflow.node import TfNode, lowers, rule
from irtest.frontends.tensorflow.rules.indexing import coordinates, from_the_front
from irtest.frontends.tensorflow.rules.slicing import strided_slice
from irtest.frontends.tensorflow.values import Value, Variable
from irtest.ir import Atom

_REDUCTIONS = {
    "Add": "add",
    "Max": "max",
    "Min": "min",
    "Mul": "multiply",
    "Sub": "add",
    "Update": "none",
}

rule("ReadVariableOp", lambda n, variable: n.contents(variable), numeric=False)


@lowers("VariableShape", numeric=False)
def variable_shape(n: TfNode, variable: Variable) -> Atom:
    return n.cast(n.op.shape_of(n.contents(variable)), n.attr("out_type"))


def _insist_on_shape(n: TfNode, x: Atom, like: Atom) -> None:
    n.expect_rank(x, n.rank(like))
    for size, wanted in zip(sizes.sizes_of(n, x), sizes.sizes_of(n, like), strict=True):
        n.insist_equal(size, wanted)


@lowers("AssignVariableOp", numeric=False)
def assign(n: TfNode, variable: Variable, value: Atom) -> list[Value]:
    if n.attr("validate_shape"):
        _insist_on_shape(n, value, n.contents(variable))
    return n.assign(variable, value)


@lowers("AssignAddVariableOp AssignSubVariableOp", numeric=False)
def assign_add(n: TfNode, variable: Variable, value: Atom) -> list[Value]:
    old = n.contents(variable)
    _insist_on_shape(n, value, old)
    return n.assign(variable, n.b.call("add" if "Add" in n.kind else "subtract", old, value))


def _scattered(n: TfNode, variable: Variable, places: Atom, updates: Atom) -> list[Value]:
    how = n.kind.removeprefix("ResourceScatter").removeprefix("Nd")
    updates = n.op.negative(updates) if how == "Sub" else updates
    new = n.op.scatter_nd(n.contents(variable), places, updates, reduction=_REDUCTIONS[how])
    return n.assign(variable, new)


@lowers([f"ResourceScatter{how}" for how in _REDUCTIONS], numeric=False)
def scatter(n: TfNode, variable: Variable, indices: Atom, updates: Atom) -> list[Value]:
    if n.rank(updates) == 0:
        row = sizes.sizes_of(n, n.contents(variable), 1)
        updates = n.op.expand(updates, sizes.vector(n, [*sizes.sizes_of(n, indices), *row]))
    return _scattered(n, variable, n.op.unsqueeze(from_the_front(n, indices), [-1]), updates)


@lowers(
    [f"ResourceScatterNd{how}" for how in _REDUCTIONS if how != "Mul"],
    numeric=False,
    ignores="use_locking",
)
def scatter_nd(n: TfNode, variable: Variable, indices: Atom, updates: Atom) -> list[Value]:
    n.require(n.rank(indices) >= 2, "its indices are a vector")
    return _scattered(n, variable, coordinates(n, indices), updates)


@lowers("ResourceStridedSliceAssign", numeric=False)
def assign_slice(
    n: TfNode, variable: Variable, begin: Atom, end: Atom, strides: Atom, value: Atom
) -> list[Value]:
    """The same slice of the elements' positions says where the value goes."""
    old = n.contents(variable)
    count = sizes.product(n, sizes.sizes_of(n, old))
    positions = sizes.reshape_like(n, sizes.positions(n, count), old)
    chosen = strided_slice(n, positions, begin, end, strides)
    spread = n.op.expand(value, n.op.shape_of(chosen))
    flat = (n.op.reshape(x, [-1]) for x in (old, chosen, spread))
    return n.assign(variable, sizes.reshape_like(n, n.op.scatter_elements(*flat), old))
