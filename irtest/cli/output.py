"""Writes answers to standard output."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from irtest.base.wording import Line
from irtest.views.terminal import render, wants_colour

if TYPE_CHECKING:
    from irtest.compare.report import Report
    from irtest.testing import CheckFailed


def print_lines(lines: Iterable[Line]) -> None:
    colour = wants_colour(sys.stdout)
    click.echo(render(lines, colour), color=colour)


def print_json(fields: Mapping[str, Any]) -> None:
    from irtest.views.json import dumps

    click.echo(dumps(fields))


def print_report(report: Report, as_json: bool, failure: CheckFailed | None = None) -> int:
    """Gives the exit code. With `failure`, the report also names the stage to blame."""
    from irtest.views.json import report_object
    from irtest.views.text import report_lines

    if as_json:
        print_json(report_object(report) | ({"stage": failure.stage or None} if failure else {}))
    else:
        heading = [("bad", str(failure).partition("\n")[0])] if failure else []
        print_lines([*heading, *report_lines(report)])
    return report.exit_code


def print_source(text: str) -> None:
    """Source is UTF-8 whatever the locale, so that a redirected copy reads back."""
    pending = memoryview(text.rstrip("\n").encode() + b"\n")
    sys.stdout.flush()
    # An unbuffered stream may take only a part, and reports a closed pipe on the next write.
    while pending:
        pending = pending[sys.stdout.buffer.write(pending) :]
