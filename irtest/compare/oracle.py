"""Runs in float64: the oracle, and the jittered runs that measure how far rounding can move it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from irtest.compare.graph import Pair
from irtest.compare.jitter import is_short, jitter, rounding_format
from irtest.compare.runs import Meter, Metered, terms_per_result
from irtest.ir import types
from irtest.ir.dtypes import ANY, Array, FloatFormat, holds_floats, is_float, is_lossless, to_numpy
from irtest.ir.expr import Atom, Call, Constant, Var
from irtest.ir.op import ARITHMETIC, Role, Structure, Value

VALUE_ULPS = 2
ACCURACY_ULPS = 32

_LARGE_CONSTANT = 1 << 14
_MAX_CACHED_BYTES = 1 << 28
_OPAQUE_ULPS = 4
_PICKS_ROWS = ("gather", "gather_nd", "gather_elements", "slice")

Signs = dict[tuple[Var, int], Array]


def is_float_array(value: Value) -> bool:
    return isinstance(value, np.ndarray) and holds_floats(value.dtype)


def widened(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(widened, value))
    return value.astype(np.float64, copy=False) if is_float_array(value) else value


def _declared(atom: Atom, value: Value) -> Value:
    dtype = types.leaves(atom.type)[0].dtype
    if not is_float_array(value):
        return value
    return value.astype(to_numpy("float32" if dtype == ANY else dtype), copy=False)


def _grid(dtype: str) -> FloatFormat:
    return rounding_format(dtype if is_float(dtype) else "float32")


class WeightCache:
    """Widened and jittered weights, kept across the trials of one pair as far as memory allows."""

    def __init__(self) -> None:
        self._arrays: dict[Hashable, Array] = {}
        self._room = _MAX_CACHED_BYTES

    def get(self, atom: Atom, variant: Hashable, make: Callable[[], Array]) -> Array:
        if not isinstance(atom, Constant) or atom.data.size < _LARGE_CONSTANT:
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
        if call.op.name in _PICKS_ROWS and isinstance(atom, Constant):
            return value
        return self.moved(var, call, atom, self.cache.get(atom, None, lambda: widened(value)))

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


class Headroom(Oracle):
    """An oracle that also finds out whether the declared precision comes near to overflow."""

    near_overflow = False

    def result(self, var: Var, call: Call, operands: Sequence[Value], result: Value) -> Value:
        if call.op.role in ARITHMETIC and is_float_array(result) and result.size:
            largest = _grid(types.leaves(var.type)[0].dtype).largest
            sizes = np.abs(result)
            near = sizes > largest ** (7 / 8)
            # The lowest float is what masks are made of, and does not mean that anything grew.
            grown = near & np.isfinite(sizes) & ((sizes < largest / 4) | (sizes > largest))
            self.near_overflow |= bool(grown.any())
        return result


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
        return isinstance(atom, Constant) and atom.digest in self.pair.own_constants

    def stays(self, call: Call, atom: Atom) -> bool:
        """Weights that both sides have are costly to move, and moving their factor does as much."""
        is_weight = isinstance(atom, Constant) and atom.data.size >= _LARGE_CONSTANT
        is_factor = call.op.name in ("matmul", "conv") and any(
            isinstance(x, Var) for x in call.operands
        )
        return is_weight and is_factor and not self.is_own(atom)

    def saturated(self, x: Array, result: Array, grid: FloatFormat) -> Array:
        """`result` moved by ulps of at least 1, also where it has underflowed to 0."""
        result = np.where(result == 0, grid.smallest_normal * (x != 0), result)
        return jitter(result, grid, self.ulps, self.source, floor=1.0)

    def grid(self, dtype: str) -> FloatFormat:
        return _grid(dtype)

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
            typical = np.abs(result[np.isfinite(result)]).sum() / result.size
            return jitter(result, grid, _OPAQUE_ULPS * self.ulps, self.source, floor=typical)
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
        if op.name in _PICKS_ROWS and self.is_own(call.operands[0]):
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
        elif np.any(exact, where=result != 0):
            # 1 + 1e-20 is short, but only because the small term was absorbed.
            for operand in filter(is_float_array, operands):
                short = is_short(operand, grid)
                exact = exact & (short if op.elementwise else short.all())
        return jitter(result, grid, self.ulps, self.source, keep=exact)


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
            weight = isinstance(atom, Constant) and atom.data.size >= _LARGE_CONSTANT
            source = np.random.default_rng([self.index, value.size]) if weight else self.source
            return jitter(value, grid, self.ulps, source, floor=self.floor(value))

        return self.cache.get(atom, (type(self), self.index), move)

    def rounded(
        self, call: Call, operands: Sequence[Value], result: Array, grid: FloatFormat
    ) -> Array:
        if call.op.role not in ARITHMETIC:
            return result
        if call.op.role is Role.SATURATES:
            return self.saturated(operands[0], result, grid)
        ulps = self.result_ulps(call, operands, result)
        return jitter(result, grid, ulps, self.source, floor=self.floor(result))

    def result_ulps(self, call: Call, operands: Sequence[Value], result: Array) -> float:
        return self.ulps


class RuntimeNoise(AccuracyNoise):
    """For a `b` that we cannot see into, and that may take long sums in any order."""

    def result_ulps(self, call: Call, operands: Sequence[Value], result: Array) -> float:
        if call.op.role is not Role.SUMS:
            return self.ulps
        terms = terms_per_result(call, operands, result)
        # A plain loop over like terms errs in proportion to their number; BLAS works in blocks.
        in_a_loop = terms / 4 if call.op.name.startswith("reduce") else 0
        return max(self.ulps, 2 * math.sqrt(terms), in_a_loop)


class RoundedOnce(Oracle):
    """The declared precision at its best: each op is computed in float64 and rounded once."""

    def result(self, var: Var, call: Call, operands: Sequence[Value], result: Value) -> Value:
        return result if isinstance(result, tuple) else _declared(var, result)
