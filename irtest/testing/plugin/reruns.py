"""Keeps another plugin's rerun from turning a `different` verdict into a pass."""

from __future__ import annotations

from typing import Any, NamedTuple

import pytest


class _Failure(NamedTuple):
    longrepr: Any
    verdicts: list[str]
    is_certain: bool
    """Whether a check failed on the difference. The user's own code may have expected it."""


class Attempts:
    """The attempts at one test. A difference that one found stands, whatever the next finds."""

    def __init__(self) -> None:
        self._verdicts: list[str] = []
        self._latest: _Failure | None = None
        self._earlier: _Failure | None = None

    def judge(self, report: pytest.TestReport, verdicts: list[str], on_check: bool) -> list[str]:
        """Fails the report if an earlier failure stands, and gives the verdicts to count for it.

        `on_check` says that a check raised because its models are different.
        """
        if report.when == "setup":
            self._verdicts, self._earlier = [], self._latest
        self._verdicts += verdicts
        if report.failed:
            if self._latest is None and (on_check or _differences(self._verdicts)):
                self._latest = _Failure(report.longrepr, list(self._verdicts), on_check)
            return verdicts
        earlier, ends = self._earlier, report.when == "call" or report.skipped
        if earlier is None or not ends:
            return verdicts
        # A test that expects a difference finds it again, and was rerun for some other fault.
        found_again = _differences(self._verdicts) >= _differences(earlier.verdicts)
        if found_again and not earlier.is_certain:
            return verdicts
        report.outcome, report.longrepr = "failed", earlier.longrepr
        vars(report).pop("wasxfail", None)
        return earlier.verdicts


def _differences(verdicts: list[str]) -> int:
    return sum(verdict.startswith("different") for verdict in verdicts)
