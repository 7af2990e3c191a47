"""Tries a region on what drawn inputs are not, but inner values can be: NaN, infinite or huge.

Signs of zero count too, since a later op may divide by one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import product, takewhile

import numpy as np

from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.distances import distance, flat, form_mismatch, roughly_equal
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.runs import Meter, Trial, results_of_sides
from irtest.ir import Var
from irtest.ir.dtypes import Array, float_format, name_of

_ALWAYS_OWED = (0.0, np.inf, np.nan)
_LARGE = (1e2, 1e4, 1e10, 1e20, float(np.finfo(np.float64).max))


def safe_magnitude(pair: Pair, start: Trial, inner: Collection[Var], meter: Meter) -> float | None:
    """Up to which finite inner values the sides agree. `None` if they differ at another edge.

    `inner` are the inputs that ops before it give. The others are finite, as the model's are.
    """
    starts = [start, *_with_other_conditions(start)]

    def agrees(number: float) -> bool:
        trials = (trial for first in starts for trial in _trials(pair, first, inner, number))
        return all(_agree_on(pair, trial, number, meter) for trial in trials)

    if not all(map(agrees, _ALWAYS_OWED)):
        return None
    passed = list(takewhile(agrees, _LARGE))
    return np.inf if len(passed) == len(_LARGE) else max(passed, default=None)


def _agree_on(pair: Pair, trial: Trial, number: float, meter: Meter) -> bool:
    if (results := results_of_sides(pair, trial, meter)) is None:
        return False
    (a,), (b,) = results
    with np.errstate(all="ignore"):
        return not form_mismatch(0, a, b) and _agree(number, a, b)


def _with_other_conditions(start: Trial) -> list[Trial]:
    """Where a mask keeps an element, it does not show what the sides make of a dropped one."""
    masks = {at: x for at, x in enumerate(start.arrays) if x.dtype.kind in "biu"}
    changed = {at: np.asarray(x == 0).astype(x.dtype) for at, x in masks.items()}
    return [start.replaced(changed)] if masks else []


def _agree(number: float, a: Array, b: Array) -> bool:
    if not is_float_array(a):
        return roughly_equal(a, b)
    p, q = flat(a), flat(b)
    if number == 0:
        zeros = (p == 0) & (q == 0)
        return bool((np.signbit(p) == np.signbit(q))[zeros].all())
    if np.isfinite(number):
        # How near the two are is measured on drawn inputs, but those excuse an overflow.
        return bool(np.isfinite(q)[np.isfinite(p)].all())
    return not np.isinf(distance(p, q)).any() and roughly_equal(a, b)


def _trials(pair: Pair, start: Trial, inner: Collection[Var], number: float) -> Iterator[Trial]:
    """`number` in all the elements or in some, of one input or of all."""
    floats = [at for at, array in enumerate(start.arrays) if is_float_array(array)]
    places = [at for at in floats if number == 0 or pair.params[at] in inner]
    rng = np.random.default_rng(0)
    for chosen in dict.fromkeys(filter(None, (*((at,) for at in places), tuple(places)))):
        for sign, share in product((1,) if np.isnan(number) else (1, -1), (1, 0.3)):
            changed = {at: _with(start.arrays[at], sign * number, share, rng) for at in chosen}
            yield start.replaced(changed)


def _with(array: Array, number: float, share: float, rng: np.random.Generator) -> Array:
    if np.isfinite(number):
        largest = float_format(name_of(array.dtype)).largest
        number = float(np.clip(number, -largest, largest))
    with np.errstate(all="ignore"):
        return np.where(
            rng.random(array.shape) < share, np.array(number).astype(array.dtype), array
        )
