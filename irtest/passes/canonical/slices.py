"""Rules that bring slices, splits and regular gathers to one slice with plain bounds."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from irtest.ir import Atom, Call, Constant, Dim, Sym, TupleExpr, dims
from irtest.ir.dims import END, Applied, Known
from irtest.ir.operand import Fact, Operand
from irtest.ops.slicing import ENDLESS, slice_bounds
from irtest.passes.canonical.shapes import core, is_writable, reshaped, same_axes, shape_of, vector
from irtest.passes.rewriter import Rewriter, rule


@frozen
class Cut:
    """The bounds of a slice on one axis."""

    start: Known = 0
    stop: Known = END
    step: int = 1


_WHOLE = Cut()


def cuts_of(rewriter: Rewriter, call: Call) -> dict[int, Cut] | None:
    """The bounds of a slice by axis, if they are all known."""
    shape = shape_of(call.operands[0])
    starts, stops, axes, steps = (rewriter.operand(x).elements() for x in call.operands[1:])
    if shape is None or starts is None or stops is None or axes is None or steps is None:
        return None
    cuts = {}
    for start, stop, axis, step in zip(starts, stops, axes, steps, strict=True):
        if start is None or stop is None or not isinstance(axis, int) or not isinstance(step, int):
            return None
        cuts[axis % len(shape)] = Cut(start, stop, step)
    return cuts


def _operands(cuts: dict[int, Cut]) -> list[Atom]:
    rows = [(cut.start, cut.stop, axis, cut.step) for axis, cut in sorted(cuts.items())]
    return [vector(column) for column in zip(*rows, strict=True)]


def sliced(rewriter: Rewriter, x: Atom, cuts: dict[int, Cut]) -> Atom:
    return rewriter.op.slice(x, *_operands(cuts)) if cuts else x


def _taking(first: int, count: int, step: int) -> Cut:
    """The cut that takes `count` elements from index `first`, which is not negative."""
    if count <= 1:
        return Cut(first * count, (first + 1) * count)
    stop = first + (count - 1) * step + (1 if step > 0 else -1)
    return Cut(first, stop if stop >= 0 else -END, step)


def _plain(cut: Cut, size: Dim) -> Cut:
    """The one spelling of `cut` on an axis of this size."""
    first, count = slice_bounds(size, cut.start, cut.stop, cut.step)
    if isinstance(size, int) and isinstance(first, int) and isinstance(count, int):
        is_whole = count == size and (cut.step > 0 or size < 2)
        return _WHOLE if is_whole else _taking(first, count, cut.step)
    if count == 1 and cut.step != 1 and first is not None and dims.at_most(0, first):
        return _plain(Cut(first, first + 1), size)
    if count == 0:
        return Cut(0, 0)
    start, stop = _plain_bound(cut.start, size), _plain_bound(cut.stop, size)
    if cut.step > 0:
        start, stop = (_plain_bound(_unclamped(bound, size), size) for bound in (start, stop))
        return Cut(0 if start == -END else start, 0 if stop == -END else stop, cut.step)
    return Cut(-1 if start == END else start, -1 if stop == END else stop, cut.step)


def _unclamped(bound: Known, size: Dim) -> Known:
    """A bound of a forward slice without the clamping that the slice does anyway."""
    if not isinstance(bound, Sym) or not dims.at_most(0, bound):
        return bound
    match bound.terms:
        case (((Applied("min", p, q),), 1),) if size in (p, q):
            return q if size == p else p
        case (((Applied("max", p, 0),), 1),) if size is not None and dims.at_most(p + 1, size):
            return p - size
    return bound


def _plain_bound(bound: Known, size: Dim) -> Known:
    """A bound as a number where it is one, counted from either end of the axis."""
    if isinstance(bound, int) and abs(bound) >= ENDLESS and not isinstance(size, int):
        return END if bound > 0 else -END
    if dims.at_most(size, bound):
        return END
    if dims.at_most(dims.add(bound, size), -1):
        return -END
    if isinstance(bound, Sym) and dims.at_most(0, bound):
        behind = dims.subtract(bound, size)
        return behind if isinstance(behind, int) else bound
    ahead = dims.add(bound, size)
    if ahead is not None and dims.at_most(bound, -1) and dims.at_most(0, ahead):
        return ahead if isinstance(bound, Sym) or isinstance(ahead, int) else bound
    return bound


@rule("slice", exact=True)
def plain_slice(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A slice has sorted axes and clamped bounds, and none that take a whole axis."""
    x, cuts = call.operands[0], cuts_of(rewriter, call)
    if cuts is None:
        return None
    plain = {axis: _plain(cut, rewriter.operand(x).dim(axis)) for axis, cut in cuts.items()}
    plain = {axis: cut for axis, cut in plain.items() if cut != _WHOLE}
    if plain and _operands(plain) == list(call.operands[1:]):
        return None
    return sliced(rewriter, x, plain)


@rule("slice", exact=True, keeps_failures=True)
def slice_axes_from_the_front(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A slice's axes count from the front, also where its bounds are only known at run time."""
    x, starts, stops, given, steps = call.operands
    shape, axes = shape_of(x), rewriter.operand(given).integers()
    if not shape or not axes or min(axes) >= 0:
        return None
    return rewriter.again(call, x, starts, stops, [axis % len(shape) for axis in axes], steps)


@rule("slice", exact=True)
def slice_of_slice(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Two slices in a row are one, on every axis where bounds can say so."""
    inner = rewriter.producer(call.operands[0], "slice")
    first = None if inner is None else cuts_of(rewriter, inner)
    second = cuts_of(rewriter, call)
    if inner is None or first is None or second is None:
        return None
    x, left = inner.operands[0], {}
    for axis, cut in second.items():
        both = _composed(first[axis], cut, rewriter.operand(x).dim(axis)) if axis in first else cut
        if both is None:
            left[axis] = cut
        else:
            first[axis] = both
    return None if left == second else sliced(rewriter, sliced(rewriter, x, first), left)


def _composed(p: Cut, q: Cut, size: Dim) -> Cut | None:
    first, count = slice_bounds(size, p.start, p.stop, p.step)
    offset, taken = slice_bounds(count, q.start, q.stop, q.step)
    if isinstance(first, int) and isinstance(offset, int) and isinstance(taken, int):
        return _taking(first + offset * p.step, taken, p.step * q.step)
    if p == q == Cut(-1, -END, -1):
        return _WHOLE
    if p.step != 1 or q.step < 0:
        return None
    if _is_offset(p.start) and _is_offset(q.start):
        stop = _nested_stop(p.start, p.stop, q.stop)
        if stop is not None:
            return Cut(p.start + q.start, stop, q.step)
    if q.stop == END and _is_offset(-1 - q.start) and p.stop == END and _is_offset(-1 - p.start):
        start = dims.maximum(p.start, q.start)
        return None if start is None else Cut(start, END, q.step)
    end, _ = slice_bounds(count, q.stop, END, 1)
    bounds = dims.add(first, offset), dims.add(first, end)
    return Cut(bounds[0], bounds[1], q.step) if is_writable(bounds) else None


def _is_offset(bound: Known) -> bool:
    return dims.at_most(0, bound) and not dims.at_most(ENDLESS // 2, bound)


def _nested_stop(start: Known, outer: Known, inner: Known) -> Dim:
    """Where `[start:outer][:inner]` stops, in terms that hold for any size of the axis."""
    if inner == END:
        return outer
    if _is_offset(inner):
        if outer == END:
            return start + inner
        return dims.minimum(outer, start + inner) if _is_offset(outer) else None
    if _is_offset(-1 - inner):
        return inner if outer == END else outer + inner if _is_offset(-1 - outer) else None
    return None


@rule("slice", exact=True)
def slice_before_reshape(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A slice moves before a reshape that leaves its axes whole."""
    x = call.operands[0]
    source, cuts = core(rewriter, x), cuts_of(rewriter, call)
    if source is x or not cuts or not is_writable(result.shape):
        return None
    axes = same_axes(shape_of(x), shape_of(source), list(cuts))
    if axes is None:
        return None
    moved = dict(zip(axes, cuts.values(), strict=True))
    return reshaped(rewriter, sliced(rewriter, source, moved), result.shape)


@rule("slice", exact=True)
def slice_before_transpose(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A slice moves before a transpose."""
    inner = rewriter.producer(call.operands[0], "transpose")
    cuts = None if inner is None else cuts_of(rewriter, call)
    if inner is None or not cuts:
        return None
    # Stop before a chain of unmerged transposes, or this rule would recurse through all of it.
    if rewriter.producer(core(rewriter, inner.operands[0]), "transpose"):
        return None
    perm = inner.attrs["perm"]
    moved = {perm[axis] % len(perm): cut for axis, cut in cuts.items()}
    return rewriter.again(inner, sliced(rewriter, inner.operands[0], moved))


@rule("split", exact=True)
def split_as_slices(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """Each part of a split is a slice."""
    (x, given), axis = call.operands, call.attrs["axis"]
    known = rewriter.operand(given)
    if known.size == 1:
        return TupleExpr((x,))
    sizes = tuple(known.integers() or known.elements() or [None])
    if not all(dims.at_most(0, size) for size in sizes):
        return None
    start: Known = 0
    parts = []
    for size in sizes:
        assert size is not None
        parts.append(sliced(rewriter, x, {axis: Cut(start, start + size)}))
        start += size
    return TupleExpr(tuple(parts))


@rule("gather", exact=True)
def gather_as_slice(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A gather of evenly spaced indices that are certain to be in range is a slice."""
    (x, given), axis = call.operands, call.attrs["axis"]
    size, indices = rewriter.operand(x).dim(axis), rewriter.operand(given)
    cut = _cut_taking(given, size) if isinstance(given, Constant) else _cut_at(indices, size)
    if cut is None:
        return None
    if indices.rank == 1:
        return sliced(rewriter, x, {axis: cut})
    if is_writable(result.shape):
        return reshaped(rewriter, sliced(rewriter, x, {axis: cut}), result.shape)
    if indices.rank == 0:
        return rewriter.op.squeeze(sliced(rewriter, x, {axis: cut}), [axis])
    return None


def _cut_taking(indices: Constant, size: Dim) -> Cut | None:
    flat = indices.data.reshape(-1)
    if not flat.size:
        return None
    first, last = int(flat[0]), int(flat[-1])
    step = int(flat[1]) - first if flat.size > 1 else 1
    low, high = sorted((first, last))
    if not step or (low < 0 <= high) or not dims.at_most(max(high + 1, -low), size):
        return None
    if (np.diff(flat.astype(np.int64)) != step).any():
        return None
    if low >= 0:
        return _taking(first, flat.size, step)
    return Cut(first, (last + 1 or END) if step > 0 else last - 1, step)


def _cut_at(indices: Operand, size: Dim) -> Cut | None:
    match indices.elements():
        case [Sym() as index] if dims.at_most(0, index) and dims.at_most(index + 1, size):
            return Cut(index, index + 1)
    return None
