"""Follows each test: the verdicts that it reaches, and how its failure is shown and saved."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Generator

import pytest

from irtest.base.watching import Comparison, verdict_of, watching
from irtest.testing.artifacts import failure_folder, forget_failure, save_failure
from irtest.testing.plugin.frames import hide_our_frames, is_ours
from irtest.testing.plugin.options import artifacts_folder
from irtest.testing.plugin.reruns import Attempts
from irtest.testing.plugin.results import notes_of
from irtest.testing.plugin.spread_classes import note_tally

DISABLED = pytest.StashKey[str]()
"""Why the disabled-tests file lists a test."""
UPDATED = pytest.StashKey[list[str]]()
"""The snapshots that a test has rewritten."""

_KEPT_COMPARISONS = 4


class Watch:
    def __init__(self, config: pytest.Config) -> None:
        self._artifacts = artifacts_folder(config)
        self._full_trace = config.getoption("fulltrace", False)
        self._verdicts: list[str] = []
        # These hold whole models, so only the last few stay, and only until the test ends.
        self._unequal: deque[Comparison] = deque(maxlen=_KEPT_COMPARISONS)
        self._attempts = Attempts()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        forget_failure(failure_folder(self._artifacts, item.nodeid))
        try:
            with watching(self._see):
                return (yield)
        finally:
            self._unequal.clear()
            self._attempts = Attempts()

    def _see(self, comparison: Comparison) -> None:
        self._verdicts.append(verdict_of(comparison.report))
        if comparison.report.verdict != "equivalent":
            self._unequal.append(comparison)

    # Not a wrapper: pytest has to have put a unittest's failure into `call` first.
    @pytest.hookimpl(specname="pytest_runtest_makereport")
    def pytest_runtest_makereport_without_our_frames(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo is not None and is_ours(call.excinfo.value) and not self._full_trace:
            hide_our_frames(error := call.excinfo.value)
            if error.__traceback__ is not None:
                call.excinfo = pytest.ExceptionInfo.from_exception(error)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if report.failed and call.excinfo is not None else None
        if error is not None:
            self._save(item, report, error)
        reached, self._verdicts = self._verdicts, []
        if verdicts := self._attempts.judge(report, reached, _shows_difference(error)):
            notes_of(report)["verdicts"] = verdicts
        if item.stash.get(UPDATED, None):
            notes_of(report)["updated"], item.stash[UPDATED] = item.stash[UPDATED], []
        if DISABLED in item.stash:
            notes_of(report)["disabled"] = item.stash[DISABLED]
        op_test = sys.modules.get("irtest.testing.op_test")
        if op_test is not None and (skipped := op_test.take_skipped()):
            notes_of(report)["skipped_grads"] = skipped
        note_tally(item, report)
        return report

    def _save(self, item: pytest.Item, report: pytest.TestReport, error: BaseException) -> None:
        if is_ours(error):
            if (failed := getattr(error, "report", None)) is None:
                return
            found = next((c for c in self._unequal if c.report is failed), Comparison(failed))
        elif self._unequal and isinstance(error, AssertionError | pytest.fail.Exception):
            found = self._unequal[-1]
        else:
            return
        lines = save_failure(failure_folder(self._artifacts, item.nodeid), found)
        _add_section(report, "\n".join(lines))


def _shows_difference(error: BaseException | None) -> bool:
    """Between two models, or between a gradient and its finite differences."""
    if error is None or not is_ours(error):
        return False
    report = getattr(error, "report", None) or getattr(error, "grad_report", None)
    return report is not None and report.verdict in ("different", "failed")


def _add_section(report: pytest.TestReport, text: str) -> None:
    """As part of the failure where it can be, since JUnit XML and --show-capture drop others."""
    if add := getattr(report.longrepr, "addsection", None):
        add("irtest artifacts", text)
    else:
        report.sections.append(("irtest artifacts", text))
