"""`--irtest-passes`: gives each pass call to the judge, and fails the test of a wrong one."""

from __future__ import annotations

import os
from collections import Counter, defaultdict, deque
from collections.abc import Generator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from irtest.testing.artifacts import failure_folder
from irtest.testing.monitor import patching
from irtest.testing.monitor.captures import capture, capture_result, change_between
from irtest.testing.monitor.entry_points import EntryPoint, Invocation, configured
from irtest.testing.monitor.judge import Judge, definitions
from irtest.testing.monitor.parcels import Capture, Failed, Parcel
from irtest.testing.monitor.rulings import Case, PassCall, Ruling
from irtest.testing.monitor.weights import WeightFolder
from irtest.testing.plugin import options
from irtest.testing.plugin.results import encodable, notes_of

if TYPE_CHECKING:
    from irtest.testing.monitor.accepted import Entry

_WAITING = 1 << 26
_FAILURE = pytest.StashKey[str]()


class _Asked(NamedTuple):
    before: Capture
    after: Capture
    case: Case


@dataclass
class _Pending:
    name: str
    entry: str
    owner: str = ""
    """The file or the shared fixture that made it, whichever test happens to come first."""
    asked: _Asked | None = None
    """Whole models, which stay only as long as a difference may need them."""
    answer: Future[Ruling] | None = None
    """`None` for a model that is unchanged, and that the judge need not see."""

    def ruling(self) -> Ruling:
        ruling = self.answer.result() if self.answer else Ruling("unchanged")
        self.asked = self.asked if ruling.status == "different" else None
        return ruling


class PassChecks:
    """Lives in each process that runs tests."""

    def __init__(self, config: pytest.Config, accepted: list[Entry]) -> None:
        self._accepted, self._accepts = accepted, config.getoption("irtest_accept")
        self._budget = options.budget_of(config)
        self._corpus = "".join(map(str, options.given_paths(config, "corpus")))
        self._artifacts = options.artifacts_folder(config)
        self._judge, self._weights = Judge(), WeightFolder()
        self._pending: list[_Pending] = []
        self._unanswered: deque[_Pending] = deque()
        self._of_imports: dict[str, list[_Pending]] = defaultdict(list)
        """The calls that a test file made as it was imported. Its first test answers for them."""
        self._numbers: Counter[tuple[str, str]] = Counter()
        self._calls: list[PassCall] = []
        patching.listeners.append(self._begin)

    def pytest_unconfigure(self) -> None:
        patching.listeners.remove(self._begin)
        self._judge.close()
        self._weights.close()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """A mistyped name would leave a green run that checked nothing."""
        for entry in map(configured, session.config.getini("irtest_passes")):
            if problem := patching.missing(entry):
                raise pytest.UsageError(f"irtest_passes: {problem}")

    def _begin(self, entry: EntryPoint, call: Invocation) -> patching.Finish | None:
        captured = ((x, capture(x, self._weights)) for x in entry.candidates(call))
        given, before = next((pair for pair in captured if pair[1] is not None), (None, None))
        if before is None:
            return None
        name = entry.pass_name(call)
        paths = [x for x in entry.candidates(call) if isinstance(x, str | os.PathLike)]
        stamps = list(map(_stamp, paths))

        def finish(returned: Any) -> None:
            written = [x for x, stamp in zip(paths, stamps, strict=True) if _stamp(x) != stamp]
            try:
                after = capture_result(returned, given, before, written, self._weights)
                made = None if before.is_same(after) else after.as_result_of(before).parcel()
            except Exception as error:
                made = (after := Failed("unsent", error)).parcel()
            self._submit(_Pending(name, str(entry)), before, after, made)

        return finish

    def _submit(
        self, pending: _Pending, before: Capture, after: Capture, made: Parcel | None
    ) -> None:
        if made is not None or self._corpus:
            case = Case(before.parcel(), made, self._budget, definitions(), self._corpus)
            pending.asked, pending.answer = _Asked(before, after, case), self._judge.submit(case)
            self._unanswered.append(pending)
        self._pending.append(pending)
        # A test that calls passes faster than they are judged must not fill the memory.
        while sum(len(x.asked.case.before.data) for x in self._unanswered if x.asked) > _WAITING:
            self._unanswered.popleft().ruling()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        try:
            return (yield)
        finally:
            if isinstance(collector, pytest.File):
                self._own(0, collector.nodeid)
                self._of_imports[collector.nodeid] += self._pending
                self._pending = []

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        start = len(self._pending)
        try:
            return (yield)
        finally:
            if fixturedef.scope != "function":
                self._own(start, f"{fixturedef.baseid}::{fixturedef.argname}")

    def _own(self, start: int, owner: str) -> None:
        for pending in self._pending[start:]:
            pending.owner = pending.owner or owner

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self._numbers.clear()
        yield from self._phase(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self._settle(item, self._of_imports.pop(item.nodeid.partition("::")[0], []))
        yield from self._phase(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        yield from self._phase(item)

    def _phase(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        try:
            yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            self._pending = []
            raise
        finally:
            pending, self._pending = self._pending, []
            self._settle(item, pending)
            self._unanswered.clear()
            if not any(self._of_imports.values()):
                self._weights.clear()

    def _settle(self, item: pytest.Item, pending: list[_Pending]) -> None:
        is_unsure = bool(pending) and self._weights.has_missed_an_edit()
        for found in pending:
            ruling, asked, test = found.ruling(), found.asked, found.owner or item.nodeid
            if is_unsure and ruling.status in ("equivalent", "unchanged"):
                ruling = Ruling("undecided", "a large weight was edited inside its message")
            self._numbers[test, found.name] += 1
            call = PassCall(
                test,
                found.name,
                self._numbers[test, found.name],
                found.entry,
                ruling.status,
                ruling.reason,
                change_between(asked.before, asked.after) if asked else "",
                ruling.changes_signature,
            )
            if asked is not None:
                if self._accepts or any(entry.covers(call) for entry in self._accepted):
                    call = call._replace(status="accepted")
                else:
                    self._blame(item, call, ruling, asked.case)
            self._calls.append(call)

    def _blame(self, item: pytest.Item, call: PassCall, ruling: Ruling, case: Case) -> None:
        """Only a test's first wrong call gets the whole report and the files."""
        head = f"pass {call.name} (call {call.number}: {call.change}) changed the meaning"
        if earlier := item.stash.get(_FAILURE, ""):
            text = f"{head}: {call.reason}"
            item.stash[_FAILURE] = earlier if head in earlier else f"{earlier}\n{text}"
            return
        lines = self._judge.save(case, failure_folder(self._artifacts, item.nodeid))
        item.stash[_FAILURE] = "\n".join([head, ruling.report.rstrip(), *lines])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        calls, self._calls = self._calls, []
        if calls:
            notes_of(report)["passes"] = [tuple(map(encodable, call)) for call in calls]
        if failure := item.stash.get(_FAILURE, ""):
            is_last = report.when == "call" or (report.when == "setup" and not report.passed)
            is_new = report.when == "teardown" and any(x.status == "different" for x in calls)
            if is_last or is_new:
                _fail(report, encodable(failure))
        return report


def _stamp(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    try:
        found = Path(path).stat()
    except (OSError, ValueError):
        return None
    return found.st_mtime_ns, found.st_size


def _fail(report: pytest.TestReport, text: str) -> None:
    """A skip, an expected failure or a rerun with other weights hides no wrong pass."""
    if report.failed and (add := getattr(report.longrepr, "addsection", None)):
        add("irtest", text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{text}" if report.failed else text
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)
