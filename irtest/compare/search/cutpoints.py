"""The search on large graphs, where only the regions that differ are tested thoroughly.

Whole-graph trials catch what is gross. Each distinct region is then judged on what reaches it, and
on free inputs. Disagreement on those only makes a suspect, since they may be unreachable.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from attrs import define, evolve

from irtest.compare.explain.localise import localise, site_within
from irtest.compare.inputs import distributions
from irtest.compare.inputs.planner import TrialPlan
from irtest.compare.inputs.sizes import element_count
from irtest.compare.proof.graph import Graph, Pair
from irtest.compare.rounding.distances import Outcome
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.mismatches import Outputs
from irtest.compare.rounding.runs import Trial
from irtest.compare.search.folded_weights import folded_ops
from irtest.compare.search.free_inputs import FreeTrials
from irtest.compare.search.pairing import Pairing, Probe, roughly_equal
from irtest.compare.search.regions import Region
from irtest.compare.search.schedule import Schedule
from irtest.compare.search.trials import Budget, Search, Witness
from irtest.ir.expr import Atom, Var

_WHOLE = Budget(2_500_000, 9)
_HUNT = Budget(15_000_000, 8)
# A probe holds every value of a run at once, so past this many elements one has to do.
_HUGE_RUN = 100_000_000
_RUNS_TO_OUTPUTS = 2
_WIDENINGS = (1, 3, 8)
# A pair of values can be equal by chance, and then a later pair covers both. After this many
# failures in a row the first is taken to be real, and the sweep goes on past it.
_MAX_EXTENSIONS = 3


@define(eq=False)
class Suspect:
    region: Region
    trial: Trial | None
    """Where the region's two sides differ; `None` if it could not be tested."""
    harmless: bool = False
    """Whether a real input showed the difference, and the outputs did not."""
    alone: bool = False
    """Whether it is read outside the regions around it, so that none of them speaks for it."""


class CutPoints:
    def __init__(self, search: Search) -> None:
        self.search = search
        miter = search.miter
        frontier = miter.graph.cut(miter.a.outputs, miter.b.outputs)
        self.judge = self._judge(miter.graph.pair(miter.a.outputs, miter.b.outputs, frontier))
        self.witness: Witness | None = None
        self.suspects: list[Suspect] = []
        self.regions: list[Region] = []
        self._reached_trials = 0
        self._free = FreeTrials(search)
        self._folded: set[Region] = set()
        self._pending: list[Suspect] = []

    def _judge(self, pair: Pair) -> Judge:
        return Judge(pair, self.search.meter, self.search.options.nonfinite)

    def _region_judge(self, region: Region) -> Judge:
        judge = self._judge(region.pair)
        judge.inner = region.in_a not in self.search.miter.a.outputs
        return judge

    def run(self) -> Witness | None:
        search = self.search
        # Whole trials come first, since a gross gap is far cheaper to find there than as a suspect.
        if found := search.run(self.judge, _WHOLE, self.screen):
            return evolve(self.witness or found, number=found.number)
        if self.witness is None and search.valid:
            probes = self._probes_wanted(search.valid[0])
            schedule = self._sweep(search.valid[:probes])
            for trial in search.valid[probes:]:
                if self.witness is None:
                    self._revisit(trial, schedule)
        if self.witness is None and self.suspects and search.generates:
            self._find_reaching_input()
        return self.witness

    def _probes_wanted(self, trial: Trial) -> int:
        return 1 if element_count(self.search.miter.pair)(trial.sizes) > _HUGE_RUN else 2

    @property
    def trials(self) -> int:
        return self._reached_trials + self._free.made

    @property
    def unsettled(self) -> list[Suspect]:
        harmless = [suspect.region for suspect in self.suspects if suspect.harmless]
        return [
            suspect
            for suspect in self.suspects
            if not suspect.harmless
            and (suspect.alone or not any(r.contains(suspect.region) for r in harmless))
        ]

    def screen(self, trial: Trial) -> Outcome:
        """A whole-graph trial. Jittering all of a large graph is the last resort."""
        apart: list[int] = []

        def note_gross_gaps(a: Outputs, b: Outputs) -> bool:
            apart.extend(at for at, close in enumerate(map(roughly_equal, a, b)) if not close)
            return False

        outcome = self.judge.judge(trial, note_gross_gaps)
        if not apart:
            return outcome
        miter = self.search.miter
        in_a, in_b = miter.a.outputs[apart[0]], miter.b.outputs[apart[0]]
        trials = [trial, *([] if trial.ordinary else self.search.valid[:1])]
        site = localise(miter.graph, in_a, in_b, None, trials, self.search.meter)
        if (region := site.region) is not None:
            self._test_reached(region, self._region_judge(region), self._probe(trial, [region]))
        if self.witness is None:
            outcome = self.judge(trial)
            found = outcome.finding
            if region is None and found and found.output == apart[0] and len(trials) == 1:
                # No one repair worked, and looking for one again would take as long.
                witness = self.search.confirm(trial, found, self.judge)
                self.witness = witness and evolve(witness, site=site)
            return outcome
        self.witness = evolve(self.witness, site=site)
        return evolve(outcome, finding=self.witness.finding)

    def _sweep(self, trials: Sequence[Trial]) -> Schedule:
        """Find the cut points, testing the regions between them on the way."""
        search, miter = self.search, self.search.miter
        self.sweep = Pairing(miter.graph, miter.a.outputs, miter.b.outputs, trials, search.meter)
        for done in self.sweep.run(self._accept):
            search.options.report_progress("regions", done, len(self.sweep.in_b))
            if self.witness is not None:
                break
        for in_a, in_b in zip(miter.a.outputs, miter.b.outputs, strict=True):
            unpaired = self.witness is None and in_a != self.sweep.graph.resolve(in_b)
            if unpaired and not self._accept(in_a, in_b):
                # An output stays a suspect even if a later one, computed from it, agrees.
                self.suspects.append(evolve(self._pending.pop(), alone=True))
        self.suspects += self._pending
        self.sweep.probes.clear()
        every = [*self.regions, *(suspect.region for suspect in self.suspects)]
        return Schedule([region for region in every if region not in self._folded], search.meter)

    def _accept(self, in_a: Atom, in_b: Atom) -> bool:
        graph = self.sweep.graph
        region = Region.between(graph, in_a, in_b)
        inside = [suspect for suspect in self._pending if region.contains(suspect.region)]
        suspect = self._test(region, graph)
        if suspect is not None and len(inside) < _MAX_EXTENSIONS:
            self._pending.append(suspect)
            return False
        self._pending = [other for other in self._pending if other not in inside]
        self.suspects += [*inside, suspect] if suspect else []
        for earlier in inside if suspect else ():
            # Left apart, it would drag its other readers, and all after them, into one region.
            p, q = earlier.region.in_a, earlier.region.in_b
            if isinstance(p, Var) and isinstance(q, Var):
                self.sweep.merge(p, q)
                earlier.alone = True
        self.regions.append(region)
        return True

    def _test(self, region: Region, graph: Graph) -> Suspect | None:
        sides = [region.in_a], [region.in_b]
        if not self.search.options.nonfinite and folded_ops(Graph.of(region.pair), *sides):
            self._folded.add(region)
            return None
        judge = self._region_judge(region)
        given = not self.search.generates
        for probe in self.sweep.probes[: 1 if region.has_weights and not given else None]:
            if suspect := self._test_reached(region, judge, probe, crop=not probe.trial.given):
                return suspect
        if given:
            return None
        agrees, trial = self._free.test(region, judge, self.sweep.probes[0])
        # A wrong weight on a channel that is seldom active would pass for one ruled out.
        wrong_weight = region.has_weights and trial is not None and trial.ordinary
        for steps in () if agrees or wrong_weight else _WIDENINGS:
            wider = region.widened(graph, steps)
            if self._free.test(wider, self._region_judge(wider), self.sweep.probes[0])[0]:
                return None
        return None if agrees else Suspect(region, trial)

    def _test_reached(
        self, region: Region, judge: Judge, probe: Probe, crop: bool = False
    ) -> Suspect | None:
        """Judge a region on what reaches it, and follow any difference to the outputs."""
        trial = region.reached_by(probe)
        if trial is None:
            return None
        self._reached_trials += 1
        small = region.cropped(trial) if crop else trial
        thin = small if probe.trial.given else region.thinned(small, self.search.meter)
        if judge(thin).finding is None:
            return None
        if small is not trial and judge(trial).finding is None:
            return Suspect(region, small)
        outputs, in_a, in_b = self.search.miter.a.outputs, region.in_a, region.in_b
        if isinstance(in_a, Var) and isinstance(in_b, Var):
            whole = self._judge(self.search.miter.graph.spliced(outputs, in_a, in_b, region.pair))
            # The difference is known to be real. All that is left to see is whether it gets out.
            whole.max_runs = _RUNS_TO_OUTPUTS
        else:
            whole = self.judge
        outcome = whole(probe.trial)
        if outcome.finding is not None:
            self.witness = self.search.confirm(probe.trial, outcome.finding, whole)
        # At the outputs, a small fault cannot be told from the rounding of other regions.
        if self.witness is not None:
            self.witness = evolve(self.witness, site=site_within(region, trial, self.search.meter))
        return Suspect(region, trial, harmless=outcome.valid and outcome.finding is None)

    def _probe(self, trial: Trial, regions: Iterable[Region]) -> Probe:
        graph = self.search.miter.graph
        probe = Probe(graph, trial, self.search.meter)
        for binding in graph.cone(param for region in regions for param in region.pair.params):
            probe.compute(binding)
        return probe

    def _revisit(self, trial: Trial, schedule: Schedule) -> None:
        """Judge the regions on what another whole-graph trial brings them."""
        unexplained = False
        for region, probe in schedule.take(trial, self._probe):
            suspect = self._test_reached(region, self._region_judge(region), probe)
            if self.witness is not None:
                return
            unexplained |= suspect is not None and not suspect.harmless
        # Some cut point was one only by chance, so this trial has to be judged without them.
        if unexplained and (finding := self.judge(trial).finding) is not None:
            self.witness = self.search.confirm(trial, finding, self.judge)

    def _find_reaching_input(self) -> None:
        """Look for a real input that reaches a suspect where its two sides differ."""
        search = self.search
        judges = {suspect: self._region_judge(suspect.region) for suspect in self.suspects}

        def attempt(trial: Trial) -> Outcome:
            probe = self._probe(trial, (suspect.region for suspect in self.suspects))
            reached = False
            for suspect, judge in judges.items():
                reached |= suspect.region.reached_by(probe) is not None
                found = self.witness or self._test_reached(suspect.region, judge, probe)
                suspect.harmless |= isinstance(found, Suspect) and found.harmless
            return Outcome((1.0,) if reached else ())

        planner = search.planner
        for sizes in [s.trial.sizes for s in self.suspects if s.trial is not None][:4]:
            if self.witness is None and sizes != planner.base and not search.samples:
                attempt(planner.draw(TrialPlan([distributions.NORMAL], dict(sizes))))
        for _ in search.limited(planner.trials(attempt), planner, _HUNT, "suspects"):
            if self.witness is not None:
                return
