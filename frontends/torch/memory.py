"""Tensors that share memory, expressed in values that never change.

Each storage holds its latest contents, and each view the steps that lead to it from there. A write
replaces the contents, and other views take their steps again when they are next read.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from attrs import define, field, frozen

from irtest.ir import Atom, Builder, Error


@frozen(eq=False)
class ViewStep:
    """One view of a tensor. `take` works on any dtype, and so also on a tensor of positions."""

    take: Callable[[Atom], Atom]
    keeps_order: bool


@define(eq=False)
class Storage:
    contents: Atom
    strides: tuple[int, ...] | None
    """How `contents` lies in memory, where that is known."""
    version: int = 0
    overlaps: set[Storage] = field(factory=set)
    """A group with this one in it, which shares memory in a way that no steps describe."""
    lost: bool = False
    """Whether another of `overlaps` has been written."""
    read_only: bool = False
    reads: int = 0
    writer: str = ""
    """The source of the last write."""

    def overlap(self, other: Storage) -> None:
        joining = self.overlaps | {self, other}
        other.overlaps |= joining
        for storage in joining:
            storage.overlaps = other.overlaps


@define(eq=False)
class Tensor:
    """A PyTorch tensor. `example` is a fake one of the same dtype and strides."""

    example: Any
    storage: Storage
    steps: tuple[ViewStep, ...]
    latest: Atom
    version: int

    @classmethod
    def fresh(cls, value: Atom, example: Any) -> Tensor:
        fills = example.untyped_storage().nbytes() == example.numel() * example.element_size()
        return cls(example, Storage(value, example.stride() if fills else None), (), value, 0)

    def view(self, value: Atom, example: Any, *steps: ViewStep) -> Tensor:
        return Tensor(example, self.storage, steps, value, self.storage.version)

    def become(self, other: Tensor) -> None:
        self.example, self.storage, self.steps = other.example, other.storage, other.steps
        self.latest, self.version = other.latest, other.version

    def read(self) -> Atom:
        if self.storage.lost:
            raise Error(
                "this tensor was changed in place through a view that cannot be followed; "
                "clone the view before changing it"
            )
        self.storage.reads += 1
        if self.version != self.storage.version:
            self.latest, self.version = self._through(self.storage.contents), self.storage.version
        return self.latest

    def write(self, builder: Builder, value: Atom) -> None:
        """Replace the elements by `value`, which has this tensor's dtype and shape."""
        storage = self.storage
        if storage.read_only:
            raise Error("a branch or loop changes its input in place; clone the input first")
        storage.contents = self._merged(builder, value) if self.steps else value
        storage.version, storage.writer = storage.version + 1, "".join(builder.sources[:1])
        self.latest, self.version = value, storage.version
        for other in storage.overlaps - {storage}:
            other.lost = True

    def _through(self, value: Atom) -> Atom:
        for step in self.steps:
            value = step.take(value)
        return value

    def _merged(self, builder: Builder, value: Atom) -> Atom:
        op, old = builder.op, self.storage.contents
        shape = op.shape_of(old)
        if all(step.keeps_order for step in self.steps):
            return op.reshape(value, shape)
        positions = op.reshape(op.arange(0, op.reduce_prod(shape, [0]), 1), shape)
        flat = (op.reshape(atom, [-1]) for atom in (old, self._through(positions), value))
        return op.reshape(op.scatter_elements(*flat), shape)


def share_memory(first: Any, second: Any) -> bool:
    """Whether two PyTorch tensors, real or fake, have the same storage."""
    return bool(first.untyped_storage()._cdata == second.untyped_storage()._cdata)


def place_of(tensor: Any) -> tuple[Any, ...]:
    """Which memory a PyTorch tensor reads, and how. The first item stands for the storage."""
    storage = tensor.untyped_storage()._cdata
    return storage, tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()


def may_overlap(first: Any, second: Any) -> bool:
    """Whether the stretches of memory that two real tensors span have a byte in common."""
    (start, stop), (other_start, other_stop) = _span(first), _span(second)
    return share_memory(first, second) and max(start, other_start) < min(stop, other_stop)


def _span(tensor: Any) -> tuple[int, int]:
    start, width = tensor.storage_offset(), tensor.element_size()
    reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start * width, (start + (reach + 1 if tensor.numel() else 0)) * width
