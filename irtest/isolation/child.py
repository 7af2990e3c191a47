"""What runs in an isolated process."""

from __future__ import annotations

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path


def serve(pipe: Connection, make: Callable[[Path], object], output: Path) -> None:
    """Make the object at the first call, and send the outcome of each."""
    _settle_in()
    with output.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    # What was printed just before a crash is what one most wants to read.
    sys.stdout = sys.stderr = os.fdopen(1, "w", 1, "utf-8", "backslashreplace", closefd=False)
    held = cache(partial(make, output))

    def run(request: bytes) -> object:
        method, arguments = pickle.loads(request)
        return method(held(), *arguments)

    with suppress(EOFError):
        while True:
            pipe.send(_packed(partial(run, pipe.recv_bytes())))


def make_pickled(make: bytes, output: Path) -> object:
    """Unpickling imports modules, whose errors belong to the first call and not to the start."""
    return pickle.loads(make)(output)


def _settle_in() -> None:
    """Lead a process group, which ends with the parent even if that is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    # In a fork, the finalizers of the parent's garbage would remove its files.
    gc.freeze()
    # Under "spawn", a library's locks would have names, and be reported as leaked when we end it.
    multiprocessing.set_start_method(None, force=True)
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


def _packed(call: Callable[[], object]) -> tuple[bool, bytes, str]:
    """An outcome as bytes, so that one that cannot be unpickled fails only its own call."""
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
