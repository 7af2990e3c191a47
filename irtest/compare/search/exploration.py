"""Tries one pair: drawn trials first, and then trials aimed at the obligations that are left."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from attrs import define, field

from irtest.analysis.value_bounds import ValueBounds
from irtest.compare.budgets import Budget, Budgets
from irtest.compare.inputs.planner import Attempt, Planner
from irtest.compare.obligations.base import Obligation, Read
from irtest.compare.report import OpenObligation
from irtest.compare.rounding.distances import Discrepancy
from irtest.compare.rounding.outcomes import Agrees, Blocked, Invalid, Outcome
from irtest.compare.rounding.runs import Meter, Trial, Watch, Watcher
from irtest.compare.solvers.solver import Solver
from irtest.ir import Var

Tried = Iterator[tuple[Trial, Outcome]]

_MOST_BLOCKED = 4
_KEPT = 4


def drawn_trials(
    planner: Planner,
    attempt: Attempt,
    meter: Meter,
    budget: Budget,
    count: int | None = None,
    ordinary_only: bool = False,
    stage: str = "",
) -> Tried:
    """The start of the planner's endless trials: `count` valid ones, or the budget's worth."""
    start, valid, blocked = meter.spent, 0, 0
    for made, (trial, outcome) in enumerate(planner.trials(attempt, ordinary_only), 1):
        yield trial, outcome
        valid += outcome.valid
        blocked += isinstance(outcome, Blocked)
        wanted = count or planner.planned or budget.least
        used = (meter.spent - start) / budget.work
        done = valid / wanted if count else max(valid / wanted, min(used, valid / budget.least))
        if stage:
            planner.options.report_progress(stage, int(100 * done), 100)
        overspent = not count and used >= 4 and made >= 3 * budget.least
        is_hopeless = made >= 3 * max(wanted, 16) or blocked >= _MOST_BLOCKED + valid
        if done >= 1 or overspent or is_hopeless:
            return


@define
class Tally:
    """What the trials of one pair have shown."""

    made: int = 0
    valid: int = 0
    kept: list[Trial] = field(factory=list)
    """The first few valid trials, and all that were given."""
    largest_sizes: dict[str, int] = field(factory=dict)
    finite: set[int] = field(factory=set)
    """The outputs of which `a` has given something finite."""
    refusal: Invalid | None = None
    blocked: dict[str, Blocked] = field(factory=dict)
    """The first for each side."""
    clearing: int = 0
    loose: int = 0
    """How many ordinary or given trials agreed only under an allowance that could hide a fault."""
    margin: tuple[int, float, float] | None = None
    standout: tuple[float, Discrepancy, Trial] | None = None
    """Where a black box that agreed was furthest from our own accuracy."""

    def add(self, trial: Trial, outcome: Outcome) -> None:
        self.made += 1
        if isinstance(outcome, Blocked):
            self.blocked.setdefault(outcome.side, outcome)
        elif isinstance(outcome, Invalid):
            self.refusal = self.refusal or outcome
        else:
            self.valid += 1
            self.kept += [trial] if trial.given or len(self.kept) < _KEPT else []
            self.finite.update(at for at, share in enumerate(outcome.finite) if share)
            for name, size in trial.sizes.items():
                self.largest_sizes[name] = max(self.largest_sizes.get(name, 0), size)
        if isinstance(outcome, Agrees) and trial.ordinary:
            self.clearing += outcome.clears
            self.loose += not outcome.clears
            margins = filter(None, (self.margin, outcome.margin))
            self.margin = max(margins, key=lambda margin: margin[1], default=None)
            if outcome.standout and (not self.standout or outcome.standout[0] > self.standout[0]):
                self.standout = (*outcome.standout, trial)

    @property
    def is_loose(self) -> bool:
        return self.loose > self.clearing


class Exploration:
    def __init__(
        self,
        judge: Callable[[Trial, Watch], Outcome],
        planner: Planner,
        obligations: Sequence[Obligation],
        meter: Meter,
        budgets: Budgets,
    ) -> None:
        self.judge, self.planner, self.obligations = judge, planner, list(obligations)
        self.meter, self.budgets = meter, budgets
        self.tally = Tally()

    def attempt(self, trial: Trial, aim: Obligation | None = None) -> Outcome:
        pending = [obligation for obligation in self.obligations if not obligation.settled]
        seen: dict[Obligation, list[Any]] = defaultdict(list)

        def look(obligation: Obligation, var: Var, read: Read) -> None:
            if (found := obligation.look(var, read)) is not None:
                seen[obligation].append(found)

        watch: dict[Var, list[Watcher]] = defaultdict(list)
        for obligation in pending:
            for var in obligation.watched:
                watch[var].append(partial(look, obligation, var))
        outcome = self.judge(trial, dict(watch))
        for obligation in pending:
            obligation.credit(trial, outcome, seen[obligation], obligation is aim)
        self.tally.add(trial, outcome)
        return outcome

    def drawn(self, budget: Budget, count: int | None = None, stage: str = "") -> Tried:
        lossy = self.planner.options.lossy
        tried = drawn_trials(self.planner, self.attempt, self.meter, budget, count, lossy, stage)
        return self._with_flipped_masks(tried)

    def _with_flipped_masks(self, tried: Tried) -> Tried:
        """Few trials are made at each large size, so one with full masks is made again without."""
        largest, lossy = dict(self.tally.largest_sizes), self.planner.options.lossy
        for trial, outcome in tried:
            yield trial, outcome
            grew = any(size > largest.get(name, size) for name, size in trial.sizes.items())
            if grew and not lossy and (flipped := self.planner.with_masks_flipped(trial)):
                yield flipped, self.attempt(flipped)
            largest = dict(self.tally.largest_sizes)

    def solver(self, may_stretch: bool = False) -> Solver:
        return Solver(self.planner, self.tally.kept[0], self.meter, self.budgets, may_stretch)

    def aimed(
        self,
        bounds: Callable[[], ValueBounds],
        obligations: Sequence[Obligation] | None = None,
        may_stretch: bool = False,
    ) -> Tried:
        """Rule out what can be, and try for the rest. `bounds` is called only if any is left."""
        chosen = self.obligations if obligations is None else obligations
        if not self.tally.kept or all(obligation.settled for obligation in chosen):
            return
        yield from self._with_flipped_masks(
            self._aimed_at(chosen, self.solver(may_stretch), bounds())
        )

    def _aimed_at(self, chosen: Sequence[Obligation], solver: Solver, known: ValueBounds) -> Tried:
        has_budget = self.meter.allowing(self.budgets.aiming)
        for obligation in sorted(chosen, key=lambda obligation: not obligation.required):
            obligation.settled = obligation.settled or obligation.is_ruled_out(known, solver)
            trials = iter(() if obligation.settled else obligation.trials(solver))
            while not obligation.settled and has_budget() and (trial := next(trials, None)):
                yield trial, self.attempt(trial, obligation)


def left_open(obligations: Sequence[Obligation]) -> list[OpenObligation]:
    return list(dict.fromkeys(x.as_open() for x in obligations if x.required and not x.settled))
