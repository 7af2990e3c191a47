"""What we add to pytest's reports. It is plain data, so that xdist can carry it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import pytest

_ATTRIBUTE = "irtest_notes"


class Result(NamedTuple):
    """An item of a suite, and what came of it."""

    test: str
    name: str
    suite: str
    title: str
    stage: str
    row: str
    """The stage with its variant."""
    model: str
    status: str = "not run"
    summary: str = ""
    details: str = ""
    output: str = ""
    history: str = ""
    seconds: float = 0.0
    timings: Mapping[str, float] | None = None
    page: str = ""

    def encodable(self) -> Result:
        return Result(*map(encodable, self))


def encodable(field: Any) -> Any:
    """A file's name may hold bytes that are not text, which xdist could not send."""
    return field.encode(errors="backslashreplace").decode() if isinstance(field, str) else field


def notes_of(report: pytest.TestReport) -> dict[str, Any]:
    """The notes of a report, made on first use. To read without making any, use `noted`."""
    return vars(report).setdefault(_ATTRIBUTE, {})


def noted(report: pytest.TestReport, key: str, default: Any = None) -> Any:
    return getattr(report, _ATTRIBUTE, {}).get(key, default)


def result_of(report: pytest.TestReport) -> Result | None:
    fields = noted(report, "result")
    return None if fields is None else Result(**fields)
