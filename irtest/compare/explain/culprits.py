"""From a witness to its culprit, whatever kind of difference it shows."""

from __future__ import annotations

from irtest.base.errors import LimitExceeded, RunError
from irtest.compare.explain.localise import localise
from irtest.compare.explain.source_names import name_culprit
from irtest.compare.proof.miter import Miter, barely_rewritten
from irtest.compare.report import Culprit
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.runs import Trial
from irtest.compare.search.pairing import Probe
from irtest.compare.search.trials import Budget, Search, Witness
from irtest.ir.expr import Var
from irtest.ir.text.printer import print_bindings


def locate(search: Search, witness: Witness, output: int | None = None) -> Culprit | None:
    """The culprit of the witness's own finding, or of `output` as a whole."""
    if witness.site is not None:
        return name_culprit(witness.site, search.miter)
    # In a large graph, two spellings of the shape arithmetic would bury the culprit in names.
    miter = search.miter if search.is_large else barely_rewritten(search.miter)
    finding, where = witness.finding, None
    if output is None and finding.problem == "fails":
        output = _failing_output(search, miter, witness.trial)
        if output is None:
            return _failing_op(search, witness.trial)
    elif output is None:
        output, where = finding.output, finding.where if len(finding.where) else None
    trials = [witness.trial, *_other_trials(search, witness.trial)]
    in_a, in_b = miter.a.outputs[output], miter.b.outputs[output]
    return name_culprit(localise(miter.graph, in_a, in_b, where, trials, search.meter), miter)


def locate_mismatch(search: Search, output: int) -> Culprit | None:
    """The culprit of an output whose type differs, if an input can be found that shows it."""
    try:
        witness = search.run(Judge(search.miter.pair, search.meter), Budget(1, 1))
    except LimitExceeded:
        return None
    return None if witness is None else locate(search, witness, output)


def _other_trials(search: Search, witness: Trial) -> list[Trial]:
    """On one input many values are equal by chance, and these tell them apart."""
    if search.is_large:
        others = [trial for trial in search.valid if trial.ordinary]
        return [] if witness.ordinary else others[:1]
    judge = Judge(search.miter.pair, search.meter)
    outcomes = (
        (t, judge.judge(t, lambda a, b: False))
        for t in search.planner.fresh_pair(dict(witness.sizes))
    )
    return [trial for trial, outcome in outcomes if min(outcome.finite, default=0) == 1]


def _failing_output(search: Search, miter: Miter, trial: Trial) -> int | None:
    probe = Probe(miter.graph, trial, search.meter)
    for binding in miter.pair.b.bindings:
        probe.compute(binding)
    return next((at for at, atom in enumerate(miter.b.outputs) if probe.value(atom) is None), None)


def _failing_op(search: Search, trial: Trial) -> Culprit | None:
    """The op of `b` that fails, when no output is computed from its values."""
    try:
        search.run_b(trial.arrays)
    except RunError as error:
        if isinstance(error.at, Var):
            failing = [x for x in search.miter.b.function.bindings if x.var is error.at]
            names = list(error.at.sources or [error.at.name])
            return Culprit([], names, [], print_bindings(failing))
    return None
