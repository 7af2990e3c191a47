"""Slices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from irtest.frontends.common import sizes
from irtest.frontends.common.sizes import Size
from irtest.frontends.tensorflow.node import TfNode, lowers
from irtest.ir import Atom, TypeMismatch
from irtest.ir.dims import END

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


class _Cut(NamedTuple):
    start: Size
    stop: Size
    axis: int
    step: int


def _sliced(n: TfNode, x: Atom, cuts: Sequence[_Cut]) -> Atom:
    if not cuts:
        return x
    return n.op.slice(x, *(sizes.vector(n, column) for column in zip(*cuts, strict=True)))


@lowers("Slice")
def slice_(n: TfNode, x: Atom, begin: Atom, size: Atom) -> Atom:
    """Bounds outside the tensor are an error, and a length of -1 takes the rest."""
    starts, lengths = (sizes.entries(n, vector, n.rank(x)) for vector in (begin, size))
    cuts = []
    for axis, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        whole = sizes.size_of(n, x, axis)
        stop = whole if length == -1 else sizes.add(n, start, length)
        if length != -1 and not sizes.at_most(0, length):
            takes_rest = n.op.equal(sizes.vector(n, [length]), -1)
            stop = n.op.where(takes_rest, sizes.vector(n, [whole]), sizes.vector(n, [stop]))
        for low, high in ((0, start), (start, stop), (stop, whole)):
            if low is not high:
                n.insist_at_most(low, high)
        cuts.append(_Cut(start, stop, axis, 1))
    return _sliced(n, x, cuts)


@lowers("ReverseV2")
def reverse(n: TfNode, x: Atom, axes: Atom) -> Atom:
    return _sliced(n, x, [_Cut(-1, -END, axis, -1) for axis in n.integers(axes, "the axes")])


@lowers("StridedSlice")
def strided_slice(n: TfNode, x: Atom, begin: Atom, end: Atom, strides: Atom) -> Atom:
    """One entry per item of a Python index. Bit i of each mask says what kind item i is."""
    steps = n.integers(strides, "a stride")
    starts, stops = (sizes.entries(n, vector, len(steps)) for vector in (begin, end))
    from_start, to_end, ellipsis, new, shrink = (
        {at for at in range(len(steps)) if mask >> at & 1} for mask in map(n.attr, _MASKS)
    )
    skipped = n.rank(x) - (len(steps) - len(ellipsis | new))
    if len(ellipsis) > 1 or skipped < 0:
        raise TypeMismatch(f"{x.type} has too few axes for this index, or it has two ellipses")
    cuts: list[_Cut] = []
    picks: list[tuple[int, Size]] = []
    added: list[int] = []
    axis = 0
    for at, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if at in ellipsis:
            axis += skipped
        elif at in new:
            added.append(axis - len(picks) + len(added))
        elif at in shrink:
            n.require(step > 0, "it picks one element with a stride that is not positive")
            picks.append((axis, start))
            axis += 1
        else:
            if at in to_end:
                stop = END if step > 0 else -END
            if at in from_start:
                start = 0 if step > 0 else -1
            elif step < 0:
                stop = _backward_stop(n, sizes.size_of(n, x, axis), start, stop)
            if (start, stop, step) != (0, END, 1):
                cuts.append(_Cut(start, stop, axis, step))
            axis += 1
    x = _sliced(n, x, cuts)
    for axis, index in reversed(picks):
        x = n.op.gather(x, sizes.as_scalar(n, index), axis=axis)
    return n.op.unsqueeze(x, added) if added else x


def _backward_stop(n: TfNode, size: Size, start: Size, stop: Size) -> Size:
    """A backward slice from before the front is empty, where ours would start at the front."""
    if sizes.at_most(-1, start):
        return stop
    first = sizes.add(n, start, size)
    if sizes.at_most(0, first):
        return stop
    if sizes.at_most(first, -1):
        return 0
    return n.op.where(n.op.less(sizes.vector(n, [first]), 0), 0, sizes.vector(n, [stop]))
