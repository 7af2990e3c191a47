"""Chooses the regions to judge in full on a whole-graph trial. Those that are alike take turns."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import repeat

import numpy as np

from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.pairing import Probe
from irtest.compare.search.regions import Region

_WORK = 2_000_000
# A region that takes less work than this need not wait for its turn.
_CHEAP = 2_000
_MASK_SIZE = 1e4


class Schedule:
    def __init__(self, regions: Sequence[Region], meter: Meter) -> None:
        self.regions, self.meter = regions, meter
        self._spent = 0.0
        self._alike: dict[Hashable, deque[Region]] = defaultdict(deque)
        for region in regions:
            if not region.has_weights:
                self._alike[region.signature()].append(region)

    def take(
        self, trial: Trial, probing: Callable[[Trial, Sequence[Region]], Probe]
    ) -> Iterator[tuple[Region, Probe]]:
        """The caller judges each region before it asks for the next."""
        if trial.given:
            yield from zip(self.regions, repeat(probing(trial, self.regions)))
            return
        if self._spent > _WORK:
            return
        start = self.meter.spent
        probe = probing(trial, [region for alike in self._alike.values() for region in alike])
        for first, *others in self._alike.values():
            before = self.meter.spent
            yield first, probe
            cheap = self.meter.spent - before < _CHEAP
            yield from ((region, probe) for region in others if cheap or _is_masked(region, probe))
        self._spent += self.meter.spent - start
        for waiting in self._alike.values():
            waiting.rotate(-1)


def _is_masked(region: Region, probe: Probe) -> bool:
    """Whether what reaches it has huge or infinite numbers, which its fellows may not get."""
    floats = filter(is_float_array, map(probe.value, region.pair.params))
    return not all(np.abs(value).max(initial=0) < _MASK_SIZE for value in floats)
