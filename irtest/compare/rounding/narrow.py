"""Runs that hold narrow floats in float32, so that each rounding can be made or left out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irtest import ops
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.runs import Metered
from irtest.ir import Atom, Call, Role, TensorType, Var
from irtest.ir.dtypes import Array, float_format, to_numpy
from irtest.ir.op import Value

NARROW = ("float16", "bfloat16")

_EXPONENT, _ONE_AND_A_HALF = np.uint32(0x7F800000), np.uint32(0x400000)
_LEAST, _MOST, _SHIFT = (np.uint32(exponent << 23) for exponent in (127 - 14, 127 + 15, 13))
_FEW = 512


def dtype_of(atom: Atom) -> str:
    """Empty for a tuple."""
    return atom.type.dtype if isinstance(atom.type, TensorType) else ""


def rounded(x: Array, dtype: str) -> Array:
    """The float32 numbers `x`, as `dtype` holds them."""
    with np.errstate(all="ignore"):
        if dtype != "float16" or x.size < _FEW:
            return x.astype(to_numpy(dtype)).astype(np.float32)
        # NumPy's casts take ten times as long. In a sum with a number 2**13 times its size,
        # float32 keeps just the bits of x that float16 has.
        bits = np.clip(x.view(np.uint32) & _EXPONENT, _LEAST, _MOST)
        bits += _SHIFT | _ONE_AND_A_HALF
        found = x + bits.view(np.float32)
        found -= bits.view(np.float32)
        largest = float_format(dtype).largest
        if not -largest <= found.min() <= found.max() <= largest:
            found[np.abs(found) > largest] *= np.inf
        return np.copysign(found, x, out=found)


def peak(x: Array) -> float:
    """The largest finite magnitude."""
    most = max(float(x.max(initial=0)), -float(x.min(initial=0)))
    return most if np.isfinite(most) else float(np.abs(x).max(where=np.isfinite(x), initial=0))


def in_float32(value: Value) -> Value:
    is_narrow = is_float_array(value) and value.dtype.name in NARROW
    return value.astype(np.float32) if is_narrow else value


class WideRun(Metered):
    """As it stands it gives what a plain run does. Subclasses override `narrowed`."""

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        dtype = dtype_of(var)
        if call.op.role is Role.OPAQUE or call.op is ops.bitcast:
            pairs = zip(call.operands, operands, strict=True)
            own = [
                x.astype(to_numpy(dtype_of(p))) if dtype_of(p) in NARROW else x for p, x in pairs
            ]
            return in_float32(self.compute(call, own))
        if call.op is ops.cast and dtype in NARROW and not call.attrs["saturate"]:
            return self.narrowed(var, ops.cast(operands[0], dtype="float32"), dtype)
        if call.op.picks_rows:
            return in_float32(self.compute(call, operands))
        result = in_float32(self.compute(call, list(map(in_float32, operands))))
        is_exact = call.op.role is Role.MOVES or dtype not in NARROW
        return result if is_exact else self.narrowed(var, result, dtype)

    def narrowed(self, var: Var, value: Array, dtype: str) -> Array:
        return rounded(value, dtype)
