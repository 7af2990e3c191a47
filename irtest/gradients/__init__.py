"""Checks a gradient against finite differences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from irtest.base.errors import Error
from irtest.compare.options import Options
from irtest.gradients.checking import check
from irtest.gradients.report import GradReport
from irtest.gradients.sources import subjects_of
from irtest.gradients.subject import Subject
from irtest.ir import limits

__all__ = ["GradReport", "check_all", "gradcheck", "prepared"]

_OPTIONS = ("example_inputs", "dims", "ranges", "seed", "rtol", "atol", "wrt", *limits.NAMES)
_SEVERITY = ("passed", "inconclusive", "failed")


def gradcheck(source: Any, inputs: Any = None, grad: Any = None, **options: Any) -> GradReport:
    """What `irtest.check_grad` does, without raising on a failure."""
    with limits.applied(**{name: options.get(name) for name in limits.NAMES}):
        return check_all(*prepared(source, inputs, grad, **options))


def prepared(
    source: Any,
    inputs: Any = None,
    grad: Any = None,
    *,
    wrt: str | Sequence[str] | None = None,
    **options: Any,
) -> tuple[list[Subject], Options]:
    if unknown := sorted(options.keys() - set(_OPTIONS)):
        raise Error(f"unknown option {unknown[0]!r}; there are {', '.join(_OPTIONS)}")
    settings = Options(inputs=inputs, **options)
    subjects = subjects_of(source, grad, settings)
    for subject in subjects if wrt is not None else ():
        subject.choose(wrt or ())
    return subjects, settings


def check_all(subjects: Sequence[Subject], options: Options) -> GradReport:
    """The report of the subject that fares worst."""
    reports = [check(subject, options) for subject in subjects]
    worst = max(reports, key=lambda report: _SEVERITY.index(report.verdict))
    if worst.verdict != "passed":
        place = f"this is check {reports.index(worst) + 1} of {len(reports)}"
        return evolve(worst, notes=worst.notes + [place] * (len(reports) > 1))
    return evolve(
        worst,
        elements=sum(report.elements for report in reports),
        kinks=sum(report.kinks for report in reports),
        runs=sum(report.runs for report in reports),
        notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
    )
