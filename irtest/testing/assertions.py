"""The two plain assertions, and the failure that every check raises."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

from irtest import compare
from irtest.compare.report import Report
from irtest.comparison import diff
from irtest.ir import limits
from irtest.ir.structure import StructuralDiff
from irtest.views.terminal import printable_lines, render
from irtest.views.text import structural_answer

P = ParamSpec("P")


class CheckFailed(AssertionError):
    """A check did not hold."""

    def __init__(self, message: str, report: Report | None = None, stage: str = "") -> None:
        super().__init__(printable_lines(message))
        self.report = report
        """The comparison that failed, if it got that far."""
        self.stage = stage
        """The name of the pass or route to blame, if there is one."""


def hide_from_pytest(failure: Any) -> bool:
    """As a module's `__tracebackhide__`: a failed check shows the user's frames, and not ours."""
    return failure is not None and failure.errisinstance(CheckFailed)


__tracebackhide__ = hide_from_pytest


def within_limits(check: Callable[P, Report]) -> Callable[P, Report]:
    """The limits among a check's options hold for its loading and its passes too."""

    @wraps(check)
    def limited(*args: P.args, **options: P.kwargs) -> Report:
        with limits.applied(**{name: options.get(name) for name in limits.NAMES}):
            return check(*args, **options)

    return limited


def assert_equivalent(a: Any, b: Any, **options: Any) -> Report:
    """Fail unless `b` computes what `a` does. The options are those of `irtest.diff`."""
    report = diff(a, b, **options)
    if report.verdict != "equivalent":
        problem = "differ" if report.verdict == "different" else "could not be shown equivalent"
        raise CheckFailed(f"the models {problem}\n{report}", report)
    return report


def assert_structural_equal(
    a: Any,
    b: Any,
    *,
    example_inputs: Any = None,
    map: Mapping[str, str] | None = None,
    only: Sequence[str] | None = None,
) -> None:
    """Fail unless the models are the same up to inner names, and say how they are not."""
    structure = compare.compare_structure(a, b, example_inputs=example_inputs, map=map, only=only)
    if not structure.equal:
        raise CheckFailed(f"the models differ in structure\n{structure_text(structure)}")


def require_meaning_kept(report: Report, who: str, stage: str) -> Report:
    """`report` compares what a stage was given, as `a`, with what it made."""
    if report.verdict == "equivalent":
        return report
    lost = report.verdict == "different"
    problem = "changed the meaning" if lost else "could not be shown to keep the meaning"
    raise CheckFailed(f"{who} {problem}\n{report}", report, stage)


def structure_text(structure: StructuralDiff) -> str:
    return render(structural_answer(structure), colour=False)
