"""In a worker: time limits that leave out imports, and the traces that a dying process leaves."""

from __future__ import annotations

import faulthandler
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

LONGEST_IMPORT = 600.0
IMPORTING = "<frozen importlib._bootstrap"
PHASE_FILE, DUMP_FILE = "phase", "dump"

_TICK = 0.02
_LEAST_SAMPLES = 3
_HAS_TIMER = hasattr(signal, "setitimer")


class Hung(BaseException):
    """`stack` has the frames that stayed throughout, so its last one holds the endless loop."""

    def __init__(self, stack: list[traceback.FrameSummary]) -> None:
        self.stack = stack


class Watchdog:
    """A timer interrupts Python code, which spares the process. Native code ends the process."""

    def __init__(self, folder: Path) -> None:
        self._phase = os.open(folder / PHASE_FILE, os.O_WRONLY | os.O_CREAT)
        self._dump = os.open(folder / DUMP_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        faulthandler.enable(self._dump, all_threads=False)
        if sys.platform != "win32":
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self._deadline = 0.0
        self.patient = False
        """Whether native code gets the time of an import, because it was seen to be in one."""

    def enter(self, phase: str) -> None:
        """Write the phase to a file, from which the parent learns in which one the process died."""
        os.lseek(self._phase, 0, os.SEEK_SET)
        os.write(self._phase, phase.ljust(16).encode())

    def _arm(self, left: float, limit: float) -> None:
        slack = LONGEST_IMPORT if self.patient else min(limit / 4, 2) + 10 * _TICK
        faulthandler.dump_traceback_later(left + slack, exit=True, file=self._dump)

    @contextmanager
    def within(self, phase: str, seconds: float, outer: str) -> Iterator[None]:
        """A tighter limit on native code that is called under the `limit` of the phase `outer`."""
        self.enter(phase)
        self._arm(seconds, seconds)
        try:
            yield
        finally:
            self._arm(max(self._deadline - time.monotonic(), 0), math.inf)
            self.enter(outer)

    @contextmanager
    def limit(self, phase: str, seconds: float) -> Iterator[None]:
        self.enter(phase)
        began = last = time.monotonic()
        self._deadline = began + seconds
        steady: list[FrameType] = []
        samples = 0
        hung: list[Hung] = []

        def tick(_: int, frame: FrameType | None) -> None:
            nonlocal last, steady, samples
            now, stack = time.monotonic(), [item for item, _ in traceback.walk_stack(frame)][::-1]
            imports = any(item.f_code.co_filename.startswith(IMPORTING) for item in stack)
            if imports and now < began + LONGEST_IMPORT:
                self._deadline += now - last
                self._arm(self._deadline - now, seconds)
            elif now > self._deadline - seconds / 2:
                pairs = zip(steady or stack, stack, strict=False)
                steady = [before for before, current in pairs if before is current]
                samples += 1
                if now > self._deadline and samples >= _LEAST_SAMPLES:
                    signal.setitimer(signal.ITIMER_REAL, 0)
                    frames = ((item, item.f_lineno) for item in steady)
                    hung.append(Hung(traceback.StackSummary.extract(frames)))
                    raise hung[0]
            last = now

        self._arm(seconds, seconds)
        if _HAS_TIMER:
            signal.signal(signal.SIGALRM, tick)
            signal.siginterrupt(signal.SIGALRM, False)
            signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
        try:
            yield
        finally:
            if _HAS_TIMER:
                signal.setitimer(signal.ITIMER_REAL, 0)
            faulthandler.cancel_dump_traceback_later()
            self.enter("irtest")
            if hung:
                # The pass may have caught the `Hung` that the timer raised.
                raise hung[0]
