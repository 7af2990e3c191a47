"""`irtest suite`: every stage of a suite file on each of its models."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from irtest.base.wording import Line
from irtest.views.terminal import printable, render, wants_colour

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command
@click.argument("file", type=click.Path(readable=False, path_type=Path))
@click.option("--tags", metavar="A,B", multiple=True, help="Run the stages with any of these tags.")
@click.option("--stage", metavar="NAME", multiple=True, help="Run this stage.")
@click.option("--shard", metavar="I/N", help="Run one of N parts of about equal time.")
@click.option("--times", type=_FILE, multiple=True, help="Recorded times, to balance shards by.")
@click.option("--keep-going", is_flag=True, help="Do not stop at the first failure.")
@click.option(
    "--reruns", type=click.IntRange(0), metavar="N", help="Reruns of a failed item; 0 for none."
)
@click.option(
    "--jobs", type=click.IntRange(1), default=1, metavar="J", help="Items at once (pytest-xdist)."
)
@click.option("--disabled", type=_FILE, multiple=True, help="Skip the items that this file lists.")
@click.option(
    "--enable", metavar="ISSUE", multiple=True, help="Lift an issue, or 'fixes #N' in this text."
)
@click.option("--only-disabled", is_flag=True, help="Run only those, and list what now passes.")
@click.option("--platform", metavar="NAME", multiple=True, help="Another name for this machine.")
@click.option("--junit", type=_FILE, help="Write the JUnit XML here, and not with the artifacts.")
@click.option("--html", type=_FILE, help="Write a page of stages by models.")
@click.option(
    "--artifacts",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="For logs, witnesses and times (default: irtest-artifacts beside FILE).",
)
@click.option("--list", "listing", is_flag=True, help="List the items, and run none.")
def suite(
    file: Path, keep_going: bool, jobs: int, junit: Path | None, listing: bool, **options: Any
) -> int:
    """Run the stages of a suite FILE, in TOML or JSON, on its models.

    Each item runs in a child process, so a crash or a hang fails it alone. Exits 0 if none failed,
    1 if one did, and 2 for a bad file.

    \b
    Examples:
      irtest suite suite.toml --tags quick
      irtest suite suite.toml --shard 1/2 --keep-going --junit junit.xml --html suite.html
    """
    from irtest.testing.artifacts import DEFAULT_FOLDER, make_folder
    from irtest.testing.plugin.runner import run_suite
    from irtest.testing.suite.plan import read_suite, select

    found = read_suite(file)
    select(found.items, options["tags"], options["stage"])
    for warning in found.warnings:
        click.echo(f"irtest: warning: {printable(warning)}", err=True)
    if options["artifacts"] is None:
        home = file.parent if os.access(file.parent, os.W_OK) else Path()
        options["artifacts"] = home.resolve() / DEFAULT_FOLDER
    arguments = list(_plugin_arguments(options))
    if not keep_going and not options["only_disabled"]:
        arguments.append("--exitfirst")
    if listing:
        arguments.append("--collect-only")
    else:
        # Refuse now what could not be written after hours of work.
        for folder in (options["artifacts"], *(f.parent for f in (junit, options["html"]) if f)):
            make_folder(folder)
    if jobs > 1 and not listing:
        if find_spec("xdist") is None:
            raise click.UsageError("--jobs needs pytest-xdist: pip install pytest-xdist")
        arguments += ["-p", "xdist.plugin", "-n", str(jobs)]
    stream = sys.stdout
    colour = wants_colour(stream)

    def show(lines: Sequence[Line]) -> None:
        click.echo(render(lines, colour), stream, color=colour)

    return run_suite(file.absolute(), arguments, junit, show)


def _plugin_arguments(options: Mapping[str, Any]) -> Iterator[str]:
    """Each of these flags has a twin in the plugin."""
    for name, given in options.items():
        flag = f"--irtest-{name.replace('_', '-')}"
        for value in given if isinstance(given, tuple) else [given]:
            if value is True:
                yield flag
            elif value is not None and value is not False:
                yield f"{flag}={value.absolute() if isinstance(value, Path) else value}"
