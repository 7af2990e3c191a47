"""The distributions of values that tell graphs apart, the most telling first."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen

from irtest.ir.dtypes import Array, float_format, integer_range, is_float, is_integer, to_numpy


@frozen
class Draw:
    """One input to be filled."""

    rng: np.random.Generator
    shape: tuple[int, ...]
    dtype: str
    numbers: Sequence[float]
    """The graphs' own constants."""

    def normal(self) -> Array:
        return self.rng.standard_normal(self.shape)

    def unit(self) -> Array:
        return self.rng.random(self.shape)

    def whole(self, low: int, high: int) -> Array:
        return self.rng.integers(low, high + 1, self.shape)

    def among(self, *values: float) -> Array:
        return self.rng.choice(np.array(values), self.shape)

    def scale(self, size: float) -> float:
        """`size` for float32, and as far from 1 as is comparable for a float of less range."""
        narrow = is_float(self.dtype) and float_format(self.dtype).largest < 1e6
        return size**0.35 if narrow else size

    def ramp(self) -> Array:
        return np.linspace(0, 1, math.prod(self.shape), endpoint=False).reshape(self.shape)


Maker = Callable[[Draw], Array]


def _scaled(size: float) -> Maker:
    return lambda d: d.normal() * d.scale(size)


def _signed(sign: int, size: float = 1.0) -> Maker:
    return lambda d: sign * (np.abs(d.normal()) + 0.05) * d.scale(size)


def _offset(centre: float, spread: float) -> Maker:
    return lambda d: math.copysign(d.scale(abs(centre)), centre) + d.normal() * spread


def _between(low: int, high: int) -> Maker:
    return lambda d: d.whole(low, high)


def _filled(value: float) -> Maker:
    return lambda d: np.full(d.shape, value)


def _alike(maker: Maker) -> Maker:
    """Every element the same."""
    return lambda d: np.full(d.shape, maker(Draw(d.rng, (), d.dtype, d.numbers)))


def _few(maker: Maker) -> Maker:
    """Three values, repeated."""
    return lambda d: d.rng.choice(maker(Draw(d.rng, (3,), d.dtype, d.numbers)), d.shape)


def _twice(maker: Maker) -> Maker:
    """The second half repeats the first."""
    return lambda d: np.resize(maker(d).flat[: (math.prod(d.shape) + 1) // 2], d.shape)


def _runs(maker: Maker) -> Maker:
    """Three values, each for a third of the elements."""
    return lambda d: np.sort(_few(maker)(d), axis=None).reshape(d.shape)


def _spike(place: int | None, height: float) -> Maker:
    def make(d: Draw) -> Array:
        values = np.array(d.normal())
        if values.size:
            values.flat[d.rng.integers(values.size) if place is None else place] = height
        return values

    return make


def _sparse(d: Draw) -> Array:
    return np.where(d.unit() < 0.5, d.among(0.0, -0.0), d.normal())


def _some_rows(value: float, maker: Maker) -> Maker:
    """Whole slices along one axis, most often the last, hold `value`."""

    def make(d: Draw) -> Array:
        rows = list(d.shape)
        if rows:
            rows[-1 if d.rng.random() < 0.6 else d.rng.integers(len(rows))] = 1
        return np.where(d.rng.random(rows) < 0.5, value, maker(d))

    return make


def _any_size(d: Draw) -> Array:
    return d.normal() * d.scale(1e4) ** (2 * d.unit() - 1)


def _near_numbers(d: Draw) -> Array:
    """The graphs' constants, their neighbours, and values a little and well past them."""
    centres = _exact_numbers(d).astype(np.float64)
    if is_float(d.dtype):
        step = np.abs(centres) * 2.0 ** -float_format(d.dtype).mantissa_bits
        centres = centres.astype(to_numpy(d.dtype)).astype(np.float64)
    else:
        step = np.ones(d.shape)
    nearby = [centres, centres, centres + step, centres - step, centres * 1.01, centres * 0.99]
    further = [centres * 2, centres / 2, -centres, centres + 1, centres - 1]
    return np.choose(d.rng.integers(len(nearby) + len(further), size=d.shape), nearby + further)


def _exact_numbers(d: Draw) -> Array:
    if is_integer(d.dtype):
        # By way of float64, a long integer would lose its last digits.
        return d.among(*([round(n) for n in d.numbers if abs(n) < 2**63 - 1] or [0]))
    return d.among(*map(float, d.numbers or [0.0]))


def _beside_numbers(side: int) -> Maker:
    def make(d: Draw) -> Array:
        centres = _exact_numbers(d)
        return centres + side * (np.abs(centres) / 64 if is_float(d.dtype) else 1)

    return make


def _around(power: int) -> Maker:
    return lambda d: d.among(-1, 1, 1) * (2**power + d.whole(-3, 4099))


def _large_or_small(power: int) -> Maker:
    """Odd integers too long for a float's mantissa, beside divisors that keep them so."""
    return lambda d: np.where(d.unit() < 0.5, 2**power + 2 * d.whole(0, 999) + 1, d.whole(1, 2))


def _with_nonfinite(*values: float) -> Maker:
    def make(d: Draw) -> Array:
        drawn = np.where(d.unit() < 0.1, d.among(*values), d.normal())
        if drawn.size:
            drawn.flat[d.rng.integers(drawn.size)] = values[0]
        return drawn

    return make


def _positions(d: Draw) -> tuple[Array, int, tuple[int, ...]]:
    length = d.shape[-1] if d.shape else 1
    return np.arange(length).reshape(d.shape[-1:]), length, (*d.shape[:-1], 1)[: len(d.shape)]


def _padded(d: Draw) -> Array:
    """Ones, then zeros: every row keeps its first position, and the last row loses some."""
    positions, length, rows = _positions(d)
    lengths = d.rng.integers(1, max(length, 1) + 1, rows)
    if lengths.size:
        lengths.flat[-1] = max(length * 2 // 3, 1)
    return positions < lengths


def _left_padded(d: Draw) -> Array:
    return np.flip(_padded(d), -1) if d.shape else np.array(False)


def _scattered(d: Draw) -> Array:
    return (d.unit() < 0.5) | (_positions(d)[0] == 0) if d.shape else np.array(False)


def _coin(d: Draw) -> Array:
    return d.unit() < 0.5


def _integer_ends(d: Draw) -> Array:
    low, high = integer_range(d.dtype)
    high = min(high, 2**63 - 1)
    ends = [high, high - 1, high // 2 + 1, high // 4 * 3, low, low + 1, low // 2 - bool(low)]
    return d.among(*ends[: d.rng.choice([4, 7])], *[0, 1, 2][: d.rng.choice([0, 3])])


def _masked_by_lowest(d: Draw) -> Array:
    """The last row is masked whole, as that of a padding token is."""
    masked = np.array(d.unit() < 0.3)
    if masked.size and masked.ndim:
        masked[(-1,) * (masked.ndim - 1)] = True
    return np.where(masked, -float_format(d.dtype).largest, 0.0)


_DIGITS = _between(-9, 9)


@frozen
class Distribution:
    name: str
    floats: Maker
    integers: Maker = _DIGITS
    masks: Maker = _padded
    indices: Maker = Draw.unit
    """Positions as fractions of the table, negative ones counting from the end."""
    ordinary: bool = False
    near_float_limits: bool = False
    at_numbers: bool = False
    at_ends: bool = False
    """Whether its numbers come from the very ends of their dtype's range."""
    echoes: bool = False
    """Whether an input repeats an earlier one of its type, give or take a last bit."""


def _anywhere(d: Draw) -> Array:
    return 2 * d.unit() - 1


_LAST = 1 - 1e-12
_ALL, _NONE = _filled(1), _filled(0)

NORMAL = Distribution("normal values", Draw.normal, ordinary=True)
UNMASKED = Distribution("normal values", Draw.normal, _between(0, 9), _ALL, ordinary=True)

COIN_MASKS = Distribution("masks at random", Draw.normal, masks=_coin)
LEFT_PADDED = Distribution("masks padded on the left", Draw.normal, masks=_left_padded)
PADDINGS = (LEFT_PADDED, Distribution("masks with holes", Draw.normal, masks=_scattered), NORMAL)
INTEGER_ENDS = Distribution(
    "the ends of the integers' range", Draw.normal, _integer_ends, at_ends=True
)
LOWEST_MASK = Distribution("the lowest float as a mask", _masked_by_lowest, at_ends=True)


def _numbers_kind(name: str, maker: Maker, masks: Maker = _coin) -> Distribution:
    return Distribution(name, maker, maker, masks, at_numbers=True)


NEAR_NUMBERS = _numbers_kind("values near the graphs' constants", _near_numbers)
AT_NUMBERS = _numbers_kind("the graphs' own constants", _exact_numbers)
ONE_NUMBER = _numbers_kind("one of the graphs' constants", _alike(_near_numbers))
AROUND_A_NUMBER = (
    NEAR_NUMBERS,
    _numbers_kind("values just above a constant", _beside_numbers(1), _ALL),
    _numbers_kind("values just below a constant", _beside_numbers(-1), _ALL),
)
RISING = Distribution(
    "rising values",
    lambda d: 4 * d.ramp() - 2,
    lambda d: 20 * d.ramp(),
    _ALL,
    Draw.ramp,
    ordinary=True,
)
POSITIVE = Distribution("positive values", _signed(1, 3), _between(1, 100), _ALL, ordinary=True)
RUNS = Distribution("long runs of one number", Draw.normal, _runs(_DIGITS), _ALL, _runs(Draw.unit))
TWICE = Distribution(
    "a sequence twice over", Draw.normal, _twice(_between(0, 9999)), _ALL, _twice(Draw.unit)
)
SILENCE = Distribution("silence", _NONE, _between(0, 9), _ALL)
NEARLY_TIED = tuple(
    Distribution("inputs that nearly tie", Draw.normal, _around(power), _coin, echoes=True)
    for power in (24, 53)
)
HARMLESS = Distribution(
    "unit values", lambda d: 0.1 + 0.8 * d.unit(), _ALL, _ALL, _NONE, ordinary=True
)

DISTRIBUTIONS = (
    Distribution("values of about 10", _scaled(10), _between(-100, 100), _scattered, ordinary=True),
    Distribution("tiny values", _scaled(1e-3), _between(0, 1), _left_padded, _anywhere),
    Distribution(
        "ties and halves",
        lambda d: d.whole(-7, 7) / 2,
        _few(_between(-3, 3)),
        _NONE,
        _few(Draw.unit),
    ),
    Distribution(
        "large values",
        _scaled(1e3),
        _between(-100_000, 100_000),
        _coin,
        lambda d: d.among(0, _LAST),
    ),
    NEAR_NUMBERS,
    Distribution(
        "a large offset", _offset(1e3, 1), _around(24), _some_rows(0, _coin), _alike(Draw.unit)
    ),
    Distribution("negative values", _signed(-1), _between(-9, -1), _scattered, ordinary=True),
    Distribution("zeros", _NONE, _NONE, _NONE, _NONE),
    Distribution(
        "values of about 0.1", _scaled(0.1), _between(0, 3), _ALL, Draw.ramp, ordinary=True
    ),
    Distribution("huge values", _scaled(1e6), _around(31), _coin, lambda d: -d.unit()),
    Distribution(
        "unit values", Draw.unit, _between(1, 4), _scattered, _few(Draw.unit), ordinary=True
    ),
    Distribution("some zeros", _sparse, _between(-1, 1), _coin, _filled(_LAST)),
    Distribution(
        "very tiny values", _scaled(1e-7), _between(-300, 300), _left_padded, _filled(-1e-12)
    ),
    POSITIVE,
    Distribution("a spike at the end", _spike(-1, 50), _spike(-1, 50), _spike(-1, 0), _filled(-1)),
    Distribution("a spike at the start", _spike(0, 50), _spike(0, 50), _spike(0, 0)),
    Distribution(
        "rows of zeros",
        _some_rows(0, Draw.normal),
        _some_rows(0, _between(-9, 9)),
        _some_rows(0, _ALL),
    ),
    Distribution("ones", _ALL, _ALL, _ALL),
    Distribution(
        "repeated values", _few(Draw.normal), _few(_between(-99, 99)), _coin, _few(_anywhere)
    ),
    Distribution("values of about 100", _scaled(100), _between(-40_000, 40_000), _coin),
    Distribution("negative whole numbers", _between(-4, -1), _between(-2, 0), _NONE),
    Distribution("positive whole numbers", _between(1, 4), _between(0, 2), _ALL),
    *(
        Distribution("large and small values", _any_size, _large_or_small(power), _coin)
        for power in (24, 25, 53)
    ),
    Distribution("small whole numbers", _between(-2, 2), _between(-2, 2), _scattered),
    Distribution(
        "values of every size",
        _any_size,
        lambda d: d.whole(-9, 9) * 8 ** d.whole(0, 12) + d.whole(-9, 9),
        _coin,
    ),
    Distribution("large positive values", _signed(1, 1e5), _around(16), _ALL),
    Distribution("large negative values", _signed(-1, 1e5), _around(33), _NONE),
    Distribution(
        "equal values",
        _alike(Draw.normal),
        _alike(_between(-9, 9)),
        _alike(_coin),
        _alike(_anywhere),
    ),
    Distribution("a large negative offset", _offset(-3e4, 1), _between(-1000, -100), _left_padded),
    Distribution("a narrow spread", _offset(1, 1e-3), _between(250, 260), _scattered),
    Distribution("a dip at the end", _spike(-1, -50), _spike(-1, -50), _coin),
    Distribution("a dip at the start", _spike(0, -50), _spike(0, -50), _coin),
    Distribution("one huge value", _spike(None, 1e5), _spike(None, 1e5), _coin),
    RISING,
    Distribution("negative zeros", _filled(-0.0), _between(-1, 0), _NONE),
    *NEARLY_TIED,
    Distribution("falling values", lambda d: 2 - 4 * d.ramp(), lambda d: -20 * d.ramp(), _coin),
    Distribution("values near 1e9", _scaled(1e9), _around(53), _coin),
    Distribution(
        "values near 1e-12", _scaled(1e-12), _between(0, 255), _coin, near_float_limits=True
    ),
    Distribution("values near 1e25", _scaled(1e25), _around(20), _coin, near_float_limits=True),
    Distribution("values near 1e-25", _scaled(1e-25), _around(8), _coin, near_float_limits=True),
)

NONFINITE = (
    Distribution("NaN among the inputs", _with_nonfinite(np.nan)),
    Distribution("infinite inputs", _with_nonfinite(np.inf)),
    Distribution("infinite inputs", _with_nonfinite(-np.inf)),
    Distribution(
        "NaN and infinite inputs", lambda d: d.among(np.nan, np.inf, -np.inf, 0.0, 1.0, -1.0)
    ),
)
