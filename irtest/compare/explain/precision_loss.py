"""Whether a difference is only what a narrower dtype rounds away."""

from __future__ import annotations

from functools import partial

import numpy as np

from irtest.base.errors import CannotRun
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.distances import first_mismatch, is_finite, largest
from irtest.compare.rounding.jitter import rounding_format
from irtest.compare.rounding.measurement import Abstention, Measurement
from irtest.compare.rounding.mismatches import mismatches
from irtest.compare.rounding.noise import VALUE_ULPS, AccuracyNoise
from irtest.compare.rounding.oracle import Oracle, WeightCache
from irtest.compare.rounding.runs import Meter, Trial, results_of_sides
from irtest.ir import Body, Call, walk
from irtest.ir.dtypes import Array, FloatFormat, integer_range, is_float, is_integer
from irtest.ir.types import leaves


def _narrowings(body: Body) -> dict[str, int]:
    """The dtypes that a side stores floats in, each with the bits that it keeps."""
    found = {}
    for binding in walk.all_bindings(body.bindings):
        call = binding.value
        if isinstance(call, Call) and call.op.name == "cast":
            source, target = leaves(call.operands[0].type)[0].dtype, call.attrs["dtype"]
            for dtype in (source, target):
                if is_float(dtype):
                    found[dtype] = rounding_format(dtype).mantissa_bits
            if is_float(source) and is_integer(target) and integer_range(target)[1] < 2**16:
                low, high = integer_range(target)
                found[target] = (high - low).bit_length() - 1
    return found


def _dtypes(body: Body) -> set[str]:
    values = (*body.params, *(binding.var for binding in walk.all_bindings(body.bindings)))
    return {leaf.dtype for var in values for leaf in leaves(var.type)}


class _Coarse(AccuracyNoise):
    """`a`, as if every number in it were kept with only `bits` bits."""

    ulps = VALUE_ULPS

    def __init__(
        self, dtype: str, bits: int, meter: Meter, base: Oracle, pair: Pair, run: int
    ) -> None:
        super().__init__(meter, base, pair, run)
        self.fixed_point = not is_float(dtype)
        self.format = FloatFormat(bits, 0.0, np.inf) if self.fixed_point else rounding_format(dtype)

    def grid(self, dtype: str) -> FloatFormat:
        return self.format

    def floor(self, value: Array) -> float:
        return largest(value) / 4 if self.fixed_point else 0.0


def narrower_dtype(pair: Pair) -> str | None:
    """The narrowest dtype that `b` stores floats in, if it keeps fewer bits than any of `a`."""
    in_b = _narrowings(pair.b)
    dtype = min(in_b, key=in_b.__getitem__, default=None)
    least = min(_narrowings(pair.a).values(), default=rounding_format("float32").mantissa_bits)
    return dtype if dtype is not None and in_b[dtype] < least else None


def lost_only_precision(pair: Pair, trial: Trial, meter: Meter) -> str | None:
    """The narrow dtype, used by one side alone, that explains the whole gap on `trial`, if any."""
    in_a, in_b = _narrowings(pair.a), _narrowings(pair.b)
    common = _dtypes(pair.a) & _dtypes(pair.b)
    own = {
        dtype: bits
        for dtype, bits in (in_a | in_b).items()
        if (dtype in in_a) != (dtype in in_b) and not (is_float(dtype) and dtype in common)
    }
    if not own:
        return None
    dtype = min(own, key=own.__getitem__)
    sides = results_of_sides(pair, trial, meter)
    if sides is None or first_mismatch(sides[0], sides[1]):
        return None
    a, b = sides
    try:
        with np.errstate(all="ignore"):
            case = Measurement(pair, meter, WeightCache(), trial, trial.arrays, a)
            apart, _ = mismatches(a, b, False)
            exact = [(item, x) for item in apart if (x := item.pick(case.exact_a)) is not None]
            if not all(is_finite(item.b).all() for item, _ in exact):
                return None
            noise = partial(_Coarse, dtype, own[dtype])
            found = case.beyond_spread(noise, exact, [item.gap for item, _ in exact])
    except (CannotRun, Abstention):
        return None
    return None if any(x.exceeds.any() for x in found) else dtype
