"""What branches, loops and symbols mean at run time, for the evaluator and generated code alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar

import numpy as np

from irtest.base import deadline
from irtest.ir import LimitExceeded, limits
from irtest.ir.dtypes import Array, to_numpy
from irtest.ir.op import Value

# A trip of a loop without a bound counts once more for each of this many bytes that it carries.
_STATE_PER_TRIP = 1 << 16
_STRIDE = 16
_OUTERMOST: ContextVar[TripCounter | None] = ContextVar("irtest.loop", default=None)


def holds(condition: Array) -> bool:
    return bool(np.asarray(condition).item())


def flatten(values: Iterable[Value]) -> Iterator[Value]:
    """`values` with nested tuples opened. A list is one value: an opaque call's sequence."""
    for item in values:
        if isinstance(item, tuple):
            yield from flatten(item)
        else:
            yield item


def run_loop(
    trips: Array,
    condition: Array,
    state: Sequence[Value],
    body: Callable[..., Sequence[Value]],
    scanned: Sequence[tuple[str, Sequence[int]]] = (),
) -> tuple[Value, ...]:
    """Run a `Loop`. `scanned` has the dtype and shape of each stack for when no trip is taken."""
    stacks: list[list[Array]] = [[] for _ in scanned]
    trip, count = 0, np.asarray(trips).item()
    with TripCounter(count) as counter:
        while trip < count and holds(condition):
            counter.count(trip, state, stacks)
            condition, *results = body(np.array(trip, np.int64), *state)
            state = results[: len(state)]
            for stack, item in zip(stacks, results[len(state) :], strict=True):
                stack.append(item)
            trip += 1
    _check_stacks(stacks)
    stacked = (
        np.stack(stack) if stack else np.zeros(shape, to_numpy(dtype))
        for stack, (dtype, shape) in zip(stacks, scanned, strict=True)
    )
    return (*state, *stacked)


class TripCounter:
    """Holds one run of a loop to the limits. Loops inside it draw on the same trips."""

    _has_inner: bool

    def __init__(self, bound: float) -> None:
        self._most = limits.current().max_trips
        self._is_open_ended = bound > self._most
        self._outermost = _OUTERMOST.get() or self
        self._outermost._has_inner = self._outermost is not self
        self._taken = 0

    def __enter__(self) -> TripCounter:
        self._token = _OUTERMOST.set(self._outermost)
        return self

    def __exit__(self, *_: object) -> None:
        _OUTERMOST.reset(self._token)

    def count(self, trip: int, state: Sequence[Value], stacks: Sequence[Sequence[Value]]) -> None:
        """Called before each trip."""
        outermost = self._outermost
        outermost._taken += 1
        if trip % _STRIDE == _STRIDE - 1:
            deadline.check()
            _check_stacks(stacks)
            if self._is_open_ended:
                # A large state counts extra, or a loop that grows its state would run for hours.
                size = sum(getattr(value, "nbytes", 0) for value in state)
                outermost._taken += _STRIDE * size // _STATE_PER_TRIP
        if outermost._taken > self._most:
            limit = f"{self._most:,} trips"
            if outermost._has_inner:
                problem = f"loops within loops are still running after {limit} in all"
            elif trip < self._most:
                problem = f"a loop's {trip:,} trips with a large state count as over {limit}"
            else:
                problem = f"a loop is still running after {limit}"
            raise LimitExceeded(f"{problem}; raise --max-trips")


def _check_stacks(stacks: Sequence[Sequence[Value]]) -> None:
    for stack in filter(None, stacks):
        limits.check_size([len(stack), *stack[-1].shape], stack[-1].itemsize)
