"""Constants that do not fit: which are masks or bounds, and what stands in for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from irtest import ops
from irtest.compare.rounding.narrow import dtype_of, peak
from irtest.ir import Call, Expr, Role, Var, walk
from irtest.ir.dtypes import Array, float_format, is_float
from irtest.lossy.narrowing.units import Stored, Units

_PASS_A_MASK = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative, ops.cast)
_BOUND = (ops.clip, ops.maximum, ops.minimum)
_ORDER = (ops.less, ops.less_equal, ops.greater, ops.greater_equal)
_ABSORB_A_MASK = (ops.softmax, ops.exp, ops.sigmoid, ops.reduce_max)


def least_positive(dtype: str) -> float:
    grid = float_format(dtype)
    return grid.smallest_normal * 2.0**-grid.mantissa_bits


def mask_size(dtype: str) -> float:
    """Half the range, so that a score can be added to it."""
    return float_format(dtype).largest / 2


def within(data: Array, limit: float) -> Array:
    """Infinities are meant, and stay."""
    if peak(data) <= limit:
        return data
    return np.where(np.isfinite(data), np.clip(data, -limit, limit), data).astype(data.dtype)


def fitted(data: Array, dtype: str) -> Array:
    """What a narrow node reads, before rounding: no bound is infinite, and no epsilon is zero."""
    if data.size == 1 and 0 < peak(data) < least_positive(dtype):
        return np.asarray(np.sign(data) * least_positive(dtype), data.dtype)
    return within(data, float_format(dtype).largest)


class Flow:
    """Where the elements of a constant go."""

    def __init__(self, units: Units) -> None:
        self.units = units
        self.users: dict[Var, list[Var]] = defaultdict(list)
        for var, expr in units.exprs.items():
            for read in walk.flatten(walk.operands_of(expr)):
                if isinstance(read, Var):
                    self.users[read].append(var)

    def is_bound(self, constant: Stored) -> bool:
        """Whether it only limits values from afar, as a threshold or a clip to float32's range."""
        return constant.data.size == 1 and all(self._bounds(x, constant) for x in constant.readers)

    def _bounds(self, var: Var, constant: Stored) -> bool:
        call, is_low = self.units.exprs[var], constant.data.item() < 0
        if not isinstance(call, Call):
            return False
        if call.op in _ORDER:
            return True
        if call.op is ops.clip:
            return self.units.crossing[var].get(1 if is_low else 2) is constant
        return call.op is (ops.maximum if is_low else ops.minimum)

    def masked(self, constant: Stored) -> set[Var] | None:
        """The values that hold it, if every way ends in an op that takes any huge number alike."""
        found: set[Var] = set()
        for var in self._reached(constant, found):
            expr = self.units.exprs[var]
            if isinstance(expr, Call) and (
                expr.op in _ABSORB_A_MASK or not is_float(dtype_of(var))
            ):
                continue
            if var in self.units.leaving or not _passes(expr, (*_PASS_A_MASK, *_BOUND)):
                return None
            if self._divides_by(var, {constant, *found}):
                return None
            found.add(var)
        return found

    def _divides_by(self, var: Var, huge: Collection[Var | Stored]) -> bool:
        """A huge divisor is a unit, such as seconds in a day, and its size matters."""
        call = self.units.exprs[var]
        if not isinstance(call, Call) or call.op is not ops.divide:
            return False
        return self.units.crossing[var].get(1, call.operands[1]) in huge

    def copies(self, constant: Stored) -> set[Var]:
        """The values that may hold its very elements, whether or not a sample picks them."""
        found: set[Var] = set()
        for var in self._reached(constant, found):
            if dtype_of(var) == "float32" and _passes(self.units.exprs[var], (ops.cast,)):
                found.add(var)
        return found

    def _reached(self, constant: Stored, passed: Collection[Var]) -> Iterator[Var]:
        """Its readers, and those of each value that the caller adds to `passed`."""
        pending, seen = list(constant.readers), set(constant.readers)
        while pending:
            yield (var := pending.pop())
            fresh = [user for user in self.users[var] if user not in seen and var in passed]
            seen.update(fresh)
            pending += fresh


def _passes(expr: Expr, others: Collection[object]) -> bool:
    if isinstance(expr, Call):
        return expr.op.role is Role.MOVES or expr.op in others
    return not walk.bodies_of(expr)
