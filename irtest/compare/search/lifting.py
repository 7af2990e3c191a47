"""From a region that differs to a witness: real inputs that reach it, and a gap that gets out."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from attrs import evolve

from irtest.compare.inputs.planner import Planner
from irtest.compare.obligations.listing import obligations_of
from irtest.compare.problem import Problem
from irtest.compare.proof.graph import Graph, body_of
from irtest.compare.rounding.distances import Discrepancy
from irtest.compare.rounding.judge import MeasuredJudge
from irtest.compare.rounding.outcomes import Differs, Outcome
from irtest.compare.rounding.runs import Meter, PlainRun, Trial
from irtest.compare.search.exploration import Exploration, Tried
from irtest.compare.search.localise import site_within
from irtest.compare.search.regions import Region
from irtest.compare.search.witness import Witness, confirm
from irtest.compare.solvers.approach import approach
from irtest.ir import Var

# The difference is known to be real. All that is left to see is whether it gets out.
_RUNS_TO_OUTPUTS = 2
_MOST_CARRIED = 40


class Lifting:
    def __init__(self, problem: Problem, meter: Meter) -> None:
        self.problem, self.meter = problem, meter
        self.trials = 0

    def carry(self, region: Region, trial: Trial, found: Discrepancy) -> Witness | None:
        """Follow a difference that `trial` brings to `region` on to the outputs.

        The region alone is put into `a`, since a small fault would drown in the others' rounding.
        """
        problem, before = self.problem, self.meter.spent
        judges = [MeasuredJudge(problem.pair, self.meter, problem.options.nonfinite)]
        if isinstance(region.in_a, Var) and isinstance(region.in_b, Var):
            spliced = problem.graph.spliced(problem.in_a, region.in_a, region.in_b, region.pair)
            judges.insert(0, evolve(judges[0], pair=spliced, most_runs=_RUNS_TO_OUTPUTS))
        for judge in judges:
            if not isinstance(outcome := judge(trial), Differs):
                return None
            # Values that differ are rounded differently after the region, which is no fault of it.
            is_inaccurate = outcome.discrepancy.problem == "accuracy" != found.problem
            if is_inaccurate and judge is not judges[-1]:
                continue
            # If the real `b` does not show the gap, the two values were paired only by chance.
            if witness := confirm(problem, trial, outcome.discrepancy, judge):
                witness = evolve(witness, cost=self.meter.spent - before)
                return self._with_site(witness, region) if judge is not judges[-1] else witness
        return None

    def _with_site(self, witness: Witness, region: Region) -> Witness:
        """At the outputs, a small fault cannot be told from the rounding of other regions."""
        graph, params = self.problem.graph, region.pair.params
        before = graph.pair((), (), params).prefix
        arrays = PlainRun(self.meter).run(before, witness.trial.arrays, witness.trial.sizes)
        reached = evolve(witness.trial, arrays=arrays)
        return evolve(witness, site=site_within(region, reached, self.meter))

    def lift(
        self, scope: Region, differing: Trial, graph: Graph, most: int | None = None
    ) -> Witness | None:
        """Seek real inputs on which `scope` differs as it does on `differing`, in `most` trials."""
        problem, frontier = self.problem, scope.pair.a.params
        real = evolve(scope.pair, prefix=graph.pair((), (), frontier).prefix)
        region = evolve(scope, pair=evolve(real, prefix=body_of(frontier, (), frontier)))
        sizes = problem.setting.sizes or dict(differing.sizes)
        planner = Planner(real, evolve(problem.setting, sizes=sizes), problem.options)
        if problem.planner().elements(differing.sizes) > problem.budgets.largest_trial:
            return None
        inner = scope.in_a not in problem.in_a
        judge = MeasuredJudge(real, self.meter, problem.options.nonfinite, inner=inner)
        obligations = obligations_of(real, gating=False)
        exploration = Exploration(judge, planner, obligations, self.meter, problem.budgets)
        tried = islice(self._trials(exploration, scope, differing), most)
        has_budget = self.meter.allowing(problem.budgets.aiming)
        reaching = ((trial, x.discrepancy) for trial, x in tried if isinstance(x, Differs))
        for trial, found in islice(reaching, _MOST_CARRIED):
            if (witness := self.carry(region, trial, found)) or not has_budget():
                return witness
        return None

    def _trials(self, exploration: Exploration, scope: Region, differing: Trial) -> Tried:
        drawn = exploration.drawn(self.problem.budgets.lifting, stage="suspects")
        aimed = self._aimed(exploration, scope, differing)
        for trial, outcome in chain(_until_valid(drawn), aimed, drawn):
            self.trials += 1
            yield trial, outcome

    def _aimed(self, exploration: Exploration, scope: Region, differing: Trial) -> Tried:
        if not exploration.tally.kept:
            return
        nearer = approach(differing, scope.pair, exploration.solver())
        attempts = ((trial, exploration.attempt(trial)) for trial in nearer)
        # Where the scope begins at the inputs, the first of these is the differing trial itself.
        yield from islice(attempts, not set(scope.pair.params).isdisjoint(self.problem.params))
        graph = exploration.planner.pair.graph
        yield from exploration.aimed(lambda: self.problem.bounds_in(graph, {}))
        yield from attempts


def _until_valid(tried: Tried) -> Iterator[tuple[Trial, Outcome]]:
    for trial, outcome in tried:
        yield trial, outcome
        if outcome.valid:
            return
