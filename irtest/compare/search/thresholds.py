"""Aims at the thresholds that only one side has, by solving for inputs that land on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from attrs import evolve

from irtest.base.errors import CannotRun, RunError
from irtest.compare.proof.graph import Pair, body_of
from irtest.compare.rounding.runs import PlainRun, Trial
from irtest.compare.search.trials import Search
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.expr import Atom, Body, Call, Constant

COMPARISONS = ("equal", "less", "less_equal", "greater", "greater_equal")

_WORK = 600_000
_MAX_THRESHOLDS = 8
_STEPS_AT = {"rint": (0.5, -0.5, -1.5), "floor": (1.0, -1.0), "ceil": (1.0, -1.0)}
_BISECTIONS = 30
_SCAN = [*(-(8.0**k) for k in range(8, -4, -1)), 0.0, *(8.0**k for k in range(-3, 9))]
_PAST = (1 + 2**-12, 1 - 2**-12, 1 + 2**-6, 1 - 2**-6, 2.0)

Line = Callable[[float], Trial]
"""A family of inputs with one parameter."""


def _thresholds(pair: Pair) -> list[tuple[Atom, Atom]]:
    """The pairs of values whose order matters to one side, and not in that way to the other."""

    def of(side: Body) -> dict[object, tuple[Atom, Atom]]:
        found: dict[object, tuple[Atom, Atom]] = {}
        steps: dict[object, tuple[Atom, Atom]] = {}
        for binding in side.bindings:
            call = binding.value
            if isinstance(call, Call) and call.op.name in (
                *COMPARISONS,
                "maximum",
                "minimum",
                "clip",
            ):
                for p, q in ((call.operands[0], other) for other in call.operands[1:]):
                    spelled = (x if isinstance(x, Constant) else None for x in (p, q))
                    found.setdefault((call.op, *spelled), (p, q))
            elif isinstance(call, Call):
                for edge in _STEPS_AT.get(call.op.name, ()):
                    steps.setdefault((call.op, edge), (call.operands[0], Constant(np.array(edge))))
        return found | steps

    in_a, in_b = of(pair.a), of(pair.b)
    own = [ends for key, ends in (in_a | in_b).items() if (key in in_a) != (key in in_b)]
    return own[:_MAX_THRESHOLDS]


def _lines(search: Search) -> Iterator[Line]:
    """For each free input: one element among zeros, all alike, and an ordinary draw scaled."""
    start = evolve(search.valid[0], kind="values at a threshold", ordinary=False, given=False)
    constraints = search.planner.constraints
    free = [
        at
        for at, (param, array) in enumerate(zip(search.params, start.arrays, strict=True))
        if (holds_floats(array.dtype) or array.dtype.kind in "iu")
        and array.size
        and not (
            constraints[param].mask or constraints[param].tables or constraints[param].structural
        )
    ]

    def line(moving: int, direction: Array, rest: Callable[[Array], Array]) -> Line:
        def at_distance(t: float) -> Trial:
            arrays = list(start.arrays)
            for at in free:
                limits = search.ranges.get(search.params[at], (-np.inf, np.inf))
                values = direction * t if at == moving else rest(start.arrays[at])
                arrays[at] = np.asarray(np.clip(values, *limits)).astype(start.arrays[at].dtype)
            return evolve(start, arrays=tuple(arrays))

        return at_distance

    for at in free:
        drawn = start.arrays[at].astype(np.float64)
        first = (np.arange(drawn.size) == 0).reshape(drawn.shape)
        yield line(at, first, np.zeros_like)
        yield line(at, np.ones_like(drawn), np.ones_like)
        yield line(at, drawn, np.asarray)


def _crossing(signs: Callable[[float], Array | None]) -> tuple[float, float] | None:
    """Two distances, as close as float32 tells apart, between which some sign changes."""
    scanned = [(t, found) for t in _SCAN if (found := signs(t)) is not None]
    brackets = [
        (low, high, before, int(np.argmax(before * after < 0, axis=None)))
        for (low, before), (high, after) in pairwise(scanned)
        if before.shape == after.shape and (before * after < 0).any()
    ]
    if not brackets:
        return None
    low, high, before, element = min(brackets, key=lambda found: abs(found[0] + found[1]))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        found = signs(middle)
        if found is None or found.shape != before.shape:
            break
        low, high = (middle, high) if found.flat[element] == before.flat[element] else (low, middle)
    return low, high


def at_thresholds(search: Search) -> Iterator[Trial]:
    """Trials on, just short of and just past each threshold that some input can be driven to."""
    graph, start = search.miter.graph, search.meter.spent
    for ends in _thresholds(search.miter.pair):
        body = body_of(graph.params, graph.cone(ends), ends)
        for line in _lines(search):
            if search.meter.spent - start > _WORK:
                return
            with np.errstate(all="ignore"):
                crossing = _crossing(_signs_along(search, body, line))
                if crossing is None:
                    continue
                low, high = crossing
                plain = (round(high), round(high * 64) / 64)
                distances = dict.fromkeys((*plain, low, high, *(high * scale for scale in _PAST)))
                trials = list(map(line, distances))
            yield from trials


def _signs_along(search: Search, body: Body, line: Line) -> Callable[[float], Array | None]:
    def signs(distance: float) -> Array | None:
        trial = line(distance)
        try:
            p, q = PlainRun(search.meter).run(body, trial.arrays, trial.sizes)
        except (RunError, CannotRun):
            return None
        if p.dtype.kind in "OUS":
            return None
        # Equal counts as above, so that a threshold met exactly is still a crossing.
        return np.where(
            np.isfinite(gap := p.astype(float) - q.astype(float)), np.where(gap < 0, -1, 1), 0
        )

    return signs
