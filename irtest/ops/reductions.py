"""Reductions, running sums and rankings."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from irtest.ir import dims
from irtest.ir.dtypes import Array, integer_range, name_of
from irtest.ir.limits import check_size
from irtest.ir.op import Op, Role, register
from irtest.ir.operand import Check, Operand
from irtest.ir.types import Shape, TensorType, TupleType, Type
from irtest.ops import bounds
from irtest.ops.define import (
    GIVES_INTEGERS,
    STRUCTURE,
    Rng,
    as_ints,
    define,
    floats,
    integers,
    known_axes,
    sample,
)
from irtest.ops.layout import sizes_in, unknown_sizes, with_dim
from irtest.ops.terms import Term, ir


def _reduced_shape(shape: Shape, axes: list[int], keepdims: bool) -> Shape:
    sizes = enumerate(shape)
    return tuple(1 if at in axes else n for at, n in sizes if keepdims or at not in axes)


def _reduction(
    name: str,
    reduce: Callable[..., Any],
    noun: str,
    role: Role,
    grad: Callable[..., Term],
    **fields: Any,
) -> Op:
    """`grad(g, x, axes, y)` gets g and y with the reduced axes kept."""
    # An op that only picks an element can take booleans too.
    kinds = "fib" if role is Role.EXACT else "fi"

    def rule(g: Term, x: Term, axes: Term, y: Term, *, keepdims: bool) -> Term:
        if not keepdims:
            g, y = ir.unsqueeze(g, axes), ir.unsqueeze(y, axes)
        return grad(g, x, axes, y)

    def kernel(x: Array, axes: Array, *, keepdims: bool = False) -> Array:
        if not x.size:
            # Reducing away the empty axis of an empty tensor can give a huge result.
            reduced = np.lib.array_utils.normalize_axis_tuple(as_ints(axes), x.ndim)
            check_size([size for at, size in enumerate(x.shape) if at not in reduced], x.itemsize)
        return reduce(x, as_ints(axes), bool(keepdims)) if axes.size else x

    def infer(check: Check, x: Operand, axes: Operand, *, keepdims: bool) -> Type:
        dtype, reduced = check.dtype(x, kinds=kinds), known_axes(check, axes, x.rank)
        if reduced is not None and x.shape is not None:
            return TensorType(dtype, _reduced_shape(x.shape, reduced, keepdims))
        return TensorType(dtype, unknown_sizes(x, 0 if keepdims else dims.subtract(0, axes.size)))

    def samples(rng: Rng) -> list[Any]:
        wide = floats(rng, 2, 3, 4)
        return [
            sample(wide, [0, -1]),
            sample(wide, [1], keepdims=True),
            sample(integers(rng, 3), [0]),
        ]

    fields.update(domains={1: STRUCTURE}, grad=rule)
    return register(Op(name, kernel, infer, role, samples, f"The {noun} over the axes.", **fields))


def _sum(x: Array, axes: tuple[int, ...], keepdims: Any) -> Any:
    return np.add.reduce(x, axes, x.dtype, keepdims=keepdims)


def _product(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    return x.prod(axes, x.dtype, keepdims=keepdims)


def _mean(x: Array, axes: tuple[int, ...], keepdims: Any) -> Any:
    total = np.add.reduce(x, axes, keepdims=keepdims)
    count = math.prod([x.shape[axis] for axis in axes])
    if x.dtype.kind in "iu" and count:
        # A float would round a total past 2^53.
        return np.asarray((total - np.fmod(total, count)) // count, x.dtype)
    return np.asarray(total / count, x.dtype)


def _product_of_dims(x: Operand, axes: Operand, *, keepdims: bool) -> Array | None:
    sizes = x.elements()
    if sizes is None or x.rank != 1 or axes.integers() not in ([0], [-1]):
        return None
    return np.array(dims.product(sizes), object)


def _sum_grad(g: Term, x: Term, axes: Term, y: Term) -> Term:
    return ir.expand(g, x.shape)


def _mean_grad(g: Term, x: Term, axes: Term, y: Term) -> Term:
    count = ir.reduce_prod(ir.gather(x.shape, axes.reshape([-1])), [0])
    return ir.expand(g / count.cast(g.dtype), x.shape)


def _product_grad(g: Term, x: Term, axes: Term, y: Term) -> Term:
    zero = ir.equal(x, 0)
    factors, zeros = ir.where(zero, 1, x), zero.cast(g.dtype)
    others = ir.reduce_prod(factors, axes, keepdims=True) / factors
    return ir.where(ir.reduce_sum(zeros, axes, keepdims=True) > zeros, 0, g * others)


def _extreme_grad(g: Term, x: Term, axes: Term, y: Term) -> Term:
    """Elements that tie share the gradient."""
    won = ir.equal(x, y)
    return ir.where(won, g / ir.reduce_sum(won.cast(g.dtype), axes, keepdims=True), 0)


def _extreme(name: str, function: np.ufunc, noun: str, end: int) -> Op:
    """`end` picks the result for no elements: the least value (0) or the greatest (1)."""

    def reduce(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
        ends = (-np.inf, np.inf) if x.dtype.kind == "f" else integer_range(name_of(x.dtype))
        return function.reduce(x, axes, keepdims=keepdims, initial=x.dtype.type(ends[end]))

    return _reduction(name, reduce, noun, Role.EXACT, _extreme_grad, bounds=bounds.moved)


reduce_sum = _reduction("reduce_sum", _sum, "sum", Role.SUMS, _sum_grad, bounds=bounds.summed)
reduce_mean = _reduction(
    "reduce_mean", _mean, "mean", Role.SUMS, _mean_grad, bounds=bounds.averaged
)
reduce_prod = _reduction(
    "reduce_prod", _product, "product", Role.SUMS, _product_grad, symbolic=_product_of_dims
)
reduce_max = _extreme("reduce_max", np.maximum, "largest", 0)
reduce_min = _extreme("reduce_min", np.minimum, "smallest", 1)


def _position(name: str, find: Callable[..., Any], noun: str, **fields: Any) -> Op:
    def kernel(x: Array, *, axis: int, keepdims: bool = False, last: bool = False) -> Array:
        found = find(np.flip(x, axis) if last else x, axis, keepdims=bool(keepdims))
        return np.asarray(x.shape[axis] - 1 - found if last else found, np.int64)

    def infer(check: Check, x: Operand, *, axis: int, keepdims: bool, last: bool) -> Type:
        check.dtype(x, kinds="fib")
        if x.shape is None:
            check.may_fail()
            return TensorType("int64", None)
        axis = check.axis(axis, len(x.shape))
        check.at_most(1, x.shape[axis], "the axis is empty")
        return TensorType("int64", _reduced_shape(x.shape, [axis], keepdims))

    def samples(rng: Rng) -> list[Any]:
        ties = integers(rng, 3, 9) // 5
        return [sample(floats(rng, 3, 4), axis=0), sample(ties, axis=-1, keepdims=True, last=True)]

    doc = f"Where along an axis the first, or `last`, {noun} is."
    return register(Op(name, kernel, infer, Role.EXACT, samples, doc, **fields))


argmax = _position("argmax", np.argmax, "maximum", grad=GIVES_INTEGERS, bounds=bounds.position)
argmin = _position("argmin", np.argmin, "minimum", grad=GIVES_INTEGERS, bounds=bounds.position)


def _running(name: str, function: np.ufunc, noun: str, **fields: Any) -> Op:
    def kernel(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
        order = slice(None, None, -1 if reverse else 1)
        totals = function.accumulate(np.moveaxis(x, axis.item(), 0)[order], 0, x.dtype)
        if exclusive:
            totals = np.concatenate([np.full_like(totals[:1], function.identity), totals[:-1]])
        return np.moveaxis(totals[order], 0, axis.item())

    def infer(check: Check, x: Operand, axis: Operand, **flags: bool) -> Type:
        check.equal(axis.size, 1, "the number of axes and 1")
        known_axes(check, axis, x.rank)
        return TensorType(check.dtype(x, kinds="fi"), x.shape)

    def samples(rng: Rng) -> list[Any]:
        backwards = sample(floats(rng, 4, 2), 0, exclusive=True, reverse=True)
        return [sample(floats(rng, 2, 4), 1), backwards]

    doc = f"Running {noun}s along an axis; `exclusive` leaves each element out of its own {noun}."
    fields.update(domains={1: STRUCTURE})
    return register(Op(name, kernel, infer, Role.SUMS, samples, doc, **fields))


def _cumsum_grad(g: Term, x: Term, axis: Term, y: Term, *, exclusive: bool, reverse: bool) -> Term:
    return ir.cumsum(g, axis, exclusive=exclusive, reverse=not reverse)


def _cumprod_grad(g: Term, x: Term, axis: Term, y: Term, **flags: bool) -> Term:
    # The first zero cannot be divided out, so its products are made again without it.
    zero = ir.equal(x, 0)
    first = zero & ir.equal(ir.cumsum(zero.cast("int64"), axis, reverse=flags["reverse"]), 1)
    without = ir.cumprod(ir.where(first, 1, x), axis, **flags)
    at_first, elsewhere = (_cumsum_grad(g * z, x, axis, y, **flags) for z in (without, y))
    return ir.where(first, at_first, elsewhere / ir.where(zero, 1, x))


cumsum = _running(
    "cumsum",
    np.add,
    "sum",
    grad=_cumsum_grad,
    bounds=bounds.summed,
    terms=lambda x, axis, **attrs: x.shape[axis.item()],
)
cumprod = _running("cumprod", np.multiply, "product", grad=_cumprod_grad)


def _top_k_type(check: Check, x: Operand, k: Operand, *, axis: int, largest: bool) -> Type:
    check.equal(k.size, 1, "the number of counts and 1")
    count = (sizes_in(check, k) or [None])[0]
    check.has_axis(x, axis)
    check.at_most(0, count, "k is negative")
    check.at_most(count, x.dim(axis), "k is past the size of the axis")
    shape = with_dim(x.shape, axis, count)
    return TupleType((TensorType(check.dtype(x, kinds="fi"), shape), TensorType("int64", shape)))


@define(
    _top_k_type,
    Role.EXACT,
    lambda rng: [
        sample(floats(rng, 2, 5), 3),
        sample(integers(rng, 5, 2), 2, axis=0, largest=False),
    ],
    domains={1: STRUCTURE},
    grad=lambda g, x, k, y, axis, largest: ir.scatter_elements(x.full(0), y[1], g[0], axis=axis),
)
def top_k(x: Array, k: Array, *, axis: int = -1, largest: bool = True) -> tuple[Array, Array]:
    """The k largest or smallest along an axis, sorted, and their indices. Ties stay in order."""
    count, size = k.item(), x.shape[axis]
    if not 0 <= count <= size:
        raise ValueError(f"cannot take {count} of {size} elements")
    if largest:
        # Negating would wrap the least integer, so sort from the back instead.
        order = np.flip(size - 1 - np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    indices = np.take(order, np.arange(count), axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices
