"""Finds where a margin changes its sign along a family of inputs with one parameter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from irtest import ops
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.gauge import Gauge
from irtest.compare.solvers.moves import Moves
from irtest.ir import Call, Constant
from irtest.ir.dtypes import Array

Line = Callable[[float], Trial]
Scan = list[tuple[float, Array]]

KIND = "values at a threshold"
DISTANCES = (*(-(8.0**k) for k in range(8, -4, -1)), 0.0, *(8.0**k for k in range(-3, 9)))

_BISECTIONS = 32
# Two thresholds that are nearly the same differ only on inputs between them.
_BESIDE = (2.0**-16, 2.0**-11, 2.0**-6, 2.0**-2)


def lines_from(start: Trial, moves: Moves, gauge: Gauge) -> Iterator[Line]:
    """For each input that is read: a draw scaled or shifted, one among zeros, all alike, padded."""
    read = [at for at, param in enumerate(moves.params) if param in gauge.read]
    free = [at for at in moves.free(start) if at in read]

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
    for at in (at for at in read if moves.params[at] not in setting.held):
        param, like = moves.params[at], start.arrays[at]
        limit, ones = setting.constraints[param], np.ones(like.shape)
        if (limit.tables and like.shape) or (limit.structural and like.size == 1):
            yield line(at, 0 * ones, ones)
        if limit.mask and like.shape and param not in {*setting.ranges, *setting.bounds}:
            yield partial(_padded, start.replaced({at: np.ones_like(like)}), at, 0)
        elif like.shape and like.dtype.kind in "iu" and not limit.structural:
            low, high = setting.ranges.get(param, (-np.inf, np.inf))
            for pad in (
                x for x in _sought(gauge) if low <= x <= high and param not in setting.bounds
            ):
                yield partial(_padded, start, at, pad)


def _sought(gauge: Gauge) -> list[int]:
    """The single integers that values are tested for, as ids are for padding."""
    calls = (x.value for x in gauge.body.bindings)
    atoms = (x for c in calls if isinstance(c, Call) and c.op is ops.equal for x in c.operands)
    found = (x.data for x in atoms if isinstance(x, Constant) and x.data.dtype.kind in "iu")
    return list(dict.fromkeys(data.item() for data in found if data.size == 1))[:3]


def _padded(start: Trial, at: int, pad: int, count: float) -> Trial:
    """`start` with all but the first `count` places of each row of one input at `pad`."""
    like = start.arrays[at]
    array = np.where(np.arange(like.shape[-1]) < count, like, np.array(pad)).astype(like.dtype)
    return start.replaced({at: array}, kind=KIND, ordinary=False, given=False)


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
            with np.errstate(all="ignore"):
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
