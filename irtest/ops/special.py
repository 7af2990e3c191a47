"""The error function and the normal distribution function, from tables of Taylor series.

NumPy has neither, and importing SciPy's takes longer than most comparisons do.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from irtest.ir.dtypes import Array

_NODES_PER_UNIT = 256
# Adding this rounds a float64 to the nearest node, and leaves the node's number in its last bits.
_ROUNDER = np.array(1.5 * 2**52 / _NODES_PER_UNIT)
# Small enough that the temporaries stay in the cache.
_CHUNK = 1 << 13


class _GaussianIntegral:
    """A function with the derivative `height * exp(-rate * x * x)`, constant outside `span`.

    `degrees` are those of the series for float32 and for float64.
    """

    def __init__(
        self,
        exact: Callable[[float], float],
        height: float,
        rate: float,
        span: tuple[int, int],
        degrees: tuple[int, int],
    ) -> None:
        self._exact, self._height, self._rate, self._degrees = exact, height, rate, degrees
        self._low, self._high = (np.array(float(end)) for end in span)
        self._first = np.array(_ROUNDER + self._low).view(np.int64)

    @cached_property
    def _coefficients(self) -> list[Array]:
        count = int(self._high - self._low) * _NODES_PER_UNIT + 1
        nodes = self._low + np.arange(count) / _NODES_PER_UNIT
        values = np.array(list(map(self._exact, nodes.tolist())))
        # Adding -0.0 keeps the sign of a zero.
        values[(nodes == 0) & (values == 0)] = -0.0
        with np.errstate(under="ignore"):
            found = [values, self._height * np.exp(-self._rate * nodes * nodes)]
            for k in range(1, max(self._degrees)):
                mixed = nodes * k * found[k] + (k - 1) * found[k - 1]
                found.append(-2 * self._rate * mixed / (k * (k + 1)))
        return found

    def __call__(self, x: Array) -> Array:
        """Computed in float64 and rounded once."""
        highest, *lower = self._coefficients[self._degrees[x.itemsize > 4] :: -1]
        flat = x.reshape(-1)
        result = np.empty_like(flat)
        for start in range(0, flat.size, _CHUNK):
            offset = np.minimum(np.maximum(flat[start : start + _CHUNK], self._low), self._high)
            rounded = offset + _ROUNDER
            offset -= rounded - _ROUNDER
            # A NaN has no node, but its offset carries it into the result.
            node = rounded.view(np.int64) - self._first
            total = highest.take(node, mode="clip")
            for coefficients in lower:
                total *= offset
                total += coefficients.take(node, mode="clip")
            result[start : start + _CHUNK] = total
        return result.reshape(x.shape)


erf = _GaussianIntegral(math.erf, 2 / math.sqrt(math.pi), 1, (-6, 6), (3, 5))
normal_distribution = _GaussianIntegral(
    lambda x: math.erfc(-x / math.sqrt(2)) / 2, 1 / math.sqrt(2 * math.pi), 0.5, (-39, 9), (4, 8)
)
