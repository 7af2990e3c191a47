"""One isolated process for a target, and what its death means."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attrs import evolve

from irtest.fuzz.adapters import SLOWNESS
from irtest.fuzz.confirming import Opinion
from irtest.fuzz.models import packed
from irtest.fuzz.outcomes import Failure, PassOutcome
from irtest.fuzz.running import crash_site, watchdog, worker
from irtest.fuzz.running.judging import failed
from irtest.fuzz.targets import Format, Target
from irtest.ir import Error
from irtest.ir.dtypes import Array
from irtest.isolation.pool import Crashed, Pool

DEFAULT_TIMEOUT = 10.0

_SHOWN_OUTPUT = 4000


def timeout_for(target: Target, timeout: float | None, extra: float = 0) -> float:
    if timeout is None:
        return (DEFAULT_TIMEOUT + extra) * SLOWNESS.get(target.name, 1)
    if not 0 < timeout < 1e6:
        raise Error(f"timeout must be a number of seconds above 0, not {timeout!r}")
    return timeout


class Sandbox:
    def __init__(self, target: Target, timeout: float) -> None:
        self.target = target
        self.timeout = timeout
        self.hurried = min(timeout, max(timeout / 20, 0.25))
        """Enough to see that a known hang has come again."""
        self._folder = TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True)
        self._pool = Pool(1, initializer=partial(worker.start, target, Path(self._folder.name)))
        self._closing = threading.Lock()
        self._closed = False

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._closing:
            self._closed = True
        self._pool.kill()
        self._folder.cleanup()

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._closing:
            if self._closed:
                raise CancelledError
            future = self._pool.schedule(worker.call, method, *arguments)
        return future.result()

    def settled(self, prefer: Format = "ir") -> tuple[Target, str]:
        """The target with its format and folder known, and its version. Or else an error."""
        try:
            root, version = self._call("describe")
        except Crashed as crash:
            output = self._read(watchdog.OUTPUT_FILE)[-_SHOWN_OUTPUT:]
            raise Error(f"cannot import {self.target.name}: {crash}\n{output}".strip()) from None
        format = self.target.format
        if format is None:
            other: Format = "onnx" if prefer == "ir" else "ir"
            format = other if not self._accepts(prefer) and self._accepts(other) else prefer
        self.target = evolve(self.target, format=format, root=root)
        return self.target, version

    def _accepts(self, format: str) -> bool:
        return self._unless_it_dies("accepts", format, self.hurried * 4) is True

    def case(
        self, seed: int, favour: Mapping[str, float], seconds: float
    ) -> tuple[PassOutcome, tuple[str, ...]]:
        answer = self._outcome(seconds, "case", self.target.format, seed, favour, seconds)
        return (answer, ()) if isinstance(answer, PassOutcome) else answer

    def attempt(
        self, model: Any, seconds: float | None = None, witness: dict[str, Array] | None = None
    ) -> PassOutcome:
        seconds = seconds or self.timeout
        return self._outcome(seconds, "attempt", packed(model), seconds, witness)

    def trace(self, models: Iterable[Any]) -> frozenset[int]:
        found = self._unless_it_dies("trace", list(map(packed, models)), self.timeout)
        return frozenset() if isinstance(found, Crashed) else found

    def confirm(self, model: Any, failure: Failure) -> Opinion | None:
        found = self._unless_it_dies("confirm", packed(model), failure, self.timeout)
        return Opinion(None, str(found)) if isinstance(found, Crashed) else found

    def _unless_it_dies(self, method: str, *arguments: Any) -> Any:
        """The answer or the `Crashed`, for a call in which a crash is no finding."""
        try:
            return self._call(method, *arguments)
        except Crashed as crash:
            self._read(watchdog.DUMP_FILE, clear=True)
            return crash

    def _outcome(self, seconds: float, *call: Any, patient: bool = False) -> Any:
        try:
            if patient:
                self._call("be_patient", True)
            answer = self._call(*call)
            if patient:
                self._call("be_patient", False)
            return answer
        except Crashed as crash:
            dump = self._read(watchdog.DUMP_FILE, clear=True)
            if dump.startswith("Timeout") and watchdog.IMPORTING in dump and not patient:
                return self._outcome(seconds, *call, patient=True)
            return self._post_mortem(crash, dump, seconds)

    def _post_mortem(self, crash: Crashed, dump: str, seconds: float) -> PassOutcome:
        phase, late = self._read(watchdog.PHASE_FILE).strip(), dump.startswith("Timeout")
        if phase != "pass":
            what = "took too long" if late else str(crash)
            return PassOutcome("trouble", message=f"in the {phase or 'worker'}, {what}")
        frames = crash_site.frames_in_dump(dump)
        stack = dump.partition(f'  File "{worker.__file__}"')[0]
        details = f"{self._read(watchdog.OUTPUT_FILE)[-_SHOWN_OUTPUT:]}\n{stack}".strip()
        if late:
            return failed(worker.hang(frames, seconds, details))
        where = f", in {crash_site.site_of(frames, with_line=True)}" if frames else ""
        site = f"{crash.signal or crash.exitcode}{where}"
        return failed(Failure("crash", f"{crash}{where}", details, site))

    def _read(self, name: str, clear: bool = False) -> str:
        try:
            with Path(self._folder.name, name).open("r+", errors="replace") as file:
                text = file.read()
                if clear:
                    file.truncate(0)
                return text
        except OSError:
            return ""
