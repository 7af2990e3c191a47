"""Applies the rule of `OpTest` to a class whose tests xdist has spread over its workers."""

from __future__ import annotations

import sys
from dataclasses import asdict

import pytest

from irtest.testing.op_test_tally import Tally
from irtest.testing.plugin.results import noted, notes_of


def note_tally(item: pytest.Item, report: pytest.TestReport) -> None:
    """In a worker: send what this worker has seen of the test's class."""
    op_test = sys.modules.get("irtest.testing.op_test")
    if op_test is None or report.when != "call" or not hasattr(item.config, "workerinput"):
        return
    if item.parent and (tally := op_test.tally_of(getattr(item, "cls", None))):
        # A report also has to fit JSON, which has no sets.
        notes_of(report)["tally"] = item.parent.nodeid, {**asdict(tally), "ran": sorted(tally.ran)}


class SpreadClasses:
    """In the controller: fails the teardown of a class's last test, as one process would."""

    def __init__(self) -> None:
        self._tallies: dict[str, Tally] = {}
        self._complaints: dict[str, str | None] = {}

    def judge(self, report: pytest.TestReport) -> None:
        # xdist gives a report its node once it has arrived from a worker.
        if not hasattr(report, "node"):
            return
        if note := noted(report, "tally"):
            key, fields = note
            part = Tally(**{**fields, "ran": set(fields["ran"])})
            self._tallies.setdefault(key, part).add(part)
            if self._tallies[key].is_complete:
                self._complaints[report.nodeid] = self._tallies.pop(key).complaint
        if report.when == "teardown":
            complaint = self._complaints.pop(report.nodeid, None)
            # A worker that got the whole class has failed it already.
            if complaint and report.passed:
                report.outcome, report.longrepr = "failed", complaint
