"""The section at the end of a run. It is made from reports alone, so it also holds under xdist."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

import pytest

from irtest.testing.plugin.results import noted, result_of
from irtest.testing.plugin.spread_classes import SpreadClasses

_VERDICTS = ("equivalent", "different", "inconclusive")
_EVIDENCE = ("structural", "proved", "tested", "witness", "interface")


class RunSummary:
    def __init__(self, config: pytest.Config) -> None:
        self._only_disabled = config.getoption("irtest_only_disabled")
        self._verdicts: Counter[str] = Counter()
        self._skipped_grads: dict[str, str] = {}
        self._updated: list[str] = []
        self._unsteady: dict[str, dict[str, str]] = {"flaky": {}, "polluted": {}}
        self._timings: dict[str, str] = {}
        self._passing: dict[str, str] = {}
        self._failing: set[str] = set()
        self._spread_classes = SpreadClasses()

    # First, so that every other plugin sees the failure that `judge` may add.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._spread_classes.judge(report)
        self._updated += noted(report, "updated", ())
        self._skipped_grads.update(dict.fromkeys(noted(report, "skipped_grads", ()), ""))
        # "rerun" is what pytest-rerunfailures calls a failure that is not the last word.
        is_rerun = str(report.outcome) == "rerun"
        self._verdicts.update(() if is_rerun else noted(report, "verdicts", ()))
        result = result_of(report)
        if result is not None and result.timings:
            self._timings[result.test] = result.summary
        if result is not None and result.status in self._unsteady:
            self._unsteady[result.status][result.test] = result.summary
            self._failing.add(result.test)
        if self._only_disabled and (reason := noted(report, "disabled")):
            if report.failed or is_rerun:
                self._failing.add(report.nodeid)
            elif report.passed and report.when == "call":
                self._passing[report.nodeid] = reason

    def lines(self) -> Iterator[str]:
        if self._verdicts:
            yield f"verdicts: {', '.join(self._counts())}"
        yield from _listed("timings", self._timings)
        yield from _listed("flaky", self._unsteady["flaky"])
        yield from _listed("polluted by earlier items", self._unsteady["polluted"])
        yield from _listed("gradient checks skipped", self._skipped_grads)
        yield from _listed("snapshots written", dict.fromkeys(self._updated, ""))
        if self._only_disabled:
            passing = {k: v for k, v in self._passing.items() if k not in self._failing}
            title = "disabled tests that now pass"
            yield from _listed(title, passing) if passing else [f"{title}: none"]

    def _counts(self) -> Iterator[str]:
        for verdict in _VERDICTS:
            counts = {kind: self._verdicts[f"{verdict} ({kind})"] for kind in _EVIDENCE}
            parts = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
            if total := self._verdicts[verdict] + sum(counts.values()):
                yield f"{total} {verdict} ({parts})" if parts else f"{total} {verdict}"

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if lines := list(self.lines()):
            from irtest.views.terminal import printable

            terminalreporter.section("irtest")
            for line in lines:
                terminalreporter.line(printable(line))


def _listed(title: str, entries: Mapping[str, str]) -> Iterator[str]:
    if entries:
        yield f"{title}:"
    for name, text in sorted(entries.items()):
        yield f"  {name}: {text}" if text else f"  {name}"
