"""Which of the collected tests run: by tag, by the disabled-tests file, and by shard."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations
from pathlib import Path, PurePosixPath

import pytest

from irtest.base.errors import Error
from irtest.testing.plugin import options
from irtest.testing.plugin.items import SuiteItem
from irtest.testing.plugin.watch import DISABLED
from irtest.testing.suite.disabled import Disabled, enabled_issues, platforms_here, read_disabled
from irtest.testing.suite.plan import Suite, select
from irtest.testing.suite.shards import read_times


def check_options(config: pytest.Config) -> None:
    """Refuses bad files before any worker starts."""
    for path in options.configured_paths(config, "disabled"):
        read_disabled(path)
    if options.shard_of(config) or options.given_paths(config, "times"):
        read_times(options.times_files(config))
    if (config.getoption("irtest_reruns") or 0) < 0:
        raise Error("--irtest-reruns must be at least 0")


def choose(config: pytest.Config, tests: list[pytest.Item], suites: list[Suite]) -> None:
    items = [item for suite in suites for item in suite.items]
    wanted = set(select(items, config.getoption("irtest_tags"), config.getoption("irtest_stage")))
    chosen = [test for test in tests if not isinstance(test, SuiteItem) or test.item in wanted]
    chosen = _by_disabling(config, chosen)
    if shard := options.shard_of(config):
        times = read_times(options.times_files(config))
        share = shard.share((test.nodeid for test in chosen), times)
        chosen = [test for test in chosen if test.nodeid in share]
    kept = set(map(id, chosen))
    if dropped := [test for test in tests if id(test) not in kept]:
        config.hook.pytest_deselected(items=dropped)
        tests[:] = chosen


def _by_disabling(config: pytest.Config, tests: list[pytest.Item]) -> list[pytest.Item]:
    only = config.getoption("irtest_only_disabled")
    platforms = platforms_here(config.getoption("irtest_platform"))
    enabled = enabled_issues(config.getoption("irtest_enable"))
    general = options.configured_paths(config, "disabled")

    @cache
    def by_name(path: Path) -> dict[str, list[Disabled]]:
        found = defaultdict(list)
        for entry in read_disabled(path):
            if entry.holds(platforms, () if only else enabled):
                found[_normal(entry.name)].append(entry)
        return found

    has_file = bool(general)
    for test in tests:
        own = test.file.suite.disabled if isinstance(test, SuiteItem) else None
        has_file |= own is not None
        tables = [by_name(path) for path in (*general, own) if path is not None]
        entries = (e for table in tables for n in _names(test) for e in table.get(_normal(n), ()))
        if (entry := next(entries, None)) is not None:
            test.stash[DISABLED] = str(entry)
            if not only:
                test.add_marker(pytest.mark.skip(reason=f"disabled: {entry}"))
    if only and not has_file:
        raise Error("only the disabled tests are to run, but no disabled-tests file is given")
    return [test for test in tests if DISABLED in test.stash] if only else tests


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _names(test: pytest.Item) -> Iterator[str]:
    """Any run of whole parts of its id, with or without the parameters."""
    file = test.nodeid.partition("::")[0]
    classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    endings: Iterable[str] = (test.name, test.name.partition("[")[0])
    if isinstance(test, SuiteItem):
        endings = (test.name, *sorted(test.item.names), test.item.stage.name)
    for ending in endings:
        for start in (file, PurePosixPath(file).name):
            parts = [start, *classes, ending]
            for first, last in combinations(range(len(parts) + 1), 2):
                yield "::".join(parts[first:last])
        yield ".".join([*classes, ending])
