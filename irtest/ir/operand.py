"""What a type rule sees: the facts known of each operand, and a place to state its conditions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from attrs import field, frozen

from irtest.base.errors import TypeMismatch
from irtest.ir import dims
from irtest.ir.dims import Dim, Known
from irtest.ir.dtypes import ANY, Array, is_float, is_integer, name_of
from irtest.ir.types import Shape, TensorType, TupleType, Type, padded

MAX_SYMBOLIC_SIZE = 64
MAX_EVALUATED_SIZE = 256
"""Shapes, axes and scales are this small. Folding anything larger is left to a pass."""


@frozen(eq=False)
class Operand:
    """A tensor before any run. `value` is its contents where they are known.

    For a small integer or boolean tensor, `partial` may instead be an object array of dims, with
    `None` for the elements that are unknown.
    """

    dtype: str
    shape: Shape | None
    value: Array | None = None
    partial: Array | None = None
    type: TensorType = field(init=False, repr=False)

    @type.default
    def _type(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> Dim:
        return None if self.shape is None else dims.product(self.shape)

    def dim(self, axis: int) -> Dim:
        return None if self.shape is None else self.shape[axis]

    def as_dims(self) -> Array | None:
        """The contents of a small integer or boolean tensor as an object array of dims."""
        if self.partial is not None:
            return self.partial
        size = self.size
        if not isinstance(size, int) or size > MAX_SYMBOLIC_SIZE or not self.type.is_static:
            return None
        if self.dtype != "bool" and not is_integer(self.dtype):
            return None
        if self.value is None:
            return np.full(self.shape, None, object)  # type: ignore[arg-type]
        return np.array([int(item) for item in self.value.flat], object).reshape(self.value.shape)

    def elements(self) -> list[Dim] | None:
        """`as_dims`, flattened: `None` if not even the number of elements is known."""
        array = self.as_dims()
        return None if array is None else list(array.flat)

    def integers(self) -> list[int] | None:
        """The elements, flattened, if they are all known numbers."""
        return None if self.value is None else [int(item) for item in self.value.flat]


Fact: TypeAlias = Operand | tuple["Fact", ...]


# The cache makes equal facts one object, so `infer_call` can cache its results by identity.
@lru_cache(maxsize=4096)
def fact_of_shape(dtype: str, shape: Shape | None) -> Operand:
    return Operand(dtype, shape and tuple(map(dims.as_dim, shape)))


def fact_of_array(array: Array) -> Operand:
    if array.size > MAX_EVALUATED_SIZE or array.dtype.kind in "OUS":
        return Operand(name_of(array.dtype), array.shape, array)
    return _fact_of_bytes(array.dtype, array.shape, array.tobytes())


@lru_cache(maxsize=4096)
def _fact_of_bytes(dtype: np.dtype[Any], shape: tuple[int, ...], contents: bytes) -> Operand:
    return Operand(name_of(dtype), shape, np.ndarray(shape, dtype, contents))


def fact_of_type(type_: Type) -> Fact:
    if isinstance(type_, TupleType):
        return tuple(map(fact_of_type, type_.fields))
    return fact_of_shape(type_.dtype, type_.shape)


def type_of_fact(fact: Fact) -> Type:
    return TupleType(tuple(map(type_of_fact, fact))) if isinstance(fact, tuple) else fact.type


@frozen
class Condition:
    """A relation between two dims that must hold for an op to run."""

    relation: str
    left: Known
    right: Known

    def holds(self, sizes: Mapping[str, int]) -> bool:
        p, q = dims.substitute(self.left, sizes), dims.substitute(self.right, sizes)
        if not isinstance(p, int) or not isinstance(q, int):
            return False
        if self.relation == "<=":
            return p <= q
        return p == q or (self.relation == "broadcasts with" and 1 in (p, q))

    def __str__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"


class Check:
    """Collects what one call needs of its operands' shapes.

    What can never hold raises `TypeMismatch`, what holds for some sizes becomes a condition, and
    what cannot be expressed sets `unsure`. Proofs rely on this: a call with neither a condition
    nor `unsure` is taken never to fail.
    """

    __slots__ = ("conditions", "unsure")

    def __init__(self) -> None:
        self.conditions: list[Condition] = []
        self.unsure = False

    def may_fail(self) -> None:
        """Say that the call can fail for a reason that no condition states."""
        self.unsure = True

    def that(self, holds: bool, message: str) -> None:
        if not holds:
            raise TypeMismatch(message)

    def equal(self, p: Dim, q: Dim, what: str) -> Dim:
        """Require `p == q`, and return the simpler of the two."""
        if p is None or q is None:
            self.unsure = True
            return q if p is None else p
        if p != q:
            self.that(not dims.differ(p, q), f"{what} must be equal, but are {p} and {q}")
            p, q = _in_order(p, q)
            self.conditions.append(Condition("==", p, q))
        return p

    def at_most(self, p: Dim, q: Dim, what: str) -> None:
        if p is None or q is None:
            self.unsure = True
        elif not dims.at_most(p, q):
            self.that(not dims.at_most(q + 1, p), f"{what}: {p} must be at most {q}")
            self.conditions.append(Condition("<=", p, q))

    def broadcast(self, *shapes: Shape | None) -> Shape | None:
        """The shape that all of `shapes` broadcast to, by NumPy's rule."""
        result: Shape = ()
        for shape in shapes:
            if shape is None:
                self.unsure |= sum(other != () for other in shapes) > 1
                return None
            if not result or not shape or (shape == result and None not in shape):
                result = result or shape
                continue
            rank = max(len(result), len(shape))
            pairs = zip(padded(result, rank), padded(shape, rank), strict=True)
            result = tuple(self._broadcast_dim(p, q) for p, q in pairs)
        return result

    def _broadcast_dim(self, p: Dim, q: Dim) -> Dim:
        if p == 1 or q == 1:
            return q if p == 1 else p
        if p is None or q is None:
            self.unsure = True
        elif p != q:
            fixed = isinstance(p, int) and isinstance(q, int)
            self.that(not fixed, f"sizes {p} and {q} do not broadcast")
            self.conditions.append(Condition("broadcasts with", *_in_order(p, q)))
        return dims.broadcast(p, q)

    def dtype(self, *operands: Operand, kinds: str = "") -> str:
        """The dtype that `operands` share. `kinds` may limit it: any of "f", "i" and "b"."""
        found = {operand.dtype for operand in operands}
        if ANY in found:
            self.unsure = True
            found.remove(ANY)
        if len(found) > 1:
            listed = " and ".join(sorted(found))
            raise TypeMismatch(f"operands must share a dtype, but are {listed}")
        if not found:
            return ANY
        dtype = found.pop()
        kind = "f" if is_float(dtype) else "i" if is_integer(dtype) else dtype[0]
        if kinds and kind not in kinds:
            wanted = " or ".join(_KIND_NAMES[letter] for letter in kinds)
            raise TypeMismatch(f"expected {wanted} operands, found {dtype}")
        return dtype

    def axis(self, axis: int, rank: int) -> int:
        """`axis` counted from the front."""
        self.that(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def has_axis(self, x: Operand, axis: int) -> None:
        if x.rank is None:
            self.unsure = True
        else:
            self.axis(axis, x.rank)

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        found = [self.axis(axis, rank) for axis in axes]
        self.that(len(set(found)) == len(found), f"axes {list(axes)} repeat")
        return found


_KIND_NAMES = {"f": "float", "i": "integer", "b": "boolean"}


def _in_order(p: Known, q: Known) -> tuple[Known, Known]:
    first, second = sorted((p, q), key=lambda dim: (getattr(dim, "complexity", 0), str(dim)))
    return first, second
