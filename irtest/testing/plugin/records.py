"""What a run of suites leaves behind: a log for each stage, times, timings and a page."""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pytest

from irtest.base.errors import Error
from irtest.testing.artifacts import make_folder, slug
from irtest.testing.plugin import options
from irtest.testing.plugin.results import Result, result_of

_SHARED = "irtest_planned"
_TIMINGS_VERSION = 1
_PAGE_OUTPUT = 20_000


def run_folder(config: pytest.Config) -> Path:
    """Each shard has its own, so that none overwrites what another wrote or has yet to read."""
    root, shard = options.artifacts_folder(config), options.shard_of(config)
    return root if shard is None else root / f"shard-{shard.number}-of-{shard.total}"


class Records:
    """Under xdist only the controller writes, and workers tell it what they were to run."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_worker = hasattr(config, "workerinput")
        self._times_all = config.getoption("irtest_shard") or config.getoption("irtest_times")
        self._times: dict[str, float] = defaultdict(float)
        self._logs: dict[tuple[str, str], Path] = {}
        self.results: dict[str, Result] = {}
        self.may_be_empty = False
        """Whether having nothing to run is fine, as when the tests fall to other shards."""
        self.trouble = ""

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if items := sys.modules.get("irtest.testing.plugin.items"):
            self._plan(t.planned() for t in session.items if isinstance(t, items.SuiteItem))
        if self._is_worker:
            planned = [tuple(result) for result in self.results.values()]
            vars(self._config)["workeroutput"][_SHARED] = self.may_be_empty, planned

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        may_be_empty, planned = getattr(node, "workeroutput", {}).get(_SHARED, (False, ()))
        self.may_be_empty |= may_be_empty
        self._plan(Result(*fields) for fields in planned)

    def _plan(self, planned: Iterable[Result]) -> None:
        self.results = {result.test: result for result in planned} | self.results

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._is_worker:
            return
        if (result := result_of(report)) is not None:
            self.results[result.test] = result._replace(output=result.output[-_PAGE_OUTPUT:])
            self._times[result.test] = result.seconds
            self._guarded(self._log, result)
        elif self._times_all and report.nodeid not in self.results:
            self._times[report.nodeid] += report.duration

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self.may_be_empty:
            session.exitstatus = pytest.ExitCode.OK
        if self._is_worker or self._config.getoption("collectonly"):
            return
        if self._times:
            self._guarded(self._write_times)
            self._guarded(self._write_timings)
        for path in options.given_paths(self._config, "html"):
            self._guarded(self._write_page, path)
        if self.trouble:
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.trouble:
            terminalreporter.line(f"irtest: {self.trouble}", red=True)

    def _guarded(self, write: Any, *arguments: Any) -> None:
        """A full disk must not end the tests, and must not go unnoticed either."""
        try:
            write(*arguments)
        except (Error, OSError) as error:
            self.trouble = self.trouble or str(error)

    def _log(self, result: Result) -> None:
        is_new = (key := (result.suite, result.stage)) not in self._logs
        if is_new:
            make_folder(folder := run_folder(self._config) / "logs" / slug(result.suite))
            taken = {str(path).casefold() for path in self._logs.values()}
            paths = (folder / f"{slug(result.stage)}{f'-{n}' * (n > 1)}.log" for n in count(1))
            self._logs[key] = next(path for path in paths if str(path).casefold() not in taken)
        head = f"=== {result.name}: {result.status} in {result.seconds:.2f} s"
        parts = (head, result.history, result.summary, result.details, result.output)
        # Added to as items end, so that a job that is killed still leaves its log.
        with self._logs[key].open("wb" if is_new else "ab") as file:
            text = "".join(f"{part.rstrip()}\n" for part in parts if part)
            file.write(f"{text}\n".encode())

    def _write_times(self) -> None:
        from irtest.testing.suite.shards import read_times, write_times

        read, times = options.times_files(self._config), dict(self._times)
        if options.shard_of(self._config) is None:
            target = read[-1]
            with suppress(Error):
                times = read_times([target]) | times
        else:
            target = run_folder(self._config) / options.TIMES
            # Shards that have yet to start must find the times that this one found.
            if target.resolve() in map(Path.resolve, read):
                return
        make_folder(target.parent)
        write_times(target, times)

    def _write_timings(self) -> None:
        from irtest.io.writing import write_whole

        timings = {test: result.timings for test, result in self.results.items() if result.timings}
        if timings:
            text = json.dumps({"version": _TIMINGS_VERSION, "timings": timings}, indent=2)
            write_whole(run_folder(self._config) / "bench.json", text + "\n")

    def _write_page(self, path: Path) -> None:
        from irtest.io.writing import write_whole
        from irtest.views.html import Cell, suite_page

        results: list[Any] = list(self.results.values())
        several = len({result.suite for result in results}) > 1
        cells = [
            Cell(
                f"{result.suite}::{result.row}" if several else result.row,
                result.model or "(no model)",
                result.status,
                result.seconds,
                result.summary,
                "\n".join(filter(None, [result.details, result.output, result.history])),
                _page_of(result),
            )
            for result in results
        ]
        title = ", ".join(dict.fromkeys(result.title for result in results)) or "No items"
        if shard := options.shard_of(self._config):
            title += f", shard {shard.number}/{shard.total}"
        make_folder(path.parent)
        write_whole(path, suite_page(title, cells))


def _page_of(result: Result) -> str | None:
    page = Path(result.page)
    return page.read_text("utf-8") if page.is_file() else None
