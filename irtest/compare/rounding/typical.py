"""Judges a black box by its error over many elements, which is far tighter than each one alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irtest import ops
from irtest.compare.rounding.distances import MASK_SIZE, Discrepancy, distance, flat, spacing
from irtest.compare.rounding.measurement import Measurement
from irtest.compare.rounding.mismatches import Outputs
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.runtime_noise import TypicalNoise
from irtest.ir.dtypes import Array
from irtest.ir.op import Value

# As multiples of the error of our own kernels.
_STANDS_OUT, _MAY_BE_ACCUSED = 2.5, 4.0
# Only the first two are typical. The largest error can stand out, but is left to other judges.
_QUANTILES, _TYPICAL = (0.5, 0.9, 1.0), slice(2)
# What is allowed is read a little higher, as errors may jump where exact elements end.
_OF_ALLOWANCES = (0.6, 0.95, 1.0)
_SAMPLED, _DISTINCT, _RUNS_IF_SMOOTH = 1 << 14, 32, 3
_DWARFS = 8

Standout = tuple[float, Discrepancy]


class _Errors:
    """Those of one float output against the oracle, in a sample of its elements."""

    def __init__(self, output: int, a: Array, b: Array, exact: Array) -> None:
        self.output, self.a, self.b = output, a, b
        where = np.arange(0, a.size, a.size // _SAMPLED | 1)
        sizes = np.abs(flat(exact, where))
        self.where = where[(sizes > 0) & (sizes < MASK_SIZE) & np.isfinite(flat(a, where))]
        self.centre = flat(exact, self.where)
        self.own = self.sizes(a) + _quantiles(spacing(self.centre, a.dtype), _QUANTILES) / 2
        self.of_b, self.noise = self.sizes(b), np.zeros(len(_QUANTILES))

    def sizes(self, value: Array, quantiles: Sequence[float] = _QUANTILES) -> Array:
        return _quantiles(distance(flat(value, self.where), self.centre), quantiles)

    def widen(self, moved: Value) -> None:
        """Where rounding can make the run fail or change its shape, it may explain anything."""
        is_measured = isinstance(moved, np.ndarray) and moved.shape == self.a.shape
        self.noise = np.maximum(
            self.noise, self.sizes(moved, _OF_ALLOWANCES) if is_measured else np.inf
        )

    @property
    def allowed(self) -> Array:
        return self.noise + _MAY_BE_ACCUSED * self.own

    @property
    def is_beyond(self) -> bool:
        # Equal elements have equal errors, which do not average out.
        exceeds = (self.of_b > self.allowed)[_TYPICAL].any()
        return bool(exceeds) and len(np.unique(self.centre)) >= _DISTINCT

    @property
    def dwarfs_noise(self) -> bool:
        return bool((self.of_b > _DWARFS * self.allowed)[_TYPICAL].any())

    def discrepancy(self, allowed: Array) -> Discrepancy:
        at = int(np.argmax(self.of_b > allowed))
        gaps = distance(flat(self.a), flat(self.b))
        where = np.flatnonzero((gaps > allowed[at]) & np.isfinite(flat(self.a)))
        share = ("in half the elements it is", "in a tenth it is", "it is")[at]
        text = f"{share} {self.of_b[at]:.2g} or more, where rounding explains {allowed[at]:.1g}"
        return Discrepancy(self.output, "values", where, np.full(len(where), allowed[at]), text)


def _quantiles(sizes: Array, quantiles: Sequence[float]) -> Array:
    return np.quantile(sizes if len(sizes) else [0.0], quantiles, method="lower")


def typical_error(
    measurement: Measurement, b: Outputs, outputs: Sequence[int]
) -> tuple[Discrepancy | None, Standout | None]:
    """An error that is too large all over one of `outputs`, or else one that stands out."""
    a, pair = measurement.a, measurement.pair
    if not measurement.trial.ordinary or (exact := measurement.exact_a) is None:
        return None, None
    floats = (at for at in outputs if is_float_array(a[at]) and exact[at].shape == a[at].shape)
    errors = [_Errors(at, a[at], b[at], exact[at]) for at in floats]
    # A last bit that decides a choice moves many elements at once, and takes many runs to recur.
    # The test for NaN that exporters put after a softmax is no such choice.
    chooses = any(call.op is not ops.isnan for call in pair.steps.values())
    is_smooth = not (chooses or measurement.oracle_a.chaotic)
    for number in range(_RUNS_IF_SMOOTH if is_smooth else measurement.most_runs):
        if not any(x.is_beyond for x in errors):
            break
        noise = TypicalNoise(measurement.meter, measurement.oracle_a, pair, number)
        moved = measurement.run(noise, pair.a)
        for x in errors:
            x.widen(moved and moved[x.output])
        if is_smooth and any(x.is_beyond and x.dwarfs_noise for x in errors):
            break
    if beyond := [x for x in errors if x.is_beyond]:
        return beyond[0].discrepancy(beyond[0].allowed), None
    excesses = [(float(np.nan_to_num(x.of_b / x.own).max()), x) for x in errors]
    excess, worst = max(excesses, key=lambda pair: pair[0], default=(0, None))
    if worst is None or excess <= _STANDS_OUT:
        return None, None
    return None, (excess, worst.discrepancy(worst.own))
