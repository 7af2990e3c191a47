"""Fills one input with a kind of values, within what the graph and the user allow."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np
from attrs import frozen

from irtest.compare.inputs.constraints import Constraint
from irtest.compare.inputs.distributions import LOWEST_MASK, Distribution, Draw
from irtest.ir import dims
from irtest.ir.dtypes import (
    Array,
    float_format,
    holds_floats,
    integer_range,
    is_float,
    is_integer,
    name_of,
    to_numpy,
)
from irtest.ops.bounds import Bounds

_MAX_COUNT, _MAX_LONE_COUNT = 128, 1025
_UNKNOWN_TABLE = 2
_FEW_STORED = 16
_WORDS = ("a", "b", "ab", "A b", "", "1", "é")


class Validity(IntEnum):
    """How hard a draw tries to be valid. More care costs variety."""

    NONE = 0
    """Indices and sizes are valid; the rest is as the kind has it."""
    DOMAINS = 1
    """Also inside the domains of the ops that read the input directly."""
    BLIND = 2
    """For constraints that could not be traced: floats are positive, integers 0 or 1."""


@frozen
class Filling:
    """One input to be filled with one kind of values."""

    draw: Draw
    kind: Distribution
    constraint: Constraint
    sizes: Mapping[str, int]
    validity: Validity
    rows: Mapping[int, Sequence[int]]
    """By the length of a table, the rows to aim at."""

    def array(self, limits: tuple[float, float] | None, words: Sequence[str]) -> Array:
        """`limits` is the user's range, and `words` are the strings to aim at."""
        draw, kind, dtype = self.draw, self.kind, self.draw.dtype
        if dtype == "string":
            chosen = draw.rng.choice(np.array([*_WORDS, *words], object), draw.shape)
            return np.asarray(chosen, object)
        with np.errstate(all="ignore"):
            values = np.asarray(self._values())
            if limits is not None:
                values = _within(draw, values, kind, *limits)
            elif self.constraint.positions and not self.constraint.tables:
                values = np.abs(values)
            if is_float(dtype):
                most = float_format(dtype).largest
                if not np.abs(values).max(initial=0) <= most:
                    values = np.where(np.isfinite(values), np.clip(values, -most, most), values)
            elif is_integer(dtype):
                asked_for = limits is not None or kind.at_numbers or kind.at_ends
                values = _as_integers(values, dtype, asked_for)
            elif dtype.startswith("complex"):
                values = values + 1j * kind.floats(draw)
            return np.asarray(values).astype(to_numpy("float32" if dtype == "any" else dtype))

    def _values(self) -> Array:
        draw, kind, constraint = self.draw, self.kind, self.constraint
        integral = is_integer(draw.dtype)
        if constraint.mask and not draw.shape:
            return draw.unit() < 0.5
        # A float mask may just as well be additive, so it gets other values too.
        surely = not is_float(draw.dtype) or kind.ordinary
        if constraint.mask and (surely or (draw.rng.random() < 0.5 and kind is not LOWEST_MASK)):
            return np.asarray(kind.masks(draw)) != 0
        if constraint.tables:
            return self._indices()
        values = kind.integers(draw) if integral else kind.floats(draw)
        if constraint.structural:
            values = _counts(np.asarray(values), kind) if integral else 0.5 + np.abs(values) % 2.5
        if self.validity >= Validity.BLIND:
            values = np.abs(values) % 2 if integral else np.abs(values)
        if self.validity >= Validity.DOMAINS and constraint.has_domain:
            values = _folded_into(np.asarray(values, np.float64), constraint, integral)
        return values

    def _indices(self) -> Array:
        draw, constraint = self.draw, self.constraint
        first, count = index_range(constraint, self.sizes)
        if draw.shape[-1:] != count.shape or len(count) == 1:
            first, count = first.max(), count.min()
        places = self.kind.indices(draw)
        places = np.abs(places) % 1 if self.validity or constraint.positions else places
        values = first + np.floor(places * count)
        if self.validity >= Validity.BLIND:
            values = first + np.abs(values) % np.minimum(count, 2)
        lengths = ((dim, link) for table, link in constraint.tables for dim in table[:1])
        aimed = [link.input_for(row) for dim, link in lengths for row in self.rows.get(dim, ())]  # type: ignore[arg-type]
        if self.kind.at_numbers:
            aimed += [n for n in draw.numbers if n == int(n)]
        aimed = [n for n in aimed if np.max(first) <= n < np.min(first + count)]
        return np.resize(aimed, draw.shape) if aimed else values


def confined(array: Array, bounds: Bounds) -> Array:
    """`array` within `bounds`. What is outside is mirrored in, or else clipped."""
    if array.dtype.kind in "OUSc" or not array.size:
        return array
    try:
        low, high = (np.broadcast_to(end, array.shape) for end in (bounds.low, bounds.high))
    except ValueError:
        low, high = bounds.low.min(), bounds.high.max()
    with np.errstate(all="ignore"):
        x = array.astype(np.float64)
        inside = ~((x < low) | (x > high))
        mirrored = np.where(x < low, 2 * low - x, 2 * high - x)
        moved = np.where((low <= mirrored) & (mirrored <= high), mirrored, np.clip(x, low, high))
        if bounds.whole and holds_floats(array.dtype):
            return np.asarray(np.rint(np.where(inside, x, moved))).astype(array.dtype)
        return np.where(inside, array, np.asarray(moved).astype(array.dtype))


def echoed(array: Array, rng: np.random.Generator) -> Array:
    """`array` with some elements moved to their nearest neighbour."""
    steps = rng.integers(-1, 2, array.shape)
    if array.dtype.kind == "f":
        return np.asarray(np.nextafter(array, (array + steps).astype(array.dtype)))
    return np.asarray(array + steps.astype(array.dtype)) if array.dtype.kind in "iu" else array


def near_default(
    default: Array, drawn: Array, kind: Distribution, rng: np.random.Generator
) -> Array:
    """Weights keep their signs and rough sizes, or a deep model would overflow on every trial."""
    if default.shape != drawn.shape or not default.size or default.dtype.kind in "OUS":
        return drawn
    is_weight = default.size > _FEW_STORED and (default != default.flat[0]).any()
    if not (kind.ordinary or is_weight):
        return drawn
    if not holds_floats(default.dtype):
        return default if rng.random() < 0.5 else drawn
    wide = default.astype(np.float64)
    moved = wide * rng.uniform(0.5, 1.5, wide.shape)
    if not wide.all():
        small = rng.standard_normal(wide.shape) * np.abs(wide[np.isfinite(wide)]).mean()
        moved = np.where(wide == 0, small if is_weight else drawn, moved)
    most = float_format(name_of(drawn.dtype)).largest
    return np.where(np.isfinite(wide), np.clip(moved, -most, most), wide).astype(drawn.dtype)


def _counts(values: Array, kind: Distribution) -> Array:
    # Several counts multiply, as the sizes of a shape do.
    most = _MAX_LONE_COUNT if values.size == 1 and kind.at_numbers else _MAX_COUNT
    small = (values >= -1) & (values <= most) & (not kind.ordinary)
    return np.where(small, values, 1 + np.abs(values) % 5)


def _folded_into(values: Array, constraint: Constraint, integral: bool) -> Array:
    """Values outside the domain mirrored into it, which keeps their sizes and their ties."""
    low, high = constraint.low, constraint.high
    if math.isfinite(low) and math.isfinite(high):
        mirrored = low + np.abs(values - low) % (high - low)
    else:
        mirrored = 2 * (low if math.isfinite(low) else high if math.isfinite(high) else 0) - values
    values = np.where((values < low) | (values > high), mirrored, values)
    if constraint.nonzero:
        values = np.where(np.abs(values) < 1 if integral else values == 0, min(1, high), values)
    return values


def index_range(constraint: Constraint, sizes: Mapping[str, int]) -> tuple[Array, Array]:
    """The least index and the number of them, for the whole input or for each of its columns."""
    starts, stops = [], []
    for table, link in constraint.tables:
        known = [dims.substitute(dim, sizes) for dim in table]
        lengths = np.array([n if isinstance(n, int) else _UNKNOWN_TABLE for n in known] or [1])
        ends = link.input_for(0.0) + 0 * lengths, link.input_for(lengths - 1)
        starts.append(np.ceil(np.minimum(*ends)))
        stops.append(np.floor(np.maximum(*ends)) + 1)
    if len({len(start) for start in starts}) > 1:
        starts = [x.max(keepdims=True) for x in starts]
        stops = [x.min(keepdims=True) for x in stops]
    first = np.max(starts, axis=0)
    return first, np.maximum(np.min(stops, axis=0) - first, 1)


def _within(draw: Draw, values: Array, kind: Distribution, low: float, high: float) -> Array:
    """Values inside the user's range: spread over it if ordinary, else pressed against its ends."""
    if not is_float(draw.dtype):
        low, high = np.ceil(low), np.floor(high)
    values = np.asarray(values, np.float64)
    inside = (low <= values) & (values <= high)
    if math.isfinite(high - low):
        spread = low + draw.unit() * (high - low + (not is_float(draw.dtype)))
        spread = spread if is_float(draw.dtype) else np.floor(spread)
        keep = inside & (draw.unit() < 0.5 if kind.ordinary else True)
        keep |= ~inside & (not kind.ordinary) & (draw.unit() < 0.5)
        keep |= inside.all() & (high - low <= 1)
        values = np.where(keep, values, spread)
    else:
        mirrored = low + np.abs(values) if low > -np.inf else high - np.abs(values)
        values = np.where(inside, values, mirrored)
    if is_float(draw.dtype):
        low, high = _inner_end(low, high, draw.dtype), _inner_end(high, low, draw.dtype)
    return np.clip(values, low, high)


def _inner_end(end: float, other: float, dtype: str) -> float:
    """`end` as a number of `dtype`, rounded into the range."""
    rounded = np.array(end).astype(to_numpy(dtype))
    if (float(rounded) - end) * (other - end) < 0:
        rounded = np.nextafter(rounded, np.array(other).astype(rounded.dtype))
    return float(rounded)


def _as_integers(values: Array, dtype: str, asked_for: bool) -> Array:
    low, high = integer_range(dtype)
    if values.dtype.kind == "f":
        values = np.rint(np.clip(np.nan_to_num(values), -(2.0**62), 2.0**62))
    values = values.astype(np.int64)
    if low == 0:
        values = np.abs(values)
    if high >= 2**62:
        return values
    if asked_for:
        return values.clip(low, high)
    # The ends of a wide dtype have trials of their own, in which a wrap of `a` is looked for.
    span = high + 1 if high < 2**31 - 1 else (high + 1) // 16
    folded = np.fmod(values, span - 1) + span // 2 * np.sign(values)
    return np.where((values < -span) | (values >= span), folded, values).clip(low, high)
