"""Types of values. A shape is a value like any other: a vector of int64."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from attrs import frozen

from irtest.base.errors import LimitExceeded, TypeMismatch
from irtest.ir import dims
from irtest.ir.dims import Dim, Sym
from irtest.ir.dtypes import ANY, SHORT_NAMES, to_numpy

MAX_TUPLE_SIZE = 100_000
MAX_TUPLE_DEPTH = 32

Shape: TypeAlias = tuple[Dim, ...]


@frozen
class TensorType:
    """A dtype and a shape; the shape is `None` when even the rank is unknown."""

    dtype: str
    shape: Shape | None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> Dim:
        return None if self.shape is None else dims.product(self.shape)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(dim, int) for dim in self.shape)

    def __str__(self) -> str:
        if self.shape is None:
            return f"{SHORT_NAMES[self.dtype]}[...]"
        sizes = ", ".join("?" if dim is None else str(dim) for dim in self.shape)
        return f"{SHORT_NAMES[self.dtype]}[{sizes}]" if sizes else SHORT_NAMES[self.dtype]


@frozen
class TupleType:
    fields: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.fields))})"


Type: TypeAlias = TensorType | TupleType


def tensor(dtype: str, shape: Iterable[Any] | None = ()) -> TensorType:
    """A tensor type as users write it: `tensor("float32", ["n", 4])`."""
    to_numpy(dtype)
    return TensorType(dtype, None if shape is None else tuple(map(dims.as_dim, shape)))


def padded(shape: Sequence[Dim], rank: int) -> Shape:
    """`shape` with leading ones, as broadcasting against `rank` axes sees it."""
    return (1,) * (rank - len(shape)) + tuple(shape)


def leaves(type_: Type) -> list[TensorType]:
    """The tensors in a possibly nested type, left to right."""
    if isinstance(type_, TensorType):
        return [type_]
    return [leaf for item in type_.fields for leaf in leaves(item)]


def check_tuple(type_: Type) -> None:
    """Refuse a huge or deep tuple: nesting can double its size each level, and walks recurse."""
    level, count = [type_], 0
    for _ in range(MAX_TUPLE_DEPTH + 1):
        tuples = [item for item in level if isinstance(item, TupleType)]
        if not tuples:
            return
        if (count := count + sum(len(item.fields) for item in tuples)) > MAX_TUPLE_SIZE:
            raise LimitExceeded(f"a tuple holds more than {MAX_TUPLE_SIZE:,} tensors and tuples")
        level = [field for item in tuples for field in item.fields]
    raise LimitExceeded(f"tuples nest more than {MAX_TUPLE_DEPTH} deep")


def join(p: Type, q: Type) -> Type:
    """The narrowest type that holds the values of both."""
    if isinstance(p, TupleType) and isinstance(q, TupleType) and len(p.fields) == len(q.fields):
        return TupleType(tuple(map(join, p.fields, q.fields)))
    if isinstance(p, TupleType) or isinstance(q, TupleType):
        raise TypeMismatch(f"expected values of one kind, found {p} and {q}")
    if p.dtype != q.dtype and ANY not in (p.dtype, q.dtype):
        raise TypeMismatch(f"expected values of one dtype, found {p} and {q}")
    dtype = p.dtype if p.dtype == q.dtype else ANY
    if p.shape is None or q.shape is None or len(p.shape) != len(q.shape):
        return TensorType(dtype, None)
    sizes = zip(p.shape, q.shape, strict=True)
    return TensorType(dtype, tuple(m if m == n else None for m, n in sizes))


def covers(wide: Type, narrow: Type) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    try:
        return wide == narrow or join(wide, narrow) == wide
    except TypeMismatch:
        return False


def may_fit(given: Type, wanted: Type) -> bool:
    """Whether a value of type `given` could also be one of type `wanted`."""
    if isinstance(given, TupleType) and isinstance(wanted, TupleType):
        same_length = len(given.fields) == len(wanted.fields)
        return same_length and all(map(may_fit, given.fields, wanted.fields))
    if isinstance(given, TupleType) or isinstance(wanted, TupleType):
        return False
    if given.dtype != wanted.dtype and ANY not in (given.dtype, wanted.dtype):
        return False
    if given.shape is None or wanted.shape is None:
        return True
    return given.rank == wanted.rank and not any(map(dims.differ, given.shape, wanted.shape))


def symbols_of(type_: Type) -> list[str]:
    return dims.symbols_of(dim for leaf in leaves(type_) for dim in leaf.shape or ())


def substitute(type_: Type, values: Mapping[str, Dim]) -> Type:
    """`type_` with the named symbols replaced."""
    if isinstance(type_, TupleType):
        return TupleType(tuple(substitute(item, values) for item in type_.fields))
    if type_.shape is None:
        return type_
    return TensorType(type_.dtype, tuple(dims.substitute(dim, values) for dim in type_.shape))


def symbol_sites(types: Iterable[Type]) -> dict[str, tuple[int, int]]:
    """Where each symbol gets its value: the first tensor and axis of just that size."""
    sites: dict[str, tuple[int, int]] = {}
    for position, type_ in enumerate(types):
        if isinstance(type_, TensorType):
            for axis, dim in enumerate(type_.shape or ()):
                if isinstance(dim, Sym) and dim.symbol is not None:
                    sites.setdefault(dim.symbol.name, (position, axis))
    return sites
