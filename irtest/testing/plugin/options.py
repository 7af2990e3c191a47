"""The plugin's options, and the places that they name."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from irtest.base.errors import Error
from irtest.testing.artifacts import DEFAULT_FOLDER

if TYPE_CHECKING:
    from irtest.testing.suite.shards import Shard

TIMES = "times.json"

_BUDGET = 30.0
_SUITE_NAMES = ("suite", "suite_*", "*_suite", "*.suite", "test_*")


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("irtest")

    def one(name: str, metavar: str, help: str, **more: Any) -> None:
        group.addoption(f"--irtest-{name}", metavar=metavar, help=help, **more)

    def many(name: str, metavar: str, help: str) -> None:
        one(name, metavar, help, action="append", default=[])

    def switch(name: str, help: str) -> None:
        group.addoption(f"--irtest-{name}", action="store_true", help=help)

    one("artifacts", "DIR", f"Where witnesses, pages and logs go (default: {DEFAULT_FOLDER}).")
    switch("update", "Rewrite the stored graph of each graph_snapshot.")
    many("disabled", "FILE", "Skip the tests that this file lists.")
    many("enable", "ISSUE", "Run the tests disabled under this issue, or under 'fixes #N' in text.")
    switch("only-disabled", "Run only the disabled tests, and list those that now pass.")
    many("platform", "NAME", "Another name for this machine in the disabled-tests file.")
    many("suite", "FILE", "Also run this suite file, whatever it is called.")
    many("tags", "A,B", "Of the suites, run the stages with any of these tags.")
    many("stage", "NAME", "Of the suites, run this stage.")
    one("shard", "I/N", "Run one of N parts that take about as long as each other.")
    many("times", "FILE", "The recorded times that shards are balanced by.")
    one("reruns", "N", "Reruns of a failed suite item, in place of the file's.", type=int)
    one("html", "FILE", "Write a page of the suites' stages by their models.")
    switch("passes", "Check the model before and after each pass that the tests call.")
    one("accepted", "FILE", "With --irtest-passes, the differences that fail no test.")
    switch("accept", "Add the differences that are found to the accepted file.")
    one("budget", "S", f"Seconds of work for one pass call (default: {_BUDGET:g}).", type=float)
    one("corpus", "DIR", "Save the valid inputs of the passes, for irtest fuzz --corpus.")
    parser.addini("irtest_passes", "A project's own passes, as MODULE:FUNCTION.", type="args")
    parser.addini("irtest_accepted", "The file of accepted differences.")
    parser.addini("irtest_artifacts", "Where witnesses, pages and logs go.")
    parser.addini("irtest_disabled", "The disabled-tests file.")
    parser.addini(
        "irtest_suites",
        "Patterns for the names of suite files.",
        type="args",
        default=[f"{name}.{suffix}" for name in _SUITE_NAMES for suffix in ("toml", "json")],
    )


def given_paths(config: pytest.Config, name: str) -> list[Path]:
    """An option's paths, from the folder that pytest was started in, which a test may leave."""
    given = config.getoption(f"irtest_{name}") or []
    texts = [given] if isinstance(given, str) else given
    return [config.invocation_params.dir / text for text in texts]


def configured_paths(config: pytest.Config, name: str) -> list[Path]:
    """An option's paths, or else that of its line in the configuration file."""
    folder = config.inipath.parent if config.inipath else config.rootpath
    line = config.getini(f"irtest_{name}")
    return given_paths(config, name) or ([folder / line] if line else [])


def artifacts_folder(config: pytest.Config) -> Path:
    return (configured_paths(config, "artifacts") or [config.rootpath / DEFAULT_FOLDER])[0]


def times_files(config: pytest.Config) -> list[Path]:
    return given_paths(config, "times") or [artifacts_folder(config) / TIMES]


def shard_of(config: pytest.Config) -> Shard | None:
    if (text := config.getoption("irtest_shard")) is None:
        return None
    from irtest.testing.suite.shards import Shard

    return Shard.parse(text)


def budget_of(config: pytest.Config) -> float:
    if (seconds := config.getoption("irtest_budget")) is None:
        return _BUDGET
    if not 0 < seconds < math.inf:
        raise Error(f"--irtest-budget must be a number of seconds above 0, not {seconds:g}")
    return seconds
