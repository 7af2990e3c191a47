"""The `tested` tier: searches for a witness and reports what came of it."""

from __future__ import annotations

from typing import Any

from attrs import evolve

from irtest.base.errors import LimitExceeded
from irtest.compare.black_box import BlackBoxJudge
from irtest.compare.explain import drift
from irtest.compare.explain.assumptions import assumptions, negative_indices
from irtest.compare.explain.culprits import locate
from irtest.compare.explain.localise import site_of
from irtest.compare.explain.precision_loss import lost_only_precision, narrower_dtype
from irtest.compare.explain.shrink import Shrinker
from irtest.compare.explain.source_names import name_culprit
from irtest.compare.report import Coverage, Lossy, Report
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.tolerance import ToleranceJudge
from irtest.compare.search import branches, conclude
from irtest.compare.search.cutpoints import CutPoints
from irtest.compare.search.folded_weights import folded_ops
from irtest.compare.search.thresholds import at_thresholds
from irtest.compare.search.trials import Budget, Runner, Search, Witness
from irtest.ir.expr import Binding, Call

_SMALL_GRAPH = Budget(1_500_000, 24)
_ONE_SIDED = Budget(4_000_000, 5)
_AFTER_FOLDS = Budget(6_000, 2)


class Testing:
    """`draft` is the report so far. `black_box` runs `b` where we cannot see into it."""

    def __init__(self, search: Search, draft: Report, black_box: Runner | None) -> None:
        self.search, self.draft, self.black_box = search, draft, black_box
        self.miter, self.options = search.miter, search.options
        self.notes = list(draft.notes)
        self.cut_points: CutPoints | None = None
        self.folded: list[Binding] = []
        pair, meter = self.miter.pair, search.meter
        self.judge = Judge(pair, meter, self.options.nonfinite)
        if self.options.lossy:
            self.judge = ToleranceJudge(pair, meter, self.options, search.outputs, black_box)
        elif black_box is not None:
            self.judge = BlackBoxJudge(pair, meter, self.options.nonfinite, black_box)

    def report(self) -> Report:
        try:
            witness = self._search()
        except LimitExceeded as error:
            witness = None
            self.search.blocked = self.search.unfinished = str(error)
        if isinstance(self.judge, ToleranceJudge):
            return self._lossy_report(self.judge, witness)
        return self._no_difference() if witness is None else self._difference(witness)

    def _search(self) -> Witness | None:
        search = self.search
        if type(self.judge) is not Judge:
            return search.run(self.judge, _ONE_SIDED)
        if search.is_large:
            self.cut_points = CutPoints(search)
            self.judge = self.cut_points.judge
        if folded := self._folded_ops():
            screen = self.cut_points.screen if self.cut_points else None
            witness = search.run(self.judge, _AFTER_FOLDS, screen)
            if witness is not None or conclude.why_inconclusive(search) is None:
                self.folded = folded
                return witness
        witness = self.cut_points.run() if self.cut_points else search.run(self.judge, _SMALL_GRAPH)
        if witness is None and self._may_aim:
            missed = conclude.untaken(self.search, self.judge.taken)
            aimed = (
                t
                for _, x, body in missed
                if body not in self.judge.taken
                for t in branches.towards(search, x)
            )
            witness = search.attempt_all(self.judge, aimed)
        if witness is None and self._may_aim:
            witness = search.attempt_all(self.judge, at_thresholds(search))
        return witness

    def _folded_ops(self) -> list[Binding]:
        """The ops with folded constants, where they leave nothing for trials to find."""
        miter = self.miter
        if self.options.nonfinite or self.search.extra_size_conditions or miter.hidden_failures:
            return []
        return folded_ops(miter.graph, miter.a.outputs, miter.b.outputs)

    @property
    def _may_aim(self) -> bool:
        """Aimed trials start from a valid one, and come on top of no count that the user chose."""
        return bool(self.search.valid) and self.search.generates and self.options.trials is None

    def _finish(self, **fields: Any) -> Report:
        search = self.search
        assumed = []
        if search.generates and search.valid:
            assumed = assumptions(search.planner, dict(search.valid[0].sizes))
        if fields["verdict"] != "different" and search.generates and search.largest_sizes:
            sizes = ", ".join(f"{name}={size}" for name, size in search.largest_sizes.items())
            assumed.append(f"sizes up to {sizes} stand for all")
        return evolve(
            self.draft, notes=self.notes, assumed=assumed, coverage=self._coverage(), **fields
        )

    def _coverage(self) -> Coverage:
        search, cut_points = self.search, self.cut_points
        a_values = {binding.var for binding in self.miter.pair.a.bindings}
        ops = [x.var for x in self.miter.pair.b.bindings if isinstance(x.value, Call)]
        tested = set(ops) if self.black_box else set(ops) - a_values
        if self.folded:
            tested &= {binding.var for binding in self.folded}
        elif cut_points is not None and cut_points.regions:
            regions = [*cut_points.regions, *(suspect.region for suspect in cut_points.suspects)]
            tested &= {
                x.var for r in regions for x in r.pair.b.bindings if isinstance(x.value, Call)
            }
        return Coverage(
            search.made,
            search.valid_count,
            len(ops) - len(tested),
            len(tested),
            len(cut_points.regions) if cut_points else 0,
            cut_points.trials if cut_points else 0,
        )

    def _no_difference(self, **fields: Any) -> Report:
        doubt = conclude.why_inconclusive(self.search) or self._unexercised()
        if doubt is not None:
            return self._finish(verdict="inconclusive", evidence=None, reason=doubt, **fields)
        if self.search.blocked:
            self.notes.append(f"some trials could not be run: {self.search.blocked}")
        if self.folded:
            self.notes.append(
                "b only has constants folded into its weights, and each number was checked"
            )
        inputs = "input" if self.search.generates else "given input"
        passed = (
            "within the tolerance on every trial"
            if self.options.lossy
            else f"no {inputs} told them apart"
        )
        return self._finish(
            verdict="equivalent", evidence="tested", reason=f"tested, {passed}", **fields
        )

    def _unexercised(self) -> str | None:
        missed = [] if self.black_box else conclude.untaken(self.search, self.judge.taken)
        if missed:
            listed = "; ".join(conclude.describe_untaken(*item) for item in missed[:4])
            return f"no trial reached {listed}; give an input that does with --inputs"
        for suspect in self.cut_points.unsettled if self.cut_points else ():
            site = site_of(suspect.region)
            names = ", ".join(name_culprit(site, self.miter).b[-4:])
            state = (
                "could not be tested"
                if suspect.trial is None
                else f"differ on {suspect.trial.kind}"
            )
            return (
                f"the ops at {names} {state}, which no trial brought them; try --inputs or --range"
            )
        return None

    def _difference(self, witness: Witness) -> Report:
        search = self.search
        shrinker = Shrinker(search, witness, self.black_box is not None)
        if not witness.trial.given:
            shrinker.prefer_running()
            shrinker.prefer_ordinary()
        culprit = None if self.black_box else locate(search, shrinker.witness)
        narrow = None
        if self.black_box is None and (shrinker.witness.trial.ordinary or witness.trial.given):
            narrow = lost_only_precision(self.miter.pair, shrinker.witness.trial, search.meter)
        if not witness.trial.given:
            shrinker.shrink()
        if narrow is not None:
            self.notes.append(
                f"on ordinary inputs only precision is lost, as much as {narrow} rounds away; "
                "if that is intended, pass --min-cosine or --rtol"
            )
        elif dtype := narrower_dtype(self.miter.pair):
            self.notes.append(
                f"b uses {dtype}, which a does not; to allow a loss of precision, "
                "pass --min-cosine or --rtol"
            )
        return self._witnessed(shrinker.witness, culprit=culprit, precision_only=narrow is not None)

    def _witnessed(self, witness: Witness, **fields: Any) -> Report:
        search, trial = self.search, witness.trial
        if trial.given:
            reason = "found on the given input" + f" {search.samples.index(trial) + 1}" * (
                len(search.samples) > 1
            )
        elif trial.ordinary:
            reason = f"found on ordinary input, trial {witness.number}"
        else:
            reason = f"found only on extreme input ({trial.kind}), trial {witness.number}"
        arrays = {
            param.name: array for param, array in zip(search.params, trial.arrays, strict=True)
        }
        if not trial.given:
            self.notes += negative_indices(search.planner, trial)
        report = self._finish(
            verdict="different",
            evidence="witness",
            reason=reason,
            witness=arrays,
            gaps=[witness.gap],
            **fields,
        )
        sizes = ", ".join(f"{name}={size}" for name, size in trial.sizes.items())
        return evolve(
            report,
            assumed=[*report.assumed, sizes] if sizes and not trial.given else report.assumed,
        )

    def _lossy_report(self, judge: ToleranceJudge, witness: Witness | None) -> Report:
        search = self.search
        confirmed = (search.confirm(trial, finding, judge) for trial, finding in judge.failures)
        broken, witness = witness, witness or next(filter(None, confirmed), None)
        found = []
        if self.black_box is None and judge.worst_trial is not None:
            found = drift.layers(self.miter, judge.worst_trial, search.meter)
        jump = drift.largest_jump(found)
        lossy = Lossy(
            list(judge.drifts.values()),
            [layer.drift for layer in found],
            jump.drift.name if jump else None,
            {} if broken else judge.passing(),
        )
        if witness is None:
            return self._no_difference(lossy=lossy)
        return self._witnessed(
            witness, lossy=lossy, culprit=None if self.black_box else locate(search, witness)
        )
