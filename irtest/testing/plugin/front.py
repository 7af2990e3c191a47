"""Runs pytest on one suite file for `irtest suite`, cut off from any configuration around it."""

from __future__ import annotations

import io
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from irtest.ir.errors import Error
from irtest.ir.files import write_whole
from irtest.testing import plugin
from irtest.testing.artifacts import make_folder
from irtest.testing.plugin.records import run_folder
from irtest.testing.plugin.results import Result, result_of
from irtest.views.terminal import Line

Show = Callable[[Sequence[Line]], None]

_UNUSED = ("cacheprovider", "faulthandler", "unraisableexception", "threadexception")
_STYLES = {
    "passed": "added",
    "failed": "bad",
    "flaky": "unsure",
    "polluted": "unsure",
    "skipped": "dim",
    "not run": "dim",
}
_SHOWN_LINES = 20


def run_suite(path: Path, arguments: Sequence[str], junit: Path | None, show: Show) -> int:
    """Gives 0 or 1, and raises `Error` for all else. `arguments` are pytest's."""
    console, printed = _Console(show), io.StringIO()
    with TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True) as scratch:
        results = Path(scratch, "junit.xml")
        with _without_pytest_variables(), redirect_stdout(printed), redirect_stderr(printed):
            own = [*_apart(Path(scratch)), f"--junitxml={results}", f"--irtest-suite={path}"]
            code = pytest.main([*own, *arguments], [console])
        if console.config is not None and console.started and "--collect-only" not in arguments:
            junit = junit or run_folder(console.config) / "junit.xml"
            make_folder(junit.parent)
            write_whole(junit, results.read_bytes())
    if console.interrupted is not None:
        raise console.interrupted
    stopped = code == pytest.ExitCode.INTERRUPTED and console.has_failure
    if console.config is not None and console.config.stash[plugin.RECORDS].trouble:
        raise Error(console.config.stash[plugin.RECORDS].trouble)
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not stopped:
        said = printed.getvalue().strip()
        raise Error(said.rpartition("ERROR: ")[2] if code == pytest.ExitCode.USAGE_ERROR else said)
    console.conclude()
    return int(code != pytest.ExitCode.OK)


def _apart(empty: Path) -> list[str]:
    """The arguments that make an empty folder all that pytest knows of."""
    (empty / "pytest.ini").write_text(
        "[pytest]\njunit_logging = system-out\njunit_suite_name = irtest\n"
    )
    return [
        *(str(empty), "-c", str(empty / "pytest.ini"), "--noconftest"),
        *("--disable-plugin-autoload", "-p", plugin.__name__),
        *(word for name in _UNUSED for word in ("-p", f"no:{name}")),
        *("--assert=plain", "--capture=no", "--color=no", "-qq", "--tb=line", "-Wignore"),
    ]


@contextmanager
def _without_pytest_variables() -> Iterator[None]:
    held = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PYTEST_")}
    try:
        yield
    finally:
        os.environ.update(held)


class _Console:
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
