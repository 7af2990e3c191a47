"""What `irtest suite` prints in place of pytest's own output."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import pytest

from irtest.base.wording import Line
from irtest.testing import plugin
from irtest.testing.plugin.records import run_folder
from irtest.testing.plugin.results import Result, result_of

Show = Callable[[Sequence[Line]], None]

_STYLES = {
    "passed": "added",
    "failed": "bad",
    "flaky": "unsure",
    "polluted": "unsure",
    "skipped": "dim",
    "not run": "dim",
}
_SHOWN_LINES = 20


class Console:
    """A line for each item as it ends, with the report of a failure below it."""

    def __init__(self, show: Show) -> None:
        self._show = show
        self.config: pytest.Config | None = None
        self.interrupted: BaseException | None = None
        self.started = self.has_failure = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.config = session.config

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        self.started = True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist stop a session with subclasses of their own.
        if excinfo.type is KeyboardInterrupt:
            self.interrupted = excinfo.value

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.has_failure |= report.failed
        if (result := result_of(report)) is not None:
            self._tell(list(_lines(result)))
        elif report.failed:
            self._tell([("bad", line) for line in report.longreprtext.split("\n")])

    def _tell(self, lines: Sequence[Line]) -> None:
        try:
            self._show(lines)
        except BrokenPipeError as error:
            self.interrupted = error
            pytest.exit("nobody reads the output")

    def conclude(self) -> None:
        assert self.config is not None
        results = self.config.stash[plugin.RECORDS].results.values()
        if self.config.getoption("collectonly"):
            for result in results:
                self._show([("", result.name)])
            return
        counts = Counter(result.status for result in results)
        tally = ", ".join(f"{counts[status]} {status}" for status in _STYLES if counts[status])
        if counts["not run"]:
            tally += " (--keep-going runs them all)"
        self._show(
            [
                ("", ""),
                *(("", line) for line in self.config.stash[plugin.SUMMARY].lines()),
                ("dim", f"artifacts: {run_folder(self.config)}"),
                ("bad" if self.has_failure else "good", tally or "no item falls to this run"),
            ]
        )


def _lines(result: Result) -> Iterator[Line]:
    head = f"{result.status:<8} {result.seconds:6.2f} s  {result.name}: {result.summary}"
    yield _STYLES[result.status], head
    if result.status == "failed":
        ending = result.output.expandtabs().splitlines()[-_SHOWN_LINES:]
        yield from (("", f"    {line}") for line in result.details.splitlines())
        yield from (("dim", f"    | {line}") for line in ending)
