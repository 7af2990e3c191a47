"""Tensors that lie in one piece of memory, so that a write to one changes the others.

A memory plan reuses a storage many times and never reads what is left there. So a write only marks
the others as stale, and their contents are worked out if they are read.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from attrs import define, field

from irtest.frontends.common.node import require
from irtest.frontends.relax.sizes import Sizes
from irtest.ir import Atom, Builder, Dim, dims
from irtest.ir.dims import END
from irtest.ir.dtypes import to_numpy
from irtest.ops.conversion import is_whole_bytes


def width_of(dtype: str) -> int:
    require(is_whole_bytes(dtype), f"it is not known how a tensor of {dtype} lies in memory")
    return to_numpy(dtype).itemsize


@define(eq=False)
class View:
    """A tensor and its place. The first in a piece of memory, its `root`, spans all of it."""

    value: Atom
    """Its first contents, by which `Writes` knows it."""
    dtype: str
    count: Dim
    """Of its elements."""
    base: View | None = None
    offset: Dim = 0
    """In bytes from the start of the root."""
    pointer: Dim = 0
    """Where TVM's data pointer points, likewise. The rest of `offset` is its `byte_offset`."""
    is_fresh: bool = False
    """Whether it was allocated and nothing has written to it yet."""
    is_stale: bool = False
    _parts: list[View] = field(factory=list)
    _unapplied: list[tuple[View, Atom]] = field(factory=list)

    def __attrs_post_init__(self) -> None:
        self.root._parts.append(self)

    @property
    def root(self) -> View:
        return self.base or self

    @property
    def size(self) -> Dim:
        """In bytes."""
        return dims.multiply(width_of(self.dtype), self.count)

    @property
    def end(self) -> Dim:
        return dims.add(self.offset, self.size)

    def take_write(self, contents: Atom) -> None:
        root = self.root
        for part in root._parts:
            part.is_stale = part is not self
        self.is_fresh = root.is_fresh = False
        root._unapplied = [] if self is root else [*root._unapplied, (self, contents)]

    def refreshed(self, b: Builder, sizes: Sizes, read: Callable[[View], Atom]) -> Atom:
        """The contents of a stale view. `read` gives those of a view that is not stale."""
        self.is_stale, shape = False, b.op.shape_of(self.value)
        if self.base is not None:
            return b.op.reshape(self.cut_from(b, sizes, self.base, read(self.base)), shape)
        contents = read(self)
        for part, written in self._unapplied:
            dtype, start, stop = part._span_in(self)
            flat = _flat(b, contents, self.dtype, dtype)
            before = b.op.slice(flat, [0], sizes.vector([start]), [0], [1])
            after = b.op.slice(flat, sizes.vector([stop]), [END], [0], [1])
            flat = b.op.concat(before, _flat(b, written, part.dtype, dtype), after)
            contents = b.op.reshape(_flat(b, flat, dtype, self.dtype), shape)
        self._unapplied = []
        return contents

    def cut_from(self, b: Builder, sizes: Sizes, whole: View, contents: Atom) -> Atom:
        """This view's part of the `contents` of another that holds it, in any shape."""
        if (self.dtype, self.offset, self.count) == (whole.dtype, whole.offset, whole.count):
            return contents
        dtype, start, stop = self._span_in(whole)
        flat = _flat(b, contents, whole.dtype, dtype)
        flat = b.op.slice(flat, sizes.vector([start]), sizes.vector([stop]), [0], [1])
        return _flat(b, flat, dtype, self.dtype)

    def _span_in(self, whole: View) -> tuple[str, Dim, Dim]:
        """A dtype in which both can be counted, and where this view starts and stops in those."""
        start, width = dims.subtract(self.offset, whole.offset), width_of(self.dtype)
        if self.dtype == whole.dtype and (first := dims.divide_exactly(start, width)) is not None:
            return self.dtype, first, dims.add(first, self.count)
        return "uint8", start, dims.add(start, self.size)


def _flat(b: Builder, x: Atom, source: str, target: str) -> Atom:
    """The memory of `x` as a vector of `target`. Unless the dtypes are equal, one is uint8."""
    x, width = b.op.reshape(x, [-1]), max(width_of(source), width_of(target))
    if source == target:
        return x
    if width == 1:
        return b.op.bitcast(x, dtype=target)
    word = f"uint{8 * width}"
    # The least significant byte comes first.
    shifts = np.arange(0, 8 * width, 8, dtype=word)
    if target == "uint8":
        words = b.op.unsqueeze(b.op.bitcast(x, dtype=word), [1])
        return b.op.reshape(b.op.cast(b.op.right_shift(words, shifts), dtype=target), [-1])
    parts = b.op.left_shift(b.op.cast(b.op.reshape(x, [-1, width]), dtype=word), shifts)
    return b.op.bitcast(b.op.reduce_sum(parts, [1], keepdims=False), dtype=target)
