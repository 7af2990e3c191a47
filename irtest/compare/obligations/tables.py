"""The obligations of a table: its end, and each row that the other side has no copy of."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from attrs import define, evolve

from irtest import ops
from irtest.analysis.extents import indexed_sizes
from irtest.analysis.links import Link
from irtest.analysis.value_bounds import ValueBounds
from irtest.base.wording import counted
from irtest.compare.inputs.hints import odd_rows
from irtest.compare.obligations.base import (
    GateOutcome,
    Lead,
    Obligation,
    Read,
    clears,
    positions_in,
)
from irtest.compare.obligations.rankings import ranking_behind, winning
from irtest.compare.obligations.sides import Sides
from irtest.compare.report import OpenObligation
from irtest.compare.rounding.distances import is_numeric
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.gauge import Gate
from irtest.compare.solvers.solver import Solver
from irtest.compare.solvers.sweeps import roomy, sweeping
from irtest.ir import Atom, Call, Constant, Expr, Var, dims, types
from irtest.ir.dtypes import Array, is_float
from irtest.ir.walk import constants_in

_MOST_ODD = 16


def of_table(sides: Sides, var: Var, top: Var, call: Call) -> Iterator[Obligation]:
    lengths = tuple(size for size in indexed_sizes(call) if isinstance(size, int))
    if not lengths or lengths != indexed_sizes(call) or isinstance(call.operands[1], Constant):
        return
    name, (table, indices) = sides.name(var), call.operands[:2]
    others = [x for _, x in sides.others(var, Call) if indexed_sizes(x)]
    as_short = any(dims.at_most(indexed_sizes(x)[0], lengths[0]) for x in others)
    if len(lengths) == 1 and var not in sides.a and var in sides.b and not as_short:
        past = Gate(var, top, indices, Constant(np.array(lengths[0] - 1)))
        words = f"no index passed its {lengths[0]} rows"
        yield GateOutcome(name, words, past, 1, lambda outcome: True, watched=[var])
    by_row = call.op is not ops.gather_nd or not call.attrs["batch_dims"]
    if by_row and _is_own_table(sides, table):
        missing = np.ones(lengths, bool)
        for twin in others:
            if (twin.op, twin.attrs, twin.operands[1]) == (call.op, call.attrs, indices):
                same = _same_rows(table, twin.operands[0], call.attrs.get("axis", 0), len(lengths))
                missing[tuple(map(slice, same.shape))] &= ~same
        yield _rows(sides, Gate(var, top, indices), missing)


def _is_own_table(sides: Sides, table: Atom) -> bool:
    """Whether one side alone has it, or computes it with weights that could spoil one row."""
    pair = sides.pair
    if not sides.is_own(table) or table in pair.computed_constants:
        return table in pair.own_constants or sides.is_own(table)
    own = (x for x in pair.graph.cone([table]) if sides.is_own(x.var))
    weights = pair.own_constants.intersection(constants_in(own))
    return any(x.data.ndim and is_float(x.type.dtype) for x in weights)


def of_sliced_table(sides: Sides, var: Var, top: Var, call: Call) -> Iterator[Obligation]:
    """A table that is read from a start that the inputs decide."""
    table, starts, _, axes, _ = call.operands
    is_own = table in sides.pair.own_constants and starts in sides.pair.graph.varying
    if not (isinstance(table, Constant) and isinstance(axes, Constant)):
        return
    if is_own and axes.data.size == 1:
        missing = np.ones(table.data.shape[axes.data.item()], bool)
        yield _rows(sides, Gate(var, top, starts), missing)


def of_odd_rows(sides: Sides) -> Iterator[Obligation]:
    """The rows that a narrower copy of a table has lost, or changed far more than the others."""
    in_a, in_b = (_stored_tables(sides, side) for side in (sides.a, sides.b))
    for var, call, q in in_b:
        alike = [odd_rows(p, q) for _, _, p in in_a if p.shape == q.shape]
        missing = np.zeros(len(q), bool)
        missing[min(alike, key=len, default=[])[:_MOST_ODD]] = True
        if missing.any():
            yield _rows(sides, Gate(var, var, call.operands[1]), missing)


def of_every_row(sides: Sides) -> Iterator[Lead]:
    """What follows a table may overflow or underflow on one token alone."""
    for _, call, table in _stored_tables(sides, sides.a):
        yield Lead(propose=partial(_rows_by_size, call.operands[1], table))


def _rows_by_size(indices: Atom, table: Array, solver: Solver) -> Iterator[Trial]:
    """The largest and the smallest come first. Each comes once, as tokens in a text mostly do."""
    options = solver.planner.options
    # A cosine drowns one token among many, and the worst of many draws would only lower it.
    if (options.rtol, options.atol) == (None, None) or not any(solver.links.to_inputs(indices)):
        return
    rows = table.reshape(len(table), -1)
    sizes = np.maximum(rows.max(1).astype(float), -rows.min(1).astype(float))
    ranks = np.argsort(np.argsort(sizes))
    yield from sweeping(solver, indices, np.argsort(np.minimum(ranks, len(ranks) - ranks)))


def _stored_tables(sides: Sides, side: Mapping[Var, Expr]) -> list[tuple[Var, Call, Array]]:
    """Each lookup, with the constant that its table is or is decoded from, rows first."""
    graph, found = sides.pair.graph, []
    for var, call in side.items():
        if isinstance(call, Call) and call.op is ops.gather and var in graph.varying:
            table, shape = call.operands[0], types.leaves(call.operands[0].type)[0].shape
            stored = () if table in graph.varying else constants_in(graph.cone([table]), [table])
            for data in (x.data for x in stored):
                if data.shape == shape and data.size and is_numeric(data):
                    found.append((var, call, np.moveaxis(data, call.attrs["axis"], 0)))
    return found


def _rows(sides: Sides, gate: Gate, missing: Array) -> Rows:
    router = ranking_behind(sides, gate.left)
    return Rows(sides.name(gate.at), "", gate, missing, router, watched=[gate.at])


def _same_rows(table: Atom, twin: Atom, axis: int, rank: int) -> Array:
    """The first `rank` axes from `axis` on say which row is meant."""
    if not (isinstance(table, Constant) and isinstance(twin, Constant)):
        return np.zeros((0,) * rank, bool)
    p, q = (np.moveaxis(x.data, axis, 0) for x in (table, twin))
    if p.shape[1:] != q.shape[1:]:
        return np.zeros((0,) * rank, bool)
    count = min(len(p), len(q))
    return np.asarray((p[:count] == q[:count]).all(axis=tuple(range(rank, p.ndim))))


@define(eq=False)
class Rows(Obligation):
    """Each row of a table that the other side has no copy of."""

    gate: Gate
    """Its left is the indices."""
    missing: Array
    router: Call | None
    """The ranking that picks the rows, as it does the experts of a mixture."""

    def look(self, var: Var, read: Read) -> Any:
        return read(self.gate.left)

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        for indices in seen if clears(outcome) else ():
            columns = indices.astype(np.int64).reshape(-1, self.missing.ndim).T
            inside = (np.abs(columns.T + 0.5) < self.missing.shape).all(axis=1)
            self.missing[tuple(columns[:, inside])] = False
        self.settled |= not self.missing.any()

    def is_ruled_out(self, bounds: ValueBounds, solver: Solver) -> bool:
        found, rows = bounds.of(self.gate.left, self.gate.top), np.arange(len(self.missing))
        low, high = found.low.min(), found.high.max()
        self.missing[((rows < low) | (high < rows)) & (rows - len(rows) < low)] = False
        if self.missing.ndim == 1 and self.missing.any():
            positions = positions_in(bounds, self.gate, solver)
            last = positions.limit(self.gate.left, 1)
            if low >= 0 or dims.at_most(0, positions.limit(self.gate.left, -1)):
                return positions.at_most(last, int(self.missing.argmax()) - 1)
        return not self.missing.any()

    def trials(self, solver: Solver) -> Iterator[Trial]:
        graph, indices = solver.graph, self.gate.left
        sources = graph.sources([indices if indices in graph.reads else self.gate.top])
        for at, param in enumerate(graph.params):
            if param in sources and solver.start.arrays[at].dtype.kind in "iu":
                for start in roomy(solver, at, int(self.missing.sum())):
                    yield from self._swept(solver, start, at)
        if self.router is not None:
            rows = (row for row in range(len(self.missing)) if self.missing[row].any())
            for row in takewhile(solver.meter.allowing(solver.budgets.climbing), rows):
                yield from winning(self.router, row, solver)
        elif self.missing.any() and self.missing.ndim == 1:
            last = Constant(np.array(np.flatnonzero(self.missing)[-1]))
            yield from solver.outcome(evolve(self.gate, right=last), 0)

    def _swept(self, solver: Solver, start: Trial, at: int) -> Iterator[Trial]:
        """For as long as each trial picks a row that was missing."""
        param, like = solver.graph.params[at], start.arrays[at]
        links = (link for link in solver.links.to_inputs(self.gate.left) if link.param is param)
        link = next(links, Link(param))
        low, high = solver.planner.setting.ranges.get(param, (-np.inf, np.inf))
        while len(rows := np.argwhere(self.missing).reshape(-1)) and like.size:
            wanted = np.clip(link.input_for(rows[: like.size]), low, high)
            yield start.replaced({at: np.resize(wanted, like.shape).astype(like.dtype)})
            if self.missing.sum() * self.missing.ndim == len(rows):
                return

    def as_open(self) -> OpenObligation:
        rows = np.flatnonzero(self.missing)
        words = f"no trial picked {counted(len(rows), 'row')} of its table, from {rows[0]}"
        return OpenObligation(self.op, words, self.flag)
