"""Jittered runs of the oracle, which measure how far rounding can move each result."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irtest.analysis.angle_tables import angles_of
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.distances import mean_size
from irtest.compare.rounding.jitter import is_short, jitter, mixed_bits
from irtest.compare.rounding.oracle import LARGE_CONSTANT, Oracle, grid_of, is_float_array, widened
from irtest.compare.rounding.runs import Meter, terms_per_result
from irtest.frontends.opaque_attributes import attributes
from irtest.ir import Atom, Call, Constant, Var, types
from irtest.ir.dtypes import Array, FloatFormat
from irtest.ir.op import ARITHMETIC, Role, Value

VALUE_ULPS = 2
ACCURACY_ULPS = 32

_OPAQUE_ULPS = _ANGLE_ULPS = 4


def ulps_on(grid: FloatFormat, ulps: float) -> float:
    """Runtimes compute narrow floats in float32 and round once, so those err by fewer ulps."""
    return min(ulps, max(2.0 ** (grid.mantissa_bits - 7), VALUE_ULPS))


class _Perturbed(Oracle):
    weight = 7.0
    ulps: float
    source: int | np.random.Generator

    def __init__(self, meter: Meter, base: Oracle, pair: Pair, run: int) -> None:
        super().__init__(meter, base.cache)
        self.base = base
        self.pair = pair
        self.index = run

    def is_noisy(self, var: Var) -> bool:
        return self.pair.noisy is None or var in self.pair.noisy

    def is_own(self, atom: Atom) -> bool:
        return isinstance(atom, Constant) and atom in self.pair.own_constants

    def stays(self, call: Call, atom: Atom) -> bool:
        """A whole exponent is exact. Shared weights are costly, and their factor moves instead."""
        if any(atom is call.operands[at] for at in call.op.exact_operands):
            return not isinstance(atom, Constant) or bool((atom.data % 1 == 0).all())
        if call.op.role is Role.OPAQUE:
            # Twin calls get the very same bits, and a runtime packs a call's constants only once.
            return (
                isinstance(atom, Constant) or (call.attrs["label"], atom) in self.pair.twin_operands
            )
        is_weight = isinstance(atom, Constant) and atom.data.size >= LARGE_CONSTANT
        is_factor = call.op.is_product and any(isinstance(x, Var) for x in call.operands)
        return is_weight and is_factor and not self.is_own(atom)

    def operand(self, var: Var, call: Call, position: int, value: Value) -> Value:
        atom = call.operands[position]
        ties = self.pair.opaque_floats
        may_tie = len(ties) and call.op.role in (Role.OPAQUE, Role.EXACT)
        if may_tie and is_float_array(value) and not self.stays(call, atom):
            # A wrong tie at a threshold of an opaque op must show.
            moved = super().operand(var, call, position, value)
            return np.where(np.isin(value, ties), value, moved)
        if not (isinstance(atom, Constant) and self.is_own(atom) and is_float_array(value)):
            return super().operand(var, call, position, value)
        if (angles := angles_of(atom)) is None or not self.is_noisy(var):
            return super().operand(var, call, position, value)
        # Exporters take the angles in float32 or wider, whatever the dtype of the table.
        rng = np.random.default_rng(abs(self.index))
        moved = jitter(widened(value), grid_of("float32"), _ANGLE_ULPS, rng, floor=angles)
        return super().operand(var, call, position, moved) if moved.size < LARGE_CONSTANT else moved

    def saturated(self, x: Array, result: Array, grid: FloatFormat) -> Array:
        """`result` moved by ulps of at least 1, also where it has underflowed to 0."""
        result = np.where(result == 0, grid.smallest_normal * (x != 0), result)
        return jitter(result, grid, ulps_on(grid, self.ulps), self.source, floor=1.0)

    def grid(self, dtype: str) -> FloatFormat:
        return grid_of(dtype)

    def equality(self, site: tuple[Var, int], signs: Array, result: Array) -> Array:
        # Jitter never lands on equality, but it shows where rounding could have.
        before = self.base.signs.get(site)
        if before is None or before.shape != signs.shape:
            return result
        return np.asarray(result | (before * signs < 0))

    def result(self, var: Var, call: Call, operands: Sequence[Value], result: Value) -> Value:
        if not self.is_noisy(var):
            return result
        items = result if isinstance(result, tuple) else (result,)
        moved = tuple(
            self.moved_result(var, call, operands, item, self.grid(leaf.dtype))
            if is_float_array(item) and item.size
            else item
            for item, leaf in zip(items, types.leaves(var.type), strict=True)
        )
        return moved if isinstance(result, tuple) else moved[0]

    def moved_result(
        self, var: Var, call: Call, operands: Sequence[Value], result: Array, grid: FloatFormat
    ) -> Array:
        role = call.op.role
        if role is Role.OPAQUE:
            # Its inner rounding is in the oracle too, and nothing says how large that is.
            floor = max(mean_size(result), attributes(call).term_size)
            return jitter(
                result, grid, ulps_on(grid, _OPAQUE_ULPS * self.ulps), self.source, floor=floor
            )
        if role is Role.SUMS and var in self.pair.computed_constants:
            # Someone may have folded this sum in a plain loop.
            terms = terms_per_result(call, operands, result)
            absolute = [np.abs(x) if is_float_array(x) else x for x in operands]
            term = np.nan_to_num(np.abs(self.compute(call, absolute)) / terms, posinf=0)
            return jitter(result, grid, max(self.ulps, terms / 2), self.source, floor=term)
        return self.rounded(call, operands, result, grid)

    def rounded(
        self, call: Call, operands: Sequence[Value], result: Array, grid: FloatFormat
    ) -> Array:
        raise NotImplementedError


class ValueNoise(_Perturbed):
    """Moves each rounded number by two ulps, as a hash of the number and the run."""

    ulps = VALUE_ULPS

    def __init__(self, meter: Meter, base: Oracle, pair: Pair, run: int) -> None:
        super().__init__(meter, base, pair, run)
        self.source = run

    def _long_ones_moved(self, value: Array, grid: FloatFormat) -> Array:
        return jitter(value, grid, self.ulps, self.source, keep=is_short(value, grid))

    def moved(self, var: Var, call: Call, atom: Atom, value: Array) -> Array:
        role = call.op.role
        rounds = role in ARITHMETIC or role is Role.OPAQUE
        rounds |= role is Role.CONVERTS and call.op.name != "cast"
        if not self.is_noisy(var) or not (rounds or self.is_own(atom)) or self.stays(call, atom):
            return value
        grid = self.grid(types.leaves(atom.type)[0].dtype)
        return self.cache.get(atom, self.index, lambda: self._long_ones_moved(value, grid))

    def rounded(
        self, call: Call, operands: Sequence[Value], result: Array, grid: FloatFormat
    ) -> Array:
        op = call.op
        if op.picks_rows and self.is_own(call.operands[0]):
            return self._long_ones_moved(result, grid)
        if op.role not in ARITHMETIC:
            return result
        if op.role is Role.SATURATES and self.pair.has_own_opaque:
            # The opaque twin of this op has no oracle, so its usual error has to be allowed here.
            return self.saturated(operands[0], result, grid)
        exact = is_short(result, grid)
        if op.role is Role.SATURATES:
            # tanh(30) is 1 in float64 too, but only by rounding.
            exact = exact & (operands[0] == 0)
        elif op.flattens and not op.elementwise:
            # So is a share of 1 beside others of 1e-22, however short the scores.
            exact = np.zeros_like(exact)
        elif np.any(exact, where=result != 0):
            # 1 + 1e-20 is short, but only because the small term was absorbed.
            for operand in filter(is_float_array, operands):
                short = is_short(widened(operand), grid)
                exact = exact & (short if op.elementwise else short.all())
        hashed = None
        if op.elementwise and self.pair.steps:
            # Results that are equal only by rounding, as 1 + 1e-20 and 1 + 2e-20 are, must part.
            hashed = mixed_bits([x for x in operands if is_float_array(x)])
        elif op.flattens and self.pair.steps:
            hashed = mixed_bits([operands[0], result])
        return jitter(result, grid, self.ulps, self.source, keep=exact, hashed=hashed)


class AccuracyNoise(_Perturbed):
    """Moves every number on its own, far enough to span any reasonable way of computing `a`."""

    ulps: float = ACCURACY_ULPS

    def __init__(self, meter: Meter, base: Oracle, pair: Pair, run: int) -> None:
        super().__init__(meter, base, pair, run)
        self.source = np.random.default_rng(run)

    def floor(self, value: Array) -> float:
        """The size below which numbers move as if they were this large."""
        return 0.0

    def moved(self, var: Var, call: Call, atom: Atom, value: Array) -> Array:
        if not self.is_noisy(var) or call.op.role is Role.MOVES or self.stays(call, atom):
            return value
        grid = self.grid(types.leaves(atom.type)[0].dtype)

        def move() -> Array:
            # Weights draw from a source of their own, so that caching them changes no other draw.
            weight = isinstance(atom, Constant) and atom.data.size >= LARGE_CONSTANT
            source = np.random.default_rng([self.index, value.size]) if weight else self.source
            return self._spread(value, grid, ulps_on(grid, self.ulps), source)

        return self.cache.get(atom, (type(self).__name__, self.index), move)

    def rounded(
        self, call: Call, operands: Sequence[Value], result: Array, grid: FloatFormat
    ) -> Array:
        if call.op.role not in ARITHMETIC:
            return result
        if call.op.role is Role.SATURATES:
            return self.saturated(operands[0], result, grid)
        return self._spread(
            result, grid, self.result_ulps(call, operands, result, grid), self.source
        )

    def _spread(
        self, value: Array, grid: FloatFormat, ulps: float, source: int | np.random.Generator
    ) -> Array:
        # The lowest float absorbs what is added to it in any runtime, so masked scores stay tied.
        masks = value < -grid.largest / 2
        return jitter(value, grid, ulps, source, masks if masks.any() else None, self.floor(value))

    def result_ulps(
        self, call: Call, operands: Sequence[Value], result: Array, grid: FloatFormat
    ) -> float:
        return ulps_on(grid, self.ulps)
