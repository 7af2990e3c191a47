"""Finds where a margin changes its sign along a family of inputs with one parameter."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.gauge import Gauge
from irtest.compare.solvers.moves import Moves
from irtest.ir import Atom
from irtest.ir.dtypes import Array

Line = Callable[[float], Trial]
Scan = list[tuple[float, Array]]

KIND = "values at a threshold"
DISTANCES = (*(-(8.0**k) for k in range(8, -4, -1)), 0.0, *(8.0**k for k in range(-3, 9)))

_BISECTIONS = 32
# Two thresholds that are nearly the same differ only on inputs between them.
_BESIDE = (2.0**-16, 2.0**-11, 2.0**-6, 2.0**-2)


def lines_from(start: Trial, moves: Moves, read: Collection[Atom]) -> Iterator[Line]:
    """For each input that is `read`: a draw scaled or shifted, one among zeros, all alike."""
    free = [at for at in moves.free(start) if moves.params[at] in read]

    def line(at: int, origin: Array, direction: Array, rest: float | None = None) -> Line:
        others = {} if rest is None else dict.fromkeys(free, np.array(rest))
        return lambda t: moves.with_values(start, {**others, at: origin + direction * t}, KIND)

    for at in free:
        drawn = start.arrays[at].astype(np.float64)
        zeros, ones = np.zeros_like(drawn), np.ones_like(drawn)
        yield line(at, zeros, drawn)
        yield line(at, drawn, ones)
        yield line(at, zeros, (np.arange(drawn.size) == 0).reshape(drawn.shape), 0.0)
        yield line(at, zeros, ones, 1.0)
    setting = moves.planner.setting
    for at, param in enumerate(moves.params):
        limit, shape = setting.constraints[param], start.arrays[at].shape
        if param in read and shape and at not in free and param not in setting.held:
            if limit.mask and param not in setting.ranges and param not in setting.bounds:
                yield partial(_first_kept, start, at)
            elif limit.tables:
                yield line(at, np.zeros(shape), np.ones(shape))
        if param in read and limit.structural and math.prod(shape) == 1:
            yield from () if param in setting.held else [line(at, np.zeros(shape), np.ones(shape))]


def _first_kept(start: Trial, at: int, count: float) -> Trial:
    """`start` with a mask that keeps the first `count` places of each row."""
    like = start.arrays[at]
    mask = np.broadcast_to(np.arange(like.shape[-1]) < count, like.shape).astype(like.dtype)
    return start.replaced({at: mask}, kind=KIND, ordinary=False, given=False)


def segment(start: Trial, end: Trial, moves: Moves) -> Line:
    ends = {at: [x.arrays[at].astype(np.float64) for x in (start, end)] for at in moves.free(end)}
    return lambda t: moves.with_values(
        end, {at: p + (q - p) * t for at, (p, q) in ends.items()}, KIND
    )


def scan(gauge: Gauge, line: Line, distances: Iterable[float]) -> Scan:
    return [(t, found.margins) for t in distances if (found := gauge(line(t))) is not None]


class Crossing(NamedTuple):
    low: float
    high: float

    def trials(self, line: Line) -> Iterator[Trial]:
        """On the threshold, at plain numbers near it, and at growing distances on either side."""
        high = self.high
        beside = (high + side * step * (abs(high) or 1) for step in _BESIDE for side in (1, -1))
        return map(
            line, dict.fromkeys((round(high), round(high * 64) / 64, self.low, high, *beside))
        )


def crossing(gauge: Gauge, line: Line, scanned: Scan) -> Crossing | None:
    """Two distances, as close as float32 tells apart, between which some margin meets zero."""
    brackets = []
    for (low, before), (high, after) in pairwise(scanned):
        if before.shape == after.shape:
            changes = np.sign(before) * np.sign(after) < 0
            changes |= (before * after == 0) & (before != after)
            brackets += [(low, high, before, int(np.argmax(changes)))] if changes.any() else []
    if not brackets:
        return None
    low, high, before, element = min(brackets, key=lambda found: abs(found[0] + found[1]))
    for _ in range(_BISECTIONS):
        found = gauge(line(middle := (low + high) / 2))
        if found is None or found.margins.shape != before.shape:
            break
        side = np.sign(found.margins[element])
        if side == 0 and before[element] != 0:
            return Crossing(low, middle)
        low, high = (middle, high) if side == np.sign(before[element]) else (low, middle)
    return Crossing(low, high)
