"""The elements on which two declared runs disagree, followed through the other kinds of run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from irtest.compare.report import Problem
from irtest.compare.rounding.distances import (
    MASK_SIZE,
    Discrepancy,
    distance,
    flat,
    is_finite,
    largest,
    spacing,
)
from irtest.compare.rounding.noise import VALUE_ULPS
from irtest.compare.rounding.spread import Spread
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.op import Value

Outputs = Sequence[Value]

_SLIGHT = 0.004


class Mismatch:
    """The elements of one output on which the declared runs disagree."""

    def __init__(self, output: int, a: Array, b: Array, where: Array) -> None:
        self.output, self.shape, self.dtype, self.where = output, a.shape, a.dtype, where
        self.a, self.b = flat(a, where), flat(b, where)
        self.gap = distance(self.a, self.b)
        self.ulp = spacing(self.a, a.dtype)
        self._all = a

    @cached_property
    def _sizes(self) -> Array:
        sizes = np.abs(flat(self._all))
        return sizes[np.isfinite(sizes)]

    @cached_property
    def typical(self) -> float:
        """The usual size of an element of this float output."""
        return float(self._sizes.sum() / self._all.size)

    @cached_property
    def scale_ulp(self) -> float:
        """One ulp of the output's largest element."""
        floats = holds_floats(self.dtype)
        return float(spacing(np.array([largest(self._sizes)]), self.dtype)[0]) if floats else 0.0

    def pick(self, outputs: Outputs | None) -> Array | None:
        """These elements from another run, unless it failed or gave another shape."""
        if outputs is None or outputs[self.output].shape != self.shape:
            return None
        return flat(outputs[self.output], self.where)

    def deviation(self, outputs: Outputs | None, centre: Array) -> Array:
        """How far one other run is from `centre`."""
        spread = Spread(centre)
        spread.add(moved := self.pick(outputs))
        return spread.largest if moved is None else spread.allowance(distance(moved, centre))

    def is_slight(self, gaps: Array, floor: float) -> bool:
        """Whether `gaps` are so small beside the whole output that no fault of 1% is among them.

        Below `floor` an output is nothing but the rounding of its inputs.
        """
        if self.dtype.kind in "iubOUS":
            return 4 * int(np.count_nonzero(gaps)) <= self._all.size
        unit = largest(self._sizes) or 1.0
        usual = np.where(is_finite(self.a) & (np.abs(self.a) < MASK_SIZE), gaps, 0)
        error = np.linalg.norm(np.where(np.isinf(usual), unit, usual) / unit)
        signal = np.linalg.norm(self._sizes[self._sizes < MASK_SIZE] / unit)
        share = max(_SLIGHT, 4 * float(spacing(np.ones(1), self.dtype)[0]))
        return bool(error <= share * signal or usual.max() <= floor)

    def discrepancy(self, problem: Problem, exceeds: Array, allowed: Array) -> Discrepancy:
        return Discrepancy(
            self.output, problem, self.where[exceeds], allowed[exceeds], "", self.gap[exceeds]
        )


def mismatches(
    a: Outputs, b: Outputs, nonfinite: bool, infinities: Sequence[bool] = (), ulps: int = VALUE_ULPS
) -> tuple[list[Mismatch], list[tuple[int, float, float]]]:
    """The outputs that are more than `ulps` apart somewhere, and the margins of the others.

    `infinities` says for each output whether those of `a` count.
    """
    found, margins = [], []
    for output, (p, q) in enumerate(zip(a, b, strict=True)):
        if not isinstance(p, np.ndarray) or not len(where := np.flatnonzero(p != q)):
            margins.append((output, 0.0, 0.0))
            continue
        x = flat(p, where)
        counts = nonfinite | is_finite(x) | (any(infinities[output : output + 1]) & (x == x))
        gaps = np.where(counts, distance(x, flat(q, where)), 0)
        allowed = ulps * spacing(x, p.dtype)
        if (apart := gaps > allowed).any():
            found.append(Mismatch(output, p, q, where[apart]))
        else:
            margins.append((output, float(gaps.max()), float(allowed[gaps.argmax()])))
    return found, margins
