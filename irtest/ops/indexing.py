"""Gathers and scatters. Negative indices count from the end; one out of range is a failure."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from irtest.ir import Dim, Op, Role, TensorType, Type
from irtest.ir.dtypes import Array
from irtest.ir.limits import FEW_ELEMENTS, check_size
from irtest.ir.op import IndexInto
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds
from irtest.ops.define import GIVES_INTEGERS, Define, Samples, booleans, define, floats, sample
from irtest.ops.layout import moving
from irtest.ops.terms import Term, ir, numbered, retracing

_COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "multiply": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
REDUCTIONS = ("none", *_COMBINERS)


def _axis_size(x: TensorType, *others: TensorType, axis: int, **attrs: Any) -> tuple[Dim, ...]:
    return (None if x.shape is None else x.shape[axis],)


def _leading_sizes(
    x: TensorType, indices: TensorType, *others: TensorType, batch_dims: int = 0, **attrs: Any
) -> tuple[Dim, ...]:
    depth = indices.shape[-1] if indices.shape else None
    if x.shape is None or not isinstance(depth, int):
        return (None,)
    return x.shape[batch_dims : batch_dims + depth]


_ALONG_AXIS = {1: IndexInto(_axis_size)}
_BY_COORDINATES = {1: IndexInto(_leading_sizes)}


def _check_range(indices: Array, size: int, selected: int) -> None:
    """NumPy checks indices only if they select something, but type rules count on the failure."""
    if selected or not indices.size:
        return
    if not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise IndexError(f"an index is out of range for the size {size}")


def _gather_type(check: Check, x: Operand, indices: Operand, *, axis: int) -> Type:
    check.dtype(indices, kinds="i")
    if x.shape is None or indices.shape is None:
        check.may_fail()
        return TensorType(x.dtype, None)
    axis = check.axis(axis, len(x.shape))
    return TensorType(x.dtype, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _gather_grad(g: Term, x: Term, indices: Term, y: Term, *, axis: int) -> Term:
    if y.type.rank is None:
        return retracing("gather")(g, x, indices, y, axis=axis)
    sizes, count = x.sizes, math.prod(indices.sizes)
    sizes[axis] = count
    rows, places = g.reshape(sizes).swap(0, axis), indices.reshape([count, 1])
    return ir.scatter_nd(x.swap(0, axis).full(0), places, rows, reduction="add").swap(0, axis)


@moving(
    _gather_type,
    lambda rng: [
        sample(floats(rng, 4, 3), [[0, -1], [2, 0]]),
        sample(floats(rng, 2, 3), 1, axis=1),
    ],
    domains=_ALONG_AXIS,
    grad=_gather_grad,
    picks_rows=True,
)
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    """The slices of x along an axis that the indices name."""
    _check_range(indices, x.shape[axis], x.size)
    if x.size and indices.size * x.size > FEW_ELEMENTS * x.shape[axis]:
        check_size([indices.size, x.size // x.shape[axis]], x.itemsize)
    return x.take(indices.astype(np.int64, copy=False), axis)


def _element_index(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if x.ndim != indices.ndim:
        raise ValueError(f"indices of rank {indices.ndim} for a tensor of rank {x.ndim}")
    others = (at for at in range(x.ndim) if at != range(x.ndim)[axis])
    if any(indices.shape[at] > x.shape[at] for at in others):
        raise ValueError(f"indices of shape {indices.shape} overhang the shape {x.shape}")
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


def _gather_elements_type(check: Check, x: Operand, indices: Operand, *, axis: int) -> Type:
    check.dtype(indices, kinds="i")
    rank = check.equal(x.rank, indices.rank, "the ranks")
    if isinstance(rank, int):
        for other in sorted(set(range(rank)) - {check.axis(axis, rank)}):
            check.at_most(indices.dim(other), x.dim(other), f"indices overhang on axis {other}")
    return TensorType(x.dtype, indices.shape)


@moving(
    _gather_elements_type,
    lambda rng: [sample(floats(rng, 3, 4), [[3, 0], [-1, 1]], axis=1)],
    domains=_ALONG_AXIS,
    grad=lambda g, x, at, y, axis: ir.scatter_elements(
        x.full(0), at, g, axis=axis, reduction="add"
    ),
    picks_rows=True,
)
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    """For each index, the element of x at the index's own position, but for one axis."""
    return x[_element_index(x, indices, axis)]


def _gather_nd_type(check: Check, x: Operand, indices: Operand, *, batch_dims: int) -> Type:
    check.dtype(indices, kinds="i")
    check.that(indices.rank is None or 0 <= batch_dims < indices.rank, "batch_dims is too large")
    depth = indices.dim(-1)
    if x.shape is None or indices.shape is None or not isinstance(depth, int):
        check.may_fail()
        return TensorType(x.dtype, None)
    check.at_most(batch_dims + depth, len(x.shape), "there are more coordinates than axes")
    for axis in range(batch_dims):
        check.equal(x.shape[axis], indices.shape[axis], "the batch sizes")
    return TensorType(x.dtype, (*indices.shape[:-1], *x.shape[batch_dims + depth :]))


@moving(
    _gather_nd_type,
    lambda rng: [
        sample(floats(rng, 3, 4, 2), [[0, 3], [-1, 1]]),
        sample(floats(rng, 2, 3), [[2], [0]], batch_dims=1),
    ],
    domains=_BY_COORDINATES,
    grad=retracing("gather_nd"),
    picks_rows=True,
)
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    """The slices of x at the coordinates that the last axis of indices holds."""
    if x.shape[:batch_dims] != indices.shape[:batch_dims]:
        raise ValueError(f"the batch sizes of {x.shape} and {indices.shape} differ")
    x, indices = _with_a_coordinate(x, indices, batch_dims)
    check_size([*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :]])
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return x[(*batch, *np.moveaxis(indices, -1, 0))]


def _with_a_coordinate(x: Array, indices: Array, axis: int) -> tuple[Array, Array]:
    """Check the coordinates. Empty ones select all of x, so NumPy gets a new axis to index."""
    for column in range(indices.shape[-1]):
        _check_range(indices[..., column], x.shape[axis + column], x.size)
    if indices.shape[-1]:
        return x, indices
    return np.expand_dims(x, axis), np.zeros((*indices.shape[:-1], 1), np.int64)


def _scatter(x: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    result = x.copy()
    if reduction == "none":
        result[index] = updates
    else:
        _COMBINERS[reduction].at(result, index, updates)
    return result


def _scatter_grad(gather: str) -> Callable[..., tuple[Term, None, Term]]:
    scatter = gather.replace("gather", "scatter")

    def rule(
        g: Term, x: Term, indices: Term, updates: Term, y: Term, *, reduction: str, **attrs: Any
    ) -> tuple[Term, None, Term]:
        def read(source: Term) -> Term:
            return getattr(ir, gather)(source, indices, **attrs)

        def write(base: Term, values: Term, how: str) -> Term:
            return getattr(ir, scatter)(base, indices, values, reduction=how, **attrs)

        if reduction == "add":
            return g, None, read(g)
        if reduction == "none":
            # Where several updates go to one place, only the last gets a gradient.
            turn = numbered(updates)
            last = write(ir.expand(-1, x.shape), turn, "max")
            return ir.where(last < 0, g, 0), None, ir.where(ir.equal(read(last), turn), read(g), 0)
        if reduction == "multiply":
            zero = ir.equal(updates, 0)
            factors = ir.where(zero, 1, updates)
            other_zeros = read(write(x.full(0), zero.cast(g.dtype), "add")) > zero.cast(g.dtype)
            others = ir.where(other_zeros, 0, read(write(x, factors, reduction)) / factors)
            return write(g, updates, reduction), None, read(g) * others
        kept, won = ir.equal(x, y), ir.equal(updates, read(y))
        share = g / write(kept.cast(g.dtype), won.cast(g.dtype), "add")
        return ir.where(kept, share, 0), None, ir.where(won, read(share), 0)

    return rule


def _scatter_type(
    gather: Op, check: Check, x: Operand, indices: Operand, updates: Operand, **attrs: Any
) -> Type:
    reduction = attrs.pop("reduction")
    like = gather.infer(check, x, indices, **gather.complete(attrs))
    check.that(reduction in REDUCTIONS, f"reduction must be one of {', '.join(REDUCTIONS)}")
    assert isinstance(like, TensorType)
    check.equal(like.rank, updates.rank, "the rank that the indices select and that of the updates")
    for wanted, given in zip(like.shape or (), updates.shape or (), strict=False):
        check.equal(wanted, given, "the sizes that the indices select and those of the updates")
    return TensorType(check.dtype(x, updates, kinds="" if reduction == "none" else "fib"), x.shape)


def _scattering(gather: Op, samples: Samples) -> Define:
    """Define the op that writes where `gather` reads."""
    infer, grad = partial(_scatter_type, gather), _scatter_grad(gather.name)

    def decorate(kernel: Callable[..., Array]) -> Op:
        def symbolic(x: Operand, indices: Operand, updates: Operand, **attrs: Any) -> Array | None:
            arrays = x.as_dims(), indices.value, updates.as_dims()
            moves = attrs["reduction"] == "none" and all(array is not None for array in arrays)
            return kernel(*arrays, **attrs) if moves else None

        fields = {"domains": gather.domains, "grad": grad, "symbolic": symbolic}
        return define(infer, Role.SUMS, samples, "", **fields)(kernel)

    return decorate


@_scattering(
    gather_elements,
    lambda rng: [
        sample(floats(rng, 3, 4), [[3, 0], [-1, 1]], floats(rng, 2, 2), axis=1, reduction=reduction)
        for reduction in REDUCTIONS
    ],
)
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    """x with updates written or combined in where `gather_elements` would read."""
    if indices.shape != updates.shape:
        raise ValueError(f"updates of shape {updates.shape} for indices of shape {indices.shape}")
    return _scatter(x, _element_index(x, indices, axis), updates, reduction)


@_scattering(
    gather_nd,
    lambda rng: [
        sample(floats(rng, 4, 3), [[2], [-1]], floats(rng, 2, 3), reduction=reduction)
        for reduction in REDUCTIONS
    ],
)
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    """x with updates written or combined in where `gather_nd` would read."""
    if updates.shape != (*indices.shape[:-1], *x.shape[indices.shape[-1] :]):
        raise ValueError(f"updates of shape {updates.shape} for indices of shape {indices.shape}")
    target, indices = _with_a_coordinate(x, indices, 0)
    return _scatter(target, tuple(np.moveaxis(indices, -1, 0)), updates, reduction).reshape(x.shape)


@define(
    lambda check, x: TensorType("int64", (x.rank, None)),
    Role.EXACT,
    lambda rng: [sample(booleans(rng, 3, 4))],
    grad=GIVES_INTEGERS,
    bounds=bounds.within(0, np.inf),
)
def nonzero(x: Array) -> Array:
    """The coordinates of the elements that are not zero, one column each."""
    if x.ndim * x.size > FEW_ELEMENTS:
        check_size([x.ndim, int(np.count_nonzero(x))], 8)
    return np.argwhere(x).T.astype(np.int64)
