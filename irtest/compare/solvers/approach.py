"""Looks for real inputs that bring a region to where its two sides are known to differ."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np

from irtest.compare.proof.graph import Pair, results_of
from irtest.compare.rounding.runs import Trial, results_of_sides
from irtest.compare.solvers.climbing import Objective, Score, at_element
from irtest.compare.solvers.gauge import margin
from irtest.compare.solvers.solver import Solver
from irtest.ir import Var
from irtest.ir.dtypes import Array, holds_floats

_PUSHES = 32


def approach(differing: Trial, scope: Pair, solver: Solver) -> Iterator[Trial]:
    """Trials that bring the inner values of `scope` nearer to where its two sides differ."""
    wanted = dict(zip(scope.params, differing.arrays, strict=True))
    given = {at: wanted[p] for at, p in enumerate(solver.planner.pair.params) if p in wanted}
    fitting = {at: x for at, x in given.items() if x.shape == solver.start.arrays[at].shape}
    start = solver.start.replaced(
        fitting,
        kind=differing.kind if fitting else solver.start.kind,
        ordinary=differing.ordinary or not fitting,
        near_float_limits=differing.near_float_limits and bool(fitting),
        at_integer_ends=differing.at_integer_ends,
    )
    yield from [start] if fitting else []
    inner = {
        var: x
        for var, x in wanted.items()
        if var in solver.graph.bindings and holds_floats(x.dtype)
    }
    gap = _gap(solver, scope, differing)
    for var, array in inner.items():
        yield from pushed(solver, start, var, gap if gap.shape == array.shape else array)
    for objective in (_nearness(solver, inner), _widening(solver, gap)):
        climbed = solver.climber.climb(start, objective, solver.budgets.climbing)
        yield from _thinned_out(trial for trial, _ in climbed)


def pushed(solver: Solver, start: Trial, var: Var, weights: Array) -> Iterator[Trial]:
    """Trials on which `var` is as high, and as low, as can be where `weights` are largest."""

    def objective(sign: int, trial: Trial) -> Score | None:
        found = solver.values([var], trial)
        if found is None or not (found[0].size and weights.size) or found[0].ndim != weights.ndim:
            return None
        index = _worst(weights, found[0].shape)
        return Score(sign * float(found[0][index]), at_element([var], found, index, sign))

    for sign in (1, -1):
        climbed = solver.climber.climb(start, partial(objective, sign), solver.budgets.pushing)
        yield from _thinned_out(trial for trial, _ in islice(climbed, _PUSHES))


def _worst(weights: Array, shape: Sequence[int]) -> tuple[int, ...]:
    """Where `weights` are largest, wrapped round into an array of another shape."""
    place = np.unravel_index(np.argmax(np.nan_to_num(np.abs(weights))), weights.shape)
    return tuple(int(at % size) for at, size in zip(place, shape, strict=True))


def _gap(solver: Solver, scope: Pair, trial: Trial) -> Array:
    """By how much `b` exceeds `a`."""
    (p,), (q,) = results_of_sides(scope, trial, solver.meter) or [[None], [None]]
    alike = isinstance(p, np.ndarray) and p.shape == np.shape(q) and p.dtype.kind != "c"
    return margin(q, p) if alike else np.zeros(0)


def _nearness(solver: Solver, wanted: Mapping[Var, Array]) -> Objective:
    def objective(trial: Trial) -> Score | None:
        found = solver.values(list(wanted), trial) if wanted else None
        if found is None or [x.shape for x in found] != [x.shape for x in wanted.values()]:
            return None
        gaps = [np.nan_to_num(margin(p, q)) for p, q in zip(wanted.values(), found, strict=True)]
        unit = max(float(np.abs(gap).max(initial=0)) for gap in gaps) or 1.0
        slopes = {
            v: np.asarray(g / unit).astype(x.dtype)
            for v, g, x in zip(wanted, gaps, found, strict=True)
        }
        return Score(-unit * sum(float(((gap / unit) ** 2).sum()) for gap in gaps) ** 0.5, slopes)

    return objective


def _widening(solver: Solver, gap: Array) -> Objective:
    """The gap between the two sides, at the element where it was largest."""
    atoms = results_of(solver.planner.pair.b)[0], results_of(solver.planner.pair.a)[0]

    def objective(trial: Trial) -> Score | None:
        found = solver.values(atoms, trial) if gap.size else None
        if found is None or found[0].shape != found[1].shape:
            return None
        if found[0].ndim != gap.ndim or not found[0].size:
            return None
        index, sign = _worst(gap, found[0].shape), float(np.sign(gap[_worst(gap, gap.shape)]))
        return Score(sign * float(margin(*found)[index]), at_element(atoms, found, index, sign))

    return objective


def _thinned_out(trials: Iterable[Trial]) -> Iterator[Trial]:
    """The first, second, fourth and so on, and the last."""
    trial, count = None, 0
    for count, trial in enumerate(trials, 1):
        if not count & (count - 1):
            yield trial
    if trial is not None and count & (count - 1):
        yield trial
