"""Splits tests into shards of about equal time, and keeps the times that this needs."""

from __future__ import annotations

import heapq
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from irtest.base.errors import Error
from irtest.io.writing import write_whole
from irtest.testing.suite.documents import read_document

VERSION = 1

# Tests that take no time at all are still to be spread.
_LEAST_SECONDS = 1e-3
# No test takes this long, and sums of larger times could overflow.
_MOST_SECONDS = 1e15


class Shard(NamedTuple):
    """Counted from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Shard:
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if found is None or not 1 <= int(found[1]) <= int(found[2]):
            raise Error(f"expected a shard I/N with I from 1 to N, such as 1/2, found {text!r}")
        return cls(int(found[1]), int(found[2]))

    def share(self, names: Iterable[str], times: Mapping[str, float]) -> set[str]:
        """Longest first, each to the lightest shard. The order of `names` does not matter."""
        names = sorted(set(names))
        usual = fmean([times[name] for name in names if name in times] or [1.0])
        cost = {name: max(times.get(name, usual), _LEAST_SECONDS) for name in names}
        loads = [(0.0, number) for number in range(1, min(self.total, len(names)) + 1)]
        chosen = set()
        for name in sorted(names, key=lambda name: -cost[name]):
            load, number = loads[0]
            heapq.heapreplace(loads, (load + cost[name], number))
            if number == self.number:
                chosen.add(name)
        return chosen


def read_times(paths: Iterable[Path]) -> dict[str, float]:
    """Seconds by test. A later file wins, and one that does not exist yet has none."""
    times: dict[str, float] = {}
    for path in filter(Path.exists, paths):
        if seconds := read_document(path, VERSION, ["seconds"]).get("seconds"):
            for name, node in seconds.entries().items():
                times[name] = node.number("a time in seconds", lambda x: abs(x) < _MOST_SECONDS)
    return times


def write_times(path: Path, times: Mapping[str, float]) -> None:
    seconds = {name: round(times[name], 3) for name in sorted(times)}
    write_whole(path, json.dumps({"version": VERSION, "seconds": seconds}, indent=2) + "\n")
