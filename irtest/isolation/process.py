"""An object in a process of its own, whose calls can time out or crash and do no other harm."""

from __future__ import annotations

import atexit
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from multiprocessing.context import SpawnProcess
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, Self, TypeVar

from irtest.base.warnings import no_warnings
from irtest.isolation import keeper
from irtest.isolation.child import make_pickled, serve

T = TypeVar("T")

_POLL_SECONDS = 0.05
_KEEPER_SECONDS = 30
_STARTING = threading.Lock()


class Crashed(Exception):
    """The process died. `exitcode` is negative for a signal, which `signal` then names."""

    def __init__(self, exitcode: int) -> None:
        super().__init__(exitcode)
        self.exitcode = exitcode
        self.signal = {-s.value: s.name for s in signal.Signals}.get(exitcode)

    def __str__(self) -> str:
        how = f"was killed by {self.signal}" if self.signal else f"exited with code {self.exitcode}"
        return f"the process {how}"


class TimedOut(Exception):
    """A call took too long, and its process was killed."""


class Isolated:
    """Holds `make(output)` in a process that is started afresh, and again once it has died.

    All that the process prints is added to the file `output`, in a temporary folder of its own.
    With `fork` it starts as a copy of this process, so `make` may hold what cannot be pickled.
    """

    def __init__(self, make: Callable[[Path], object], fork: bool = False) -> None:
        self._make = make if fork else partial(make_pickled, pickle.dumps(make))
        self._kind: Any = multiprocessing.get_context("fork").Process if fork else SpawnProcess
        self._folder = TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True)
        self.output = Path(self._folder.name, "output")
        self.output.touch()
        self._process: BaseProcess | None = None
        self._calling = threading.Lock()
        self._closed = False
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.exitcode is None

    def call(self, method: Callable[..., T], *arguments: Any, timeout: float = math.inf) -> T:
        """Gives or raises what `method(held, *arguments)` does, or else `Crashed` or `TimedOut`.

        `timeout` leaves out the start of the process and `make`, whose errors are raised here too.
        """
        with self._calling:
            if self._closed:
                raise CancelledError
            try:
                if not self.is_running:
                    self.stop()
                    # Ctrl-C cannot cut another thread short, and its signal mask ends with it.
                    # A fork of it also has no OpenMP pool, whose missing workers it would await.
                    with ThreadPoolExecutor(1) as thread:
                        thread.submit(copy_context().run, self._start).result()
                    # Any first call makes the object.
                    _unpacked(*self._ask(id, (), math.inf))
                outcome = self._ask(method, arguments, timeout)
            except BaseException:
                # A late answer must not be taken for that of the next call.
                self.stop()
                raise
        return _unpacked(*outcome)

    def stop(self) -> int:
        """Kill the process and all that it started, and give its exit code."""
        process, self._process = self._process, None
        if process is None:
            return 0
        _kill_family(process)
        self._pipe.close()
        return process.exitcode or 0

    def close(self) -> None:
        """Any thread may do this. A call that is under way, or later, raises `CancelledError`."""
        self._closed = True
        with self._calling:
            self.stop()
        self._folder.cleanup()
        atexit.unregister(self.close)

    def _start(self) -> None:
        self._pipe, far_end = multiprocessing.Pipe()
        process = self._kind(target=serve, args=(far_end, self._make, self.output), daemon=False)
        # Python warns of any fork beside threads.
        with far_end, _STARTING, no_warnings():
            _start_as_a_library(process)
        self._process = process

    def _ask(self, method: Callable[..., Any], arguments: tuple[Any, ...], timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        try:
            self._pipe.send_bytes(pickle.dumps((method, arguments)))
            while not self._pipe.poll(_POLL_SECONDS):
                # A process that the call forked may hold the pipe open after this one has died.
                if not self.is_running:
                    raise EOFError
                if self._closed:
                    raise CancelledError
                if time.monotonic() > deadline:
                    raise TimedOut(f"no answer after {timeout:g} s")
            return self._pipe.recv()
        except (EOFError, OSError):
            raise Crashed(self.stop()) from None


def _start_as_a_library(process: BaseProcess) -> None:
    """Start a child that does not rerun the user's script, and holds back signals as it loads.

    A daemon, such as a Dask worker, may do so too, since our children end with their parent.
    """
    me, main = multiprocessing.current_process(), sys.modules["__main__"]
    config = vars(me)["_config"]
    daemon = config.pop("daemon", False)
    sys.modules["__main__"] = stand_in = ModuleType("__main__")
    vars(stand_in).update((k, v) for k, v in vars(main).items() if not k.startswith("__"))
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        process.start()
    finally:
        config["daemon"], sys.modules["__main__"] = daemon, main


def _kill_family(process: BaseProcess) -> None:
    assert process.pid is not None
    if keeper.IS_AVAILABLE:
        # This is the keeper, which ends only after all the others have.
        process.terminate()
        process.join(_KEEPER_SECONDS)
    elif sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()


def _unpacked(succeeded: bool, data: bytes, trace: str) -> Any:
    if succeeded:
        return pickle.loads(data)
    try:
        error = pickle.loads(data)
    except Exception:
        error = RuntimeError(trace.splitlines()[-1])
    raise error from Exception(f"in the worker:\n{trace}")
