"""An `argmax` shows only its winner, so two of them must also rank all else alike."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np
from attrs import define, field

from irtest import ops
from irtest.compare.obligations.base import Lead, Obligation, Read, clears
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.rounding.distances import gross_gap
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.climbing import Score
from irtest.compare.solvers.solver import Solver
from irtest.ir import Call, Var
from irtest.ir.dtypes import Array, is_float

_AIMED_AT = 3


def of_ranking(sides: Sides, var: Var, call: Call) -> Iterator[Obligation]:
    """Each ranking of `b` goes with the one of `a` that has the same place among its kind."""
    if sides.is_black_box and _is_ranking(call):
        yield Lead(propose=partial(_each_winning, call))
    if var in sides.a or not _is_ranking(call):
        return
    in_b = [x for x, expr in sides.b.items() if sides.is_own(x) and _is_ranking(expr)]
    in_a = [(x, expr) for x, expr in sides.others(var, Call) if _is_ranking(expr)]
    if len(in_a) == len(in_b) > 0:
        other, twin = in_a[in_b.index(var)]
        words = "the sides rank a candidate differently, and no trial made it win"
        yield Contenders(sides.name(var), words, {other: twin, var: call}, watched=[other, var])


def _is_ranking(expr: object) -> bool:
    is_one = isinstance(expr, Call) and expr.op in (ops.argmax, ops.argmin, ops.top_k)
    return is_one and isinstance(x := expr.operands[0], Var) and is_float(dtype_of(x))  # type: ignore[attr-defined]


def _scores(call: Call, operand: Array) -> Array:
    """One row for each contest, in which the largest wins."""
    sign = 1 if call.op is not ops.argmin and call.attrs.get("largest", True) else -1
    return sign * np.moveaxis(operand, call.attrs["axis"], -1)


@define(eq=False)
class Contenders(Obligation):
    calls: dict[Var, Call]
    disputed: list[int] = field(factory=list, init=False)
    won: set[int] = field(factory=set, init=False)

    def look(self, var: Var, read: Read) -> Any:
        return var, _scores(self.calls[var], read(self.calls[var].operands[0]))

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        found = [x.reshape(-1, x.shape[-1]) for x in dict(seen).values() if x.size]
        if not clears(outcome) or len(found) < 2 or len(found[0]) != len(found[1]):
            self.settled |= clears(outcome) and trial.ordinary
            return
        self.won.update(int(at) for scores in found for at in scores.argmax(1))
        if trial.ordinary and not self.disputed:
            with np.errstate(all="ignore"):
                self.disputed = _disputed(*found)
        self.settled |= (trial.ordinary or aimed) and self.won.issuperset(self.disputed)

    def trials(self, solver: Solver) -> Iterator[Trial]:
        for index in self.disputed:
            for call in self.calls.values():
                yield from _winning(call, index, solver)


def _winning(call: Call, index: int, solver: Solver) -> Iterator[Trial]:
    lead = partial(_lead, solver, call, index)
    climbed = solver.climber.climb(solver.start, lead, solver.budgets.climbing)
    return islice((trial for trial, score in climbed if score > 0), 1)


def _each_winning(call: Call, solver: Solver) -> Iterator[Trial]:
    """A black box shows none of its scores. Candidates at the ends are the likeliest to be lost."""
    found = solver.values(call.operands[:1], solver.start)
    count = found[0].shape[call.attrs["axis"]] if found else 0
    order = sorted(range(count), key=lambda index: min(index, count - 1 - index))
    for index in takewhile(solver.meter.allowing(solver.budgets.uncut_graph.work), order):
        yield from _winning(call, index, solver)


def _disputed(p: Array, q: Array) -> list[int]:
    """The candidates that one side lacks, or else those furthest from their place in the other."""
    if p.shape != q.shape:
        shorter, longer = sorted((p.shape[1], q.shape[1]))
        return list(range(shorter, longer))[-_AIMED_AT:]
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
    if found is None or not found[0].size or index >= found[0].shape[call.attrs["axis"]]:
        return None
    slopes, first = np.zeros_like(found[0]), (0,) * (found[0].ndim - 1)
    others = _scores(call, found[0])[first].astype(np.float64)
    own, others[index] = others[index], -np.inf
    sign = _scores(call, np.ones_like(slopes))[first][0]
    np.moveaxis(slopes, call.attrs["axis"], -1)[first][[index, others.argmax()]] = sign, -sign
    return Score(float(own - others.max()), {atom: slopes})  # type: ignore[dict-item]
