"""Adds units by their harm until the measure holds, and then drops those that it can spare."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from irtest.base.errors import RunError
from irtest.compare.problem import Problem
from irtest.compare.rounding.runs import Trial
from irtest.lossy.judging import stands_in
from irtest.lossy.narrowing.simulation import Outputs, Runner
from irtest.lossy.narrowing.units import Units


class Search:
    def __init__(
        self,
        problem: Problem,
        units: Units,
        references: Mapping[Trial, Outputs],
        runner: Callable[[set[str]], Runner],
    ) -> None:
        self.problem, self.units, self.references, self.runner = problem, units, references, runner
        self._trials = list(references)
        self._answers: dict[frozenset[str], bool] = {}

    def passes(self, kept: set[str]) -> bool:
        if (key := frozenset(kept)) not in self._answers:
            run = self.runner(kept)
            failing = next((trial for trial in self._trials if not self._holds(run, trial)), None)
            # The trial that failed last is the likeliest to fail next.
            self._trials.sort(key=lambda trial: trial is not failing)
            self._answers[key] = failing is None
        return self._answers[key]

    def _holds(self, run: Runner, trial: Trial) -> bool:
        try:
            return stands_in(self.problem, trial, self.references[trial], run(trial))
        except RunError:
            return False

    def needed(self, forced: Collection[str], cures: Sequence[set[str]]) -> list[str]:
        """The units to keep beside those that are `forced`. `cures` come by harm, worst first."""
        ordered = (unit for cure in cures for unit in sorted(cure))
        spare = [x for x in dict.fromkeys((*ordered, *self.units.names)) if x not in forced]
        count = 0
        while count < len(spare) and not self.passes({*forced, *spare[:count]}):
            self.problem.options.report_progress("keeping more nodes", count, len(spare))
            count = max(2 * count, 2)
        chosen, before = spare[:count][::-1], None
        while chosen != before:
            before = chosen
            chosen = self._pruned(forced, chosen, [[unit] for unit in chosen])
            chosen = self._pruned(forced, chosen, self.units.connected(chosen))
        return chosen

    def _pruned(
        self, forced: Collection[str], chosen: list[str], groups: list[list[str]]
    ) -> list[str]:
        """Tries to drop many groups at once, and halves what cannot go."""
        pending, done = [groups], 0
        while pending and groups:
            self.problem.options.report_progress("pruning", done, len(groups))
            part = pending.pop()
            dropped = {unit for group in part for unit in group}
            rest = [unit for unit in chosen if unit not in dropped]
            if self.passes({*forced, *rest}):
                chosen = rest
            elif len(part) > 1:
                pending += [part[len(part) // 2 :], part[: len(part) // 2]]
                continue
            done += len(part)
        return chosen
