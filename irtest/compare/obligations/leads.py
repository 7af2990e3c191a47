"""Trials for faults that no number in the graphs points to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, product, takewhile
from typing import NamedTuple

import numpy as np

from irtest import ops
from irtest.analysis.extents import reach_of, reaches
from irtest.analysis.size_equations import Sizes
from irtest.compare.inputs import distributions
from irtest.compare.inputs.planner import TrialPlan
from irtest.compare.inputs.sizes import MAX_HINT
from irtest.compare.obligations.base import Lead
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.proof.graph import Graph, Pair
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.solver import LESS_WORK, Solver
from irtest.compare.solvers.sweeps import sweeping
from irtest.ir import Atom, Call, Constant, Role, Var, dims, types, walk
from irtest.ir.dtypes import Array, is_float, is_integer
from irtest.ir.op import ARITHMETIC, Structure
from irtest.ir.signatures import tensor_type

_LONG = (70_001, 20_011, 4_099, 1_201)
_DRAWN = 64
"""Drawn trials reach a size of this much."""
_ROOM, _ROOM_IF_POINTED = 500_000, 150_000_000
_SMALL_INTEGERS = ("int8", "uint8", "int16", "uint16")
_LEAST_WINDOW = 6
_DOUBLING = (131, 263, 527, 1_055)
_SWEPT = range(1, 1100)


class Sweep(NamedTuple):
    """Some symbols go through every size together, while others may be `held` at one."""

    moved: tuple[str, ...]
    held: tuple[str, ...] = ()
    at: int = 1


def of_lengths(sides: Sides) -> Iterator[Lead]:
    graph, room = sides.pair.graph, _ROOM * sides.is_black_box
    repeats, sweeps = False, dict[Sweep, None]()
    for var, call in (*sides.a.items(), *sides.b.items()):
        if not (isinstance(call, Call) and call.operands and sides.is_own(var)):
            continue
        before, after = (types.leaves(x.type)[0].shape or () for x in (call.operands[0], var))
        symbols = set(dims.symbols_of(before))
        if call.op is ops.conv and dims.symbols_of(before[2:]) and reach_of(call) > _DRAWN:
            yield Lead(propose=partial(at_length, reach_of(call) + 2))
        elif var in graph.sized and symbols and call.op.role in ARITHMETIC:
            room = max(room, _ROOM_IF_POINTED if call.op.flattens else _ROOM)
        elif call.op.role is Role.SUMS:
            sums_along = call.op is ops.cumsum or not symbols.issubset(dims.symbols_of(after))
            room = max(room, _ROOM * (sums_along and bool(symbols)))
            repeats |= dtype_of(var) in _SMALL_INTEGERS
        elif call.op is ops.slice:
            repeats |= bool(
                dims.symbols_of(p for p, q in zip(before, after, strict=False) if p != q)
            )
        if symbols and _scales_a_size(call):
            sweeps.update(dict.fromkeys(Sweep((name,)) for name in sides.pair.symbols))
        elif not symbols and _decides_by_size(sides, var, call):
            sweeps.update(dict.fromkeys(_sweeps_for(graph, call)))
    yield from (
        [Lead(propose=partial(_long_inputs, _LONG, room or _ROOM))] if room or repeats else []
    )
    yield from [Lead(propose=long_repeats)] if repeats else []
    yield from [Lead(propose=partial(_every_size, sweeps))] if sweeps else []


def of_unknown_lengths(pair: Pair) -> Iterator[Lead]:
    """For the whole graphs. No formula leads from a size to a window behind a resize by 0.7."""
    calls = (x.value for x in pair.differing if isinstance(x.value, Call) and reaches(x.value))
    shapes = (types.leaves(call.operands[0].type)[0].shape or () for call in calls)
    if any(None in shape[2:] for shape in shapes):
        yield Lead(propose=partial(_past_windows, pair.symbols))


def _past_windows(symbols: Sequence[str], solver: Solver) -> Iterator[Trial]:
    # Nor does a condition say how small the other sizes may be, so they stay as they ran.
    valid = dict(solver.start.sizes)
    for name in symbols:
        along = solver.along([name], LESS_WORK, valid)
        lengths = (*_DOUBLING, *range(valid[name] + 1, _SWEPT.stop))
        lengths_in_budget = takewhile(solver.meter.allowing(solver.budgets.solving), lengths)
        yield from map(solver.planner.plain, filter(None, map(along, lengths_in_budget)))


def of_masks(sides: Sides) -> Iterator[Lead]:
    """Padding shifts the positions that a window or a block counts."""
    calls = (x for x in sides.exprs.values() if isinstance(x, Call) and x.op.thresholds)
    atoms = (x for call in calls for x in call.operands if isinstance(x, Constant))
    numbers = {abs(x.data.item()) for x in atoms if x.data.size == 1 and is_integer(x.type.dtype)}
    for window in sorted(n for n in numbers if _LEAST_WINDOW <= n <= MAX_HINT)[:3]:
        yield Lead(propose=partial(_padded_past, window))


def _padded_past(window: int, solver: Solver) -> Iterator[Trial]:
    planner, space = solver.planner, solver.planner.setting.space
    masks = [param for param in planner.pair.params if planner.constraints[param].mask]
    lengths = dims.symbols_of(size for x in masks for size in (tensor_type(x).shape or ())[-1:])
    for name in lengths if planner.setting.shapes is None else ():
        found = (
            space.with_size(dict.fromkeys(space.symbols, n), name, 2 * window + 3) for n in (2, 1)
        )
        fitting = (x for x in found if x and planner.elements(x) <= _ROOM_IF_POINTED)
        if sizes := next(fitting, None):
            yield from (planner.plain(sizes, kind) for kind in distributions.PADDINGS)


def _scales_a_size(call: Call) -> bool:
    counts = (at for at, domain in call.op.domains.items() if isinstance(domain, Structure))
    return any(is_float(dtype_of(call.operands[at])) for at in counts)


def _decides_by_size(sides: Sides, var: Var, call: Call) -> bool:
    """Whether sizes decide a whole number or a truth here, which their algebra could not follow."""
    is_whole = not is_float(dtype_of(var)) or call.op.rounds_to_whole
    is_single = not dims.symbols_of(types.leaves(var.type)[0].shape or ())
    return (
        var in sides.pair.graph.sized and is_whole and is_single and call.op.role is not Role.MOVES
    )


def _sweeps_for(graph: Graph, call: Call) -> Iterator[Sweep]:
    """Along each size that its result follows from, and along all of them at once."""
    atoms = list(walk.reads(call))
    if call.op is ops.require:
        # A guard only holds a computed number to a size.
        atoms = [atom for atom in atoms if isinstance(atom, Var)]
    names = tuple(graph.symbols_behind(atoms))
    yield from (Sweep((name,)) for name in names)
    if len(names) < 2:
        return
    yield Sweep(names)
    # A ratio of floats errs where it should be whole, as when a size is one of its own numbers.
    constants = walk.constants_in(graph.cone(atoms))
    scales = (x.data.item() for x in constants if x.data.size == 1 and is_float(x.type.dtype))
    for number in sorted({int(x) for x in scales if x > 1 and x in _SWEPT})[:2]:
        yield from (Sweep((name,), names, number) for name in names)


def _long_sizes(solver: Solver, lengths: Sequence[int], room: int) -> Iterator[Sizes]:
    """For each symbol, the first of `lengths` that takes no more than `room` elements."""
    for along in solver.along_each_symbol():
        found = filter(None, map(along, lengths))
        yield from islice((x for x in found if solver.planner.elements(x) <= room), 1)


def _long_inputs(lengths: Sequence[int], room: int, solver: Solver) -> Iterator[Trial]:
    kinds = [distributions.UNMASKED, distributions.POSITIVE]
    is_narrow = any(x.dtype.kind in "iu" and x.itemsize <= 2 for x in solver.start.arrays)
    kinds += [distributions.INTEGER_ENDS] if is_narrow and not solver.planner.options.lossy else []
    for sizes in _long_sizes(solver, lengths, room):
        yield from (solver.planner.plain(sizes, kind) for kind in kinds)


def at_length(length: int, solver: Solver) -> Iterator[Trial]:
    return _long_inputs([length], _ROOM_IF_POINTED, solver)


def long_repeats(solver: Solver) -> Iterator[Trial]:
    """Ids that repeat make a count grow, and tell the end of a sequence from its start."""
    planner = solver.planner
    numbers = (*planner.hints.shared_numbers, *planner.hints.own_numbers)
    counted = [1, *(n for n in numbers if isinstance(n, int) and n > 1)][:4]
    if any(array.dtype.kind in "iu" for array in solver.start.arrays):
        for sizes in list(_long_sizes(solver, _LONG, _ROOM)) or [dict(solver.start.sizes)]:
            plans = [TrialPlan([kind], sizes) for kind in (distributions.RUNS, distributions.TWICE)]
            plans += [TrialPlan([distributions.AT_NUMBERS], sizes, [n]) for n in counted]
            yield from (planner.draw(plan, planner.validity) for plan in plans)


def _every_size(sweeps: Iterable[Sweep], solver: Solver) -> Iterator[Trial]:
    for sweep in sweeps:
        along = solver.along(sweep.moved, others=dict.fromkeys(sweep.held, sweep.at))
        lengths = takewhile(solver.meter.allowing(solver.budgets.solving), _SWEPT)
        yield from map(solver.planner.plain, filter(None, map(along, lengths)))


def at_seams(sliced: Atom, axis: int, cuts: Sequence[int], solver: Solver) -> Iterator[Trial]:
    """An element that is left out beside a cut shows in a maximum only if it is the largest."""
    sources = solver.graph.sources([sliced])
    for at, param in enumerate(solver.graph.params):
        shape = solver.start.arrays[at].shape
        if param in sources and param.type == sliced.type:
            places = {n for cut in cuts for n in (cut - 1, cut) if abs(n) < shape[axis]}
            for place, height in product(sorted(places), (9.0, -9.0)):
                array = np.zeros(shape)
                np.moveaxis(array, axis, 0)[place] = height
                yield solver.moves.with_values(solver.start, {at: array}, "a spike at a cut")


def at_multiples(dividend: Atom, divisor: Array, solver: Solver) -> Iterator[Trial]:
    """Quotients of quotients step seldom, and one by a magic number errs only far out."""
    yield from sweeping(solver, dividend, np.arange(_SWEPT.stop))
    steps = np.maximum(np.abs(divisor.astype(np.float64)), 1)
    for power in range(10, 53, 3):
        for far in solver.bringing(dividend, np.array(2.0**power)):
            found = solver.values([dividend], far)
            most = float(found[0].max(initial=0)) if found else 0
            for offset in (0, 1):
                yield from solver.bringing(dividend, most // steps * steps - offset)
            if most < 2 ** (power - 1):
                return
