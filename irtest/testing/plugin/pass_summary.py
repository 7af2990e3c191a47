"""What `--irtest-passes` found in a whole run, and the accepted file."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, get_args

import pytest

from irtest.base.errors import Error
from irtest.base.wording import counted
from irtest.testing.monitor.rulings import PassCall, Status
from irtest.testing.plugin import options
from irtest.testing.plugin.results import noted

if TYPE_CHECKING:
    from irtest.testing.monitor.accepted import Entry

_SHARED = "irtest_collected"
# With these options, some tests are never collected, or some shared fixtures never run.
_HIDING = ("lf", "ignore", "ignore_glob", "keyword", "markexpr")
_LISTED, _WIDEST_REASON = 10, 160


class PassSummary:
    def __init__(self, config: pytest.Config, accepted: list[Entry]) -> None:
        self._config, self._accepted = config, accepted
        self._calls: dict[tuple[str, str, int], PassCall] = {}
        self._collected: set[str] = set()
        self._passed: set[str] = set()
        self._lines: list[str] = []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.add(item.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._collected.update(getattr(node, "workeroutput", {}).get(_SHARED, ()))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for call in map(PassCall._make, noted(report, "passes", ())):
            # A rerun, or another worker that imports the same file, repeats a call.
            if call[:3] not in self._calls or self._calls[call[:3]].status != "different":
                self._calls[call[:3]] = call
        if report.when == "call" and report.passed:
            self._passed.add(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workerinput"):
            collected = list(self._collected) if self._accepted else []
            vars(self._config)["workeroutput"][_SHARED] = collected
            return
        accepted = [call for call in self._calls.values() if call.status == "accepted"]
        unused = (entry for entry in self._accepted if not any(map(entry.covers, accepted)))
        stale = [entry for entry in unused if self._has_had_its_chance(entry)]
        accepts = self._config.getoption("irtest_accept")
        # A test that seems to be gone may only be out of this run's sight.
        removed = [entry for entry in stale if accepts and entry.test in self._passed]
        left = (entry for entry in stale if entry not in removed)
        self._lines = [f"stale, as no such difference is left: {entry}" for entry in left]
        if not accepts:
            return
        from irtest.testing.monitor.accepted import update_accepted

        (path,) = options.configured_paths(self._config, "accepted")
        new = [x for x in accepted if not any(entry.covers(x) for entry in self._accepted)]
        try:
            update_accepted(path, removed, new)
            self._lines += (f"removed, as it was stale: {x}: {x.reason}" for x in removed)
            self._lines.append(f"{path}: {counted(len(new), 'difference')} added")
        except Error as error:
            self._lines, session.exitstatus = [str(error)], pytest.ExitCode.INTERNAL_ERROR

    def _has_had_its_chance(self, entry: Entry) -> bool:
        """Whether all of an entry's tests have run to their end, or are gone."""
        config, file = self._config, (entry.test or "").partition("::")[0]
        if not (config.rootpath / file).exists():
            return True
        tests = set(filter(entry.covers_test, self._collected))
        open_ = (
            x for x in self._calls.values() if x.status == "undecided" and x.name == entry.name
        )
        if not tests <= self._passed or any(entry.covers_test(call.test) for call in open_):
            return False
        if entry.test in tests:
            return True
        if any(config.getoption(name, None) for name in _HIDING):
            return False
        here = config.invocation_params.dir
        whole = ((here / argument).resolve() for argument in config.args if "::" not in argument)
        is_asked = any(map((config.rootpath / file).resolve().is_relative_to, whole))
        if entry.test is None:
            is_asked |= config.args_source is config.ArgsSource.TESTPATHS
        return is_asked and any(test.startswith(file) for test in self._collected)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._config.getoption("collectonly"):
            return
        calls, is_verbose = list(self._calls.values()), self._config.get_verbosity() > 0
        terminalreporter.section("irtest passes")
        lines = [*_table(calls), *_remarks(calls, is_verbose), *self._uncalled(), *self._lines]
        for line in lines:
            terminalreporter.line("".join(c if c.isprintable() else " " for c in line))

    def _uncalled(self) -> Iterator[str]:
        called = {call.entry for call in self._calls.values()}
        acted = {call.entry for call in self._calls.values() if call.status != "unchanged"}
        for line in self._config.getini("irtest_passes"):
            if line not in called:
                yield f"never called on a model, or only from inside another pass: {line}"
            elif line not in acted:
                yield f"never changed a model, or keeps its result where it is not seen: {line}"


def _table(calls: Sequence[PassCall]) -> Iterator[str]:
    if not calls:
        yield "no pass was called on a model; name your own with -o irtest_passes=MODULE:FUNCTION"
        return
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for call in sorted(calls, key=lambda call: call.name.casefold()):
        rows[call.name][call.status] += 1
    total = Counter[str](call.status for call in calls)
    columns = [status for status in get_args(Status) if total[status]]
    yield "  ".join([*columns, "pass"])
    for name, counts in [*rows.items(), ("all passes", total)]:
        cells = (str(counts[status] or ".").rjust(len(status)) for status in columns)
        yield "  ".join([*cells, name])


def _remarks(calls: Sequence[PassCall], is_verbose: bool) -> Iterator[str]:
    """The calls that fail no test, and that someone should still look at."""
    kinds = {
        "undecided": [call for call in calls if call.status == "undecided"],
        "equivalent with another signature": [
            call for call in calls if call.status == "equivalent" and call.changes_signature
        ],
        "invalid": [call for call in calls if call.status == "invalid" and is_verbose],
    }
    for kind, found in kinds.items():
        for call in sorted(found)[: None if is_verbose else _LISTED]:
            reason = call.reason[: None if is_verbose else _WIDEST_REASON]
            yield f"{kind}: {call.name} in {call.test}, call {call.number}: {reason}"
        if len(found) > _LISTED and not is_verbose:
            yield f"and {len(found) - _LISTED} more, which -v lists"
