"""Looks into a black box that allows it: to find a culprit, and to make a pass tighter."""

from __future__ import annotations

from itertools import takewhile

from attrs import evolve

from irtest.base.deadline import OutOfTime
from irtest.base.errors import Error
from irtest.base.wording import listed
from irtest.compare.execution.inspection import Answer, Inspector, Question
from irtest.compare.report import OpenObligation, Report
from irtest.compare.rounding.outcomes import Differs
from irtest.compare.rounding.runs import Trial
from irtest.compare.search import doubts
from irtest.compare.search.engine import Conclusion, Search
from irtest.compare.search.witness import Witness, confirm

_SHOWN = 4


def asked(search: Search, trial: Trial, inspect: Inspector, wrong: int | None = None) -> Answer:
    problem = search.problem
    arrays = problem.signature.completed(trial.arrays)
    try:
        return inspect(
            Question(
                arrays, wrong, search.meter, problem.options, problem.pair.has_hidden_arithmetic
            )
        )
    except Error as error:
        return Answer(notes=[f"its parts could not be tried: {error}"])


def looked_into(
    search: Search, found: Conclusion, inspect: Inspector
) -> tuple[Conclusion, Answer | None]:
    """Outputs as accurate as our own hide no fault. Behind others, each part has to agree.

    So it has behind a choice, such as a label or a quantised level, which rarely shows an error.
    """
    problem, tally = search.problem, found.tally
    loose = doubts.about_allowance(problem.outputs, tally)
    is_only_loose = bool(loose) and found.doubt == doubts.about_obligations(loose)
    is_hidden = found.doubt is None and problem.pair.has_hidden_arithmetic
    if not (is_only_loose or is_hidden or tally.standout):
        return found, None
    trial = tally.standout[2] if tally.standout else tally.kept[0]
    try:
        answer, witness = asked(search, trial, inspect), None
        if answer.fault and answer.is_borne_out and tally.standout:
            witness = confirm(problem, trial, tally.standout[1], search.judge)
        if answer.fault and is_hidden and problem.generates:
            witness = witness or _flipped_choice(search)
    except OutOfTime as error:
        return evolve(found, doubt=doubts.about_time(str(error), found.coverage)), None
    found = evolve(found, coverage=evolve(found.coverage, regions=answer.parts))
    if witness is not None:
        return evolve(found, witness=witness), answer
    if answer.fault is None or answer.culprit is None:
        is_earned = is_only_loose and answer.is_clear
        return evolve(found, doubt=None, open=[]) if is_earned else found, answer
    names, runtime = listed(answer.culprit.b, _SHOWN), answer.fault.runtime
    if is_hidden and problem.generates:
        unreached = f"{runtime} gets it wrong, but no input brought that to an output"
        left = OpenObligation(names, unreached, "--inputs or --trials")
        return evolve(found, doubt=str(left), open=[left]), answer
    return found, Answer(notes=[f"{runtime} gets {names} wrong alone; the outputs do not show it"])


def _flipped_choice(search: Search) -> Witness | None:
    """A small error decides one choice in hundreds, so many more ordinary inputs are drawn."""
    planner, tally = search.planner, search.whole.tally
    sizes = max((trial.sizes for trial in tally.kept), key=planner.elements)
    draws = iter(lambda: planner.plain(sizes), None)
    for trial in takewhile(search.meter.allowing(search.budgets.ordinary_witness.work), draws):
        if isinstance(outcome := search.whole.attempt(trial), Differs):
            return confirm(search.problem, trial, outcome.discrepancy, search.judge)
    return None


def with_answer(report: Report, answer: Answer) -> Report:
    report = evolve(report, notes=[*report.notes, *answer.notes])
    if answer.fault is None:
        return report
    return evolve(report, culprit=answer.culprit, runtime_fault=answer.fault, at_fault="runtime")
