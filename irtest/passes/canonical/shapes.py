"""What the rules about shapes share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import TypeAlias, TypeGuard

import numpy as np

from irtest.ir import Atom, Constant, Dim, ShapeExpr, TensorType, dims
from irtest.ir.dims import Known
from irtest.ir.dtypes import Array
from irtest.ir.types import Shape
from irtest.passes.rewriter import Rewriter

Sizes: TypeAlias = tuple[Known, ...]

_MAX_SYMBOLIC_AXES = 8


def shape_of(atom: Atom) -> Shape | None:
    type_ = atom.type
    return type_.shape if isinstance(type_, TensorType) else None


def is_known(shape: Shape | None) -> TypeGuard[Sizes]:
    return shape is not None and None not in shape


def is_writable(shape: Shape | None) -> TypeGuard[Sizes]:
    """Whether `shape` means itself as the target of a reshape: no size can be negative."""
    return shape is not None and _never_negative(shape)


@lru_cache(maxsize=4096)
def _never_negative(shape: Shape) -> bool:
    return dims.product(shape) is not None and all(dims.at_most(0, size) for size in shape)


def is_regular(shape: Shape | None) -> TypeGuard[Sizes]:
    """Whether the axes of `shape` can be merged and split at will."""
    return is_writable(shape) and 0 not in shape and _products_never_negative(shape)


@lru_cache(maxsize=4096)
def _products_never_negative(shape: Shape) -> bool:
    """Test each product: `dims` may know `n - 1, m - 1 >= 0` and not `n*m - n - m + 1 >= 0`."""
    sizes = [size for size in shape if isinstance(size, dims.Sym)]
    if all(size.symbol is not None for size in sizes):
        return True
    if len(sizes) > _MAX_SYMBOLIC_AXES:
        return False
    subsets = (some for count in range(2, len(sizes) + 1) for some in combinations(sizes, count))
    return all(dims.at_most(0, dims.product(some)) for some in subsets)


@lru_cache(maxsize=4096)
def product(sizes: Shape) -> Known:
    """The product of some sizes of a regular shape."""
    result = dims.product(sizes)
    assert result is not None
    return result


def without_leading_ones(shape: Sequence[Dim]) -> Shape:
    first = next((axis for axis, size in enumerate(shape) if size != 1), len(shape))
    return tuple(shape[first:])


@lru_cache(maxsize=4096)
def groups(shape: Shape | None, factors: Sizes) -> Sequence[Sequence[int]] | None:
    """For each factor, the run of axes that multiply to it, axes of size 1 left out."""
    if not is_regular(shape):
        return None
    axes = (axis for axis, size in enumerate(shape) if size != 1)
    found = []
    for factor in factors:
        run: list[int] = []
        size: Dim = 1
        while size != factor:
            if (axis := next(axes, None)) is None:
                return None
            run.append(axis)
            size = dims.multiply(size, shape[axis])
        found.append(run)
    return found if next(axes, None) is None else None


@lru_cache(maxsize=4096)
def common_pieces(first: Sizes, second: Sizes) -> Sequence[tuple[Known, int, int]] | None:
    """The sizes that both shapes are runs of, each with the axis of either that it lies in."""
    p, q = list(first), list(second)
    pieces = []
    i = j = 0
    while i < len(p) and j < len(q):
        piece = q[j] if dims.divide_exactly(p[i], q[j]) is not None else p[i]
        left, right = dims.divide_exactly(p[i], piece), dims.divide_exactly(q[j], piece)
        rest = (left, right)
        if not is_regular(rest):
            return None
        pieces.append((piece, i, j))
        p[i], q[j] = rest
        i, j = i + (left == 1), j + (right == 1)
    return pieces if (i, j) == (len(p), len(q)) else None


def same_axes(shape: Shape | None, other: Shape | None, axes: Sequence[int]) -> list[int] | None:
    """Where some axes of `shape` stand, whole, after a reshape to `other`."""
    if not is_regular(shape) or not is_regular(other) or product(shape) != product(other):
        return None
    places = {(product(other[:axis]), size): axis for axis, size in enumerate(other) if size != 1}
    found = [places.get((product(shape[:axis]), shape[axis]), -1) for axis in axes]
    return None if -1 in found else found


def vector(sizes: Sequence[Dim]) -> Atom:
    """Known sizes as an int64 vector."""
    known = tuple(size for size in sizes if size is not None)
    assert len(known) == len(sizes)
    return _vector(known)


@lru_cache(maxsize=4096)
def _vector(sizes: Sizes) -> Atom:
    if all(isinstance(size, int) for size in sizes):
        return Constant(np.array(sizes, np.int64))
    return ShapeExpr(sizes)


def core(rewriter: Rewriter, atom: Atom, ops: Sequence[str] = ("reshape",)) -> Atom:
    """The first operand of the call that gives `atom`, if its op is among `ops`; or else `atom`."""
    call = rewriter.producer(atom, *ops)
    return atom if call is None else call.operands[0]


def reshaped(rewriter: Rewriter, atom: Atom, shape: Sequence[Dim]) -> Atom:
    """`atom` in a writable shape."""
    if shape_of(atom) == tuple(shape):
        return atom
    source = core(rewriter, atom)
    fits = shape_of(source) == tuple(shape)
    return source if fits else rewriter.op.reshape(source, vector(shape))


def fitted_shape(rewriter: Rewriter, atom: Atom, shape: Shape) -> Shape:
    """The one spelling, among those that broadcast like `shape`, in which `atom` is an operand."""
    short = without_leading_ones(shape)
    source = core(rewriter, atom)
    own = shape_of(source)
    if isinstance(source, Constant) or own is None or len(own) > len(shape):
        return short
    return own if without_leading_ones(own) == short else short


def repeats_along(data: Array, axis: int) -> bool:
    """Whether every slice of `data` along an axis has the bits of the first."""
    if data.shape[axis] < 2 or not data.size or data.dtype == object or data.itemsize > 8:
        return False
    bits = data.view(f"u{data.itemsize}")
    # Compare two elements first: most weights differ there, and need not be read whole.
    if bits.item(0) != bits.item(math.prod(data.shape[axis + 1 :])):
        return False
    return bool((bits == bits.take([0], axis)).all())


def shrunk(constant: Constant, axes: Sequence[int] | None = None) -> Constant:
    """`constant` with size 1 on those of the axes along which it only repeats."""
    data = constant.data
    for axis in range(data.ndim) if axes is None else axes:
        if repeats_along(data, axis):
            data = data[(*[slice(None)] * axis, slice(1))]
    return constant if data is constant.data else Constant(data, constant.name)


def uniform(atom: Atom) -> Array | None:
    """The one number that a constant holds everywhere, as an array of rank 0."""
    if not isinstance(atom, Constant):
        return None
    data = atom.data if atom.data.size == 1 else shrunk(atom).data
    return data.reshape(()) if data.size == 1 else None
