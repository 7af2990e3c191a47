"""An `argmax` or a maximum shows only its winner, so two of them must also rank all else alike."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice, product, takewhile
from typing import Any, TypeGuard

import numpy as np
from attrs import define, evolve, field

from irtest import ops
from irtest.compare.obligations.base import Lead, Obligation, Read, clears
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.rounding.distances import gross_gap
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.climbing import Score
from irtest.compare.solvers.solver import Solver
from irtest.ir import Atom, Call, Constant, TupleItem, Var, walk
from irtest.ir.dtypes import Array, is_float, is_integer

_AIMED_AT = 3
_SIGNS = {ops.argmax: 1, ops.argmin: -1, ops.top_k: 1, ops.reduce_max: 1, ops.reduce_min: -1}


def of_ranking(sides: Sides, var: Var, call: Call) -> Iterator[Obligation]:
    """Each ranking of `b` goes with the one of `a` that has the same place among its kind."""
    if sides.is_black_box and is_ranking(call) and "axis" in call.attrs:
        yield Lead(propose=partial(_each_winning, call))
    if var in sides.a or not is_ranking(call):
        return
    in_b = [x for x, expr in sides.b.items() if sides.is_own(x) and is_ranking(expr)]
    in_a = [(x, expr) for x, expr in sides.others(var, Call) if is_ranking(expr)]
    if len(in_a) == len(in_b) > 0:
        other, twin = in_a[in_b.index(var)]
        words = "the sides rank a candidate differently, and no trial made it win"
        yield Contenders(sides.name(var), words, {other: twin, var: call}, watched=[other, var])


def is_ranking(expr: object) -> TypeGuard[Call]:
    if not isinstance(expr, Call) or expr.op not in _SIGNS:
        return False
    x, last = expr.operands[0], expr.operands[-1]
    has_axes = "axis" in expr.attrs or isinstance(last, Constant)
    return has_axes and isinstance(x, Var) and is_float(dtype_of(x))


def ranking_behind(sides: Sides, atom: Atom) -> Call | None:
    """The ranking whose winners `atom` holds, reshaped or cast."""
    expr = sides.exprs.get(atom)
    while isinstance(expr, Var | TupleItem) or getattr(expr, "op", None) in (ops.reshape, ops.cast):
        expr = sides.exprs.get(expr if isinstance(expr, Var) else walk.operands_of(expr)[0])  # type: ignore[arg-type]
    return (
        expr if is_ranking(expr) and "axis" in expr.attrs and is_integer(dtype_of(atom)) else None
    )


def _contests(call: Call, array: Array) -> Array:
    """One row for each contest, and one column for each candidate."""
    axes = np.ravel(call.attrs["axis"] if "axis" in call.attrs else call.operands[1].data)  # type: ignore[union-attr]
    count = math.prod(array.shape[axis] for axis in axes)
    return np.moveaxis(array, axes.tolist(), range(-len(axes), 0)).reshape(
        array.size // max(count, 1), count
    )


def _scores(call: Call, operand: Array) -> Array:
    """Its contests, in which the largest wins."""
    sign = _SIGNS[call.op] if call.attrs.get("largest", True) else -1
    return sign * _contests(call, operand)


@define(eq=False)
class Contenders(Obligation):
    """It is never done with, since a dispute may begin only at some size."""

    calls: dict[Var, Call]
    disputed: list[tuple[int, int]] = field(factory=list, init=False)
    """Each is the number of candidates, and one of them."""
    example: Trial | None = field(default=None, init=False)
    """The trial on which those were found."""
    widths: set[int] = field(factory=set, init=False)
    won: set[tuple[int, int]] = field(factory=set, init=False)

    def look(self, var: Var, read: Read) -> Any:
        return var, _scores(self.calls[var], read(self.calls[var].operands[0]))

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        found = [scores for scores in dict(seen).values() if scores.size]
        if not clears(outcome) or len(found) < 2 or len(found[0]) != len(found[1]):
            self.required &= bool(self.disputed) or not (clears(outcome) and trial.ordinary)
            return
        width = found[0].shape[1]
        self.won.update((width, int(at)) for scores in found for at in np.unique(scores.argmax(1)))
        if trial.ordinary and not self.disputed and width not in self.widths:
            self.widths.add(width)
            with np.errstate(all="ignore"):
                self.disputed = [(width, at) for at in _disputed(*found) or _disputed(*found[::-1])]
            self.example = trial
        self.disputed = [candidate for candidate in self.disputed if candidate not in self.won]
        self.required = bool(self.disputed) or not self.widths

    def trials(self, solver: Solver) -> Iterator[Trial]:
        aiming = evolve(solver, start=self.example or solver.start)
        for candidate, call in product(self.disputed, self.calls.values()):
            yield from winning(call, candidate[1], aiming) if candidate in self.disputed else ()


def winning(call: Call, index: int, solver: Solver) -> Iterator[Trial]:
    lead = partial(_lead, solver, call, index)
    climbed = solver.climber.climb(solver.start, lead, solver.budgets.climbing)
    return islice((trial for trial, score in climbed if score > 0), 1)


def _each_winning(call: Call, solver: Solver) -> Iterator[Trial]:
    """A black box shows none of its scores. Candidates at the ends are the likeliest to be lost."""
    found = solver.values(call.operands[:1], solver.start)
    count = _contests(call, found[0]).shape[1] if found else 0
    order = sorted(range(count), key=lambda index: min(index, count - 1 - index))
    for index in takewhile(solver.meter.allowing(solver.budgets.uncut_graph.work), order):
        yield from winning(call, index, solver)


def _disputed(p: Array, q: Array) -> list[int]:
    """The candidates that one side lacks, or else those furthest from their place in the other."""
    if p.shape != q.shape:
        shorter, longer = sorted((p.shape[1], q.shape[1]))
        return list(range(shorter, longer))[-_AIMED_AT:]
    if np.allclose(p, q, rtol=gross_gap(q.dtype), atol=0):
        return []
    order = np.argsort(p, axis=1)
    ranked = np.nan_to_num(np.take_along_axis(q, order, 1).astype(np.float64))
    # An exponential ties its smallest results, and a near tie may go either way.
    slack = gross_gap(q.dtype) * (np.abs(ranked) + np.median(np.abs(ranked), 1, keepdims=True))
    padded = np.pad(np.sort(p, axis=1).astype(np.float64), [(0, 0), (1, 1)], constant_values=np.nan)
    tied = padded[:, 1:] == padded[:, :-1]
    away = np.where(tied[:, 1:] | tied[:, :-1], 0, np.abs(ranked - np.sort(ranked, axis=1)) - slack)
    worst = np.unravel_index(np.argmax(away), away.shape)
    return [int(order[worst])] if away[worst] > 0 else []


def _lead(solver: Solver, call: Call, index: int, trial: Trial) -> Score | None:
    """How far one candidate of the first contest is ahead of all others."""
    atom = call.operands[0]
    found = solver.values([atom], trial)
    if found is None or not found[0].size or index >= _contests(call, found[0]).shape[1]:
        return None
    others = _scores(call, found[0])[0].astype(np.float64)
    own, others[index] = others[index], -np.inf
    slopes, sign = np.zeros_like(found[0]), _scores(call, np.ones_like(found[0]))[0, 0]
    places = _contests(call, np.arange(slopes.size).reshape(slopes.shape))[0]
    slopes.flat[places[[index, others.argmax()]]] = sign, -sign
    return Score(float(own - others.max()), {atom: slopes})  # type: ignore[dict-item]
