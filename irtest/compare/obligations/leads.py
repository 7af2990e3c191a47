"""Trials for faults that no number in the graphs points to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product, takewhile

import numpy as np

from irtest import ops
from irtest.analysis.extents import reach_of
from irtest.compare.inputs import distributions
from irtest.compare.obligations.base import Lead
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.solver import Solver
from irtest.ir import Atom, Call, Role, Var, dims, types
from irtest.ir.dtypes import Array, is_float
from irtest.ir.op import ARITHMETIC, Structure

_LONG = (70_001, 20_011, 4_099, 1_201)
_DRAWN = 64
"""Drawn trials reach a size of this much."""
_ROOM, _ROOM_IF_POINTED = 500_000, 150_000_000
_SWEPT = range(1, 1100)


def of_lengths(sides: Sides) -> Iterator[Lead]:
    graph, room, sweeps = sides.pair.graph, _ROOM * sides.is_black_box, False
    for var, call in (*sides.a.items(), *sides.b.items()):
        if not (isinstance(call, Call) and call.operands and sides.is_own(var)):
            continue
        before, after = (types.leaves(x.type)[0].shape or () for x in (call.operands[0], var))
        symbols = set(dims.symbols_of(before))
        if call.op is ops.conv and dims.symbols_of(before[2:]) and reach_of(call) > _DRAWN:
            yield Lead(propose=partial(_long_inputs, [reach_of(call) + 2], _ROOM_IF_POINTED))
        elif var in graph.sized and symbols and call.op.role in ARITHMETIC:
            room = max(room, _ROOM_IF_POINTED if call.op.flattens else _ROOM)
        elif call.op.role is Role.SUMS and symbols:
            sums_along = call.op is ops.cumsum or not symbols.issubset(dims.symbols_of(after))
            room = max(room, _ROOM * sums_along)
        sweeps |= _scales_a_size(call) if symbols else _decides_by_size(sides, var, call)
    yield from [Lead(propose=partial(_long_inputs, _LONG, room))] if room else []
    yield from [Lead(propose=_every_size)] if sweeps else []


def _scales_a_size(call: Call) -> bool:
    counts = (at for at, domain in call.op.domains.items() if isinstance(domain, Structure))
    return any(is_float(dtype_of(call.operands[at])) for at in counts)


def _decides_by_size(sides: Sides, var: Var, call: Call) -> bool:
    """Whether it gives an integer or a truth from sizes, which their algebra could not follow."""
    is_exact = not is_float(dtype_of(var)) and call.op.role is not Role.MOVES
    is_single = not dims.symbols_of(types.leaves(var.type)[0].shape or ())
    return var in sides.pair.graph.sized and is_exact and is_single


def _long_inputs(lengths: Sequence[int], room: int, solver: Solver) -> Iterator[Trial]:
    """For each symbol, the first of `lengths` that takes no more than `room` elements."""
    planner = solver.planner
    kinds = [distributions.UNMASKED, distributions.POSITIVE]
    if any(x.dtype.kind in "iu" and x.itemsize <= 2 for x in solver.start.arrays):
        kinds += [] if planner.options.lossy else [distributions.INTEGER_ENDS]
    for along in solver.along_each_symbol():
        found = filter(None, map(along, lengths))
        if sizes := next((x for x in found if planner.elements(x) <= room), None):
            yield from (planner.plain(sizes, kind) for kind in kinds)


def _every_size(solver: Solver) -> Iterator[Trial]:
    for along in solver.along_each_symbol():
        lengths = takewhile(solver.meter.allowing(solver.budgets.solving), _SWEPT)
        yield from map(solver.planner.plain, filter(None, map(along, lengths)))


def at_seams(param: int, axis: int, cuts: Sequence[int], solver: Solver) -> Iterator[Trial]:
    """An element that is left out beside a cut shows in a maximum only if it is the largest."""
    shape = solver.start.arrays[param].shape
    places = {at for cut in cuts for at in (cut - 1, cut) if abs(at) < shape[axis]}
    for place, height in product(sorted(places), (9.0, -9.0)):
        array = np.full(shape, -height)
        np.moveaxis(array, axis, 0)[place] = height
        yield solver.moves.with_values(solver.start, {param: array}, "a spike at a cut")


def at_multiples(dividend: Atom, divisor: Array, solver: Solver) -> Iterator[Trial]:
    """A quotient that is taken by other means goes wrong first at the largest multiples."""
    steps = np.maximum(np.abs(divisor.astype(np.float64)), 1)
    for power in range(10, 53, 3):
        for far in solver.bringing(dividend, np.array(2.0**power)):
            found = solver.values([dividend], far)
            most = float(found[0].max(initial=0)) if found else 0
            for offset in (0, 1):
                yield from solver.bringing(dividend, most // steps * steps - offset)
            if most < 2 ** (power - 1):
                return
