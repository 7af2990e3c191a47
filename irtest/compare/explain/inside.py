"""Looks into a black box that allows it: to find a culprit, and to make a pass tighter."""

from __future__ import annotations

from attrs import evolve

from irtest.base.deadline import OutOfTime
from irtest.base.errors import Error
from irtest.compare.execution.inspection import Answer, Inspector, Question
from irtest.compare.report import Report
from irtest.compare.rounding.runs import Trial
from irtest.compare.search import doubts
from irtest.compare.search.engine import Conclusion, Search
from irtest.compare.search.witness import confirm


def asked(search: Search, trial: Trial, inspect: Inspector, differs: bool) -> Answer:
    problem = search.problem
    arrays = problem.signature.completed(trial.arrays)
    try:
        return inspect(Question(arrays, differs, search.meter, problem.options))
    except Error as error:
        return Answer(notes=[f"its parts could not be tried: {error}"])


def looked_into(
    search: Search, found: Conclusion, inspect: Inspector
) -> tuple[Conclusion, Answer | None]:
    """Outputs as accurate as our own hide no fault. Behind others, each part has to agree."""
    problem, tally = search.problem, found.tally
    loose = doubts.about_allowance(problem.outputs, tally)
    is_only_loose = bool(loose) and found.doubt == doubts.about_obligations(loose)
    if not (is_only_loose or tally.standout):
        return found, None
    trial = tally.standout[2] if tally.standout else tally.kept[0]
    try:
        answer = asked(search, trial, inspect, differs=False)
        witness = None
        if answer.fault and tally.standout:
            witness = confirm(problem, trial, tally.standout[1], search.judge)
    except OutOfTime as error:
        return evolve(found, doubt=doubts.about_time(str(error), found.coverage)), None
    found = evolve(found, coverage=evolve(found.coverage, regions=answer.parts))
    if witness is not None:
        return evolve(found, witness=witness), answer
    if is_only_loose and answer.is_clear:
        found = evolve(found, doubt=None, open=[])
    return found, Answer(notes=answer.notes)


def with_answer(report: Report, answer: Answer) -> Report:
    report = evolve(report, notes=[*report.notes, *answer.notes])
    if answer.fault is None:
        return report
    return evolve(report, culprit=answer.culprit, runtime_fault=answer.fault, at_fault="runtime")
