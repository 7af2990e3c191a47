"""Keeps Python's cycle collector off large graphs."""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Pauses:
    """The collector is the whole process's, so the last pause to end is the one to restore it."""

    lock = threading.RLock()
    count = 0
    was_enabled = False


@contextmanager
def paused() -> Iterator[None]:
    """For work that builds many nodes and drops few: each collection would walk them all again."""
    with _Pauses.lock:
        if not _Pauses.count:
            _Pauses.was_enabled = gc.isenabled()
            gc.disable()
        _Pauses.count += 1
    try:
        yield
    finally:
        with _Pauses.lock:
            _Pauses.count -= 1
            if not _Pauses.count and _Pauses.was_enabled:
                gc.enable()
