"""A constant of which only a few numbers have changed is no rewrite, however seldom it shows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import define

from irtest import ops
from irtest.base.wording import counted
from irtest.compare.obligations.base import Obligation, Read, clears
from irtest.compare.obligations.sides import Sides
from irtest.compare.proof.graph import Pair, results_of
from irtest.compare.rounding.distances import gross_gap, is_numeric, roughly_equal
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.approach import pushed
from irtest.compare.solvers.gauge import margin
from irtest.compare.solvers.solver import Solver
from irtest.ir import Call, Constant, Expr, Var
from irtest.ir.dtypes import Array, holds_floats

_FEW = 0.125
_MOST_IN_A_SHAPE = 64
_SUMS_AND_MOVES = (ops.add, ops.subtract, ops.reshape, ops.transpose)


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
                watched = (twin, var) if call.op.is_product and _is_linear(sides.pair) else ()
                name = sides.name(var)
                yield ChangedNumbers(name, words, twin, var, flag="--inputs", watched=watched)


def _is_linear(pair: Pair) -> bool:
    """Then nothing before or after a product can shut out a channel."""

    def is_linear(expr: Expr) -> bool:
        if not isinstance(expr, Call) or expr.op in _SUMS_AND_MOVES:
            return isinstance(expr, Var | Call)
        scales = expr.op.is_product or expr.op in (ops.multiply, ops.batch_norm)
        return scales and sum(atom in pair.graph.varying for atom in expr.operands) == 1

    return all(is_linear(x.value) for x in pair.bindings if x.var in pair.graph.varying)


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
    """Its trials push the element that it changes most, to let that out.

    It is met only where the change shows in a product, and linear ops make up for it, as when a
    second branch is merged into a kernel.
    """

    in_a: Var
    in_b: Var

    def look(self, var: Var, read: Read) -> Any:
        return var, read(var)

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        match list(dict(seen).values()):
            case [p, q] if clears(outcome) and trial.ordinary and p.shape == q.shape:
                self.settled |= not roughly_equal(p, q)

    def trials(self, solver: Solver) -> Iterator[Trial]:
        readers = [self.in_a, self.in_b]
        found = solver.values(readers, solver.start)
        if found is not None and found[0].size and found[0].shape == found[1].shape:
            gap = np.nan_to_num(np.abs(margin(*found)))
            for var in readers if gap.any() else ():
                yield from pushed(solver, solver.start, var, gap)
