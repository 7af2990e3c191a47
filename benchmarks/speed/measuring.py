"""Clocks, interleaved repeats, and commands in child processes."""

import functools
import gc
import os
import resource
import shlex
import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Command = Sequence[str | Path]
Side = Callable[[int], float]
"""Does its work once, given the number of the repeat, and returns what that cost."""

# A child's peak starts at that of the process that spawned it, so a small one stands between.
_PEAK_OF_CHILD = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", usage.ru_maxrss, sep="\\n", file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_PATIENCE = 600
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class WrongAnswer(Exception):
    """A side did not do the work that it was timed for."""


@dataclass(frozen=True)
class Method:
    repeats: int | None = None
    """In place of each row's own number."""
    cpu: bool = False

    def timed(self, work: Callable[[], T]) -> tuple[float, T]:
        clock = _cpu_seconds if self.cpu else time.perf_counter
        start = clock()
        result = work()
        return clock() - start, result

    def medians(self, *sides: Side, repeats: int, warm_up: bool = True) -> list[float]:
        """The sides take turns, so that a slow spell of the machine falls on all of them."""
        if warm_up:
            for side in sides:
                side(0)
        numbers = range(1, (self.repeats or repeats) + 1)
        rounds = [[side(number) for side in sides] for number in numbers]
        return [statistics.median(costs) for costs in zip(*rounds, strict=True)]


def forget() -> None:
    """Empty every `functools` cache in irtest, and collect the garbage of earlier repeats."""
    cached = type(functools.cache(print))
    for item in gc.get_objects():
        if type(item) is cached and str(item.__module__).partition(".")[0] == "irtest":
            item.cache_clear()
    gc.collect()


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def keep_to_one_core() -> None:
    """For this process and those that it starts. macOS has no way to."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def with_data_limit(command: Command, size: int) -> Command:
    return ["sh", "-c", f'ulimit -d {size // 1024} && exec "$@"', "sh", *command]


def script(name: str) -> Path:
    """The command `name` of this Python's environment, whatever is on the PATH."""
    return Path(sysconfig.get_path("scripts"), name)


def run(
    command: Command, *, cwd: Path | None = None, code: int = 0
) -> subprocess.CompletedProcess[str]:
    """Run a command that must exit with `code`, within `_PATIENCE` seconds."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | {"POLYGRAPHY_AUTOINSTALL_DEPS": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_PATIENCE,
    )
    if result.returncode != code:
        ending = (result.stdout + result.stderr)[-2000:]
        shown = shlex.join(map(str, command))
        raise WrongAnswer(f"{shown} exited {result.returncode}, not {code}:\n{ending}")
    return result


def peak_bytes(command: Command) -> tuple[int, str]:
    """The largest resident set of a command, and what it printed."""
    result = run([sys.executable, "-S", "-c", _PEAK_OF_CHILD, *command])
    return int(result.stderr.split()[-1]) * _BYTES_PER_RSS_UNIT, result.stdout


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
