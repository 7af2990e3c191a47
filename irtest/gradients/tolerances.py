"""The steps and tolerances that suit each dtype in which a function may compute."""

from __future__ import annotations

from attrs import frozen

from irtest.ir.dtypes import float_format


@frozen
class Precision:
    """Steps are powers of two, relative to the size of an element, so that taking one is exact."""

    dtype: str
    starts: tuple[float, ...]
    """The finest step of each round. Later rounds look for gradients too small for earlier ones."""
    ratio: int
    """Of one step to the next finer one."""
    finest: float
    direction_bits: int
    """How many bits a direction may have before a step along it would round."""
    goal: float
    """The relative error at which a derivative needs no finer step."""
    rtol: float
    resolution: float
    """An element counts as checked once a relative error of this size in it would show."""
    nudge: float
    """How far a point moves to get clear of its kinks."""

    @property
    def eps(self) -> float:
        return 2.0 ** -float_format(self.dtype).mantissa_bits

    @property
    def tiny(self) -> float:
        return float_format(self.dtype).smallest_normal

    @property
    def longest(self) -> float:
        """With few bits, a function that is nearly linear is best measured over a long way."""
        return self.starts[-1] * self.ratio ** (6 if self.is_narrow else 2)

    @property
    def is_narrow(self) -> bool:
        return self.dtype != "float64"


def _powers(*exponents: int) -> tuple[float, ...]:
    return tuple(2.0**exponent for exponent in exponents)


DOUBLE = Precision("float64", _powers(-22, -16, -9, -3), 4, 2**-48, 14, 1e-8, 5e-5, 2e-4, 2**-8)
SINGLE = Precision("float32", _powers(-9, -6, -3), 2, 2**-18, 7, 1e-4, 1e-4, 1e-3, 2**-3)
HALF = Precision("float16", _powers(-5, -3), 2, 2**-7, 3, 1e-2, 1e-2, 1e-1, 2**-1)
BRAIN = Precision("bfloat16", _powers(-4, -2), 2, 2**-5, 2, 5e-2, 5e-2, 3e-1, 2**-1)

PRECISIONS = (DOUBLE, SINGLE, HALF, BRAIN)
"""The widest first."""


def precision_of(dtype: str) -> Precision:
    bits = float_format(dtype).mantissa_bits
    return next((p for p in PRECISIONS if float_format(p.dtype).mantissa_bits <= bits), BRAIN)
