"""Runs functions in other processes, so that a segfault or a hang costs only its own task."""

from __future__ import annotations

import atexit
import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import spawn
from multiprocessing.context import SpawnContext, SpawnProcess
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any, TypeVar

from irtest.base.errors import Error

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


class _Worker(SpawnContext):
    """One process, in a pebble pool of its own that may not replace it.

    Workers of one pebble pool share a lock that a dying one may hold, and pebble overlooks a worker
    that exits with 0. This way every death breaks just one pool, and is noticed.
    """

    def __init__(self, killed: threading.Event) -> None:
        from pebble import ProcessPool

        self._killed = killed
        self._process: _Process | None = None
        self._prepared = self._ended = False
        self._pool: Any = ProcessPool(1, initializer=_settle_in, context=self)

    def Process(self, **arguments: Any) -> _Process:  # type: ignore[override]
        if self._process is not None:
            raise OSError("the worker has ended")
        self._process = _Process(**arguments)
        return self._process

    @property
    def ready(self) -> bool:
        return self._prepared and not self._ended and self._exitcode() is None

    def prepare(self, initializer: Callable[[], object] | None) -> None:
        self.run(pickle.dumps(partial(_initialize, initializer)), None)
        self._prepared = True

    def run(self, payload: bytes, timeout: float | None) -> Any:
        main = None if b"__main__" not in payload else getattr(_main(), "__file__", None)
        if timeout is None:
            return self._call(None, _load_and_run, payload, main)
        self._call(None, _load, payload, main)
        return self._call(timeout, _run)

    def _call(self, timeout: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            future = self._pool.schedule(function, arguments, timeout=timeout)
        except RuntimeError:
            raise Crashed(self.end()) from None
        while not wait([future], _POLL_SECONDS).done:
            if self._killed.is_set():
                self.end()
                raise CancelledError
            if self._exitcode() is not None:
                break
        if not future.done() or future.exception() is not None:
            code = self.end()
            late = future.done() and isinstance(future.exception(), TimeoutError)
            raise TimedOut(timeout or 0) if late else Crashed(code)
        return _unpacked(*future.result())

    def _exitcode(self) -> int | None:
        return None if self._process is None else self._process.exitcode

    def end(self) -> int:
        """Kill the process and all that it started, and give its exit code."""
        if not self._ended and self._process is not None and self._process.pid is not None:
            self._ended = True
            _kill_family(self._process)
            self._pool.stop()
            self._pool.join()
        return self._exitcode() or 0


class _Process(SpawnProcess):
    def start(self) -> None:
        with _STARTING, _as_a_library():
            super().start()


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


# What follows runs in the worker.

_loaded: list[Callable[[], object]] = []


def _settle_in() -> None:
    """Lead a process group, which ends with the parent even if that is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    # pebble's handler would wait for native code to return.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform != "win32":
        os.setsid()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    if sys.platform == "linux":
        import fcntl

        # The kernel does it, in case native code hangs with the interpreter's lock.
        with suppress(OSError):
            fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def follow() -> None:
        parent.join()
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


def _initialize(initializer: Callable[[], object] | None) -> None:
    if initializer is not None:
        initializer()


def _packed(call: Callable[[], object]) -> tuple[bool, bytes, str]:
    """An outcome as bytes, so that one that cannot be unpickled fails only its own task."""
    try:
        return True, pickle.dumps(call()), ""
    except BaseException as error:
        data, trace = b"", traceback.format_exc()
        with suppress(Exception):
            data = pickle.dumps(error)
        return False, data, trace
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()


def _unpickled(payload: bytes, main: str | None) -> Callable[[], object]:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module == "__main__" and main is not None:
                spawn.import_main_path(main)
            return super().find_class(module, name)

    return Unpickler(io.BytesIO(payload)).load()


def _load(payload: bytes, main: str | None) -> tuple[bool, bytes, str]:
    return _packed(lambda: _loaded.append(_unpickled(payload, main)))


def _run() -> tuple[bool, bytes, str]:
    return _packed(_loaded.pop())


def _load_and_run(payload: bytes, main: str | None) -> tuple[bool, bytes, str]:
    return _packed(lambda: _unpickled(payload, main)())
