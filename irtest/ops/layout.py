"""Ops that keep every element and change how they are arranged."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from irtest.ir import Dim, Op, Role, TensorType, TupleType, Type, dims
from irtest.ir.dtypes import Array
from irtest.ir.limits import FEW_ELEMENTS, check_size
from irtest.ir.operand import Check, Operand
from irtest.ir.types import Shape
from irtest.ops.define import (
    GIVES_INTEGERS,
    STRUCTURE,
    Define,
    Samples,
    as_ints,
    define,
    floats,
    known_axes,
    sample,
)
from irtest.ops.terms import Term, ir, retracing, summed_to

# NumPy raises a RuntimeError past this, which is not how a kernel refuses.
_MOST_BROADCAST_AXES = 32


def moving(infer: Callable[..., Type], samples: Samples, name: str = "", **fields: Any) -> Define:
    """Define an op that only copies elements. Its kernel then also moves symbolic sizes."""

    def decorate(kernel: Callable[..., Any]) -> Op:
        def symbolic(*operands: Operand, **attrs: Any) -> Array | None:
            domains = fields.get("domains", ())
            arrays = [x.value if at in domains else x.as_dims() for at, x in enumerate(operands)]
            return None if any(x is None for x in arrays) else kernel(*arrays, **attrs)

        return define(infer, Role.MOVES, samples, name, symbolic=symbolic, **fields)(kernel)

    return decorate


# Most of these ops take sizes or axes as their second operand.
_directed = partial(moving, domains={1: STRUCTURE})
_reshaping = partial(_directed, grad=lambda g, x, *others, **attrs: g.reshape(x.shape))


def sizes_in(check: Check, vector: Operand) -> list[Dim] | None:
    """The elements of an operand that holds sizes, as far as they are known."""
    check.dtype(vector, kinds="i")
    elements = vector.elements()
    if elements is None or None in elements:
        check.may_fail()
    return elements


def shape_in(check: Check, vector: Operand) -> Shape | None:
    """As `sizes_in`, for sizes that must not be negative."""
    sizes = sizes_in(check, vector)
    for size in sizes or ():
        check.at_most(0, size, "a size is negative")
    return None if sizes is None else tuple(sizes)


def _reshape_type(check: Check, x: Operand, shape: Operand, *, zero_copies: bool) -> Type:
    given = sizes_in(check, shape)
    if given is None:
        return TensorType(x.dtype, None)
    check.that(given.count(-1) <= 1, "at most one size may be -1")
    sizes = [_reshaped_dim(check, x, axis, size, zero_copies) for axis, size in enumerate(given)]
    if -1 not in sizes:
        check.equal(x.size, dims.product(sizes), "the numbers of elements")
        return TensorType(x.dtype, tuple(sizes))
    others = dims.product(size for size in sizes if size != -1)
    check.at_most(1, others, "beside a -1, no size may be 0")
    rest = dims.floordiv(x.size, others)
    check.equal(x.size, dims.multiply(rest, others), "the numbers of elements")
    return TensorType(x.dtype, tuple(rest if size == -1 else size for size in sizes))


def _reshaped_dim(check: Check, x: Operand, axis: int, size: Dim, zero_copies: bool) -> Dim:
    check.that(not dims.at_most(size, -2), f"{size} is not a size")
    if size == -1 or dims.at_most(int(zero_copies), size):
        return size
    if zero_copies and size == 0:
        check.that(x.rank is None or axis < x.rank, f"there is no axis {axis} to copy")
        return x.dim(axis)
    if zero_copies and x.shape is not None and x.shape[axis : axis + 1] == (size,):
        return size
    # The size may turn out to be 0 or -1, and then means something else.
    return None


@_reshaping(
    _reshape_type,
    lambda rng: [
        sample(floats(rng, 2, 6), [3, -1, 2]),
        sample(floats(rng, 2, 3, 2), [0, 6], zero_copies=True),
    ],
)
def reshape(x: Array, shape: Array, *, zero_copies: bool = False) -> Array:
    """The same elements in another shape. -1 takes the rest; with `zero_copies`, 0 keeps a size."""
    sizes = as_ints(shape)
    if sizes and min(sizes) < -1:
        raise ValueError(f"{list(sizes)} is not a shape")
    if zero_copies and 0 in sizes:
        sizes = tuple(size or x.shape[axis] for axis, size in enumerate(sizes))
    return x.reshape(sizes)


def unknown_sizes(x: Operand, added: Dim = 0) -> Shape | None:
    """The shape of a result of which only this is known: it has `added` more axes than x."""
    return (None,) * (x.rank + added) if x.rank is not None and isinstance(added, int) else None


def _squeeze_type(check: Check, x: Operand, axes: Operand) -> Type:
    dropped = known_axes(check, axes, x.rank)
    if dropped is None or x.shape is None:
        return TensorType(x.dtype, unknown_sizes(x, dims.subtract(0, axes.size)))
    for axis in dropped:
        check.equal(x.shape[axis], 1, "a squeezed size and 1")
    return TensorType(x.dtype, tuple(n for axis, n in enumerate(x.shape) if axis not in dropped))


@_reshaping(_squeeze_type, lambda rng: [sample(floats(rng, 1, 3, 1), [0, -1])])
def squeeze(x: Array, axes: Array) -> Array:
    """x without the given axes, whose sizes must be 1."""
    return x.squeeze(as_ints(axes))


def _unsqueeze_type(check: Check, x: Operand, axes: Operand) -> Type:
    unknown = unknown_sizes(x, axes.size)
    added = known_axes(check, axes, None if unknown is None else len(unknown))
    if added is None or unknown is None or x.shape is None:
        return TensorType(x.dtype, unknown)
    kept = iter(x.shape)
    shape = tuple(1 if at in added else next(kept) for at in range(len(unknown)))
    return TensorType(x.dtype, shape)


@_reshaping(_unsqueeze_type, lambda rng: [sample(floats(rng, 2, 3), [0, -1])])
def unsqueeze(x: Array, axes: Array) -> Array:
    """x with axes of size 1 at the given positions of the result."""
    added = as_ints(axes)
    return x[None] if added == (0,) else np.expand_dims(x, added)


def _transpose_type(check: Check, x: Operand, *, perm: tuple[int, ...]) -> Type:
    check.equal(x.rank, len(perm), "the rank and the length of perm")
    return TensorType(x.dtype, tuple(map(x.dim, check.axes(perm, len(perm)))))


@moving(
    _transpose_type,
    lambda rng: [sample(floats(rng, 2, 3, 4), perm=(1, 2, 0))],
    grad=lambda g, x, y, perm: ir.transpose(g, perm=np.argsort(np.mod(perm, len(perm)))),
)
def transpose(x: Array, *, perm: tuple[int, ...]) -> Array:
    """Axis i of the result is axis perm[i] of x."""
    return x.transpose(perm)


def _expand_type(check: Check, x: Operand, shape: Operand) -> Type:
    return TensorType(x.dtype, check.broadcast(x.shape, shape_in(check, shape)))


@_directed(
    _expand_type,
    lambda rng: [sample(floats(rng, 3, 1), [2, 1, 4])],
    grad=lambda g, x, shape, y: summed_to(g, x),
)
def expand(x: Array, shape: Array) -> Array:
    """x broadcast against a shape; a 1 in the shape keeps the size of x."""
    sizes = as_ints(shape)
    if sizes == x.shape:
        return x
    check_size(sizes, x.itemsize)
    if x.ndim:
        if max(x.ndim, len(sizes)) > _MOST_BROADCAST_AXES:
            raise ValueError(f"it cannot broadcast over {_MOST_BROADCAST_AXES} axes")
        sizes = np.broadcast_shapes(x.shape, sizes)
        check_size(sizes, x.itemsize)
    return np.broadcast_to(x, sizes)


def _tile_type(check: Check, x: Operand, repeats: Operand) -> Type:
    counts = sizes_in(check, repeats)
    if counts is None:
        return TensorType(x.dtype, unknown_sizes(x))
    check.equal(x.rank, len(counts), "the rank and the number of repeats")
    for count in counts:
        check.at_most(0, count, "a count is negative")
    return TensorType(x.dtype, tuple(dims.multiply(x.dim(at), n) for at, n in enumerate(counts)))


@_directed(_tile_type, lambda rng: [sample(floats(rng, 2, 3), [2, 3])], grad=retracing("tile"))
def tile(x: Array, repeats: Array) -> Array:
    """x repeated whole along each axis."""
    counts = as_ints(repeats)
    if min(counts, default=0) < 0:
        raise ValueError(f"the counts {list(counts)} must not be negative")
    check_size([size * count for size, count in zip(x.shape, counts, strict=True)], x.itemsize)
    return np.tile(x, counts)


def _concat_type(check: Check, *parts: Operand, axis: int) -> Type:
    check.that(bool(parts), "there is nothing to join")
    dtype = check.dtype(*parts)
    shapes = [part.shape for part in parts if part.shape is not None]
    if len(shapes) < len(parts):
        check.may_fail()
    if not shapes:
        return TensorType(dtype, None)
    sizes = list(shapes[0])
    axis = check.axis(axis, len(sizes))
    for shape in shapes[1:]:
        check.equal(len(sizes), len(shape), "the ranks")
        for other, size in enumerate(shape):
            if other != axis:
                sizes[other] = check.equal(sizes[other], size, f"the sizes of axis {other}")
    sizes[axis] = dims.total(part.dim(axis) for part in parts)
    return TensorType(dtype, tuple(sizes))


def _concat_grad(g: Term, *values: Term, axis: int) -> tuple[Term, ...]:
    return ir.split(g, g.vector([part.size(axis) for part in values[:-1]]), axis=axis)


@moving(
    _concat_type,
    lambda rng: [sample(floats(rng, 2, 1), floats(rng, 2, 3), axis=-1)],
    grad=_concat_grad,
)
def concat(*parts: Array, axis: int = 0) -> Array:
    """The parts joined along an axis."""
    total = 0
    for part in parts:
        total += part.size
    if total > FEW_ELEMENTS:
        check_size([total], parts[0].itemsize)
    return np.concatenate(parts, axis)


def with_dim(shape: Shape | None, axis: int, size: Dim) -> Shape | None:
    if shape is None:
        return None
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def _split_type(check: Check, x: Operand, sizes: Operand, *, axis: int) -> Type:
    lengths = sizes_in(check, sizes)
    check.that(lengths is not None or isinstance(sizes.size, int), "the part count must be fixed")
    if lengths is None:
        count: Any = sizes.size
        lengths = [None] * count if sizes.value is None else [int(n) for n in sizes.value.flat]
    check.that(bool(lengths), "there are no parts")
    check.has_axis(x, axis)
    for length in lengths:
        check.at_most(0, length, "a size is negative")
    check.equal(x.dim(axis), dims.total(lengths), "the axis and the sum of the sizes")
    return TupleType(tuple(TensorType(x.dtype, with_dim(x.shape, axis, n)) for n in lengths))


@_directed(
    _split_type,
    lambda rng: [sample(floats(rng, 2, 5), [2, 3], axis=1)],
    grad=lambda parts, x, sizes, y, axis: ir.concat(*parts, axis=axis),
)
def split(x: Array, sizes: Array, *, axis: int = 0) -> tuple[Array, ...]:
    """A tuple of consecutive parts of x, of the given sizes along an axis."""
    if not sizes.size or sizes.sum() != x.shape[axis] or (sizes < 0).any():
        raise ValueError(f"parts of sizes {sizes.tolist()} do not make up {x.shape[axis]}")
    return tuple(np.split(x, np.cumsum(sizes)[:-1], axis))


@define(
    lambda check, x: TensorType("int64", (x.rank,)),
    Role.MOVES,
    lambda rng: [sample(floats(rng, 2, 3))],
    symbolic=lambda x: None if x.shape is None else np.array(x.shape, object),
    grad=GIVES_INTEGERS,
)
def shape_of(x: Array) -> Array:
    """The shape of x."""
    return np.array(x.shape, np.int64)
