"""Follows each test: the verdicts that it reaches, and how its failure is shown and saved."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Generator
from types import FrameType, TracebackType
from typing import Any

import pytest

from irtest.testing.artifacts import failure_folder, forget_failure, save_failure
from irtest.testing.plugin.options import artifacts_folder
from irtest.testing.plugin.results import notes_of
from irtest.watching import Comparison, verdict_of, watching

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
        self._different: Any = None
        self._different_before: Any = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        forget_failure(failure_folder(self._artifacts, item.nodeid))
        try:
            with watching(self._see):
                return (yield)
        finally:
            self._unequal.clear()
            self._different = None

    def _see(self, comparison: Comparison) -> None:
        self._verdicts.append(verdict_of(comparison.report))
        if comparison.report.verdict != "equivalent":
            self._unequal.append(comparison)

    # Not a wrapper: pytest has to have put a unittest's failure into `call` first.
    @pytest.hookimpl(specname="pytest_runtest_makereport")
    def pytest_runtest_makereport_without_our_frames(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo is not None and _is_ours(call.excinfo.value) and not self._full_trace:
            _hide_our_frames(error := call.excinfo.value)
            if error.__traceback__ is not None:
                call.excinfo = pytest.ExceptionInfo.from_exception(error)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "setup":
            self._different_before = self._different
        if report.when == "call" and report.passed and self._different_before is not None:
            # Another plugin has rerun the test, but a witness does not go away.
            report.outcome, report.longrepr = "failed", self._different_before
        elif report.failed and call.excinfo is not None:
            self._save(item, report, call.excinfo.value)
        if self._verdicts:
            notes_of(report)["verdicts"], self._verdicts = self._verdicts, []
        if item.stash.get(UPDATED, None):
            notes_of(report)["updated"], item.stash[UPDATED] = item.stash[UPDATED], []
        if DISABLED in item.stash:
            notes_of(report)["disabled"] = item.stash[DISABLED]
        op_test = sys.modules.get("irtest.testing.op_test")
        if op_test is not None and (skipped := op_test.take_skipped()):
            notes_of(report)["skipped_grads"] = skipped
        return report

    def _save(self, item: pytest.Item, report: pytest.TestReport, error: BaseException) -> None:
        if _is_ours(error):
            if (failed := getattr(error, "report", None)) is None:
                return
            found = next((c for c in self._unequal if c.report is failed), Comparison(failed))
        elif self._unequal and isinstance(error, AssertionError):
            found = self._unequal[-1]
        else:
            return
        lines = save_failure(failure_folder(self._artifacts, item.nodeid), found)
        _add_section(report, "\n".join(lines))
        if _is_ours(error) and found.report.verdict == "different":
            self._different = report.longrepr


def _add_section(report: pytest.TestReport, text: str) -> None:
    """As part of the failure where it can be, since JUnit XML and --show-capture drop others."""
    if add := getattr(report.longrepr, "addsection", None):
        add("irtest artifacts", text)
    else:
        report.sections.append(("irtest artifacts", text))


def _is_ours(error: BaseException) -> bool:
    """A failed check or bad input. Any other exception of ours is a bug, and keeps its stack."""
    homes = {"irtest.testing.assertions": "CheckFailed", "irtest.ir.errors": "Error"}
    return any(
        isinstance(error, getattr(sys.modules.get(home), name, ())) for home, name in homes.items()
    )


def _is_own(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.partition(".")[0] in ("irtest", "contextlib")


def _hide_our_frames(error: BaseException | None) -> None:
    """In its causes too: what a user's pass raised keeps the user's frames."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        entries, entry = [], error.__traceback__
        while entry is not None:
            entries += [] if _is_own(entry.tb_frame) else [entry]
            entry = entry.tb_next
        for kept in reversed(entries):
            entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
        error.__traceback__ = entry
        error = error.__cause__ or error.__context__
