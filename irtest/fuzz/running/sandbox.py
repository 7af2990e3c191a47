"""One isolated process for a target, and what its death means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from attrs import evolve

from irtest.fuzz.adapters import slowness_of
from irtest.fuzz.cases import CaseSeed
from irtest.fuzz.confirming import Opinion
from irtest.fuzz.outcomes import Failure, PassOutcome
from irtest.fuzz.running import crash_site, watchdog, worker
from irtest.fuzz.running.judging import failed
from irtest.fuzz.running.worker import Worker
from irtest.fuzz.targets import Format, Target
from irtest.ir import Error
from irtest.ir.dtypes import Array
from irtest.isolation.process import Crashed, Isolated

DEFAULT_TIMEOUT = 10.0

_SHOWN_OUTPUT = 4000


def timeout_for(target: Target, timeout: float | None, extra: float = 0) -> float:
    if timeout is None:
        return (DEFAULT_TIMEOUT + extra) * slowness_of(target.name)
    if not 0 < timeout < 1e6:
        raise Error(f"timeout must be a number of seconds above 0, not {timeout!r}")
    return timeout


class Sandbox(Isolated):
    def __init__(self, target: Target, timeout: float) -> None:
        super().__init__(partial(Worker, target))
        self.target = target
        self.timeout = timeout
        self.hurried = min(timeout, max(timeout / 20, 0.25))
        """Enough to see that a known hang has come again."""

    def settled(self, prefer: Format = "ir") -> tuple[Target, str]:
        """The target with its format and folder known, and its version. Or else an error."""
        try:
            root, version = self.call(Worker.describe)
        except Crashed as crash:
            problem = f"cannot import {self.target.name}: {crash}\n{self._printed()}"
            raise Error(problem.strip()) from None
        format = self.target.format
        if format is None:
            other: Format = "onnx" if prefer == "ir" else "ir"
            format = other if not self._accepts(prefer) and self._accepts(other) else prefer
        self.target = evolve(self.target, format=format, root=root)
        return self.target, version

    def _accepts(self, format: str) -> bool:
        return self._unless_it_dies(Worker.accepts, format, self.hurried * 4) is True

    def case(self, case: CaseSeed, seconds: float) -> tuple[PassOutcome, tuple[str, ...]]:
        answer = self._outcome(seconds, Worker.case, self.target, case, seconds)
        return (answer, ()) if isinstance(answer, PassOutcome) else answer

    def attempt(
        self, model: Any, seconds: float | None = None, witness: dict[str, Array] | None = None
    ) -> PassOutcome:
        seconds = seconds or self.timeout
        return self._outcome(seconds, Worker.attempt, model, seconds, witness)

    def trace(self, models: Sequence[Any]) -> frozenset[int]:
        found = self._unless_it_dies(Worker.trace, models, self.timeout)
        return frozenset() if isinstance(found, Crashed) else found

    def confirm(self, model: Any, failure: Failure) -> Opinion | None:
        found = self._unless_it_dies(Worker.confirm, model, failure, self.timeout)
        return Opinion(None, str(found)) if isinstance(found, Crashed) else found

    def _unless_it_dies(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """The answer or the `Crashed`, for a call in which a crash is no finding."""
        try:
            return self.call(method, *arguments)
        except Crashed as crash:
            self._take(watchdog.DUMP_FILE)
            return crash

    def _outcome(self, seconds: float, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self.call(method, *arguments)
        except Crashed as crash:
            dump = self._take(watchdog.DUMP_FILE)
            was_importing = dump.startswith("Timeout") and watchdog.IMPORTING in dump
            if was_importing and method is not Worker.patiently:
                return self._outcome(seconds, Worker.patiently, method, *arguments)
            return self._post_mortem(crash, dump, seconds)

    def _post_mortem(self, crash: Crashed, dump: str, seconds: float) -> PassOutcome:
        phase, late = self._take(watchdog.PHASE_FILE).strip(), dump.startswith("Timeout")
        if phase != "pass":
            what = "took too long" if late else str(crash)
            return PassOutcome("trouble", message=f"in the {phase or 'worker'}, {what}")
        frames = crash_site.frames_in_dump(dump)
        stack = dump.partition(f'  File "{worker.__file__}"')[0]
        details = f"{self._printed()}\n{stack}".strip()
        if late:
            return failed(worker.hang(frames, seconds, details))
        where = f", in {crash_site.site_of(frames, with_line=True)}" if frames else ""
        site = f"{crash.signal or crash.exitcode}{where}"
        return failed(Failure("crash", f"{crash}{where}", details, site))

    def _printed(self) -> str:
        return self._take(self.output.name)[-_SHOWN_OUTPUT:]

    def _take(self, name: str) -> str:
        """Read a file that the dead process has left, and empty it for the next."""
        try:
            with self.output.with_name(name).open("r+", encoding="utf-8", errors="replace") as file:
                text = file.read()
                file.truncate(0)
                return text
        except OSError:
            return ""
