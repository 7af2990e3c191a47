"""The obligation of a table that sizes cut a window from: each part that differs is looked at."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
from attrs import define

from irtest import ops
from irtest.analysis.size_equations import Sizes, formula
from irtest.analysis.value_bounds import ValueBounds
from irtest.compare.obligations.base import BY_SIZE, Obligation, clears
from irtest.compare.obligations.sides import Sides
from irtest.compare.rounding.distances import gross_gap, is_numeric
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.solver import LESS_WORK, Solver
from irtest.ir import Call, Constant, ShapeExpr, Var, dims
from irtest.ir.dtypes import Array

_MOST_SYMBOLS, _MOST_TRIALS = 3, 6


def of_windows_on_table(sides: Sides, var: Var, call: Call) -> Iterator[Obligation]:
    table, starts, stops, axes, steps = call.operands
    if not (isinstance(table, Constant) and isinstance(axes, Constant) and is_numeric(table.data)):
        return
    if table not in sides.pair.own_constants or not _symbols(call) or not table.data.size:
        return
    if any(isinstance(atom, Var) for atom in (starts, stops, steps)):
        return
    others = tuple(set(range(table.data.ndim)) - {at % table.data.ndim for at in axes.data.flat})
    twins = (x.operands[0] for _, x in sides.others(var, Call) if x.op is ops.slice)
    alike = [x.data for x in twins if isinstance(x, Constant) and x.type == table.type]
    changed = (_apart(table.data, x).any(others, keepdims=True) for x in alike)
    whole = np.ones_like(table.data, bool).any(others, keepdims=True)
    missing = np.asarray(min(changed, key=np.count_nonzero, default=whole))
    words = "no trial's sizes reached the part of its table that differs"
    # A table that differs all over may be scaled, and the first rows show whether it rightly is.
    required = not missing.all()
    yield Windows(sides.name(var), words, call, missing, flag=BY_SIZE, required=required)


def _apart(p: Array, q: Array) -> Array:
    x, y = p.astype(np.float64), q.astype(np.float64)
    allowed = gross_gap(p.dtype) * np.abs(x).max(where=np.isfinite(x), initial=0)
    return ~np.isclose(x, y, rtol=0, atol=allowed, equal_nan=True)


def _symbols(call: Call) -> list[str]:
    return dims.symbols_of(n for x in call.operands if isinstance(x, ShapeExpr) for n in x.dims)


@define(eq=False)
class Windows(Obligation):
    """Each place in `missing` that a window can reach, whichever end or corner it grows from."""

    call: Call
    missing: Array
    """It has the table's rank, and its lengths on the axes that are cut."""

    def _window(self, sizes: Mapping[str, int]) -> Array:
        """A view of `missing`."""
        bounds = (
            np.array([formula(n)(sizes) for n in x.dims]) if isinstance(x, ShapeExpr) else x.data
            for x in self.call.operands[1:]
            if isinstance(x, ShapeExpr | Constant)
        )
        return np.asarray(ops.slice.kernel(self.missing, *bounds))

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        if clears(outcome):
            self._window(trial.sizes)[...] = False
        self.settled |= not self.missing.any()

    def _reaching(self, solver: Solver) -> list[Sizes]:
        """Valid sizes that are some share of the table's, those that reach the most first."""
        space, names = solver.planner.setting.space, _symbols(self.call)[:_MOST_SYMBOLS]
        lengths = {max(n * part // 4, 1) for n in self.missing.shape for part in (1, 2, 3, 4)}
        lengths |= {(n + 1) // 2 for n in self.missing.shape}
        small = dict.fromkeys(space.symbols, 1)
        wanted = product(sorted({1, *lengths}), repeat=len(names))
        found = (space.nearest({**small, **dict(zip(names, x, strict=True))}) for x in wanted)
        reached = [(np.count_nonzero(self._window(x)), x) for x in found if x]
        return [sizes for count, sizes in sorted(reached, key=lambda x: -x[0]) if count]

    def is_ruled_out(self, bounds: ValueBounds, solver: Solver) -> bool:
        return bounds.has_fixed_sizes or not self._reaching(solver)

    def trials(self, solver: Solver) -> Iterator[Trial]:
        share = 1 if self.required else LESS_WORK
        for turn in range(_MOST_TRIALS if solver.planner.setting.shapes is None else 0):
            reaching = self._reaching(solver)
            # A fault is cheapest to show where the window has only just come to it.
            order = reaching if turn else sorted(reaching, key=solver.planner.elements)
            found = (solver.affordable(sizes, share) for sizes in order)
            if (sizes := next(filter(None, found), None)) is None:
                break
            yield solver.planner.plain(sizes)
        self.settled |= not self._reaching(solver)
