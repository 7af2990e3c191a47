"""Takes an input through a list of values, many at a time where its sizes allow."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import takewhile

import numpy as np

from irtest.analysis.links import Link
from irtest.compare.rounding.runs import Trial, results_of_sides
from irtest.compare.solvers.solver import Solver
from irtest.ir import Atom
from irtest.ir.dtypes import Array

ELEMENTS_AT_ONCE = 8_000_000
_SWEPT_AT_ONCE, _MOST_SWEEPS = 4096, 1100


def roomy(solver: Solver, at: int, wanted: int) -> Iterator[Trial]:
    """Trials with room for up to `wanted` elements in one input, and then the plain one."""
    start, planner, wanted = solver.start, solver.planner, min(wanted, _SWEPT_AT_ONCE)
    if wanted > (size := start.arrays[at].size):
        for along in solver.along_each_symbol():
            found = filter(None, map(along, (wanted, wanted // 8, wanted // 64)))
            sizes = next((s for s in found if planner.elements(s) <= ELEMENTS_AT_ONCE), None)
            if sizes and (trial := planner.plain(sizes)).arrays[at].size > size:
                yield trial
        if solver.may_stretch and len(start.arrays) == 1 and start.arrays[at].ndim:
            copies = -(-wanted // max(size, 1))
            yield start.replaced({at: np.concatenate([start.arrays[at]] * copies)})
    yield start


def sweeping(solver: Solver, atom: Atom, values: Array) -> Iterator[Trial]:
    """Trials that bring each of `values` to `atom`, or else to the inputs that it rests on."""
    links = {link.param: link for link in solver.links.to_inputs(atom)}
    has_budget, sources = (
        solver.meter.allowing(solver.budgets.solving),
        solver.graph.sources([atom]),
    )
    for at, param in enumerate(solver.graph.params):
        kind, link = solver.start.arrays[at].dtype.kind, links.get(param, Link(param))
        if param not in sources or not solver.moves.can_hold(at, kind, values):
            continue
        # The columns of floats are features, and a threshold may belong to any one of them.
        width = math.prod(solver.start.arrays[at].shape[1:][-1:]) if kind == "f" else 1
        wanted = np.repeat(values if link == Link(param) else link.input_for(values), width)
        start = next(filter(partial(_runs, solver), roomy(solver, at, len(wanted))), solver.start)
        shape, size = start.arrays[at].shape, start.arrays[at].size
        for begin in takewhile(has_budget, range(0, len(wanted), size or 1)[:_MOST_SWEEPS]):
            part = np.resize(wanted[begin : begin + size], shape)
            yield solver.moves.with_values(start, {at: part}, "the graphs' own constants")


def _runs(solver: Solver, trial: Trial) -> bool:
    return results_of_sides(solver.planner.pair, trial, solver.meter) is not None
