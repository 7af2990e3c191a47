"""A pool that can time out and kill one task, which the standard one cannot."""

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
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.context import SpawnProcess
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any, TypeVar

from irtest.base.errors import Error
from irtest.isolation.worker import initialize, serve

T = TypeVar("T")

_POLL_SECONDS = 0.05
_STARTING = threading.Lock()


class Crashed(Exception):
    """The worker died. `exitcode` is negative for a signal, which `signal` then names."""

    def __init__(self, exitcode: int) -> None:
        super().__init__(exitcode)
        self.exitcode = exitcode
        self.signal = {-s.value: s.name for s in signal.Signals}.get(exitcode)

    def __str__(self) -> str:
        how = f"was killed by {self.signal}" if self.signal else f"exited with code {self.exitcode}"
        return f"the process {how}"


class TimedOut(Exception):
    """The task took more than `seconds`, and its worker was killed."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = seconds

    def __str__(self) -> str:
        return f"no answer after {self.seconds:g} s"


class Pool(Executor):
    """Workers that are started afresh, never forked, and replaced when they die or hang.

    A task's `timeout` leaves out the start of its worker, `initializer`, and the import of its
    function. What `initializer` raises, the task raises. Leaving a `with` block by an exception
    kills the workers at once.
    """

    def __init__(
        self,
        workers: int,
        timeout: float | None = None,
        initializer: Callable[[], object] | None = None,
    ) -> None:
        if workers < 1:
            raise Error(f"a pool needs at least one worker, not {workers}")
        self._timeout = timeout
        self._initializer = initializer
        self._tasks: SimpleQueue[tuple[Future[Any], Any, float | None] | None] = SimpleQueue()
        self._closed = self._cancelling = False
        self._killed = threading.Event()
        self._lanes = [threading.Thread(target=self._serve, daemon=True) for _ in range(workers)]
        for lane in self._lanes:
            lane.start()
        atexit.register(self.kill)

    def schedule(self, fn: Callable[..., T], *args: Any, timeout: float | None = None) -> Future[T]:
        """Like `submit`, with a timeout for this task alone."""
        if self._closed:
            raise RuntimeError("cannot schedule a task after shutdown")
        future: Future[T] = Future()
        self._tasks.put((future, partial(fn, *args), self._timeout if timeout is None else timeout))
        return future

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self.schedule(partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed = True
        self._cancelling |= cancel_futures
        for _ in self._lanes:
            self._tasks.put(None)
        if wait:
            for lane in self._lanes:
                lane.join()
            atexit.unregister(self.kill)

    def kill(self) -> None:
        """End the workers now. Unfinished tasks raise `CancelledError`."""
        self._killed.set()
        self.shutdown(cancel_futures=True)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.shutdown()
        finally:
            self.kill()

    def _serve(self) -> None:
        worker = None
        while (task := self._tasks.get()) is not None:
            future, call, timeout = task
            if self._cancelling:
                future.cancel()
            if not future.set_running_or_notify_cancel():
                continue
            try:
                payload = pickle.dumps(call)
                if worker is None or not worker.ready:
                    if worker is not None:
                        worker.end()
                    worker = _Worker(self._killed)
                    worker.prepare(self._initializer)
                future.set_result(worker.run(payload, timeout))
            except BaseException as error:
                future.set_exception(error)
        if worker is not None:
            worker.end()


class _Worker:
    """One process, and the pipe to it."""

    def __init__(self, killed: threading.Event) -> None:
        self._killed = killed
        self._prepared = self._ended = False
        self._pipe, far_end = multiprocessing.Pipe()
        self._process = SpawnProcess(target=serve, args=(far_end,), daemon=False)
        with far_end, _STARTING, _as_a_library():
            self._process.start()

    @property
    def ready(self) -> bool:
        return self._prepared and not self._ended and self._process.exitcode is None

    def prepare(self, initializer: Callable[[], object] | None) -> None:
        self.run(pickle.dumps(partial(initialize, initializer)), None)
        self._prepared = True

    def run(self, payload: bytes, timeout: float | None) -> Any:
        main = None if b"__main__" not in payload else getattr(_main(), "__file__", None)
        try:
            self._pipe.send((payload, main))
            # The clock starts once the worker has imported the task's function.
            outcome = self._receive(None) or self._receive(timeout)
        except (EOFError, OSError):
            raise Crashed(self.end()) from None
        return _unpacked(*outcome)

    def _receive(self, timeout: float | None) -> Any:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self._pipe.poll(_POLL_SECONDS):
            # A process that the task forked may hold the pipe open after the worker has died.
            if self._process.exitcode is not None:
                raise EOFError
            if self._killed.is_set() or time.monotonic() > deadline:
                self.end()
                raise CancelledError if self._killed.is_set() else TimedOut(timeout or 0)
        return self._pipe.recv()

    def end(self) -> int:
        """Kill the process and all that it started, and give its exit code."""
        if not self._ended:
            self._ended = True
            _kill_family(self._process)
            self._pipe.close()
        return self._process.exitcode or 0


def _main() -> ModuleType:
    with _STARTING:
        return sys.modules["__main__"]


@contextmanager
def _as_a_library() -> Iterator[None]:
    """Start a child that does not rerun the user's script, and is deaf to Ctrl-C as it loads.

    A daemon, such as a Dask worker, may do so too, since our workers end with their parent.
    """
    me, main = multiprocessing.current_process(), sys.modules["__main__"]
    config = vars(me)["_config"]
    daemon = config.pop("daemon", False)
    sys.modules["__main__"] = stand_in = ModuleType("__main__")
    vars(stand_in).update((k, v) for k, v in vars(main).items() if not k.startswith("__"))
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        config["daemon"], sys.modules["__main__"] = daemon, main


def _kill_family(process: SpawnProcess) -> None:
    assert process.pid is not None
    if sys.platform != "win32":
        # Linux also lists those that have left the process group.
        family = [process.pid] if process.exitcode is None else []
        for pid in family:
            for listing in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    family += map(int, listing.read_text().split())
        for pid in (-process.pid, *family):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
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
