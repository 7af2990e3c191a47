"""Judges a black box by its error over many elements, which is far tighter than each one alone."""

from __future__ import annotations

from functools import cache

import numpy as np

from irtest.compare.rounding.distances import MASK_SIZE, Discrepancy, distance, flat, spacing
from irtest.compare.rounding.measurement import Measurement
from irtest.compare.rounding.mismatches import Outputs
from irtest.compare.rounding.noise import TypicalNoise
from irtest.compare.rounding.oracle import is_float_array
from irtest.ir.dtypes import Array

# As multiples of the error of our own kernels.
_STANDS_OUT, _MAY_BE_ACCUSED = 2.5, 4.0
_QUANTILES = (0.5, 0.9, 1.0)
_SAMPLED, _DISTINCT, _RUNS = 1 << 14, 32, 2


def typical_error(
    measurement: Measurement, b: Outputs, outputs: list[int]
) -> tuple[Discrepancy | None, tuple[float, Discrepancy] | None]:
    """An error that is too large in most elements of one of `outputs`, and one that stands out."""

    @cache
    def jittered(number: int) -> Outputs | None:
        noise = TypicalNoise(measurement.meter, measurement.oracle_a, measurement.pair, number)
        return measurement.run(noise, measurement.pair.a)

    standouts = []
    for output in outputs if measurement.trial.ordinary and measurement.exact_a else ():
        assert measurement.exact_a is not None
        a, exact = measurement.a[output], measurement.exact_a[output]
        if not is_float_array(a) or exact.shape != a.shape:
            continue
        where = np.arange(0, a.size, a.size // _SAMPLED | 1)
        where = where[np.abs(flat(exact, where)) < MASK_SIZE]
        if not len(where):
            continue
        centre = flat(exact, where)
        own, error = (_sizes(x, where, centre) for x in (a, b[output]))
        own += np.quantile(spacing(centre, a.dtype), _QUANTILES) / 2
        excess = error / own
        if excess.max() > _STANDS_OUT:
            at = int(excess.argmax())
            standouts.append((float(excess[at]), _beyond(output, a, b[output], own[at])))
        # Equal elements have equal errors, which do not average out.
        if excess[:-1].max() > _MAY_BE_ACCUSED and len(np.unique(centre)) >= _DISTINCT:
            runs = [run[output] for run in map(jittered, range(_RUNS)) if run is not None]
            spreads = [_sizes(x, where, centre) for x in runs if x.shape == a.shape]
            allowed = np.max(spreads, axis=0) + _MAY_BE_ACCUSED * own if spreads else np.inf * own
            if (beyond := np.flatnonzero(error[:-1] > allowed[:-1])).size:
                at = beyond[0]
                return _beyond(output, a, b[output], allowed[at], error[at]), None
    return None, max(standouts, key=lambda standout: standout[0], default=None)


def _sizes(value: Array, where: Array, centre: Array) -> Array:
    return np.quantile(distance(flat(value, where), centre), _QUANTILES, method="lower")


def _beyond(output: int, a: Array, b: Array, allowed: float, typical: float = 0.0) -> Discrepancy:
    gaps = distance(flat(a), flat(b))
    where = np.flatnonzero((gaps > allowed) & np.isfinite(flat(a)))
    message = f"errors are typically {typical:.2g}, where rounding explains {allowed:.1g}"
    return Discrepancy(
        output, "accuracy", where, np.full(len(where), allowed), message * bool(typical)
    )
