"""The pytest plugin. It loads in every run of pytest, so what is heavy waits until it is used."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from irtest.base.errors import Error
from irtest.testing.plugin import options
from irtest.testing.plugin.discovery import is_suite
from irtest.testing.plugin.records import Records
from irtest.testing.plugin.summary import RunSummary
from irtest.testing.plugin.watch import Watch

if TYPE_CHECKING:
    from irtest.testing.plugin.snapshots import GraphSnapshot
    from irtest.testing.suite.plan import Suite

RECORDS = pytest.StashKey[Records]()
SUMMARY = pytest.StashKey[RunSummary]()

_OF_PASSES = ("passes", "accepted", "accept", "budget", "corpus")
_SELECTING = ("only_disabled", "tags", "stage", "shard", "times", "reruns")


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py may import a pass, and keep it where it could not be replaced later.
    if early_config.known_args_namespace.irtest_passes:
        from irtest.testing.plugin.pass_setup import watch_entry_points

        with _as_usage():
            watch_entry_points(early_config)


def pytest_configure(config: pytest.Config) -> None:
    config.stash[RECORDS], config.stash[SUMMARY] = Records(config), RunSummary(config)
    for part in (Watch(config), config.stash[RECORDS], config.stash[SUMMARY]):
        config.pluginmanager.register(part, f"irtest-{type(part).__name__.lower()}")
    if any(config.getoption(f"irtest_{name}") not in (None, False) for name in _OF_PASSES):
        from irtest.testing.plugin.pass_setup import set_up

        with _as_usage():
            set_up(config)
    if _selects(config):
        from irtest.testing.plugin.selection import check_options

        with _as_usage():
            check_options(config)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    given = options.given_paths(parent.config, "suite")
    if not is_suite(file_path, parent.session) or file_path.resolve() in map(Path.resolve, given):
        return None
    return _suite_file(file_path, parent)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    # pytest refuses an argument with brackets in it, so these files go round its own search.
    for path in dict.fromkeys(options.given_paths(config, "suite")):
        items += session.genitems(_suite_file(path, session))
    suites = _suites(items)
    # This is pytest-split's option.
    is_split = bool(suites) and config.getoption("splits", None) is not None
    yield
    is_part = config.getoption("irtest_shard") or config.getoption("irtest_only_disabled")
    config.stash[RECORDS].may_be_empty = is_split or bool(items and is_part)
    # With nothing left after a collection error, that error is the one to show.
    if (suites or _selects(config)) and (items or not session.testsfailed):
        from irtest.testing.plugin.selection import choose

        with _as_usage():
            choose(config, items, suites)


@pytest.fixture
def graph_snapshot(request: pytest.FixtureRequest) -> GraphSnapshot:
    """`graph_snapshot(model, name=None, **options)` compares a graph with its stored .irt file."""
    from irtest.testing.plugin.snapshots import GraphSnapshot

    return GraphSnapshot(request.node)


def _suite_file(path: Path, parent: pytest.Collector) -> pytest.Collector:
    from irtest.testing.plugin.items import SuiteFile

    if path.is_relative_to(parent.config.rootpath):
        return SuiteFile.from_parent(parent, path=path)
    return SuiteFile.from_parent(parent, path=path, nodeid=path.name)


def _suites(tests: list[pytest.Item]) -> list[Suite]:
    if (items := sys.modules.get("irtest.testing.plugin.items")) is None:
        return []
    return list(dict.fromkeys(t.file.suite for t in tests if isinstance(t, items.SuiteItem)))


def _selects(config: pytest.Config) -> bool:
    given = (config.getoption(f"irtest_{name}") for name in _SELECTING)
    return any(given) or bool(options.configured_paths(config, "disabled"))


@contextmanager
def _as_usage() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise pytest.UsageError(str(error)) from None
