"""Runs a runtime in another process, so that a crash, a hang or Ctrl-C ends only that one."""

from __future__ import annotations

import math
import os
import sys
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from attrs import asdict

from irtest.base import deadline
from irtest.base.errors import CannotRun, Crash, Error, RunError
from irtest.codegen import runtimes
from irtest.frontends import frontend_of, load
from irtest.ir import Module, limits
from irtest.ir.dtypes import Array
from irtest.isolation.process import Crashed, Isolated, TimedOut

_LAST_WORDS = 200
_IDLE: dict[Hashable, Isolated] = {}
"""A process that has imported one of our own runtimes, under the surroundings that it inherited."""


class _Job(NamedTuple):
    model: Any
    runtime: str
    function: str | None
    example_inputs: Any


class _Host:
    """What the other process holds: one compiled model."""

    def __init__(self, inherited: _Job | None, _: Path | None = None) -> None:
        self.inherited = inherited
        self.compiled: Callable[..., tuple[Array, ...]] | None = None

    def compile(self, job: _Job | None, bounds: dict[str, int]) -> None:
        self.clear()
        job = job or self.inherited
        assert job is not None
        model, runtime, function, examples = job
        with limits.applied(**bounds):
            self.compiled = runtimes.compile(
                model, runtime, function=function, example_inputs=examples
            )

    def run(self, arrays: Sequence[Array], bounds: dict[str, int]) -> tuple[Array, ...]:
        assert self.compiled is not None
        with limits.applied(**bounds):
            return self.compiled(*arrays)

    def clear(self) -> None:
        self.compiled = None


class IsolatedRuntime:
    """Holds one compiled model at a time, and compiles it again after a crash.

    A call that takes more than `patience` seconds is given up as a hang, and so are all later ones.
    """

    def __init__(self, patience: float = math.inf) -> None:
        self._patience, self._hang = patience, ""
        self._process: Isolated | None = None
        self._local = _Host(None)
        self._job: _Job | None = None
        self._release: Callable[[], object] = lambda: None
        self._is_forked = False
        self._shown = 0
        """How much of what the process printed has been passed on."""

    def compile(
        self, model: Any, runtime: str, function: str | None = None, example_inputs: Any = None
    ) -> Callable[..., tuple[Array, ...]]:
        """Like `irtest.compile`. A crash, now or later, is a `Crash` of the function's calls."""
        job = _Job(model, runtime, function, example_inputs)
        if _is_live(job) and not runtimes.reads(runtime, frontend_of(model, example_inputs)):
            job = _Job(load(model, example_inputs), runtime, function, None)
        try:
            self._load(job)
        except Crash as crash:
            return partial(_raise, crash)
        return partial(self._run, job)

    def close(self) -> None:
        self._release()
        self._process = self._job = None

    def _run(self, job: _Job, *arrays: Array) -> tuple[Array, ...]:
        if self._job is not job:
            self._load(job)
        return self._call(job, _Host.run, arrays, RunError)

    def _load(self, job: _Job) -> None:
        is_live = _is_live(job)
        if is_live or self._is_forked or self._process is None:
            self.close()
            self._open(job, is_live)
        self._job = None
        self._call(job, _Host.compile, None if self._is_forked else job, CannotRun)
        self._job = job

    def _open(self, job: _Job, is_live: bool) -> None:
        self._is_forked, key = is_live and _can_fork(job), None
        if self._is_forked:
            runtimes.warm_up(job.runtime)
            self._process = Isolated(partial(_Host, job), fork=True)
        elif is_live:
            return
        else:
            # Another package's runtime may keep state, so it always starts afresh.
            if job.runtime.partition(":")[0] in runtimes.BUILT_IN:
                key = (os.getpid(), Path.cwd(), *sys.path, *os.environ.items())
            self._process = _IDLE.pop(key, None) or Isolated(partial(_Host, None))
        self._shown = self._process.output.stat().st_size
        self._release = weakref.finalize(self, _put_away, self._process, key)

    def _call(
        self, job: _Job, method: Callable[..., Any], argument: Any, failure: type[Error]
    ) -> Any:
        """An exception that is not ours becomes a `failure`."""
        if self._hang:
            raise CannotRun(self._hang)
        arguments, left, start = (
            (argument, asdict(limits.current())),
            deadline.seconds_left(),
            monotonic(),
        )
        try:
            if self._process is None:
                return method(self._local, *arguments)
            # The user's own limit on the time replaces ours.
            patience = self._patience if math.isinf(left) else left
            return self._process.call(method, *arguments, timeout=patience)
        except TimedOut:
            self._job = None
            deadline.check()
            waited = f"{monotonic() - start:.0f} s"
            self._hang = f"{job.runtime} hangs: no answer after {waited} (--timeout waits longer)"
            raise CannotRun(self._hang) from None
        except Crashed as crash:
            self._job = None
            words = " ".join(self._printed().split())[-_LAST_WORDS:]
            cause = f"{job.runtime} crashed: {crash}" + (
                f", after printing {words!r}" * bool(words)
            )
            # It is the system that sends this one, as when memory runs out.
            raise (CannotRun if crash.signal == "SIGKILL" else Crash)(cause) from None
        except (Error, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise failure(f"{job.runtime} raised {type(error).__name__}: {error}") from error
        finally:
            sys.stderr.write(self._printed())

    def _printed(self) -> str:
        if self._process is None:
            return ""
        with self._process.output.open("rb") as file:
            file.seek(self._shown)
            data = file.read()
        self._shown += len(data)
        return data.decode(errors="replace")


def _raise(error: Error, *_: Array) -> tuple[Array, ...]:
    raise error


def _is_live(job: _Job) -> bool:
    """Whether the model is a framework's object, which cannot be sent to another process."""
    is_data = isinstance(job.model, str | os.PathLike | Module)
    return not is_data and frontend_of(job.model, job.example_inputs) != "onnx"


def _can_fork(job: _Job) -> bool:
    """Neither TensorFlow's threads nor CUDA survive a fork, and only on Linux is one safe."""
    has_cuda = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    is_tensorflow = frontend_of(job.model, job.example_inputs) == "tensorflow"
    return sys.platform == "linux" and not has_cuda and not is_tensorflow


def _put_away(process: Isolated, key: Hashable) -> None:
    if key is None or not process.is_running:
        process.close()
        return
    while _IDLE:
        _IDLE.popitem()[1].close()
    process.call(_Host.clear)
    _IDLE[key] = process
