"""Near misses of a constant: what a rewrite that expects the usual one may overlook."""

from __future__ import annotations

from random import Random

import numpy as np

from irtest.ir.dtypes import Array, holds_floats

_FLOATS = (0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 6.0, -2.5)


def other_values(data: Array, rng: Random) -> Array:
    if data.dtype == bool:
        return np.asarray(~data)
    numbers = data.astype(np.float64 if holds_floats(data.dtype) else np.int64).ravel()
    at = rng.randrange(numbers.size)
    if holds_floats(data.dtype):
        choices = [
            np.full_like(numbers, rng.choice(_FLOATS)),
            -numbers,
            numbers * rng.choice((1.01, 0.5, 2)),
            np.random.default_rng(rng.getrandbits(32)).uniform(-2, 2, numbers.size).round(2),
            _with(numbers, at, rng.choice(_FLOATS)),
        ]
    else:
        choices = [
            _with(numbers, at, rng.choice((0, 1, -1, 2))),
            _with(numbers, at, numbers[at] + rng.choice((-1, 1))),
            # The same axis or index, counted from the end, for a tensor of a usual size.
            _with(numbers, at, numbers[at] - rng.randint(2, 5)),
            np.array(rng.sample(list(numbers), numbers.size)),
        ]
    return rng.choice(choices).astype(data.dtype).reshape(data.shape)


def _with(numbers: Array, at: int, value: float) -> Array:
    changed = numbers.copy()
    changed[at] = value
    return changed


def other_shape(data: Array, beside: tuple[int, ...], rng: Random) -> Array:
    """The same numbers in a shape that broadcasts otherwise against the shape `beside`."""
    shapes = [
        (),
        (1,),
        (1, *data.shape),
        (*data.shape, 1),
        data.shape[1:],
        data.shape[::-1],
        (1,) * (len(beside) + 1),
        beside[-1:],
        tuple(rng.choice((1, size)) for size in beside),
    ]
    return np.resize(data, rng.choice(shapes))
