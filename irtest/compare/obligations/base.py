"""What must have been seen of the ops that differ before trials can clear them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from attrs import define, field

from irtest.analysis.size_equations import LARGEST_SIZE
from irtest.analysis.value_bounds import ValueBounds
from irtest.compare.obligations.positions import Positions
from irtest.compare.report import OpenObligation
from irtest.compare.rounding.outcomes import Agrees, Invalid, Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.gauge import Gate
from irtest.compare.solvers.lines import KIND
from irtest.compare.solvers.solver import Solver
from irtest.ir import Atom, Constant, Dim, Var, dims
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.op import Value
from irtest.ir.operand import Condition

Read = Callable[[Atom], Value]

_SIGHTINGS, _REFUSALS, _LOOKED_AT = 2, 6, 64
_LARGER_IF_ONLY_RUN = 9
BY_SIZE = "--dim, with a size past it or with those that you use"


def clears(outcome: Outcome) -> bool:
    return isinstance(outcome, Agrees) and outcome.clears


@define(eq=False)
class Obligation:
    """It ends met by a judged trial, ruled out, or open."""

    op: str
    unreached: str
    flag: str = field(default="--inputs or --range", kw_only=True)
    watched: Collection[Var] = field(default=(), kw_only=True)
    required: bool = field(default=True, kw_only=True)
    """False once it is met, or for what no input need reach. It may still be worth aiming at."""
    settled: bool = field(default=False, init=False)
    """Whether it is met or ruled out, and needs no more trials."""

    def look(self, var: Var, read: Read) -> Any:
        """Note what a watched binding shows. `None` is nothing."""

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        """`seen` is what `look` gave during the trial, which was `aimed` at this or not."""
        self.settled |= bool(seen) and clears(outcome)

    def is_ruled_out(self, bounds: ValueBounds, solver: Solver) -> bool:
        return False

    def trials(self, solver: Solver) -> Iterator[Trial]:
        return iter(())

    def as_open(self) -> OpenObligation:
        return OpenObligation(self.op, self.unreached, self.flag)


@define(eq=False)
class Lead(Obligation):
    """Trials that are worth making, though no verdict waits for them."""

    op: str = field(default="", init=False)
    unreached: str = field(default="", init=False)
    required: bool = field(default=False, init=False)
    propose: Callable[[Solver], Iterator[Trial]] = field(kw_only=True)

    def trials(self, solver: Solver) -> Iterator[Trial]:
        return self.propose(solver)


@define(eq=False)
class GateOutcome(Obligation):
    """One side of a threshold."""

    gate: Gate
    side: int
    excused_by: Callable[[Invalid], bool] = lambda outcome: bool(outcome.finite)
    """Whether `a` has no answer on this side, so that there is nothing to compare."""
    sightings: int = field(default=0, init=False)
    refusals: int = field(default=0, init=False)
    shares: list[float] = field(factory=list, init=False)
    """Of the elements, how many had this outcome on each trial that cleared."""
    example: Trial | None = field(default=None, init=False)
    """The trial on which most did."""
    most: float = field(default=0, init=False)

    def look(self, var: Var, read: Read) -> Any:
        places = self.gate.places(self.side, list(map(read, self.gate.ends)))
        return np.count_nonzero(places) / places.size if places.any() else None

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        if clears(outcome):
            self.shares.append(share := max(seen, default=0))
            if share > self.most:
                self.example, self.most = trial, share
        refused = aimed and isinstance(outcome, Invalid) and self.excused_by(outcome)
        if aimed and isinstance(outcome, Invalid) and outcome.refused_at and trial.kind == KIND:
            # `a` fails right beside the threshold, as it does on an index below 0.
            self.refusals += 1
            self.required &= self.refusals < _REFUSALS
        if seen and (clears(outcome) or refused):
            # Wrong ops often agree on zeros or ones, so the aiming goes on until inputs are varied.
            self.required = False
            self.sightings += refused or all(map(_is_varied, trial.arrays))
            self.settled = self.sightings >= _SIGHTINGS

    def is_ruled_out(self, bounds: ValueBounds, solver: Solver) -> bool:
        gate = self.gate
        if gate.at is not gate.top and bounds.is_dead(gate.at, gate.top):
            return True
        if gate.unless is not None and bounds.of(gate.unless, gate.top).low.min() > 0:
            return True
        right = Constant(np.array(0.5)) if gate.right is None else gate.right
        p, q = (bounds.of(atom, gate.top) for atom in (gate.left, right))
        if self.side:
            possible = (
                _any(np.greater, p.high, q.low) if self.side > 0 else _any(np.less, p.low, q.high)
            )
        else:
            # A NaN among constant thresholds marks a place that is not asked about.
            low, high = (q.low, q.high) if q.data is None else (q.data, q.data)
            possible = bool(((p.high >= low) & (p.low <= high)).any())
        if not possible:
            return True
        # Positions are also bounded by sizes: no element of `arange(n)` reaches n.
        positions, tie = positions_in(bounds, gate, solver), int(self.side == 0)
        if gate.right is None:
            return bool(self.side) and positions.is_always(gate.left, self.side < 0)
        below = self.side >= 0 and positions.is_below(gate.left, right, tie)
        return below or (self.side <= 0 and positions.is_below(right, gate.left, tie))

    def trials(self, solver: Solver) -> Iterator[Trial]:
        yield from solver.outcome(self.gate, self.side)
        # The solver moves one size at a time, but a sum may reach the gate only if all are large.
        if (sizes := _at_their_limits(solver)) and solver.affordable(sizes):
            yield solver.planner.plain(sizes)


def positions_in(bounds: ValueBounds, gate: Gate, solver: Solver) -> Positions:
    return Positions(bounds, gate.top, lambda p, q: _always(p, q, solver))


def _always(p: Dim, q: Dim, solver: Solver) -> bool:
    """Whether `p <= q` at all valid sizes."""
    if p is None or q is None or not dims.symbols_of([p, q]) or dims.at_most(p, q):
        return dims.at_most(p, q)
    return solver.planner.setting.space.never(Condition("<=", p, q), False)


def _sizes_where(condition: Condition, holds: bool, solver: Solver) -> Iterator[dict[str, int]]:
    space = solver.planner.setting.space
    least = space.nearest(dict.fromkeys(space.symbols, 1))
    for base in (dict(solver.start.sizes), least, _at_their_limits(solver)):
        yield from space.where(base, condition, holds) if base else ()


def _at_their_limits(solver: Solver) -> dict[str, int] | None:
    """Where several sizes have a limit of their own: those at it, and the others at 1."""
    space = solver.planner.setting.space
    limits = {name: n for name in space.symbols if (n := space.largest(name)) < LARGEST_SIZE}
    if len(limits) < 2 or solver.planner.setting.shapes is not None:
        return None
    return space.nearest({**dict.fromkeys(space.symbols, 1), **limits})


def _is_varied(array: Array) -> bool:
    if not holds_floats(array.dtype) or not array.size:
        return True
    few = np.nan_to_num(array.reshape(-1)[:_LOOKED_AT].astype(np.float64), posinf=0, neginf=0)
    return bool(2 * np.count_nonzero(few % 1) >= len(few) and (len(few) == 1 or np.ptp(few) > 0))


def _any(compare: np.ufunc, p: Array, q: Array) -> bool:
    return bool(compare(p, q).any())


@define(eq=False)
class Tie(GateOutcome):
    """The threshold itself, of an op that jumps there.

    Between floats, a tie that was seen may have passed for rounding, and thresholds that are nearly
    the same differ only beside it. So the trials around it are all made, whatever has been seen.
    """

    exact: bool = False
    """Whether the operands are integers, whose tie is seen or not."""
    jumps: bool = True
    """If not, it is only worth seeking for a count, whose first step past it may be special."""

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        super().credit(trial, outcome, seen, aimed)
        self.settled &= self.exact
        self.required &= not (aimed and outcome.valid)

    def is_ruled_out(self, bounds: ValueBounds, solver: Solver) -> bool:
        counts = self.jumps or bounds.of(self.gate.left, self.gate.top).whole
        return not counts or super().is_ruled_out(bounds, solver)


@define(eq=False)
class SizeCase(Obligation):
    """Sizes at which a condition holds, or at which it fails."""

    condition: Condition
    holds: bool
    only_runs: bool = False
    """Whether the question is just if `b` runs there, which `a` may refuse to do too."""

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        refused = aimed and isinstance(outcome, Invalid) and not outcome.finite
        answered = (outcome.valid or refused) if self.only_runs else clears(outcome)
        self.settled |= answered and self.condition.holds(trial.sizes) == self.holds

    def _sizes(self, solver: Solver) -> Iterator[dict[str, int]]:
        return _sizes_where(self.condition, self.holds, solver)

    def is_ruled_out(self, bounds: ValueBounds, solver: Solver) -> bool:
        space = solver.planner.setting.space
        return bounds.has_fixed_sizes or space.never(self.condition, self.holds)

    def trials(self, solver: Solver) -> Iterator[Trial]:
        found = sorted(self._sizes(solver), key=solver.planner.elements)
        if not found:
            return
        self.flag = "--dim " + ",".join(f"{name}={size}" for name, size in found[0].items())
        # A plain run frees each value once it is read, so it can be larger than a judged one.
        share = _LARGER_IF_ONLY_RUN if self.only_runs else 1
        if solver.planner.setting.shapes is None:
            yield from (solver.planner.plain(x) for x in found[:3] if solver.affordable(x, share))


@define(eq=False)
class NotEmpty(Obligation):
    """A result with elements, of an op whose size only a run tells."""

    def look(self, var: Var, read: Read) -> Any:
        return bool(np.size(read(var))) or None
