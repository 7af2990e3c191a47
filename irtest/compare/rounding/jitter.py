"""Moves float64 numbers by a few ulps of the dtype that they stand for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from attrs import evolve

from irtest.ir.dtypes import Array, FloatFormat, float_format

# Float64 has no wider oracle, so it is treated as a format that float64 could check.
_WIDEST_MANTISSA = 40
_CHUNK = 1 << 14
_EXPONENT = np.uint64(0x7FF << 52)
_LARGEST_POWER = 2.0**1000
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD1342543DE82EF95)


@cache
def rounding_format(dtype: str) -> FloatFormat:
    declared = float_format(dtype)
    return evolve(declared, mantissa_bits=min(declared.mantissa_bits, _WIDEST_MANTISSA))


def ulp(values: Array, grid: FloatFormat) -> Array:
    """The spacing of `grid` at each of the float64 `values`, or its widest where not finite."""
    sizes = np.fmin(np.maximum(np.abs(values), grid.smallest_normal), grid.largest)
    powers = (np.atleast_1d(sizes).view(np.uint64) & _EXPONENT).view(np.float64)
    return (powers * 2.0**-grid.mantissa_bits).reshape(np.shape(values))


def is_short(values: Array, grid: FloatFormat) -> Array:
    """Where the mantissa is so short (0, 0.5, 3) that sums and products of two are exact."""
    low_bits = np.uint64((1 << (52 - grid.mantissa_bits // 2)) - 1)
    return np.asarray(values, order="C").view(np.uint64) & low_bits == 0


def jitter(
    values: Array,
    grid: FloatFormat,
    ulps: float,
    source: int | np.random.Generator,
    keep: Array | None = None,
    floor: Array | float = 0.0,
    hashed: Array | None = None,
) -> Array:
    """`values` moved by up to `ulps` ulps of the larger of themselves and `floor`.

    An integer `source` makes the move a hash of the number, so that equal numbers stay equal; a
    generator moves each number on its own. Zeros, infinities and those in `keep` stay. `hashed`
    gives other bits to hash in the number's place.
    """
    flat = np.ascontiguousarray(values).reshape(-1)
    moving = flat != 0
    if keep is not None:
        moving &= ~_flattened(keep, values.shape)
    lowest = np.maximum(floor, grid.smallest_normal)
    lowest = _flattened(lowest, values.shape) if lowest.ndim else lowest
    seeds = None if hashed is None else _flattened(hashed, values.shape)
    result = np.empty_like(flat)
    scale = ulps * 2.0**-grid.mantissa_bits
    # Chunks keep the dozen passes below in the cache.
    for start in range(0, len(flat), _CHUNK):
        part = slice(start, start + _CHUNK)
        x = flat[part]
        sizes = np.abs(x)
        steps = (sizes.view(np.uint64) & _EXPONENT).view(np.float64)
        np.maximum(steps, lowest[part] if lowest.ndim else lowest, out=steps)
        # A finite step leaves an infinity what it is.
        np.minimum(steps, _LARGEST_POWER, out=steps)
        steps *= _uniform(sizes if seeds is None else seeds[part], scale, source)
        steps *= moving[part]
        steps += sizes
        np.copysign(steps, x, out=result[part])
    return result.reshape(values.shape)


def mixed_bits(operands: Sequence[Array]) -> Array:
    """Bits that are equal where the magnitudes of the operands are, in any order."""
    total: Array = np.zeros((), np.uint64)
    for operand in operands:
        bits = np.atleast_1d(np.abs(operand)).view(np.uint64).reshape(operand.shape)
        total = total + (bits ^ bits >> np.uint64(29)) * _MIXERS[0]
    return np.asarray(total)


def _flattened(array: Array, shape: tuple[int, ...]) -> Array:
    return (array if np.shape(array) == shape else np.broadcast_to(array, shape)).reshape(-1)


def _uniform(values: Array, bound: float, source: int | np.random.Generator) -> Array:
    """A number between `-bound` and `bound` for each of `values`."""
    if isinstance(source, int):
        bits = values.view(np.uint64) ^ np.uint64((source + 1) * 0x2545F4914F6CDD1D % 2**64)
        for mixer in _MIXERS:
            bits ^= bits >> np.uint64(31)
            bits *= mixer
    else:
        bits = source.bit_generator.random_raw(len(values))
    return bits.view(np.int64) * (bound * 2.0**-63)
