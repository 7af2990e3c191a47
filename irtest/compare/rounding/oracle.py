"""Runs in float64, against which the declared precision is judged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from irtest.compare.rounding.jitter import rounding_format
from irtest.compare.rounding.runs import Meter, Metered
from irtest.ir import Atom, Call, Constant, Var, limits, types
from irtest.ir.dtypes import ANY, Array, FloatFormat, holds_floats, is_float, is_lossless, to_numpy
from irtest.ir.op import ARITHMETIC, Role, Structure, Value

LARGE_CONSTANT = 1 << 14
_MAX_CACHED_BYTES = 1 << 28
_PER_WIDENED = 1e-3
_SATURATION = 15

Signs = dict[tuple[Var, int], Array]


def is_float_array(value: Value) -> bool:
    return isinstance(value, np.ndarray) and holds_floats(value.dtype)


def widened(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(widened, value))
    if not is_float_array(value) or value.dtype == np.float64:
        return value
    if value.size > limits.FEW_ELEMENTS:
        limits.require(8 * value.size, value.shape, spare=16 * value.size)
    return value.astype(np.float64)


def _declared(atom: Atom, value: Value) -> Value:
    dtype = types.leaves(atom.type)[0].dtype
    if not is_float_array(value):
        return value
    return value.astype(to_numpy("float32" if dtype == ANY else dtype), copy=False)


def grid_of(dtype: str) -> FloatFormat:
    return rounding_format(dtype if is_float(dtype) else "float32")


class WeightCache:
    """Widened and jittered weights, kept across the trials of one pair as far as memory allows."""

    def __init__(self) -> None:
        self._arrays: dict[Hashable, Array] = {}
        self._room = _MAX_CACHED_BYTES

    def get(self, atom: Atom, variant: Hashable, make: Callable[[], Array]) -> Array:
        if not isinstance(atom, Constant) or atom.data.size < LARGE_CONSTANT:
            return make()
        key = (id(atom), variant)
        if key in self._arrays:
            return self._arrays[key]
        array = make()
        if array.nbytes <= self._room:
            self._arrays[key] = array
            self._room -= array.nbytes
        return array


class Oracle(Metered):
    """Computes in float64. Explicit narrowing casts and quantisation still round."""

    weight = 2.0

    def __init__(self, meter: Meter, cache: WeightCache) -> None:
        super().__init__(meter)
        self.cache = cache
        self.signs: Signs = {}
        """The sign of `p - q` at each float `equal(p, q)`."""
        self._visits: Counter[Var] = Counter()

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        op = call.op
        if op.name == "cast" and _only_widens(call):
            return widened(operands[0])
        wide = [self.operand(var, call, at, value) for at, value in enumerate(operands)]
        if op.role is Role.OPAQUE:
            wide = list(map(_declared, call.operands, wide))
        result = widened(self.compute(call, wide))
        if op.name == "equal" and is_float_array(wide[0]):
            self._visits[var] += 1
            result = self.equality((var, self._visits[var]), np.sign(wide[0] - wide[1]), result)
        return self.result(var, call, wide, result)

    def operand(self, var: Var, call: Call, position: int, value: Value) -> Value:
        atom = call.operands[position]
        if not is_float_array(value):
            return value
        if isinstance(call.op.domains.get(position), Structure):
            # Scales and bounds decide shapes, which have to be those of the declared run.
            return _declared(atom, value)
        if call.op.picks_rows and isinstance(atom, Constant):
            return value
        return self.moved(
            var, call, atom, self.cache.get(atom, None, partial(self._widened, value))
        )

    def _widened(self, value: Array) -> Array:
        # A weight that is too large to be kept costs more to widen than to multiply by.
        self._spend(value.size * _PER_WIDENED * (8 * value.size > _MAX_CACHED_BYTES))
        return widened(value)

    def moved(self, var: Var, call: Call, atom: Atom, value: Array) -> Array:
        return value

    def equality(self, site: tuple[Var, int], signs: Array, result: Array) -> Array:
        self.signs[site] = signs
        return result

    def result(self, var: Var, call: Call, operands: Sequence[Value], result: Value) -> Value:
        return result


def _only_widens(call: Call) -> bool:
    source = types.leaves(call.operands[0].type)[0].dtype
    return is_float(source) and is_lossless(source, call.attrs["dtype"])


class RangeTrackingOracle(Oracle):
    """An oracle that also finds out whether the declared precision comes near to overflow."""

    near_overflow = False
    cast_overflowed = False
    """Whether a cast is given a finite number that its dtype cannot hold."""
    saturated = False
    """Whether an exponential has flattened out even in float64, which makes ties of its own."""
    overflowed = False
    """Whether one has reached infinity, where all numbers are tied."""
    chaotic = False
    """Whether a periodic op gets numbers whose last bits decide its phase."""

    def result(self, var: Var, call: Call, operands: Sequence[Value], result: Value) -> Value:
        if call.op.name == "cast" and is_float_array(result) and is_float_array(operands[0]):
            sizes, largest = np.abs(operands[0]), grid_of(call.attrs["dtype"]).largest
            self.cast_overflowed |= bool((np.isfinite(sizes) & (sizes > largest)).any())
        if call.op.role in ARITHMETIC and is_float_array(result) and result.size:
            largest = grid_of(types.leaves(var.type)[0].dtype).largest
            sizes = np.abs(result)
            near = sizes > largest ** (7 / 8)
            # The lowest float is what masks are made of, and does not mean that anything grew.
            grown = near & np.isfinite(sizes) & ((sizes < largest / 4) | (sizes > largest))
            self.near_overflow |= bool(grown.any())
            if call.op.periodic:
                bits = grid_of(types.leaves(var.type)[0].dtype).mantissa_bits
                self.chaotic |= bool((np.abs(operands[0]) > 2.0 ** (bits - 6)).any())
            if call.op.role is Role.SATURATES or call.op.flattens:
                far = (np.abs(operands[0]) > _SATURATION) & (np.abs(operands[0]) < largest / 4)
                self.overflowed |= bool((far & np.isinf(sizes)).any())
                self.saturated |= self.overflowed or bool(
                    (far & ((sizes == 0) | (sizes == 1))).any()
                )
        return result


class RoundedOnce(Oracle):
    """The declared precision at its best: each op is computed in float64 and rounded once."""

    def result(self, var: Var, call: Call, operands: Sequence[Value], result: Value) -> Value:
        return result if isinstance(result, tuple) else _declared(var, result)
