"""The Monte Carlo loop: how far do jittered runs stray from the oracle?"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from irtest.compare.rounding.distances import distance, is_finite
from irtest.ir.dtypes import Array


class Spread:
    """The largest deviation so far of each element of one vector.

    With `chosen`, an integer may be an index, whose distance says nothing of how far it can move.
    """

    def __init__(self, centre: Array, chosen: bool = True) -> None:
        self.centre, self.chosen = centre, chosen
        self.largest = np.zeros(len(centre))
        self.runs = self.failed = 0
        """How many runs gave this vector, and how many failed or gave another shape."""
        self._lost = np.zeros(len(centre), np.int32)

    def add(self, moved: Array | None) -> None:
        if moved is None:
            self.failed += 1
            return
        self.runs += 1
        deviation = distance(moved, self.centre)
        if self.centre.dtype.kind in "iu" and self.chosen:
            deviation[deviation > 0] = np.inf
        elif self.centre.dtype.kind in "iu":
            # A step that wraps round is one step, and does not excuse the wrap.
            deviation = np.minimum(deviation, 256.0**self.centre.itemsize - deviation)
        elif (lost := np.isinf(deviation)).any():
            # A run that is not finite where the oracle is, or the reverse, has measured nothing.
            self._lost += lost & (is_finite(moved) | is_finite(self.centre))
            deviation[lost] = 0
        np.maximum(self.largest, deviation, out=self.largest)

    def allowance(self, gaps: Array) -> Array:
        """Where rounding can lose finiteness, it explains such a loss, and nothing else."""
        return np.where((self._lost > 0) & np.isinf(gaps), np.inf, self.largest)

    @property
    def unmeasured(self) -> Array:
        """The elements that too few runs have measured for anyone to be accused there."""
        return 4 * self._lost > 3 * self.runs


def widen_until(
    spreads: Sequence[Spread],
    run: Callable[[int], Sequence[Array | None]],
    enough: Callable[[int], bool],
    most: int,
) -> int:
    """Add `run(n)` to `spreads` until `enough(runs made)`, and give that number."""
    for made in range(most):
        if enough(made):
            return made
        for spread, moved in zip(spreads, run(made), strict=True):
            spread.add(moved)
    return most
