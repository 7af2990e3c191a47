"""Runs a stage's command so that nothing which it starts outlives the worker."""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from collections.abc import Sequence

from irtest.base.errors import Error
from irtest.isolation.process import Crashed
from irtest.testing.suite.outcomes import ItemOutcome

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """A daemon then stays among this process's children, which are killed with it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def run_command(command: Sequence[str]) -> ItemOutcome:
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise Error(f"cannot run {command[0]!r}: {error.strerror}") from None
    if sys.platform == "linux":
        # Reap as init would: a script may be waiting for a daemon's pid to go.
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
            if ended.si_pid == process.pid:
                break
            os.waitpid(ended.si_pid, 0)
    if code := process.wait():
        return ItemOutcome("failed", str(Crashed(code)).replace("the process", "the command"))
    return ItemOutcome("passed", "exited with code 0")
