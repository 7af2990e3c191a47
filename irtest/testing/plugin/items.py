"""A suite file as a pytest collector, and its items."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from irtest.base.errors import Error
from irtest.testing.artifacts import PAGE, failure_folder
from irtest.testing.plugin.options import artifacts_folder
from irtest.testing.plugin.results import Result, notes_of
from irtest.testing.suite.attempts import Runner, judged
from irtest.testing.suite.outcomes import ItemOutcome
from irtest.testing.suite.plan import Item, Suite, read_suite
from irtest.views.terminal import printable, printable_lines

_RUNNER = pytest.StashKey[Runner]()
_SHOWN_LINES = 40


class SuiteFile(pytest.File):
    @cached_property
    def suite(self) -> Suite:
        return read_suite(self.path)

    def collect(self) -> Iterator[SuiteItem]:
        try:
            suite = self.suite
        except Error as error:
            raise self.CollectError(printable_lines(str(error))) from None
        if not self.config.pluginmanager.has_plugin("irtest-items"):
            self.config.pluginmanager.register(_Describer(), "irtest-items")
        for warning in suite.warnings:
            self.warn(pytest.PytestWarning(warning))
        for item in suite.items:
            yield SuiteItem.from_parent(self, name=_portable(item.name), item=item, file=self)


class SuiteItem(pytest.Item):
    def __init__(self, *, item: Item, file: SuiteFile, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.item, self.file = item, file
        self.outcome: ItemOutcome | None = None
        self.extra_keyword_matches.update(item.stage.tags)
        if item.skipped:
            self.add_marker(pytest.mark.skip(reason=item.skipped))

    @property
    def artifacts(self) -> Path:
        return failure_folder(artifacts_folder(self.config), self.nodeid)

    def runtest(self) -> None:
        self.outcome = outcome = self._again(self.outcome) if self.outcome else self._run()
        self.add_report_section("call", "stdout", printable_lines(outcome.output.expandtabs()))
        if outcome.status == "skipped":
            pytest.skip(printable(outcome.summary))
        self.user_properties.extend(outcome.timings.items())
        if outcome.verdict:
            self.user_properties.append(("verdict", outcome.verdict))
        if outcome.status in ("flaky", "polluted"):
            self.user_properties.append((outcome.status, printable(outcome.summary)))
        if outcome.status == "failed":
            ending = outcome.output.splitlines()[-_SHOWN_LINES:]
            text = _joined(outcome.summary, outcome.details, *ending, self.item.stage.comment)
            pytest.fail(printable_lines(text.expandtabs()), pytrace=False)

    def _run(self) -> ItemOutcome:
        if self.item.absent:
            optional = self.item.stage.optional
            return ItemOutcome("skipped" if optional else "failed", self.item.absent)
        if _RUNNER not in self.config.stash:
            self.config.stash[_RUNNER] = Runner()
            self.config.add_cleanup(self.config.stash[_RUNNER].close)
        reruns = self.config.getoption("irtest_reruns")
        return self.config.stash[_RUNNER].run(self.item.job, self.artifacts, reruns)

    def _again(self, before: ItemOutcome) -> ItemOutcome:
        """Another plugin asks for a rerun."""
        if before.final:
            return before
        if before.status != "failed":
            return self._run()
        return judged([before, self._run()], "flaky")

    def planned(self) -> Result:
        """The result that is recorded for this item until it has run."""
        stage, variant = self.item.stage, self.item.variant
        return Result(
            test=self.nodeid,
            name=self.name,
            suite=self.file.nodeid,
            title=self.file.suite.title,
            stage=stage.name,
            row=f"{stage.name} ({variant})" if variant else stage.name,
            model=self.item.model,
        ).encodable()

    def result(self, report: pytest.TestReport) -> Result:
        if self.outcome is None or report.when == "setup":
            why = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
            summary = why.removeprefix("Skipped: ")
            return self.planned()._replace(status=report.outcome, summary=summary)
        outcome, page = self.outcome, self.artifacts / PAGE
        return self.planned()._replace(
            status=outcome.status,
            summary=outcome.summary,
            details=_joined(outcome.details, self.item.stage.comment if report.failed else ""),
            output=outcome.output,
            history=outcome.history,
            seconds=outcome.seconds,
            timings=outcome.timings,
            page=str(page) if report.failed and page.is_file() else "",
        )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _portable(name: str) -> str:
    """pytest puts a test's name in an environment variable, and xdist sends it as UTF-8."""
    encoding = sys.getfilesystemencoding()
    return printable(name).encode(encoding, "backslashreplace").decode(encoding)


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, parts))


class _Describer:
    """Puts each result on its report, on which it reaches the controller under xdist."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        ends = report.when == "call" or (report.when == "setup" and not report.passed)
        if isinstance(item, SuiteItem) and ends:
            notes_of(report)["result"] = item.result(report).encodable()._asdict()
            if item.outcome is not None and item.outcome.verdict:
                notes_of(report)["verdicts"] = [item.outcome.verdict]
        return report
