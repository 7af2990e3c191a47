"""The record that holds everything about one op, and the registry of those records."""

from __future__ import annotations

import inspect
import struct
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from attrs import field, frozen

from irtest.base import hooks
from irtest.base.errors import Error, TypeMismatch
from irtest.base.wording import nearest
from irtest.ir.dims import Dim
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.limits import LARGE_BYTES, hold
from irtest.ir.types import Type

Value: TypeAlias = Any
"""What flows through a running graph: an array, a tuple of values, or a runtime's own object."""


class Attrs(Mapping[str, Any]):
    """Immutable, hashable attributes: numbers, strings, bytes, `None` and tuples of those.

    Floats compare by their bits, and 1 is not 1.0.
    """

    __slots__ = ("_hash", "_items", "_key")

    def __init__(self, items: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        self._items = {name: _freeze(value) for name, value in {**(items or {}), **more}.items()}
        self._key = tuple(sorted((name, _exact(value)) for name, value in self._items.items()))
        self._hash = hash(self._key)

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    # The inherited views are slow: `**attrs` would take longer than a small kernel.
    def keys(self) -> KeysView[str]:
        return self._items.keys()

    def values(self) -> ValuesView[Any]:
        return self._items.values()

    def items(self) -> ItemsView[str, Any]:
        return self._items.items()

    def get(self, name: str, default: Any = None) -> Any:
        return self._items.get(name, default)

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process hashes strings differently."""
        return Attrs, (self._items,)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attrs) and self._key == other._key

    def __repr__(self) -> str:
        return f"Attrs({self._items!r})"


def _freeze(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_freeze, value))
    if value is None or isinstance(value, int | float | str | bytes):
        return value
    raise TypeMismatch(f"an attribute cannot hold a {type(value).__name__}")


def _exact(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_exact, value))
    return (float, struct.pack("d", value)) if isinstance(value, float) else value


class Role(Enum):
    """What an op does to float numbers. The rounding model and constant folding go by this."""

    MOVES = auto()
    """Only copies elements: reshape, gather, where."""
    EXACT = auto()
    """Never rounds: comparisons, max, relu, floor, argmax."""
    ROUNDS = auto()
    """Arithmetic whose error is a few ulps of its result."""
    SATURATES = auto()
    """An activation whose usual implementations err by ulps of max(1, result)."""
    SUMS = auto()
    """Accumulates many terms, in an order that belongs to the runtime."""
    CONVERTS = auto()
    """A cast or a quantisation, whose rounding is meaning."""
    DRAWS = auto()
    """Random numbers, a pure function of the operands and the `stream` attribute."""
    OPAQUE = auto()
    """Run by another runtime; nothing is known of it."""
    STATE = auto()
    """Marks a value that lasts between calls. A comparison makes it an input or an output."""


ARITHMETIC = frozenset({Role.ROUNDS, Role.SATURATES, Role.SUMS})
UNPREDICTABLE = (Role.DRAWS, Role.OPAQUE, Role.STATE)
"""The roles of ops whose results are never worked out ahead of a run."""

# Looking a member up on its enum takes as long as a small kernel.
_MOVES, _OPAQUE = Role.MOVES, Role.OPAQUE

_TRANSPOSED_ROWS = 128


@frozen
class Interval:
    """The values an operand may take for the result to be finite."""

    low: float = -np.inf
    high: float = np.inf
    nonzero: bool = False


@frozen
class IndexInto:
    """An operand of indices. `sizes(*operand_types, **attrs)` gives what they index.

    One size bounds every index; several bound the columns of the operand's last axis.
    """

    sizes: Callable[..., tuple[Dim, ...]]


@frozen
class Structure:
    """An operand that holds sizes, counts or axes, and so has to stay small."""


Domain: TypeAlias = Interval | IndexInto | Structure


@frozen
class Threshold:
    """Where an op changes its behaviour: as its first operand passes another, or a number."""

    operand: int | None = None
    number: float = 0.0
    jumps: bool = False
    """Whether the result is not continuous there, so that the tie matters."""
    repeats: bool = False
    """Whether this is one of many like steps, as those of `floor` are."""
    kinds: str = "fi"
    """The dtypes of the operand for which it holds: floats, integers or both."""


@frozen
class NoGradient:
    """Stands where a gradient rule would, and says why there is none."""

    reason: str


NO_RULE = NoGradient("its record has no gradient rule")


@frozen(eq=False)
class Sample:
    """One valid call of an op."""

    operands: tuple[Array, ...]
    attrs: Mapping[str, Any]


# By a kernel's annotation: what to call it, its Python type, and that of its items.
_ATTR_KINDS: Mapping[str, tuple[str, Any, Any]] = {
    "bool": ("True or False", int, ()),
    "int": ("an integer", int, ()),
    "float": ("a number", (int, float), ()),
    "str": ("a string", str, ()),
    "bytes": ("bytes", bytes, ()),
    **dict.fromkeys(
        ("Ints", "Sequence[int]", "tuple[int, ...]"), ("a list of integers", tuple, int)
    ),
}


@frozen(eq=False, repr=False)
class Op:
    """One op. Calling it runs its kernel, the only place where its meaning is written down."""

    name: str
    kernel: Callable[..., Any]
    """Positional parameters are the operands, keyword-only ones the attributes.

    It takes its float dtype from its operands, so that the oracle can run it in float64.
    """
    infer: Callable[..., Type]
    """`infer(check, *operands, **attrs)` gives the result's type from `Operand` facts."""
    role: Role
    samples: Callable[[np.random.Generator], Iterable[Sample]]
    doc: str
    elementwise: bool = False
    commutative: bool = False
    """Whether swapping the two operands keeps every bit of the result."""
    domains: Mapping[int, Domain] = field(factory=dict)
    """By operand position. The other operands are data, and may hold anything."""
    exact_operands: tuple[int, ...] = ()
    """The float operands, such as an exponent, whose whole numbers no runtime rounds."""
    thresholds: tuple[Threshold, ...] = ()
    bounds: Callable[..., Any] | None = None
    """`bounds(op, *operands, **attrs)` gives the result's `Bounds` from those of the operands.

    Without it, an op that moves keeps within its operands, and any other is unbounded.
    """
    terms: Callable[..., int] | None = None
    """`terms(*operands, **attrs)` counts what an op that sums adds up for one element.

    Without it, the count is that of the largest operand over that of the result.
    """
    is_product: bool = False
    """Whether it is linear in each operand, and runtimes sum it in blocks as BLAS does."""
    picks_rows: bool = False
    """Whether it reads only a part of its first operand, which may be a large table."""
    interpolates: bool = False
    """Whether it reads its first operand at coordinates that runtimes work out in floats."""
    periodic: bool = False
    flattens: bool = False
    """Whether it is an exponential, which maps all numbers far below 0 to the same result."""
    symbolic: Callable[..., Array | None] | None = None
    """`symbolic(*operands, **attrs)` gives a small integer result as an object array of dims."""
    grad: Callable[..., Any] | NoGradient = NO_RULE
    """`grad(g, *operands, result, **attrs)` emits the operands' gradients, given the result's.

    All are `Term`s. It returns one entry per operand, or just the first: a term, `None` for zero,
    or a `NoGradient`. An elementwise rule leaves the sums over broadcast axes to its caller.
    """

    @property
    def jumps(self) -> bool:
        """Whether a last bit of a float operand can move its result far."""
        return any(threshold.jumps and "f" in threshold.kinds for threshold in self.thresholds)

    @property
    def rounds_to_whole(self) -> bool:
        return any(threshold.repeats and threshold.operand is None for threshold in self.thresholds)

    @cached_property
    def _parameters(self) -> tuple[inspect.Parameter, ...]:
        return tuple(inspect.signature(self.kernel).parameters.values())

    @cached_property
    def operand_names(self) -> tuple[str, ...]:
        return tuple(p.name for p in self._parameters if p.kind is not p.KEYWORD_ONLY)

    @cached_property
    def variadic(self) -> bool:
        return any(p.kind is p.VAR_POSITIONAL for p in self._parameters)

    @cached_property
    def attr_names(self) -> tuple[str, ...]:
        return tuple(p.name for p in self._parameters if p.kind is p.KEYWORD_ONLY)

    @cached_property
    def defaults(self) -> Attrs:
        keywords = (p for p in self._parameters if p.kind is p.KEYWORD_ONLY)
        return Attrs({p.name: p.default for p in keywords if p.default is not p.empty})

    def complete(self, attrs: Mapping[str, Any]) -> Attrs:
        """`attrs` with the defaults filled in; an unknown or missing one is an error."""
        if not attrs and len(self.defaults) == len(self.attr_names):
            return self.defaults
        merged = {**self.defaults, **attrs}
        if unknown := sorted(merged.keys() - self.attr_names):
            takes = ", ".join(self.attr_names) or "none"
            raise TypeMismatch(f"{self.name} has no attribute {unknown[0]!r}; it takes {takes}")
        if missing := [name for name in self.attr_names if name not in merged]:
            raise TypeMismatch(f"{self.name} needs the attribute {missing[0]!r}")
        return Attrs({name: merged[name] for name in self.attr_names})

    def check_attrs(self, attrs: Mapping[str, Any]) -> None:
        """Refuse attributes that are not of the kind that the kernel declares."""
        for parameter in self._parameters:
            if parameter.name in attrs and parameter.annotation in _ATTR_KINDS:
                value = attrs[parameter.name]
                wanted, kind, item_kind = _ATTR_KINDS[parameter.annotation]
                items = value if isinstance(value, tuple) else ()
                if not isinstance(value, kind) or not all(isinstance(i, item_kind) for i in items):
                    where = f"the attribute {parameter.name!r} of {self.name}"
                    raise TypeMismatch(f"{where} must be {wanted}, not {value!r:.60}")

    def __call__(self, *operands: Value, **attrs: Any) -> Value:
        role = self.role
        if role is _OPAQUE:
            return _counted(self.kernel(*operands, **attrs))
        if role is _MOVES:
            result = self.kernel(*map(np.asarray, operands), **attrs)
        else:
            # NumPy picks loops and summation orders by memory layout, which must not show.
            arrays = list(map(packed, operands))
            for array in arrays:
                if array.itemsize < 4 and (narrow := self._narrow_float(arrays)) is not None:
                    return _counted(self._in_float32(narrow, arrays, attrs))
            result = self.kernel(*arrays, **attrs)
        if type(result) is np.ndarray and result.nbytes <= LARGE_BYTES:
            return result
        return _counted(_arrays(result))

    def _narrow_float(self, arrays: list[Array]) -> np.dtype[Any] | None:
        """The dtype of the data, if it is a float below float32. Scales have no say in it."""
        if self.role is not Role.CONVERTS:
            for at, array in enumerate(arrays):
                is_narrow = array.itemsize < 4 and holds_floats(array.dtype)
                if is_narrow and not (at and isinstance(self.domains.get(at), Structure)):
                    return array.dtype
        return None

    def _in_float32(self, narrow: np.dtype[Any], arrays: list[Array], attrs: Any) -> Value:
        """Narrow floats are computed in float32 and rounded once, as runtimes do."""
        wide = [array.astype(np.float32) if array.dtype == narrow else array for array in arrays]
        result = _arrays(self.kernel(*wide, **attrs))
        items = result if isinstance(result, tuple) else (result,)
        items = tuple(item.astype(narrow) if item.dtype == np.float32 else item for item in items)
        return items if isinstance(result, tuple) else items[0]

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return lookup, (self.name,)


def packed(value: Value) -> Array:
    """An aligned array in row-major order; the value itself if it is one."""
    array = np.asarray(value)
    flags = array.flags
    if flags.c_contiguous and flags.aligned:
        return array
    if array.ndim != 2 or not flags.f_contiguous or min(array.shape) < _TRANSPOSED_ROWS:
        return array.copy()
    # A transposed weight. NumPy would miss the cache at every element, so go through a few rows
    # at a time, padded so that they do not all compete for the same cache lines.
    result, width = np.empty(array.shape, array.dtype), len(array)
    stage = np.empty((_TRANSPOSED_ROWS, width + 16), array.dtype)[:, :width]
    for start in range(0, array.shape[1], _TRANSPOSED_ROWS):
        rows = array.T[start : start + _TRANSPOSED_ROWS]
        stage[: len(rows)] = rows
        result[:, start : start + _TRANSPOSED_ROWS] = stage[: len(rows)].T
    return result


def _arrays(result: Any) -> Value:
    return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)


def _counted(result: Value) -> Value:
    for item in result if isinstance(result, tuple) else (result,):
        if isinstance(item, np.ndarray) and item.nbytes > LARGE_BYTES:
            hold(item)
    return result


REGISTERED: dict[str, Op] = {}


def register(op: Op) -> Op:
    if op.name in REGISTERED:
        raise Error(f"there is already an op called {op.name!r}")
    REGISTERED[op.name] = op
    return op


def registry() -> Mapping[str, Op]:
    """Every op by name. The standard ones register themselves when their package loads."""
    hooks.load_ops()
    return REGISTERED


def lookup(name: str) -> Op:
    found = REGISTERED.get(name) or registry().get(name)
    if found is None:
        near = nearest(name, REGISTERED)
        raise Error(f"unknown op {name!r}" + (f"; did you mean {near!r}?" if near else ""))
    return found
