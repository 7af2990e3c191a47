"""On Linux, a process between the parent and the worker, which ends all that the worker started.

A process group is not enough, as `setsid` leaves it. Nor is a walk down from the worker, as a
daemon, or the child of a worker that has crashed, has another parent by then. The keeper is a
subreaper, so that other parent is the keeper. It runs none of the user's code, and is still there
when the worker has crashed or the parent has been killed.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

IS_AVAILABLE = sys.platform == "linux" and hasattr(os, "fork")

_SET_PARENT_DEATH_SIGNAL, _SET_DUMPABLE, _SET_CHILD_SUBREAPER = 1, 4, 36
_POLL_SECONDS = 0.2


def fork_worker(parent: int, let_go: Callable[[], object]) -> None:
    """Returns in the worker. This process calls `let_go`, and stays behind as the keeper."""
    awaited = {signal.SIGCHLD, signal.SIGTERM}
    # The terminal's signals, and those for the parent's group, must not end the keeper first.
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    _set(_SET_CHILD_SUBREAPER, 1)
    if (worker := os.fork()) == 0:
        _set(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, awaited)
        return
    try:
        let_go()
        # The parent's pipe would not do, since a fork of the parent may hold it open.
        while os.getppid() == parent and not _has_ended(worker):
            received = signal.sigtimedwait(awaited, _POLL_SECONDS)
            if received is not None and received.si_signo == signal.SIGTERM:
                break
    finally:
        os.kill(worker, signal.SIGKILL)
        status = os.waitpid(worker, 0)[1]
        _kill_orphans()
        _end_with(os.waitstatus_to_exitcode(status))


def _set(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _has_ended(worker: int) -> bool:
    """Reaps the orphans that have ended by themselves, and leaves the worker to be waited for."""
    while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if ended.si_pid == worker:
            return True
        os.waitpid(ended.si_pid, 0)
    return False


def _kill_orphans() -> None:
    """Each round hands the keeper the children of those that it has killed."""
    while killed := [pid for pid in _children() if _kill(pid)]:
        for pid in killed:
            os.waitpid(pid, 0)


def _children() -> list[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def _kill(pid: int) -> bool:
    """One that has become another user cannot be killed, and so must not be waited for."""
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return False
    return True


def _end_with(exitcode: int) -> NoReturn:
    """The parent reads the worker's fate from the keeper's."""
    if exitcode < 0:
        _set(_SET_DUMPABLE, 0)
        with suppress(OSError):
            signal.signal(-exitcode, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-exitcode])
        os.kill(os.getpid(), -exitcode)
    os._exit(exitcode)
