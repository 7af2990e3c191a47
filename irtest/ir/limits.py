"""The limits on what a model may ask for. They hold in the thread or task that set them.

Checking is slow for small calls, so kernels check only above `LARGE_BYTES` or `FEW_ELEMENTS`.
"""

from __future__ import annotations

import gc
import math
import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any

from attrs import evolve, fields_dict, frozen

from irtest.base import free_memory
from irtest.base.errors import Error, LimitExceeded
from irtest.ir.dtypes import Array

FEW_ELEMENTS = 1 << 24
"""It does no harm to make a tensor of up to this many elements first, and to check it then."""
LARGE_BYTES = 1 << 18
"""Tensors above this size count towards `max_memory`."""
DEEPEST_NESTING = 64
"""Walks recurse on nesting, with up to a dozen of Python's 1,000 frames for each level."""

# A kernel's temporaries are about as large as its result, and it has up to this many.
_TEMPORARIES = 3
# Asking the machine what it has free takes as long as filling a megabyte.
_LOOK_EVERY, _KEPT_FREE = 1 << 28, 1 << 27
_PREFIXES = "kmgt"
_QUANTITY = re.compile(r"(\d[\d_,]*\.?\d*(?:e\+?\d{1,2})?) *(?:([kmgt])(i?))?(b?)", re.IGNORECASE)


@frozen(kw_only=True)
class Limits:
    max_nesting: int = 32
    max_trips: int = 100_000
    max_elements: int = 1 << 31
    max_memory: int = 32 * 10**9


NAMES = tuple(fields_dict(Limits))


class _Held(weakref.ref[Array]):
    __slots__ = ("key", "size")
    key: int
    size: int


class _Scope:
    """Limits, and the large tensors that were computed under them and are still alive."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.unlooked = 0
        self._tensors: dict[int, _Held] = {}
        self._freed: list[Any] = []
        self._held = 0

    @property
    def held(self) -> int:
        self._forget_freed()
        return self._held

    def add(self, owner: Array) -> bool:
        """Count an array, and say whether it is new."""
        self._forget_freed()
        if id(owner) in self._tensors:
            return False
        # A callback written in Python would swallow a Ctrl-C that arrived during it.
        entry = self._tensors[id(owner)] = _Held(owner, self._freed.append)
        entry.key, entry.size = id(owner), owner.nbytes
        self._held += entry.size
        return True

    def _forget_freed(self) -> None:
        while self._freed:
            self._held -= self._tensors.pop(self._freed.pop().key).size


_DEFAULTS = Limits()
_SCOPE: ContextVar[_Scope | None] = ContextVar("irtest.limits", default=None)


def current() -> Limits:
    scope = _SCOPE.get()
    return _DEFAULTS if scope is None else scope.limits


def is_counting() -> bool:
    """Whether a block of `applied` is open."""
    return _SCOPE.get() is not None


@contextmanager
def applied(**given: Any) -> Iterator[None]:
    """Change some limits for a block, and count its memory from nothing. `None` changes none."""
    changes = {name: read(name, value) for name, value in given.items() if value is not None}
    token = _SCOPE.set(_Scope(evolve(current(), **changes) if changes else current()))
    try:
        yield
    finally:
        _SCOPE.reset(token)


def read(name: str, value: Any) -> int:
    """A limit as users write it: 500000, 1e6, "4M", and for memory "64GB" or "1.5 GiB"."""
    if name not in NAMES:
        raise Error(f"unknown limit {name!r}; there are {', '.join(NAMES)}")
    number: Any = value
    if isinstance(value, str) and (match := _QUANTITY.fullmatch(value.strip())):
        digits, prefix, binary, in_bytes = match.groups()
        power = _PREFIXES.index(prefix.lower()) + 1 if prefix else 0
        if (name == "max_memory" or not in_bytes) and re.search(r",(?!\d{3})", digits) is None:
            number = float(re.sub("[_,]", "", digits)) * (1024 if binary else 1000) ** power
    least, most, example = {
        "max_nesting": (1, DEEPEST_NESTING, "48"),
        "max_trips": (1, math.inf, "500000 or 2M"),
        "max_elements": (1, math.inf, "8G"),
        "max_memory": (1000, math.inf, "64GB"),
    }[name]
    is_number = isinstance(number, Real) and not isinstance(number, bool)
    if not is_number or not abs(number) < math.inf:
        raise Error(f"{name} must be a number such as {example}, not {value!r}")
    if not least <= round(number) <= most:
        bounds = f"at least {least:,}" if most == math.inf else f"from {least} to {most}"
        raise Error(f"{name} must be {bounds}, such as {example}, not {value!r}")
    return round(number)


def in_units(size: float) -> str:
    power = min(int(math.log10(max(size, 1)) // 3), len(_PREFIXES))
    return f"{size / 1000**power:,.1f} {('', 'k', 'M', 'G', 'T')[power]}B".replace(".0 ", " ")


def check_nesting(depth: int) -> None:
    if depth > (most := current().max_nesting):
        advice = "raise --max-nesting" if most < DEEPEST_NESTING else "--max-nesting goes no higher"
        raise LimitExceeded(f"branches and loops nest more than {most} deep; {advice}")


def check_size(shape: Sequence[int], itemsize: int = 4) -> None:
    """Refuse to make a tensor past the limits, before any memory is asked for."""
    count = math.prod(map(int, shape))
    if count > (most := current().max_elements):
        raise LimitExceeded(f"{_a_tensor(shape)} has over {most:,} elements; raise --max-elements")
    if (size := count * itemsize) > LARGE_BYTES:
        require(size, shape, spare=_TEMPORARIES * size)


def require(size: int, what: str | Sequence[int], spare: int = 0) -> None:
    """Refuse unless `size` more bytes fit the limit, and with `spare` more fit the machine.

    `what` names the consumer in the error: a phrase, or the shape of a tensor.
    """
    scope = _SCOPE.get() or _Scope(_DEFAULTS)
    most = scope.limits.max_memory
    if size <= most < scope.held + size:
        # Free the tensors that only reference cycles hold, or garbage could trip the limit.
        gc.collect()
    if scope.held + size > most:
        raise LimitExceeded(
            f"{_a_tensor(what)} would bring the memory in use to {in_units(scope.held + size)}, "
            f"past {in_units(most)}; raise --max-memory"
        )
    scope.unlooked += size + spare
    if scope.unlooked > _LOOK_EVERY:
        scope.unlooked = 0
        if (free := free_memory.free_memory()) < (needed := size + spare + _KEPT_FREE):
            raise LimitExceeded(
                f"{_a_tensor(what)} needs {in_units(needed)} to work in, and the machine has "
                f"{in_units(free)} free, whatever --max-memory allows"
            )


def hold(array: Array) -> None:
    """Count a large tensor that has just been made, for as long as it lives."""
    # A read-only array is a weight, an argument or a broadcast, and takes no new memory.
    if not array.flags.writeable:
        return
    owner = array.base if isinstance(array.base, type(array)) else array
    scope = _SCOPE.get() or _Scope(_DEFAULTS)
    if scope.add(owner):
        if array.size > scope.limits.max_elements:
            check_size(array.shape)
        require(0, array.shape, spare=_TEMPORARIES * array.nbytes)


def _a_tensor(what: str | Sequence[int]) -> str:
    return what if isinstance(what, str) else f"a tensor of shape {[int(size) for size in what]}"


def out_of_memory(what: str) -> LimitExceeded:
    """For a `MemoryError`: the system has refused what the limit allowed."""
    return LimitExceeded(f"{what} ran out of memory before it reached --max-memory")
