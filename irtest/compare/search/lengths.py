"""The lengths that no threshold names: where a slice cuts, a kernel ends or a sum overflows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import define

from irtest import ops
from irtest.compare.inputs import distributions
from irtest.compare.inputs.planner import TrialPlan
from irtest.compare.inputs.sizes import LARGEST_SIZE, MAX_HINT
from irtest.compare.rounding.runs import Trial
from irtest.compare.search.obligations import GateOutcome, Obligation, Read
from irtest.compare.search.regions import reach_of
from irtest.compare.search.sides import Sides
from irtest.compare.solvers.gauge import Gate
from irtest.compare.solvers.solver import Solver
from irtest.ir import Atom, Call, Constant, Role, Var, dims, types
from irtest.ir.op import ARITHMETIC

_LONG = (70_001, 20_011, 4_099, 1_201)
_DRAWN = 64
"""Drawn trials reach a size of this much."""
_ROOM, _ROOM_IF_POINTED = 500_000, 150_000_000


def of_slice(sides: Sides, var: Var, top: Var, call: Call) -> Iterator[Obligation]:
    """A slice that one side alone has, whose operand or whose end only a run tells."""
    x, _, stops, axes, _ = call.operands
    shape = types.leaves(x.type)[0].shape
    twins = [other for _, other in sides.others(var, Call) if other.op is call.op]
    if not shape or not isinstance(axes, Constant):
        return
    name, lengths = sides.name(var), [shape[axis] for axis in axes.data.tolist()]
    if isinstance(stops, Constant) and not any(stops in twin.operands for twin in twins):
        for axis, length, stop in zip(
            axes.data.tolist(), lengths, stops.data.tolist(), strict=True
        ):
            if length is None and 0 < stop < MAX_HINT:
                words = f"what it slices never had more than {stop} elements"
                yield HasLength(
                    name,
                    words,
                    x,
                    axis,
                    range(stop + 1, LARGEST_SIZE),
                    watched=[var],
                    flag="--inputs",
                )
    is_own_table = isinstance(x, Constant) and not any(x.type == t.operands[0].type for t in twins)
    if is_own_table and stops in sides.pair.graph.varying:
        gate = Gate(var, top, stops, Constant(np.array(lengths)))
        yield GateOutcome(name, "no trial read past the end of its table", gate, 1, watched=[var])


def of_unknown_rank(name: str, var: Var, call: Call) -> Iterator[Obligation]:
    """A `squeeze` without axes drops one more when just one element was found."""
    shape = types.leaves(call.operands[0].type)[0].shape if call.op.role is Role.MOVES else None
    if shape and None in shape and types.leaves(var.type)[0].shape is None:
        words, axis = "its operand never had just one row", shape.index(None)
        yield HasLength(name, words, call.operands[0], axis, range(1, 2), watched=[var])


def of_long_inputs(sides: Sides) -> Iterator[Obligation]:
    graph, room = sides.pair.graph, _ROOM * sides.is_black_box
    for var, call in (*sides.a.items(), *sides.b.items()):
        if not (isinstance(call, Call) and call.operands and sides.is_own(var)):
            continue
        before, after = (types.leaves(x.type)[0].shape or () for x in (call.operands[0], var))
        symbols = set(dims.symbols_of(before))
        if call.op is ops.conv and dims.symbols_of(before[2:]) and reach_of(call) > _DRAWN:
            yield LongInput("", "", [reach_of(call) + 2], _ROOM_IF_POINTED)
        elif var in graph.sized and symbols and call.op.role in ARITHMETIC:
            room = max(room, _ROOM_IF_POINTED if call.op.flattens else _ROOM)
        elif call.op.role is Role.SUMS and symbols:
            sums_along = call.op is ops.cumsum or not symbols.issubset(dims.symbols_of(after))
            room = max(room, _ROOM * sums_along)
    yield from [LongInput("", "", _LONG, room)] if room else []


@define(eq=False)
class HasLength(Obligation):
    """An axis with one of some lengths, when only a run tells its size."""

    operand: Atom
    axis: int
    lengths: range

    def look(self, var: Var, read: Read) -> Any:
        return read(self.operand).shape[self.axis] in self.lengths or None

    def trials(self, solver: Solver) -> Iterator[Trial]:
        found = (along(4 * self.lengths.start) for along in solver.along_each_symbol())
        for sizes in (*filter(None, found), dict(solver.start.sizes)):
            for kind in (distributions.UNMASKED, *distributions.DISTRIBUTIONS[:16]):
                yield solver.planner.draw(TrialPlan([kind], sizes), solver.planner.validity)


@define(eq=False)
class LongInput(Obligation):
    """For each symbol, the first of `lengths` that takes no more than `room` elements."""

    lengths: Sequence[int]
    room: int
    required: bool = False

    def trials(self, solver: Solver) -> Iterator[Trial]:
        planner, lossy = solver.planner, solver.planner.options.lossy
        narrow = any(x.dtype.kind in "iu" and x.itemsize <= 2 for x in solver.start.arrays)
        kinds = [distributions.UNMASKED, *[distributions.INTEGER_ENDS] * (narrow and not lossy)]
        for along in solver.along_each_symbol():
            found = filter(None, map(along, self.lengths))
            if sizes := next((x for x in found if planner.elements(x) <= self.room), None):
                yield from (planner.draw(TrialPlan([k], sizes), planner.validity) for k in kinds)
