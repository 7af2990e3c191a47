"""Pairs the values of both sides, and settles each region that differs between the pairs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from attrs import frozen

from irtest.compare.problem import Problem
from irtest.compare.proof.graph import Graph
from irtest.compare.report import Margin
from irtest.compare.rounding.outcomes import Differs
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.exploration import Tally
from irtest.compare.search.lifting import Lifting
from irtest.compare.search.pairing import Pairing
from irtest.compare.search.probes import Probe
from irtest.compare.search.regions import Region
from irtest.compare.search.scopes import Explored, Scopes, can_hide
from irtest.compare.search.witness import CLEAR_GAP, Witness
from irtest.ir import Atom, Var

PARTNERS_TRIED = 2
_QUICK_LIFT = 2
_MOST_WITNESSES = 3


@frozen(eq=False)
class Suspect:
    """A region that no scope has cleared."""

    region: Region
    scope: Region
    """The scope that `found` is about."""
    found: Explored

    def needs_a_witness(self, graph: Graph) -> bool:
        """Whether trials of the whole graph that agree would say nothing of it."""
        before = graph.cone(self.region.pair.params)
        return bool(self.found.open) or can_hide(before, self.region, self.found)


class Partition:
    def __init__(self, problem: Problem, meter: Meter) -> None:
        self.problem, self.meter = problem, meter
        self.scopes, self.lifting = Scopes(problem, meter), Lifting(problem, meter)
        self.regions: list[Region] = []
        """Those that were cleared."""
        self.suspects: list[Suspect] = []
        self.margins: list[Margin] = []
        self._witnesses: list[Witness] = []
        self._pending: list[Suspect] = []
        """Suspects that may be paired by chance, and that a later pair of values may clear."""
        self._folded: set[Region] = set()

    @property
    def trials(self) -> int:
        return self.scopes.trials + self.lifting.trials

    @property
    def witness(self) -> Witness | None:
        """The one that matters most at the outputs."""
        return max(self._witnesses, key=lambda witness: witness.weight, default=None)

    @property
    def _is_done(self) -> bool:
        is_clear = any(witness.weight >= CLEAR_GAP for witness in self._witnesses)
        return is_clear or len(self._witnesses) >= _MOST_WITNESSES

    def run(self, probes: Sequence[Trial], others: Iterable[Trial]) -> Witness | None:
        """`probes` pair the values. The regions are also judged on what `others` bring them."""
        problem = self.problem
        self.pairing = Pairing(problem.graph, problem.in_a, problem.in_b, probes, self.meter)
        graph = self.pairing.graph
        for done in self.pairing.run(self._choose):
            problem.options.report_progress("regions", done, len(self.pairing.in_b))
            if self._is_done:
                return self.witness
        for in_a, in_b in zip(problem.in_a, problem.in_b, strict=True):
            if in_a != graph.resolve(in_b) and not self._is_done:
                self._close(Region.between(graph, in_a, in_b, self.pairing.agreeing), last=True)
        self.suspects += self._pending
        self.pairing.probes.clear()
        for trial in others:
            if not self._witnesses:
                self._revisit(trial)
        return self.witness or self._lift_suspects(graph)

    def _revisit(self, trial: Trial) -> None:
        regions = [region for region in self.regions if region not in self._folded]
        regions += [suspect.region for suspect in self.suspects]
        probe = self.probe(trial, regions)
        for region in regions:
            if not self._witnesses:
                self.on_reached(region, probe)

    def _choose(self, partners: list[Var], var: Var) -> Var | None:
        graph, shared = self.pairing.graph, self.pairing.agreeing
        regions = [Region.between(graph, x, var, shared) for x in partners[:PARTNERS_TRIED]]
        closed = self._close(*regions)
        return None if closed is None else partners[regions.index(closed)]

    def _close(self, *regions: Region, last: bool = False) -> Region | None:
        """The one of `regions` whose results count as one value from here on, if any does."""
        suspects, found = [], len(self._witnesses)
        for region in regions:
            if (suspect := self._settle(region)) is None:
                self._pending = [x for x in self._pending if not region.contains(x.region)]
                self.regions.append(region)
                return region
            suspects.append(suspect)
            if len(self._witnesses) > found:
                return region
        suspect = suspects[0]
        inside = [x for x in self._pending if suspect.region.contains(x.region)]
        self._pending.append(suspect)
        if not last and len(inside) < self.problem.budgets.extensions:
            return None
        # Left apart, they would drag their other readers, and all after those, into one region.
        for earlier in () if last else inside:
            p, q = earlier.region.in_a, earlier.region.in_b
            if isinstance(p, Var) and isinstance(q, Var):
                self.pairing.merge(p, q)
        self._pending = [x for x in self._pending if x not in inside and x is not suspect]
        self.suspects += [*inside, suspect]
        return suspect.region

    def _settle(self, region: Region) -> Suspect | None:
        problem, probes, graph = self.problem, self.pairing.probes, self.pairing.graph
        if self.scopes.is_folded(region):
            self._folded.add(region)
            return None
        tally = Tally()
        for probe in probes[: 1 if region.has_weights and problem.generates else None]:
            before = len(self._witnesses)
            found = self.on_reached(region, probe, tally)
            # Of given inputs we ask only what they show at the outputs.
            if found and (problem.generates or len(self._witnesses) > before):
                return Suspect(region, region, found)
        if not problem.generates:
            self.margins += margin_of(region, tally)
            return Suspect(region, region, Explored(tally)) if tally.is_loose else None
        suspect = None
        for scope, found in self.scopes.of(region, graph, probes[0]):
            if found.is_cleared:
                self.margins += margin_of(region, tally, found.tally)
                return None
            if found.trial is not None and self._is_near_the_inputs(scope, found.trial, suspect):
                self._keep(self.lifting.lift(scope, found.trial, graph, _QUICK_LIFT))
                if self._witnesses:
                    return Suspect(region, scope, found)
            # Within bounds, a differing trial is nearer to one that real inputs can bring.
            is_nearer = (
                suspect and scope is suspect.scope and (found.trial or not suspect.found.trial)
            )
            if suspect is None or is_nearer:
                suspect = Suspect(region, scope, found)
        return suspect

    def _is_near_the_inputs(self, scope: Region, trial: Trial, earlier: Suspect | None) -> bool:
        """Whether a real input is at hand: the trial's own arrays, or any at its sizes."""
        is_real = set(scope.pair.params).issubset(self.problem.params)
        return is_real or (not earlier and trial.sizes != self.pairing.probes[0].trial.sizes)

    def on_reached(
        self, region: Region, probe: Probe, tally: Tally | None = None
    ) -> Explored | None:
        """Judge a region on what reaches it, and follow any difference to the outputs."""
        if (judged := self.scopes.on_reached(region, probe)) is None:
            return None
        (small, outcome), tally = judged, tally or Tally()
        tally.add(small, outcome)
        if not isinstance(outcome, Differs):
            return None
        self._keep(self.lifting.carry(region, probe.trial, outcome.discrepancy))
        return Explored(tally, small, outcome.discrepancy)

    def probe(self, trial: Trial, regions: Iterable[Region]) -> Probe:
        graph, cuts = self.problem.graph, (x for region in regions for x in region.pair.params)
        return Probe(graph, trial, self.meter, graph.cone(cuts))

    def _keep(self, witness: Witness | None) -> None:
        self._witnesses += [witness] if witness else []

    def _lift_suspects(self, graph: Graph) -> Witness | None:
        """A suspect that holds another is mostly that one again, so the innermost go first."""

        def depth(suspect: Suspect) -> int:
            return sum(suspect.region.contains(other.region) for other in self.suspects)

        differing = [suspect for suspect in self.suspects if suspect.found.trial is not None]
        for suspect in sorted(differing, key=depth)[: self.problem.budgets.lifted]:
            assert suspect.found.trial is not None
            if witness := self.lifting.lift(suspect.scope, suspect.found.trial, graph):
                return witness
        return None


def margin_of(region: Region, *tallies: Tally) -> list[Margin]:
    """That of the first tally that has one, if any has."""
    return [Margin(name_of_value(region.in_b), *x.margin[1:]) for x in tallies if x.margin][:1]


def name_of_value(atom: Atom) -> str:
    return (atom.sources or (atom.name,))[0] if isinstance(atom, Var) else "a constant"
