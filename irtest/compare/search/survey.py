"""Clears a heavy pair in one run: `a` runs once, and each region is judged as `b` comes to it.

Regions that agree on all inputs and sizes of their own leave nothing for whole-graph trials to
find. A survey never accuses. Where it cannot clear a region it gives up, for the full search.
"""

from __future__ import annotations

from attrs import evolve

from irtest.compare.problem import Problem
from irtest.compare.report import Margin
from irtest.compare.rounding.distances import finite_share
from irtest.compare.rounding.outcomes import Agrees, Differs
from irtest.compare.rounding.runs import Trial
from irtest.compare.search.exploration import Tally
from irtest.compare.search.pairing import Pairing
from irtest.compare.search.partition import PARTNERS_TRIED, margin_of
from irtest.compare.search.probes import SlidingProbe
from irtest.compare.search.regions import Region
from irtest.compare.search.scopes import Scopes
from irtest.ir import Var


class Survey:
    def __init__(self, problem: Problem, scopes: Scopes, trial: Trial) -> None:
        self.problem, self.scopes = problem, scopes
        self.regions: list[Region] = []
        self.margins: list[Margin] = []
        self.is_exhaustive = True
        """If not, whole-graph trials are still owed."""
        graph, meter = problem.graph, scopes.meter
        self._probe = SlidingProbe(graph, trial, meter, problem.in_a, problem.budgets.probe_bytes)
        self._pairing = Pairing(graph, problem.in_a, problem.in_b, [self._probe], meter)
        self._misses = 0
        """How many pairs of values in a row were not cleared. One may be equal by chance."""

    def run(self) -> Agrees | None:
        """The outcome of its trial, if every region is cleared."""
        problem, pairing = self.problem, self._pairing
        for done in pairing.run(self._choose):
            problem.options.report_progress("running, and judging regions", done, len(pairing.in_b))
            if self._misses > problem.budgets.extensions:
                return None
        if list(problem.in_a) != list(map(pairing.graph.resolve, problem.in_b)):
            return None
        self._probe.reach(x for x in problem.in_a if isinstance(x, Var))
        outputs = list(map(self._probe.value, problem.in_a))
        self._probe.values.clear()
        if any(output is None for output in outputs):
            return None
        finite = tuple(finite_share(output, problem.options.nonfinite) for output in outputs)
        return evolve(Agrees(clears=False), finite=finite) if all(finite) else None

    def _choose(self, partners: list[Var], var: Var) -> Var | None:
        for partner in partners[:PARTNERS_TRIED]:
            region = Region.between(self._pairing.graph, partner, var, self._pairing.agreeing)
            if self.scopes.is_folded(region) or self._clears(region):
                self.regions.append(region)
                self._misses = 0
                return partner
        self._misses += 1
        return None

    def _clears(self, region: Region) -> bool:
        reached = self.scopes.on_reached(region, self._probe)
        if reached is None or isinstance(reached[1], Differs):
            return False
        (tally := Tally()).add(*reached)
        tried = self.scopes.of(region, self._pairing.graph, self._probe, alone=True)
        found = next((found for _, found in tried if found.is_cleared), None)
        if found is None:
            return False
        self.is_exhaustive &= found.is_exhaustive
        self.margins += margin_of(region, tally, found.tally)
        return True
