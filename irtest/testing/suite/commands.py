"""Runs a stage's command. The worker's keeper ends whatever that leaves behind."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence

from irtest.base.errors import Error
from irtest.isolation.process import Crashed
from irtest.testing.suite.outcomes import ItemOutcome


def run_command(command: Sequence[str]) -> ItemOutcome:
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise Error(f"cannot run {command[0]!r}: {error.strerror}") from None
    if code := process.wait():
        return ItemOutcome("failed", str(Crashed(code)).replace("the process", "the command"))
    return ItemOutcome("passed", "exited with code 0")
