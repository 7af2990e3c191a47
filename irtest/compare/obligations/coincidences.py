"""A fault behind one gate may get out only through another, so rare outcomes must also meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, product, takewhile
from typing import Any

import numpy as np
from attrs import define, evolve, field

from irtest.compare.obligations.base import GateOutcome, Obligation, Read, Tie, clears
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.proof.graph import Graph
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.gauge import aligned
from irtest.compare.solvers.solver import Solver
from irtest.ir import Atom
from irtest.ir.dtypes import Array

_RARE = 0.1
"""The share of elements below which draws cannot be trusted to bring two outcomes together."""
_MOST_PAIRS = 12


def of_coincidences(sides: Sides, listed: Sequence[Obligation]) -> Iterator[Obligation]:
    varying = sides.pair.graph.varying
    gates = [x for x in listed if isinstance(x, GateOutcome) and x.gate.unless is None]
    gates = [x for x in gates if x.gate.at in varying and not varying.isdisjoint(x.gate.ends)]
    own = [x for x in gates if sides.is_own(x.gate.at)]
    # A tie between floats is too narrow to let anything through, unless `equal` asks for it.
    letting = [x for x in gates if not isinstance(x, Tie) or x.required]
    if own and len({x.gate.left for x in gates}) > 1:
        yield Coincidences("", "", own, letting, required=False)


@define(eq=False)
class Coincidences(Obligation):
    """Each outcome of a differing gate, in one place with each of a gate that stands beside it."""

    own: Sequence[GateOutcome]
    others: Sequence[GateOutcome]
    sought: Sequence[GateOutcome] = field(default=(), init=False)

    def look(self, var: Atom, read: Read) -> Any:
        gates = [x for x in self.sought if x.gate.at is var]
        return {x: x.gate.places(x.side, list(map(read, x.gate.ends))) for x in gates}

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        match list({x: places for found in seen for x, places in found.items()}.values()):
            case [p, q] if clears(outcome) and (aligned(p, q) & q).any():
                self.sought = self.watched = ()

    def trials(self, solver: Solver) -> Iterator[Trial]:
        budgets, pairs = solver.budgets, islice(self._pairs(solver.graph), _MOST_PAIRS)
        frugal = evolve(budgets, solving=budgets.pushing, climbing=budgets.pushing)
        for first, second in takewhile(solver.meter.allowing(budgets.climbing), pairs):
            self.sought, self.watched = (first, second), {first.gate.at, second.gate.at}
            aiming = evolve(solver, start=_start(solver, first), budgets=frugal)
            found = aiming.outcome(second.gate, second.side, partial(_places, solver, first))
            for trial in chain([aiming.start], found):
                yield trial
                if not self.sought:
                    break
            if self.sought and _are_independent(solver.graph, first, second):
                self.op, self.required = first.op, True
                self.unreached = f"no trial had a rare outcome of it where {second.op} had one"
                return
        self.sought = self.watched = ()

    def _pairs(self, graph: Graph) -> Iterator[tuple[GateOutcome, GateOutcome]]:
        """Conditions first, since those are what masks. Then the rarest."""
        own, others = (
            {(*x.gate.ends, x.side): x for x in found if x.example}.values()
            for found in (self.own, self.others)
        )
        share = {x: float(np.mean(x.shares)) for x in (*own, *others)}
        rare = (pair for pair in product(own, others) if min(map(share.__getitem__, pair)) < _RARE)
        order = sorted(
            rare, key=lambda pair: (not _is_condition(pair[1]), sum(map(share.__getitem__, pair)))
        )
        return ((p, q) for p, q in order if not _feeds(graph, p, q) and not _feeds(graph, q, p))


def _is_condition(outcome: GateOutcome) -> bool:
    return outcome.gate.right is None or dtype_of(outcome.gate.at) == "bool"


def _feeds(graph: Graph, first: GateOutcome, second: GateOutcome) -> bool:
    """Then the one has a say in the other, and they need not meet."""
    return first.gate.left is second.gate.left or first.gate.at in graph.sources(second.gate.ends)


def _are_independent(graph: Graph, first: GateOutcome, second: GateOutcome) -> bool:
    """Gates that share an input, or that both rest on positions, may exclude each other."""
    p, q = (graph.sources(x.gate.ends) for x in (first, second))
    shares_input = not (p & q).isdisjoint(graph.params)
    return not shares_input and (graph.sized.isdisjoint(p) or graph.sized.isdisjoint(q))


def _start(solver: Solver, outcome: GateOutcome) -> Trial:
    """A trial with this outcome, on which the inputs that have no say in it are plain."""
    assert outcome.example is not None
    read, plain = (
        solver.graph.sources(outcome.gate.ends),
        solver.planner.plain(outcome.example.sizes),
    )
    idle = {at: plain.arrays[at] for at, x in enumerate(solver.graph.params) if x not in read}
    return outcome.example.replaced(idle)


def _places(solver: Solver, outcome: GateOutcome, trial: Trial) -> Array:
    found = solver.values(outcome.gate.ends, trial)
    return np.array(False) if found is None else outcome.gate.places(outcome.side, found)
