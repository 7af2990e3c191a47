"""The instrument that compares meanings, which lives here because passes cannot import `diff`."""

from __future__ import annotations

from typing import Any

from irtest.compare import Options, Report
from irtest.comparison import diff
from irtest.passes import Instrument, Step
from irtest.testing.assertions import hide_from_pytest, require_meaning_kept

__tracebackhide__ = hide_from_pytest


class CheckSemantics(Instrument):
    """Compares the module before and after each pass, with the options of `irtest.diff`."""

    def __init__(self, **options: Any) -> None:
        Options.of(options)
        self._options = options
        self.reports: list[tuple[str, Report]] = []
        """The name and the report of each pass so far."""

    def after(self, step: Step) -> None:
        report = diff(step.before, step.after, **self._options)
        self.reports.append((step.name, report))
        inside = f" in {' > '.join(step.pipelines)}" if step.pipelines else ""
        require_meaning_kept(report, f"pass {step.name}{inside}", step.name)
