"""How much memory this process can still have. Linux grants more, and then kills the process."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# For each version of control groups: its folder, the file of the limit, and what cannot be evicted.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", ("anon", "shmem")),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def free_memory(root: Path = Path("/")) -> float:
    """Bytes that the machine and every container around us have left; infinite if none says."""
    free = math.inf
    with suppress(OSError, ValueError, KeyError):
        free = _table(root / "proc/meminfo")["MemAvailable:"] * 1024
    with suppress(OSError, ValueError):
        free = min([free, *_left_in_groups(root)])
    return max(free, 0)


def _left_in_groups(root: Path) -> Iterator[int]:
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller in _CGROUPS:
            mount, limit_file, kept = _CGROUPS[controller]
            own = PurePosixPath(name.lstrip("/"))
            for folder in (root / mount / group for group in (own, *own.parents)):
                # A group without a limit has no such file, or the word "max" in it.
                with suppress(OSError, ValueError):
                    limit = int((folder / limit_file).read_text())
                    used = _table(folder / "memory.stat")
                    yield limit - sum(used.get(key, 0) for key in kept)


def _table(path: Path) -> dict[str, int]:
    return {key: int(value) for key, value, *_ in map(str.split, path.read_text().splitlines())}
