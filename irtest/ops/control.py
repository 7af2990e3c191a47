"""What branches, loops and symbols mean at run time, for the evaluator and generated code alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from irtest.ir.dtypes import Array, to_numpy
from irtest.ir.errors import LimitExceeded
from irtest.ir.op import Value

MAX_TRIPS = 100_000
"""The most trips that one run of a loop may take."""


def holds(condition: Array) -> bool:
    return bool(np.asarray(condition).item())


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
    while trip < count and holds(condition):
        if trip == MAX_TRIPS:
            raise LimitExceeded(f"a loop is still running after {MAX_TRIPS:,} trips")
        condition, *results = body(np.array(trip, np.int64), *state)
        state = results[: len(state)]
        for stack, item in zip(stacks, results[len(state) :], strict=True):
            stack.append(item)
        trip += 1
    stacked = (
        np.stack(stack) if stack else np.zeros(shape, to_numpy(dtype))
        for stack, (dtype, shape) in zip(stacks, scanned, strict=True)
    )
    return (*state, *stacked)
