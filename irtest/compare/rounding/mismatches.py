"""The elements on which two declared runs disagree, followed through the other kinds of run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from irtest.compare.report import Problem
from irtest.compare.rounding.distances import Discrepancy, distance, flat, is_finite, spacing
from irtest.compare.rounding.noise import VALUE_ULPS
from irtest.ir.dtypes import Array
from irtest.ir.op import Value

Outputs = Sequence[Value]


class Mismatch:
    """The elements of one output on which the declared runs disagree."""

    def __init__(self, output: int, a: Array, b: Array, where: Array) -> None:
        self.output, self.shape, self.dtype, self.where = output, a.shape, a.dtype, where
        self.a, self.b = flat(a, where), flat(b, where)
        self.gap = distance(self.a, self.b)
        self.ulp = spacing(self.a, a.dtype)
        self._all = a
        self.lost = self.measured = 0
        """How many other runs had another shape or failed, and how many gave a deviation."""

    @cached_property
    def typical(self) -> float:
        """The usual size of an element of this float output."""
        sizes = np.abs(flat(self._all))
        return float(sizes.sum(where=np.isfinite(sizes)) / len(sizes))

    def pick(self, outputs: Outputs | None) -> Array | None:
        """These elements from another run, unless it failed or gave another shape."""
        if outputs is None or outputs[self.output].shape != self.shape:
            self.lost += 1
            return None
        return flat(outputs[self.output], self.where)

    def deviation(self, outputs: Outputs | None, centre: Array) -> Array:
        """How far a jittered run is from the oracle."""
        moved = self.pick(outputs)
        if moved is None:
            return np.zeros(len(self.where))
        self.measured += 1
        if self.dtype.kind in "iu":
            # An integer may be an index, and then how far it moved says nothing of how far it can.
            return np.where(moved == centre, 0, np.inf)
        return np.where(is_finite(moved) | is_finite(centre), distance(moved, centre), 0)

    def finding(self, problem: Problem, exceeds: Array, allowed: Array) -> Discrepancy:
        return Discrepancy(
            self.output, problem, self.where[exceeds], allowed[exceeds], "", self.gap[exceeds]
        )


def mismatches(a: Outputs, b: Outputs, nonfinite: bool, infinities: bool = False) -> list[Mismatch]:
    """The outputs, all of matching shapes, that are more than two ulps apart somewhere."""
    found = []
    for output, (p, q) in enumerate(zip(a, b, strict=True)):
        if not isinstance(p, np.ndarray) or not len(where := np.flatnonzero(p != q)):
            continue
        in_a = flat(p, where)
        apart = distance(in_a, flat(q, where)) > VALUE_ULPS * spacing(in_a, p.dtype)
        apart &= nonfinite | is_finite(in_a) | (infinities & (in_a == in_a))
        if apart.any():
            found.append(Mismatch(output, p, q, where[apart]))
    return found
