"""Aims at a branch that no trial has taken, by driving its condition towards the other side."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from irtest.base.errors import CannotRun, RunError
from irtest.compare.proof.graph import Graph, body_of
from irtest.compare.rounding.distances import flat
from irtest.compare.rounding.runs import PlainRun, Trial
from irtest.compare.search.thresholds import COMPARISONS
from irtest.compare.search.trials import Search
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.expr import Atom, Binding, Call, If
from irtest.ir.op import Role

_STEPS = 400
_WORK = 2_000_000


def _comparisons(graph: Graph, condition: Atom) -> list[Call]:
    """The comparisons that a condition is put together from."""
    found: list[Call] = []
    stack = [condition]
    while stack and len(found) < 8:
        binding = graph.bindings.get(stack.pop())  # type: ignore[arg-type]
        if binding is not None and isinstance(call := binding.value, Call):
            if call.op.name in COMPARISONS:
                found.append(call)
            elif call.op.role in (Role.MOVES, Role.EXACT, Role.CONVERTS):
                stack.extend(call.operands)
    return found


def towards(search: Search, binding: Binding) -> Iterator[Trial]:
    """Trials on which one of the comparisons behind an `If` comes out the other way."""
    graph, expr = search.miter.graph, binding.value
    if isinstance(expr, If) and binding.var in graph.bindings:
        for comparison in _comparisons(graph, expr.condition):
            if (trial := _tip_over(search, comparison)) is not None:
                yield trial


def _tip_over(search: Search, comparison: Call) -> Trial | None:
    graph = search.miter.graph
    body = body_of(graph.params, graph.cone(comparison.operands), comparison.operands)

    def margin(trial: Trial) -> tuple[float, bytes]:
        try:
            p, q = PlainRun(search.meter).run(body, trial.arrays, trial.sizes)
        except (RunError, CannotRun):
            return np.inf, b""
        outcome = comparison.op(p, q)
        with np.errstate(all="ignore"):
            gaps = np.abs(flat(np.asarray(p, np.float64) - np.asarray(q, np.float64)))
        return float(np.nan_to_num(gaps.mean(), nan=np.inf)), bytes(
            [bool(outcome.any()), bool(outcome.all())]
        )

    best = search.valid[0]
    distance, before = margin(best)
    rng, start = np.random.default_rng(search.options.seed), search.meter.spent
    for _ in range(_STEPS if graph.params else 0):
        if search.meter.spent - start > _WORK:
            break
        at = rng.integers(len(graph.params))
        limits = search.ranges.get(graph.params[at], (-np.inf, np.inf))
        arrays = list(best.arrays)
        arrays[at] = _nudged(arrays[at], distance, limits, rng)
        trial = evolve(
            best, arrays=tuple(arrays), kind="values aimed at a branch", ordinary=False, given=False
        )
        closer, outcome = margin(trial)
        if outcome and outcome != before:
            return trial
        if closer <= distance:
            best, distance = trial, closer
    return None


def _nudged(
    array: Array, distance: float, limits: tuple[float, float], rng: np.random.Generator
) -> Array:
    """`array` with all or some elements scaled or shifted, by about what is left to go."""
    if array.dtype == bool:
        return np.asarray(array ^ (rng.random(array.shape) < 0.3))
    if array.dtype.kind not in "iu" and not holds_floats(array.dtype):
        return array
    chosen = rng.random(array.shape) < rng.choice([1.0, 0.5, 1.5 / max(array.size, 1)])
    steps = [distance, distance / max(chosen.sum(), 1), distance * 10 ** rng.uniform(-3, 3), 1.0]
    with np.errstate(all="ignore"):
        wide = array.astype(np.float64)
        moved = (
            wide * 2 ** rng.normal(0, 2)
            if rng.random() < 0.3
            else wide + rng.choice([-1, 1]) * rng.choice(steps)
        )
        result = np.clip(np.where(chosen, moved, wide), *limits).astype(array.dtype)
        return np.asarray(result) if np.isfinite(result).all() else array
