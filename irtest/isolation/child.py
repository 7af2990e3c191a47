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

from irtest.isolation import keeper


def serve(pipe: Connection, make: Callable[[Path], object], output: Path) -> None:
    """Make the object at the first call, and send the outcome of each."""
    with output.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    _settle_in(pipe)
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


def _settle_in(pipe: Connection) -> None:
    """See to it that this process and all that it starts end, even if the parent is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    # In a fork, the finalizers of the parent's garbage would remove its files.
    gc.freeze()
    # Under "spawn", a library's locks would have names, and be reported as leaked when we end it.
    multiprocessing.set_start_method(None, force=True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if keeper.IS_AVAILABLE:
        assert parent.pid is not None
        keeper.fork_worker(parent.pid, pipe.close)
    if sys.platform != "win32":
        os.setsid()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, signal.SIGTERM])
    if keeper.IS_AVAILABLE:
        return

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
