"""Runs the search, and puts what came of it into a report."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from attrs import evolve

from irtest.base import deadline
from irtest.base.deadline import OutOfTime
from irtest.compare.execution.inspection import Inspector
from irtest.compare.explain import drift
from irtest.compare.explain.assumptions import assumptions, dim_flag, negative_indices
from irtest.compare.explain.culprits import locate
from irtest.compare.explain.inside import Inquiry, with_answer
from irtest.compare.explain.overflow import with_overflow
from irtest.compare.explain.precision_loss import lost_only_precision, narrower_dtype
from irtest.compare.explain.serving import gap_in_logits, serving_cases
from irtest.compare.explain.shrink import Shrinker
from irtest.compare.problem import Problem
from irtest.compare.report import Lossy, Report
from irtest.compare.rounding.judge import Judge, MeasuredJudge
from irtest.compare.rounding.runs import Meter
from irtest.compare.rounding.tolerance import Measures, ToleranceJudge
from irtest.compare.search.engine import Conclusion, Search
from irtest.compare.search.witness import Witness, confirm

_MOST_MARGINS = 8


def tested_report(problem: Problem, draft: Report, inspect: Inspector | None = None) -> Report:
    """`draft` is the report so far. `inspect` looks into the black box."""
    options, meter = problem.options, Meter()
    basis: Any = (problem.pair, meter, options.nonfinite)
    run_b = problem.run_b if problem.black_box else None
    measures = Measures(options, problem.signature.decoder is not None)
    judge: Judge = MeasuredJudge(*basis, run_b=run_b)
    if options.lossy:
        judge = ToleranceJudge(*basis, run_b=run_b, measures=measures, names=problem.outputs)
    search = Search(problem, judge)
    inquiry = Inquiry(search, inspect) if inspect else None
    found, inside = search.run(inquiry.second_look if inquiry else None), None
    if inquiry and found.witness is None and not options.lossy:
        found, inside = inquiry.concluded(found)
    witness, drawn = found.witness, found.tally.kept if problem.generates else []
    assumed = assumptions(problem.signature, problem.setting, drawn[0].sizes) if drawn else []
    draft = evolve(draft, coverage=found.coverage, assumed=[*draft.assumed, *assumed])
    if options.lossy:
        with deadline.lifted():
            confirmed = (confirm(problem, *failure, judge) for failure in measures.failures)
            witness = witness or next(filter(None, confirmed), None)
    # Each step below adds to a report that stands, should the time run out.
    report = (
        _different(problem, witness, draft) if witness else _no_difference(problem, found, draft)
    )
    with suppress(OutOfTime):
        if witness is not None and inquiry:
            inside = inside or inquiry.about(witness.trial, witness.discrepancy.output)
        elif witness is not None and not options.lossy:
            report = _explained(search, witness, draft)
        elif witness is not None and problem.black_box is None:
            report = evolve(report, culprit=locate(search, witness))
        report = report if inside is None else with_answer(report, inside)
        if options.lossy:
            report = evolve(report, lossy=_lossy(problem, measures, meter, found.witness is None))
        if witness is not None:
            report = with_overflow(problem, witness.trial, report, meter)
        cases, accept = serving_cases(search)
        if witness is None or any(case.outcome != "agrees" for case in cases):
            report = evolve(report, cases=cases, accept=accept or report.accept)
    return report


def _no_difference(problem: Problem, found: Conclusion, draft: Report) -> Report:
    tally, notes, assumed = found.tally, list(draft.notes), list(draft.assumed)
    if found.is_surveyed:
        notes.append(
            "the model is heavy, so each part that differs was tried alone, at its own sizes"
        )
    elif problem.generates and tally.largest_sizes:
        sizes = ", ".join(f"{name}={size}" for name, size in tally.largest_sizes.items())
        assumed.append(f"sizes up to {sizes} stand for all")
    if found.doubt is not None:
        return evolve(draft, reason=found.doubt, open=found.open, assumed=assumed)
    notes += [f"some trials could not be run: {x.reason}" for x in tally.blocked.values()]
    if found.only_folds:
        notes.append("b only has constants folded into its weights, and each number was checked")
    passed = f"no {'input' if problem.generates else 'given input'} told them apart"
    if problem.options.lossy:
        passed = f"within the tolerance on every {'trial' if problem.generates else 'given input'}"
    draft = evolve(draft, notes=notes, assumed=assumed, margins=found.margins[:_MOST_MARGINS])
    return draft.decided("tested", f"tested, {passed}")


def _explained(search: Search, witness: Witness, draft: Report) -> Report:
    problem, given = search.problem, witness.trial.given
    problem.options.report_progress("explaining the difference", 0, 0)
    shrinker, narrow, notes = Shrinker(search, witness), None, list(draft.notes)
    if not given:
        shrinker.prefer_running()
        shrinker.prefer_ordinary()
    culprit = None if problem.black_box else locate(search, shrinker.witness)
    if problem.black_box is None and shrinker.witness.trial.ordinary:
        narrow = lost_only_precision(problem.miter.pair, shrinker.witness.trial, search.meter)
    if not given:
        shrinker.shrink()
    if narrow is not None:
        notes.append(
            f"on ordinary inputs only precision is lost, as much as {narrow} rounds away; "
            "if that is intended, pass --min-cosine or --rtol"
        )
    elif dtype := narrower_dtype(problem.miter.pair):
        notes.append(
            f"b uses {dtype}, which a does not; to allow a loss of precision, "
            "pass --min-cosine or --rtol"
        )
    draft = evolve(draft, culprit=culprit, precision_only=narrow is not None, notes=notes)
    return _different(problem, shrinker.witness, draft)


def _different(problem: Problem, witness: Witness, draft: Report) -> Report:
    trial, notes, assumed = witness.trial, list(draft.notes), list(draft.assumed)
    if trial.given:
        which = f" {problem.samples.index(trial) + 1}" if len(problem.samples) > 1 else ""
        reason = f"found on the given input{which}"
    else:
        how = "on ordinary input" if trial.ordinary else f"only on extreme input ({trial.kind})"
        how = f"on {trial.serves}" if trial.serves else how
        reason = f"found {how}, trial {witness.number or 1}"
        notes += negative_indices(problem.setting, problem.params, trial)
        sizes = ", ".join(f"{name}={size}" for name, size in trial.sizes.items())
        assumed += [sizes] if sizes else []
    if witness.gap.problem == "fails":
        draft = evolve(draft, accept=dim_flag(problem.refused_sizes(trial)) or None)
    with deadline.lifted():
        arrays, gaps = problem.named(trial), [*gap_in_logits(problem, witness), witness.gap]
    draft = evolve(draft, witness=arrays, gaps=gaps, notes=notes, assumed=assumed)
    return draft.decided("witness", reason)


def _lossy(problem: Problem, measures: Measures, meter: Meter, could_pass: bool) -> Lossy:
    layers = []
    if problem.black_box is None and measures.worst_trial is not None:
        layers = [x.drift for x in drift.layers(problem.miter, measures.worst_trial, meter)]
    jump, passing = drift.largest_jump(layers), measures.passing() if could_pass else {}
    return Lossy(list(measures.drifts.values()), layers, jump, passing)
