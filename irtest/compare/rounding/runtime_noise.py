"""Jittered runs that span what a sound runtime may do, for a `b` that has no oracle."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from irtest import ops
from irtest.compare.rounding.distances import largest, mean_size
from irtest.compare.rounding.jitter import jitter
from irtest.compare.rounding.noise import ACCURACY_ULPS, AccuracyNoise, ulps_on
from irtest.compare.rounding.oracle import is_float_array, widened
from irtest.compare.rounding.runs import terms_per_result
from irtest.ir import Atom, Call, Var, types
from irtest.ir.dtypes import Array, FloatFormat
from irtest.ir.op import ARITHMETIC, Role, Value
from irtest.ops.bounds import normalised

_TYPICAL_ULPS = 8
_SINGLE_RANGE = 1e38
_LARGEST_COUNT = 1 << 16
_EXACT_ON_COUNTS = (ops.add, ops.subtract, ops.multiply, ops.cast, ops.clip)
# The usual formulas of these go through a number near 1, and so err by ulps of 1.
_SHIFTS = {ops.log_softmax: -1, ops.expm1: 1}


def _holds_counts(value: Value) -> bool:
    """Whether it is a float array of small whole numbers, such as a mask or quantised levels."""
    parts = (value.flat[:8], value) if is_float_array(value) else ()
    return bool(parts) and all(((x % 1 == 0) & (abs(x) <= _LARGEST_COUNT)).all() for x in parts)


class RuntimeNoise(AccuracyNoise):
    """For a `b` that we cannot see into, and that may take long sums in any order."""

    trusts_products = True
    """Whether matmuls and convolutions are taken to sum as BLAS does."""

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        # `1 - mask` is exact anywhere. Moved, it is chaos once it is scaled by the lowest float,
        # and a quantised level that is moved falls to the one below in its cast.
        if call.op in _EXACT_ON_COUNTS and all(map(_holds_counts, operands)):
            return widened(self.compute(call, widened(tuple(operands))))
        return super().apply(var, call, operands)

    def moved_result(
        self, var: Var, call: Call, operands: Sequence[Value], result: Array, grid: FloatFormat
    ) -> Array:
        moved = super().moved_result(var, call, operands, result, grid)
        if not call.op.interpolates and call.op.role is not Role.OPAQUE:
            return moved
        # Coordinates in float32 err by ulps of the image's size, and a sum that we cannot see
        # into errs also where its result is 0.
        image = np.shape(operands[0]) if operands and is_float_array(operands[0]) else ()
        sizes = image if call.op.interpolates else image[2:] if len(image) > 3 else ()
        step = max(
            2.0**-23 * max(sizes, default=0),
            ulps_on(grid, ACCURACY_ULPS) * 2.0**-grid.mantissa_bits,
        )
        assert isinstance(self.source, np.random.Generator)
        return moved + self.source.uniform(-2, 2, result.shape) * step * self.scale(
            call, operands, result
        )

    def scale(self, call: Call, operands: Sequence[Value], result: Array) -> float:
        """A coordinate that is a little off may let in a little of the largest element."""
        return largest(operands[0]) if call.op.interpolates else mean_size(result)

    def result_ulps(
        self, call: Call, operands: Sequence[Value], result: Array, grid: FloatFormat
    ) -> float:
        least = ulps_on(grid, self.ulps)
        if call.op.role is not Role.SUMS:
            return least
        terms = terms_per_result(call, operands, result)
        if least < self.ulps:
            return max(least, math.sqrt(terms) / 2)
        # A plain loop over like terms errs in proportion to their number.
        in_blocks = call.op.is_product and self.trusts_products
        return max(least, 2 * math.sqrt(terms) if in_blocks else terms / 4)

    def rounded(
        self, call: Call, operands: Sequence[Value], result: Array, grid: FloatFormat
    ) -> Array:
        if shift := _SHIFTS.get(call.op):
            return super().rounded(call, operands, result + shift, grid) - shift
        moved = super().rounded(call, operands, result, grid)
        if self.index % 2 or call.op.role not in ARITHMETIC or grid.largest < _SINGLE_RANGE:
            return moved
        # Many runtimes flush what is subnormal, or nearly so, to zero.
        return np.where(np.abs(moved) < 16 * grid.smallest_normal, 0, moved)

    def moved(self, var: Var, call: Call, atom: Atom, value: Array) -> Array:
        is_a_norm = call.op.bounds is normalised
        if not is_a_norm or not self.is_noisy(var):
            return super().moved(var, call, atom, value)
        # An error in its mean acts like one in its operand.
        grid = self.grid(types.leaves(atom.type)[0].dtype)
        return jitter(value, grid, self.result_ulps(call, [value], value, grid), self.source)


class TypicalNoise(RuntimeNoise):
    """For errors over many elements, which average far below the worst that one may have."""

    ulps = _TYPICAL_ULPS

    def scale(self, call: Call, operands: Sequence[Value], result: Array) -> float:
        return mean_size(result)


class LoopNoise(RuntimeNoise):
    """For opaque kernels, which may take every sum in a plain loop."""

    trusts_products = False
