"""Looks into a black box that allows it: to find a culprit, and to make a pass tighter."""

from __future__ import annotations

from itertools import takewhile

from attrs import evolve

from irtest.base.deadline import OutOfTime
from irtest.base.errors import Error
from irtest.base.wording import listed
from irtest.compare.execution.inspection import Answer, Inspector, Question
from irtest.compare.report import OpenObligation, Report
from irtest.compare.rounding.outcomes import Agrees, Differs, Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.search import doubts
from irtest.compare.search.engine import Conclusion, Search
from irtest.compare.search.witness import Witness, confirm

_SHOWN = 4
_FAR_OUT = 8
"""As a multiple of the error of our own kernels."""


class Inquiry:
    """Outputs as accurate as our own hide no fault. Behind others, each part has to agree.

    So it has behind a choice, such as a label or a quantised level, which rarely shows an error.
    """

    def __init__(self, search: Search, inspect: Inspector) -> None:
        self.search, self.problem, self._inspect = search, search.problem, inspect
        self._answers: dict[Trial, Answer] = {}

    def about(self, trial: Trial, wrong: int | None = None) -> Answer:
        """`wrong` is the output that is known to differ on `trial`."""
        if trial not in self._answers:
            problem = self.problem
            arrays = problem.signature.completed(trial.arrays)
            may_hide = problem.pair.has_hidden_arithmetic
            try:
                question = Question(arrays, wrong, self.search.meter, problem.options, may_hide)
                self._answers[trial] = self._inspect(question)
            except Error as error:
                self._answers[trial] = Answer(notes=[f"its parts could not be tried: {error}"])
        return self._answers[trial]

    def second_look(self, trial: Trial, outcome: Outcome) -> Outcome:
        """The first outputs that stand far out are looked into at once, to spare the rest."""
        standout = outcome.standout if isinstance(outcome, Agrees) else None
        if standout is None or standout[0] < _FAR_OUT or self._answers:
            return outcome
        answer, found = self.about(trial), standout[1]
        if (
            answer.fault
            and answer.is_borne_out
            and confirm(self.problem, trial, found, self.search.judge)
        ):
            return Differs(found, finite=outcome.finite)
        return outcome

    def concluded(self, found: Conclusion) -> tuple[Conclusion, Answer | None]:
        """For a search that has found no witness."""
        search, problem, tally = self.search, self.problem, found.tally
        loose = doubts.about_allowance(problem.outputs, tally)
        is_only_loose = bool(loose) and found.doubt == doubts.about_obligations(loose)
        is_hidden = found.doubt is None and problem.pair.has_hidden_arithmetic
        if not (is_only_loose or is_hidden or tally.standout):
            return found, None
        trial = tally.standout[2] if tally.standout else tally.kept[0]
        try:
            answer, witness = self.about(trial), None
            if answer.fault and answer.is_borne_out and tally.standout:
                witness = confirm(problem, trial, tally.standout[1], search.judge)
            if answer.fault and is_hidden and problem.generates:
                witness = witness or _flipped_choice(search)
        except OutOfTime as error:
            return evolve(found, doubt=doubts.about_time(error, found.coverage)), None
        found = evolve(found, coverage=evolve(found.coverage, regions=answer.parts))
        if witness is not None:
            return evolve(found, witness=witness), answer
        if answer.fault is None or answer.culprit is None:
            is_earned = is_only_loose and answer.is_clear
            return evolve(found, doubt=None, open=[]) if is_earned else found, answer
        names, runtime = listed(answer.culprit.b, _SHOWN), answer.fault.runtime
        if answer.is_borne_out or (is_hidden and problem.generates):
            unreached = f"{runtime} gets it wrong, but no input brought that to an output"
            left = OpenObligation(names, unreached, "--inputs or --trials")
            return evolve(found, doubt=str(left), open=[left]), answer
        note = f"{runtime} gets {names} wrong alone, but the outputs do not show it"
        return found, Answer(notes=[note])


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
