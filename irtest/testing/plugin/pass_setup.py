"""Reads the options of `--irtest-passes`, and registers its parts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from irtest.base.errors import Error
from irtest.testing.monitor import patching
from irtest.testing.monitor.entry_points import BUILT_IN, configured
from irtest.testing.plugin import options
from irtest.testing.plugin.pass_summary import PassSummary
from irtest.testing.plugin.passes import PassChecks

if TYPE_CHECKING:
    from irtest.testing.monitor.accepted import Entry


def watch_entry_points(config: pytest.Config) -> None:
    patching.watch([*map(configured, config.getini("irtest_passes")), *BUILT_IN])


def set_up(config: pytest.Config) -> None:
    if not config.getoption("irtest_passes"):
        flags = "--irtest-accepted, --irtest-accept, --irtest-budget and --irtest-corpus"
        raise Error(f"{flags} need --irtest-passes")
    watch_entry_points(config)
    accepted, _ = _accepted(config), options.budget_of(config)
    config.pluginmanager.register(PassSummary(config, accepted), "irtest-pass-summary")
    hands_out = config.getoption("dist", "no") != "no" and not hasattr(config, "workerinput")
    if not hands_out and not config.getoption("collectonly"):
        config.pluginmanager.register(PassChecks(config, accepted), "irtest-pass-checks")


def _accepted(config: pytest.Config) -> list[Entry]:
    paths, accepts = options.configured_paths(config, "accepted"), config.getoption("irtest_accept")
    if accepts and not paths:
        raise Error("--irtest-accept needs a file to write: give --irtest-accepted=FILE")
    if not paths or (accepts and not paths[0].exists()):
        return []
    from irtest.testing.monitor.accepted import read_accepted

    return read_accepted(paths[0])
