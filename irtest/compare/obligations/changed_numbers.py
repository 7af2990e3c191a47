"""A constant of which only a few numbers have changed is no rewrite, however seldom it shows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import define

from irtest.base.wording import counted
from irtest.compare.obligations.base import Obligation
from irtest.compare.obligations.sides import Sides
from irtest.compare.proof.graph import results_of
from irtest.compare.rounding.distances import gross_gap, is_numeric
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.approach import pushed
from irtest.compare.solvers.gauge import margin
from irtest.compare.solvers.solver import Solver
from irtest.ir import Call, Constant, Expr, Var
from irtest.ir.dtypes import Array, holds_floats

_FEW = 0.125
_MOST_IN_A_SHAPE = 64


def of_changed_numbers(sides: Sides) -> Iterator[Obligation]:
    in_a, in_b = (_readers(sides, side) for side in (sides.a, sides.b))
    results = results_of(sides.pair.b)
    for q, (var, call) in in_b.items():
        # The rows of a table that is all the region reads have an obligation of their own.
        if var in results and call.op.picks_rows and call.op.domains.keys() == {1}:
            continue
        for p, (twin, other) in in_a.items():
            if other.op is call.op and (
                count := _changed(p.data, q.data) or _changed(p.data, q.data.T)
            ):
                words = f"its constant differs in {counted(count, 'number')}, which no trial showed"
                yield ChangedNumbers(sides.name(var), words, twin, var, flag="--inputs")


def _readers(sides: Sides, side: dict[Var, Expr]) -> dict[Constant, tuple[Var, Call]]:
    return {
        atom: (var, call)
        for var, call in side.items()
        for atom in (call.operands if isinstance(call, Call) else ())
        if isinstance(call, Call) and isinstance(atom, Constant)
        if atom in sides.pair.own_constants and is_numeric(atom.data)
        if atom.data.size > (1 if holds_floats(atom.data.dtype) else _MOST_IN_A_SHAPE)
    }


def _changed(p: Array, q: Array) -> int:
    """How many numbers differ beyond rounding, if all but a few are the very same."""
    if (p.shape, p.dtype) != (q.shape, q.dtype) or (apart := p != q).mean() > _FEW:
        return 0
    if not holds_floats(p.dtype):
        return int(apart.sum())
    x, y, some = (part.astype(np.float64) for part in (p[apart], q[apart], p.flat[:1024]))
    with np.errstate(all="ignore"):
        size = np.minimum(np.abs(x), np.abs(y)) + np.median(np.abs(some))
        return int((np.abs(x - y) > gross_gap(p.dtype) * size).sum())


@define(eq=False)
class ChangedNumbers(Obligation):
    """No trial meets it. Its trials push the element that it changes most, to let that out."""

    in_a: Var
    in_b: Var

    def trials(self, solver: Solver) -> Iterator[Trial]:
        readers = [self.in_a, self.in_b]
        found = solver.values(readers, solver.start)
        if found is not None and found[0].size and found[0].shape == found[1].shape:
            gap = np.nan_to_num(np.abs(margin(*found)))
            for var in readers if gap.any() else ():
                yield from pushed(solver, solver.start, var, gap)
