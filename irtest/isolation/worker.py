"""What runs in a process of the pool."""

from __future__ import annotations

import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import spawn
from multiprocessing.connection import Connection
from typing import Any


def serve(pipe: Connection) -> None:
    """For each task, say when its function has been imported, and then send its outcome."""
    _settle_in()

    def run(payload: bytes, main: str | None) -> object:
        call = _unpickled(payload, main)
        pipe.send(None)
        return call()

    with suppress(EOFError):
        while True:
            pipe.send(_packed(partial(run, *pipe.recv())))


def _settle_in() -> None:
    """Lead a process group, which ends with the parent even if that is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.setsid()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    if sys.platform == "linux":
        import fcntl

        # Have the kernel kill the group, since `follow` cannot run while native code holds the GIL.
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


def initialize(initializer: Callable[[], object] | None) -> None:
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
