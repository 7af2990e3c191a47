"""Running irtest on a case, and tallying the outcomes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from benchmarks.mutation.cases import Case
from benchmarks.mutation.referee import Referee

# Has the signature of `irtest.diff`.
Diff = Callable[[onnx.ModelProto, onnx.ModelProto], Any]

MAX_CULPRIT_NAMES = 12
MIN_CAUGHT = 0.98


@dataclass(frozen=True)
class Outcome:
    case: Case
    verdict: str
    report: str
    changes_output: bool
    confirmed: bool
    located: bool
    plain_alarm: bool

    @property
    def alarm(self) -> bool:
        return self.verdict == "different"

    @property
    def problem(self) -> str | None:
        """What went wrong, if anything did."""
        if self.verdict in ("crash", "inconclusive"):
            return self.verdict
        if not self.case.is_fault:
            return "false alarm" if self.alarm else None
        if not self.alarm:
            return "miss" if self.changes_output else None
        if not self.confirmed:
            return "unconfirmed witness"
        return None if self.located else "not located"


def judge(case: Case, diff: Diff) -> Outcome:
    referee = Referee(case)
    try:
        report = diff(case.a, case.b)
    except Exception as error:
        # One crash is a result to list, and must not hide the results of the other cases.
        verdict, text, witness, culprit = "crash", repr(error), None, None
    else:
        verdict, text = report.verdict, str(report)
        witness, culprit = report.witness, report.culprit
    confirmed = witness is not None and referee.confirms(witness)
    named = set(culprit.b) if culprit else set()
    return Outcome(
        case,
        verdict,
        text,
        changes_output=case.is_fault and (confirmed or referee.finds_difference()),
        confirmed=confirmed,
        located=len(named) <= MAX_CULPRIT_NAMES and not named.isdisjoint(case.culprits),
        plain_alarm=referee.plain_check_fails(),
    )


def meets_target(outcomes: Sequence[Outcome]) -> bool:
    """Whether nearly every fault that matters was caught, with no false alarm and no crash."""
    alarms = [outcome.alarm for outcome in outcomes if outcome.changes_output]
    clean = not any(outcome.problem in ("false alarm", "crash") for outcome in outcomes)
    return clean and sum(alarms) >= MIN_CAUGHT * len(alarms)


def summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """The lines of the results table, then a line for each case that went wrong."""
    faults = [outcome for outcome in outcomes if outcome.case.is_fault]
    legal = [outcome for outcome in outcomes if not outcome.case.is_fault]
    changing = [outcome for outcome in faults if outcome.changes_output]
    silent = [outcome for outcome in faults if not outcome.changes_output]
    yield (
        f"{len(faults)} faults, of which {len(changing)} change an output; "
        f"{len(legal)} legal rewrites"
    )
    yield ""
    yield _row("", "irtest", "allclose")
    yield _alarm_row("caught", changing)
    yield _row("located", _share([outcome.located for outcome in changing]))
    yield _alarm_row("false alarms", legal)
    yield _alarm_row("alarms on silent faults", silent)
    for verdict in ("inconclusive", "crash"):
        yield _row(verdict, _share([outcome.verdict == verdict for outcome in outcomes]))
    yield ""
    yield from sorted(
        f"{outcome.problem:<21}{outcome.case.id}  ({outcome.case.family})"
        for outcome in outcomes
        if outcome.problem
    )


def _alarm_row(label: str, outcomes: Sequence[Outcome]) -> str:
    plain = _share([outcome.plain_alarm for outcome in outcomes])
    return _row(label, _share([outcome.alarm for outcome in outcomes]), plain)


def _row(label: str, irtest: str, plain: str = "-") -> str:
    return f"{label:<24}{irtest:>20}{plain:>20}"


def _share(flags: Sequence[bool]) -> str:
    return f"{sum(flags)}/{len(flags)} {sum(flags) / len(flags):6.1%}" if flags else "-"
