"""Running irtest on a case, and ruling on its answer."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

import irtest
from benchmarks.mutation.cases import EMBEDDED, RULES, Case, build
from benchmarks.mutation.referee import Referee

# Has the signature of `irtest.diff`.
Diff = Callable[[onnx.ModelProto, onnx.ModelProto], Any]

MAX_CULPRIT_NAMES = 12
MIN_CAUGHT = 0.97
MAX_UNDECIDED = 0.01


@dataclass(frozen=True)
class Outcome:
    """Holds no graphs, since those of a whole run would not fit in memory."""

    id: str
    family: str
    is_fault: bool
    verdict: str
    report: str
    changes_output: bool
    confirmed: bool
    located: bool
    plain_alarm: bool
    seconds: float

    @property
    def mode(self) -> str:
        return "embedded" if self.id.endswith(EMBEDDED) else "plain"

    @property
    def kind(self) -> str:
        return RULES[self.id.partition("-")[0]].kind

    @property
    def alarm(self) -> bool:
        return self.verdict == "different"

    @property
    def problem(self) -> str | None:
        """What went wrong, if anything did."""
        if self.verdict in ("crash", "inconclusive"):
            return self.verdict
        if not self.is_fault:
            return "false alarm" if self.alarm else None
        if not self.alarm:
            return "miss" if self.changes_output else None
        if not self.confirmed:
            return "unconfirmed witness"
        return None if self.located else "not located"


def run(case_id: str) -> Outcome:
    return judge(build(case_id), irtest.diff)


def judge(case: Case, diff: Diff) -> Outcome:
    referee = Referee(case)
    start = time.perf_counter()
    try:
        report = diff(case.a, case.b)
    except Exception as error:
        # One crash is a result to list, and must not hide the results of the other cases.
        verdict, text, witness, culprit = "crash", repr(error), None, None
    else:
        verdict, text = report.verdict, str(report)
        witness, culprit = report.witness, report.culprit
    seconds = time.perf_counter() - start
    confirmed = witness is not None and referee.confirms(witness)
    named = set(culprit.b) if culprit else set()
    return Outcome(
        case.id,
        case.family,
        case.is_fault,
        verdict,
        text,
        changes_output=case.is_fault and (confirmed or referee.finds_difference()),
        confirmed=confirmed,
        located=len(named) <= MAX_CULPRIT_NAMES and not named.isdisjoint(case.culprits),
        plain_alarm=referee.plain_check_fails(),
        seconds=seconds,
    )


def meets_target(outcomes: Sequence[Outcome]) -> bool:
    """Whether nothing is missed, no alarm is false, and each mode decides nearly all its cases."""
    if any(outcome.problem in ("miss", "false alarm", "crash") for outcome in outcomes):
        return False
    for mode in {outcome.mode for outcome in outcomes}:
        chosen = [outcome for outcome in outcomes if outcome.mode == mode]
        alarms = [outcome.alarm for outcome in chosen if outcome.changes_output]
        undecided = [
            outcome.verdict == "inconclusive" for outcome in chosen if not outcome.is_fault
        ]
        if sum(alarms) < MIN_CAUGHT * len(alarms) or sum(undecided) > MAX_UNDECIDED * len(
            undecided
        ):
            return False
    return True
