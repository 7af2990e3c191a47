"""The search: whole-graph trials, then each region that differs, then what that has earned."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from attrs import evolve, field, frozen

from irtest.base.deadline import OutOfTime
from irtest.base.errors import CannotRun
from irtest.compare.budgets import Budget
from irtest.compare.inputs.distributions import NORMAL
from irtest.compare.inputs.filling import Validity
from irtest.compare.inputs.planner import TrialPlan
from irtest.compare.inputs.serving import Case, serving_trials
from irtest.compare.inputs.sizes import starts
from irtest.compare.obligations.base import Obligation, SizeCase
from irtest.compare.obligations.leads import of_unknown_lengths
from irtest.compare.obligations.listing import obligations_of
from irtest.compare.obligations.lossy import obligations_under_a_tolerance
from irtest.compare.problem import Problem
from irtest.compare.report import Coverage, Margin, OpenObligation
from irtest.compare.rounding.judge import Judge, SkimmingJudge
from irtest.compare.rounding.outcomes import Blocked, Differs, Invalid, Outcome
from irtest.compare.rounding.runs import Trial, Watch
from irtest.compare.search import doubts
from irtest.compare.search.exploration import Exploration, Tally, Tried, left_open
from irtest.compare.search.folded_weights import folded_ops
from irtest.compare.search.localise import localise
from irtest.compare.search.partition import Partition
from irtest.compare.search.survey import Survey
from irtest.compare.search.witness import Witness, as_written, confirm, refused_by_b
from irtest.ir import Binding, Call
from irtest.ir.walk import constants_in

# In units of work: what an op, an element and a number of a weight add to a jittered run.
_PER_OP, _PER_ELEMENT, _PER_WEIGHT = 40, 1e-3, 3e-3
_PER_ELEMENT_AS_WRITTEN, _PER_WEIGHT_READ = 6e-3, 1e-3
# Past a power of two, and with a remainder for every width of a vector.
_TILES = (263, 135, 71)


@frozen(eq=False)
class Conclusion:
    """A witness, a doubt, or neither: then the graphs are tested."""

    tally: Tally
    coverage: Coverage
    witness: Witness | None = None
    doubt: str | None = None
    open: list[OpenObligation] = field(factory=list)
    margins: list[Margin] = field(factory=list)
    only_folds: bool = False
    """Whether `b` just has constants folded into its weights, whose numbers were checked."""
    is_surveyed: bool = False
    """Whether regions that were tried at all their sizes stand in for whole-graph trials."""


class Search:
    def __init__(self, problem: Problem, judge: Judge) -> None:
        self.problem, self.judge, self.meter = problem, judge, judge.meter
        self.budgets, self.planner = problem.budgets, problem.planner()
        self.partition = Partition(problem, self.meter)
        self.whole = Exploration(self._attempt, self.planner, [], self.meter, self.budgets)
        self._skimming = SkimmingJudge(problem.pair, self.meter, problem.options.nonfinite)
        self.served: dict[Case, Outcome] = {}
        """What has come of a decoder's serving cases."""
        self._folded: list[Binding] = []
        self._survey: Survey | None = None
        """The one that has cleared every region, if any has."""
        self._witness: Witness | None = None
        self._review: Callable[[Trial, Outcome], Outcome] | None = None
        self._before = 0.0
        """The work spent before the latest whole-graph trial."""

    def run(self, review: Callable[[Trial, Outcome], Outcome] | None = None) -> Conclusion:
        """`review` may overrule the judge on a whole-graph trial."""
        self._review = review
        open_: list[OpenObligation] = []
        cut_short = None
        try:
            open_ = self._search()
        except CannotRun as error:
            self.whole.tally.blocked["b"] = Blocked(str(error), "b")
        except OutOfTime as error:
            cut_short, self._witness = error, self._witness or self.partition.witness
            open_ = doubts.about_suspects(self.partition.suspects)
        tally, witness, coverage = self.whole.tally, self._witness, self._coverage()
        if witness is not None:
            return Conclusion(
                tally, coverage, evolve(witness, number=witness.number or tally.valid)
            )
        doubt = doubts.about_time(cut_short, coverage) or doubts.about_trials(self.problem, tally)
        if doubt is None and open_:
            doubt = doubts.about_obligations(open_)
        margins, folds = self._margins(), bool(self._folded)
        is_surveyed = self._survey is not None and self._survey.is_exhaustive
        return Conclusion(tally, coverage, None, doubt, open_, margins, folds, is_surveyed)

    def first_witness(self) -> Witness | None:
        """For graphs that are known to differ on every input."""
        problem, whole = self.problem, self.whole
        given = ((sample, whole.attempt(sample)) for sample in problem.samples)
        self._finds(given if problem.samples else whole.drawn(Budget(1, 1)))
        return self._witness

    def _search(self) -> list[OpenObligation]:
        """The obligations that stay open, unless a witness is found."""
        problem, whole = self.problem, self.whole
        at_large = self._obligations_at_large() if problem.generates else []
        whole.obligations = [*at_large, *self._gates]
        if self._finds((sample, whole.attempt(sample)) for sample in problem.samples):
            return []
        if problem.generates:
            if self._finds(self._served()):
                return []
            self._survey = self._surveyed() if self._is_heavy else None
            if self._survey and self._survey.is_exhaustive:
                found = self._finds(whole.aimed(lambda: problem.bounds, at_large))
                return [] if found else left_open(at_large)
            if self._finds(whole.drawn(self._budget(), problem.options.trials, "trials")):
                return []
            if problem.black_box is not None and self._finds(self._past_tiles()):
                return []
            if self._finds(whole.aimed(lambda: problem.bounds, at_large)):
                return []
        if not whole.tally.valid or self._only_folds:
            self._folded = self._only_folds
            return left_open(at_large)
        if not problem.can_be_cut:
            return left_open(at_large) + doubts.about_allowance(problem.outputs, whole.tally)
        return left_open(at_large) + ([] if self._survey else self._by_regions())

    @cached_property
    def _is_heavy(self) -> bool:
        """Whether whole-graph trials cost so much that regions had better come first."""
        problem = self.problem
        is_free = problem.can_be_cut and not problem.samples and problem.options.trials is None
        if not is_free or problem.miter.hidden_failures or self._only_folds:
            return False
        if (sizes := self.planner.first_sizes) is None:
            return False
        in_a = (*problem.pair.prefix.bindings, *problem.pair.a.bindings)
        weights = sum(constant.data.size for constant in constants_in(in_a))
        work = self.planner.elements(sizes) * _PER_ELEMENT_AS_WRITTEN + weights * _PER_WEIGHT_READ
        return work > self.budgets.heavy_run

    def _surveyed(self) -> Survey | None:
        planner, partition = self.problem.planner(), self.partition
        assert planner.first_sizes is not None
        trial = planner.draw(TrialPlan([NORMAL], planner.first_sizes), Validity.DOMAINS)
        survey = Survey(self.problem, partition.scopes, trial)
        if not self.problem.space.admits(trial.sizes) or (outcome := survey.run()) is None:
            return None
        self.whole.tally.add(trial, outcome)
        partition.regions, partition.margins = survey.regions, survey.margins
        return survey

    def serving(self) -> Iterator[tuple[Case, Trial]]:
        return serving_trials(self.problem.signature, self.problem.planner(), self.budgets)

    def _served(self) -> Tried:
        for case, trial in self.serving():
            self.problem.options.report_progress(case.name, 0, 0)
            self.served[case] = self.whole.attempt(trial)
            yield trial, self.served[case]

    def _past_tiles(self) -> Tried:
        """Kernels work in tiles that no graph shows, so each size goes past the usual ones."""
        problem, tally = self.problem, self.whole.tally
        if problem.samples or problem.options.trials or not tally.kept:
            return
        for name in tally.kept[0].sizes:
            moved = (problem.space.with_size(dict(tally.kept[0].sizes), name, n) for n in _TILES)
            fitting = (
                x for x in moved if x and self.planner.elements(x) <= self.budgets.past_tiles
            )
            if (sizes := next(fitting, None)) and sizes[name] > tally.largest_sizes[name]:
                trial = self.planner.plain(sizes)
                yield trial, self.whole.attempt(trial)

    def _obligations_at_large(self) -> list[Obligation]:
        """Those that belong to no region."""
        problem = self.problem
        found: list[Obligation] = [
            SizeCase("b", f"it needs {c}, and no trial broke that", c, False, only_runs=True)
            for c in problem.extra_size_conditions
        ]
        found += of_unknown_lengths(problem.pair)
        if problem.options.lossy:
            found += obligations_under_a_tolerance(problem.pair)
        elif problem.black_box is not None and problem.options.runtime == "numpy":
            found += obligations_of(problem.pair)
        return found

    @cached_property
    def _gates(self) -> list[Obligation]:
        """Where the graphs are cheap, they are the widest scope of every region."""
        problem = self.problem
        is_scope = (
            problem.can_be_cut and problem.generates and self._is_cheap(problem.pair.bindings)
        )
        return obligations_of(problem.pair, known_to_differ=True) if is_scope else []

    @cached_property
    def _only_folds(self) -> list[Binding]:
        """The ops with folded constants, where they leave nothing for trials to find."""
        problem = self.problem
        at_risk = problem.extra_size_conditions or problem.miter.hidden_failures
        if not problem.can_be_cut or problem.options.nonfinite or at_risk:
            return []
        return folded_ops(problem.graph, problem.in_a, problem.in_b)

    def _is_cheap(self, bindings: Sequence[Binding], trial: Trial | None = None) -> bool:
        known = trial.sizes if trial else self.problem.setting.sizes
        sizes = known or next(starts(self.problem.space), None)
        share = len(bindings) / max(len(self.problem.pair.bindings), 1)
        elements = 0 if sizes is None else self.planner.elements(sizes) * share
        work = len(bindings) * _PER_OP + elements * _PER_ELEMENT
        return work + self.problem.pair.weight_count * _PER_WEIGHT <= self.budgets.cheap_run

    @cached_property
    def is_cheap(self) -> bool:
        """Whether the ops that differ can all be jittered at once, at plain sizes."""
        return self._is_cheap(self.problem.pair.differing)

    def _budget(self) -> Budget:
        if not self.problem.can_be_cut:
            return self.budgets.uncut_graph
        if self._only_folds:
            return self.budgets.after_folds
        return self.budgets.cheap_graph if self.is_cheap else self.budgets.costly_graph

    def _attempt(self, trial: Trial, watch: Watch) -> Outcome:
        problem = self.problem
        if not problem.space.admits(trial.sizes):
            broken = next(c for c in problem.space.conditions if not c.holds(trial.sizes))
            return Invalid(f"the sizes must satisfy {broken}")
        self._before = self.meter.spent
        if problem.refused_sizes(trial):
            self.meter.spent += self.planner.elements(trial.sizes) * _PER_ELEMENT_AS_WRITTEN
            if (refusal := refused_by_b(problem, trial)) is not None:
                return refusal
        skims = problem.can_be_cut and not self._is_cheap(problem.pair.differing, trial)
        judge = self._skimming if skims else self.judge
        outcome = judge(trial, watch)
        outcome = as_written(
            problem, trial, self._review(trial, outcome) if self._review else outcome
        )
        if skims and isinstance(outcome, Differs) and outcome.discrepancy.problem == "values":
            return self._after_gross_gap(trial, outcome)
        return outcome

    def _after_gross_gap(self, trial: Trial, gross: Differs) -> Outcome:
        """Jittering all of a costly graph is the last resort, so first find the region to blame."""
        problem, output = self.problem, gross.discrepancy.output
        problem.options.report_progress("locating a difference", 0, 0)
        trials = [trial, *([] if trial.ordinary else self.whole.tally.kept[:1])]
        ends = problem.in_a[output], problem.in_b[output]
        site = localise(problem.graph, *ends, None, trials, self.meter)
        if site.region is not None:
            self.partition.on_reached(site.region, self.partition.probe(trial, [site.region]))
        if (witness := self.partition.witness) is not None:
            self._witness = evolve(witness, site=site)
            return evolve(gross, discrepancy=witness.discrepancy)
        outcome = self.judge(trial)
        # No one repair worked, and looking for one again would take as long.
        if isinstance(outcome, Differs) and site.region is None and len(trials) == 1:
            found = outcome.discrepancy
            if found.output == output and (witness := confirm(problem, trial, found, self.judge)):
                self._witness = evolve(witness, site=site, cost=self.meter.spent - self._before)
        return outcome

    def _finds(self, tried: Iterable[tuple[Trial, Outcome]]) -> bool:
        """Whether one of these whole-graph trials is a witness."""
        for trial, outcome in tried:
            if isinstance(outcome, Differs) and self._witness is None:
                witness = confirm(self.problem, trial, outcome.discrepancy, self.judge)
                self._witness = witness and evolve(witness, cost=self.meter.spent - self._before)
            if self._witness is not None:
                return True
        return False

    def _by_regions(self) -> list[OpenObligation]:
        problem, whole, partition = self.problem, self.whole, self.partition
        kept = whole.tally.kept
        count = 2 if self.planner.elements(kept[0].sizes) <= self.budgets.two_probes else 1
        self._witness = partition.run(
            kept[:count], [trial for trial in kept[count:] if trial.given]
        )
        suspects = partition.suspects
        if self._witness is not None or not suspects:
            return []
        if self._gates_can_clear and not any(x.needs_a_witness(problem.graph) for x in suspects):
            if self._finds(whole.aimed(lambda: problem.bounds, self._gates)):
                return []
            if not left_open(self._gates):
                return []
        return doubts.about_suspects(suspects)

    @property
    def _gates_can_clear(self) -> bool:
        problem, tally = self.problem, self.whole.tally
        if not problem.generates:
            return tally.clearing == tally.valid
        enough = tally.valid >= self.budgets.cheap_graph.least
        return enough and not tally.is_loose and self._is_cheap(problem.pair.bindings)

    def _margins(self) -> list[Margin]:
        margins, whole = list(self.partition.margins), self.whole.tally.margin
        if whole is not None:
            margins.insert(0, Margin(self.problem.outputs[whole[0]], *whole[1:]))
        margins.sort(key=lambda margin: -margin.gap / (margin.allowed or 1))
        return list({margin.value: margin for margin in reversed(margins)}.values())[::-1]

    def _coverage(self) -> Coverage:
        pair, partition, whole = self.problem.miter.pair, self.partition, self.whole
        ops = {x.var for x in pair.b.bindings if isinstance(x.value, Call)}
        tested = set(ops) if self.problem.black_box else ops - {x.var for x in pair.a.bindings}
        regions = [*partition.regions, *(suspect.region for suspect in partition.suspects)]
        if self._folded:
            tested &= {binding.var for binding in self._folded}
        elif regions:
            inside = (x for region in regions for x in region.pair.b.bindings)
            tested &= {binding.var for binding in inside if isinstance(binding.value, Call)}
        made, valid, proved = whole.tally.made, whole.tally.valid, len(ops) - len(tested)
        return Coverage(made, valid, proved, len(tested), len(regions), partition.trials)
