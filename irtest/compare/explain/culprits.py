"""From a witness to its culprit, whatever kind of difference it shows."""

from __future__ import annotations

from attrs import evolve

from irtest.base.errors import CannotRun, RunError
from irtest.compare.explain.refining import differing_tables, refined
from irtest.compare.explain.source_names import name_culprit
from irtest.compare.problem import Problem
from irtest.compare.proof.miter import Miter, barely_rewritten
from irtest.compare.report import Culprit
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.engine import Search
from irtest.compare.search.localise import Site, localise
from irtest.compare.search.probes import Probe
from irtest.compare.search.witness import Witness
from irtest.ir import Var
from irtest.ir.text.printer import print_bindings


def locate(search: Search, witness: Witness, output: int | None = None) -> Culprit | None:
    """The culprit of the witness's own finding, or of `output` as a whole."""
    problem, found, where = search.problem, witness.discrepancy, None
    if witness.site is not None:
        return _named(witness.site, problem.miter, witness.trial, search.meter)
    if found.problem == "fails" and not search.is_cheap and problem.refused_sizes(witness.trial):
        return _failing_op(problem, witness.trial)
    # In a large graph, two spellings of the shape arithmetic would bury the culprit in names.
    miter = barely_rewritten(problem.miter) if search.is_cheap else problem.miter
    if output is None and found.problem == "fails":
        output = _failing_output(miter, witness.trial, search.meter)
        if output is None:
            return _failing_op(problem, witness.trial)
    elif output is None:
        output, where = problem.compared[found.output], found.where if len(found.where) else None
    trials = [witness.trial, *_other_trials(search, witness.trial)]
    ends = miter.a.outputs[output], miter.b.outputs[output]
    site = localise(miter.graph, *ends, where, trials, search.meter)
    return _named(site, miter, witness.trial, search.meter)


def locate_mismatch(problem: Problem, output: int) -> Culprit | None:
    """The culprit of an output whose type differs, if an input can be found that shows it."""
    search = Search(problem, Judge(problem.pair, Meter()))
    try:
        witness = search.first_witness()
    except CannotRun:
        return None
    return None if witness is None else locate(search, witness, output)


def _named(site: Site, miter: Miter, trial: Trial, meter: Meter) -> Culprit:
    site = refined(site, miter.graph, trial, meter)
    return evolve(name_culprit(site, miter), tables=differing_tables(site))


def _other_trials(search: Search, witness: Trial) -> list[Trial]:
    """On one input many values are equal by chance, and these tell them apart."""
    if not search.is_cheap:
        return [] if witness.ordinary else [t for t in search.whole.tally.kept if t.ordinary][:1]
    judge = Judge(search.problem.miter.pair, search.meter)
    fresh = search.planner.fresh_pair(dict(witness.sizes))
    return [trial for trial in fresh if min(judge(trial).finite, default=0) == 1]


def _failing_output(miter: Miter, trial: Trial, meter: Meter) -> int | None:
    probe = Probe(miter.graph, trial, meter, miter.pair.b.bindings)
    return next((at for at, atom in enumerate(miter.b.outputs) if probe.value(atom) is None), None)


def _failing_op(problem: Problem, trial: Trial) -> Culprit | None:
    """The op of `b` that fails, when no output is computed from its values."""
    try:
        problem.run_b(trial.arrays)
    except RunError as error:
        if isinstance(error.at, Var):
            failing = [x for x in problem.miter.b.function.bindings if x.var is error.at]
            names = list(error.at.sources or [error.at.name])
            return Culprit([], names, [], print_bindings(failing))
    return None
