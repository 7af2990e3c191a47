"""Finds where a program rounds a computed value to a coarser grid: a quantiser or a cast."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from irtest import ops
from irtest.compare.rounding.narrow import NARROW, WideRun, dtype_of, in_float32
from irtest.compare.rounding.runs import Meter
from irtest.ir import Atom, Call, Role, Var, types
from irtest.ir.dtypes import Array, float_format, integer_range, is_float, is_integer, to_numpy
from irtest.ir.op import Value
from irtest.lossy.program import Program
from irtest.ops.evaluator import Env

_WIDE = ("float32", "float64", *NARROW)


@frozen(eq=False)
class Quantiser:
    """Takes `steps`, a value in units of `scale`, through `chain`: rint, a zero point, a clip."""

    program: Program
    steps: Var
    chain: tuple[Var, ...]
    scale: Atom | None = None
    """`None` for a cast to a narrow float."""
    is_inverse: bool = False

    def on(self, env: Env, sizes: Mapping[str, int]) -> Grid:
        def read(atom: Atom) -> Array:
            return np.asarray(self.program.plain.atom(atom, env, sizes), np.float32)

        dtype = dtype_of(self.chain[-1])
        scale = np.ones((), np.float32) if self.scale is None else read(self.scale)
        zero = np.zeros((), np.float32)
        most = float_format(dtype).largest if dtype not in _WIDE and is_float(dtype) else np.inf
        low: Any = -most
        high: Any = most
        for before, var in zip((self.steps, *self.chain), self.chain, strict=False):
            call = self.program.call(var)
            assert call is not None
            if call.op is ops.add:
                zero = zero + read(call.operands[call.operands[0] is before])
            elif call.op is ops.clip:
                low, high = (read(bound) - zero for bound in call.operands[1:])
        return Grid(self, env, sizes, 1 / scale if self.is_inverse else scale, zero, low, high)


@frozen(eq=False)
class Grid:
    """A quantiser in one run. Its methods take and give values in the units of the model."""

    quantiser: Quantiser
    env: Env
    sizes: Mapping[str, int]
    scale: Any
    zero: Any
    low: Any
    high: Any
    """The ends of its range, in steps."""

    def value(self) -> Array:
        return np.asarray(self.env[self.quantiser.steps] * self.scale)

    def _shaped(self, value: Array) -> Array:
        return value.reshape(self.env[self.quantiser.steps].shape)

    def rounded(self, value: Array) -> Array:
        """Runs the chain on `value`."""
        steps, chain = self.quantiser.steps, self.quantiser.chain
        before, self.env[steps] = self.env[steps], np.asarray(self._shaped(value) / self.scale)
        self.quantiser.program.compute(chain, self.env, self.sizes)
        self.env[steps] = before
        found = (self.env[chain[-1]].astype(np.float32) - self.zero) * self.scale
        return np.asarray(found).reshape(value.shape)

    def bypass(self, value: Array) -> None:
        """Hands `value` on as it is, so that an integer may come to hold fractions."""
        found = np.asarray(self._shaped(value) / self.scale + self.zero)
        self.env.update(dict.fromkeys(self.quantiser.chain, found))

    def ends(self) -> tuple[Array, Array]:
        return np.asarray(self.low * self.scale), np.asarray(self.high * self.scale)


def clipping_error(
    value: Array, grid: tuple[Array, Array, Any], shape: Any
) -> tuple[Array, float] | None:
    """`grid` has the two ends and the step. Within half a step of an end, a number only rounds."""
    (low, high, step), x = grid, value.reshape(shape)
    outside = (x < low - step / 2) | (x > high + step / 2)
    if not (count := int(np.count_nonzero(outside))):
        return None
    return np.where(outside, np.clip(x, low, high) - x, 0).reshape(value.shape), count / x.size


def find_quantisers(program: Program) -> Iterator[Quantiser]:
    taken: set[Var] = set()
    for var, reads in program.data_reads.items():
        if var in taken or (call := program.call(var)) is None:
            continue
        if call.op is ops.cast and dtype_of(var) in NARROW and dtype_of(reads[0]) == "float32":
            yield Quantiser(program, reads[0], (var,))
        elif call.op in (ops.divide, ops.multiply) and (chain := _chain(program, var)):
            taken.update(chain)
            yield Quantiser(program, var, chain, *_scale(program, call))


def _scale(program: Program, call: Call) -> tuple[Atom, bool]:
    """An integer product is scaled by a ratio, whose divisor is the scale of the result."""
    if call.op is ops.divide:
        return call.operands[1], False
    factor = call.operands[call.operands[0] in program.data_reads]
    ratio = program.call(factor)
    return (ratio.operands[1], False) if ratio and ratio.op is ops.divide else (factor, True)


def _chain(program: Program, steps: Var) -> tuple[Var, ...]:
    found: list[Var] = []
    var, rounds = steps, False
    while len(users := program.users[var]) == 1 and (call := program.call(users[0])):
        others = [x for x in program.data_reads[users[0]] if x is not var]
        is_part = call.op in (ops.cast, ops.rint, ops.add, ops.clip)
        if not is_part or any(types.leaves(x.type)[0].rank != 0 for x in others):
            break
        found.append(var := users[0])
        rounds |= call.op is ops.rint or (is_float(dtype_of(var)) and dtype_of(var) not in _WIDE)
        if dtype_of(var) not in _WIDE:
            break
    return tuple(found) if rounds else ()


class Lifted(WideRun):
    """A run in which integers may hold fractions, and the values `exact` are not rounded."""

    def __init__(self, meter: Meter, exact: set[Var]) -> None:
        super().__init__(meter)
        self.exact = exact

    def narrowed(self, var: Var, value: Array, dtype: str) -> Array:
        return value if var in self.exact else super().narrowed(var, value, dtype)

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        declared = list(zip(map(dtype_of, call.operands), operands, strict=True))
        lifted = {
            dtype for dtype, x in declared if dtype not in (*_WIDE, "") and x.dtype == np.float32
        }
        if not lifted:
            return super().apply(var, call, operands)
        if call.op.role is Role.OPAQUE:
            whole = [_whole(x, dtype) if dtype in lifted else x for dtype, x in declared]
            return super().apply(var, call, whole)
        if call.op is ops.cast and dtype_of(var) not in _WIDE:
            return operands[0]
        given = [np.asarray(x, np.float32) if dtype in lifted else x for dtype, x in declared]
        return in_float32(super().apply(var, call, given))


def _whole(x: Array, dtype: str) -> Array:
    return (np.clip(np.rint(x), *integer_range(dtype)) if is_integer(dtype) else x).astype(
        to_numpy(dtype)
    )
