"""Converters of arithmetic, logic, activations and casts."""

from __future__ import annotations

from irtest.codegen.onnx.draft import SATURATING, Draft, Value
from irtest.codegen.onnx.table import converts, fits_attribute, rounded_once
from irtest.frontends.onnx.tensors import code_of
from irtest.ir.dtypes import float_format, is_float, is_integer


@converts(floor="Floor", ceil="Ceil", rint="Round")
def _rounding(op_type: str, g: Draft, x: Value) -> Value:
    return g.node("Identity" if is_integer(x.dtype) else op_type, x)


@converts("negative")
def _negative(g: Draft, x: Value) -> Value:
    return g.Sub(0, x) if x.dtype.startswith("uint") else g.Neg(x)


@converts("fmod")
def _fmod(g: Draft, x: Value, y: Value) -> Value:
    return g.Mod(x, y, fmod=1)


@converts("mod")
@rounded_once
def _mod(g: Draft, x: Value, y: Value) -> Value:
    if is_integer(x.dtype):
        return g.Mod(x, y)
    # For floats, ONNX has only the remainder with the sign of x.
    rest, sign = _fmod(g, x, y), g.Sign(y)
    opposed = g.Less(g.Mul(rest, sign), 0)
    return g.Where(opposed, g.Add(rest, y), g.Mul(g.Abs(rest), sign))


@converts("floor_divide")
@rounded_once
def _floor_divide(g: Draft, x: Value, y: Value) -> Value:
    if not is_integer(x.dtype):
        # Floor(x / y) would be one too large wherever the quotient rounds up to a whole number.
        rest = _fmod(g, x, y)
        opposed = g.Less(g.Mul(rest, g.Sign(y)), 0)
        return g.Sub(g.Round(g.Div(g.Sub(x, rest), y)), g.cast(opposed, x.dtype))
    truncated = g.Div(x, y)
    same = g.Equal(g.Sub(x, g.Mul(truncated, y)), g.Mod(x, y))
    return g.Sub(truncated, g.cast(g.Not(same), x.dtype))


@converts("expm1")
@rounded_once
def _expm1(g: Draft, x: Value) -> Value:
    # Unlike exp(x) - 1, this keeps its digits near 0.
    return g.Mul(g.Tanh(g.Mul(x, 0.5)), g.Add(g.Exp(x), 1))


@converts("log1p")
@rounded_once
def _log1p(g: Draft, x: Value) -> Value:
    # Correct for what `x + 1` rounded off. If it rounded nothing, the correction may be 0 / 0.
    total = g.Add(x, 1)
    logarithm, added = g.Log(total), g.Sub(total, 1)
    corrected = g.Add(logarithm, g.Div(g.Sub(x, added), total))
    return g.Where(g.Equal(added, x), logarithm, corrected)


@converts("left_shift")
def _shift(g: Draft, x: Value, y: Value, direction: str = "LEFT") -> Value:
    unsigned = "u" + x.dtype.removeprefix("u")
    moved = g.BitShift(g.cast(x, unsigned), g.cast(y, unsigned), direction=direction)
    return g.cast(moved, x.dtype)


@converts("right_shift")
def _right_shift(g: Draft, x: Value, y: Value) -> Value:
    if x.dtype.startswith("uint"):
        return _shift(g, x, y, "RIGHT")
    # BitShift fills with zeros, so negative numbers are shifted as their complements.
    ones = g.Neg(g.cast(g.Less(x, 0), x.dtype))
    return g.BitwiseXor(_shift(g, g.BitwiseXor(x, ones), y, "RIGHT"), ones)


@converts("where")
def _where(g: Draft, condition: Value, x: Value, y: Value) -> Value:
    if x.dtype == "bool":
        # The standard allows this Where, but onnxruntime has no kernel for it.
        return g.Or(g.And(condition, x), g.And(g.Not(condition), y))
    return g.Where(condition, x, y)


@converts("relu")
def _relu(g: Draft, x: Value) -> Value:
    return g.Max(x, 0) if is_integer(x.dtype) else g.Relu(x)


@converts("clip")
def _clip(g: Draft, x: Value, low: Value, high: Value) -> Value:
    return g.Clip(x, low, high) if low.rank == high.rank == 0 else g.Min(g.Max(x, low), high)


@converts("leaky_relu")
def _leaky_relu(g: Draft, x: Value, *, alpha: float) -> Value:
    if fits_attribute(alpha, x):
        return g.LeakyRelu(x, alpha=float(alpha))
    return g.Where(g.Less(x, 0), g.Mul(x, alpha), x)


@converts("elu")
def _elu(g: Draft, x: Value, *, alpha: float) -> Value:
    if fits_attribute(alpha, x):
        return g.Elu(x, alpha=float(alpha))
    return g.Where(g.Less(x, 0), g.Mul(_expm1(g, x), alpha), x)


@converts("gelu")
def _gelu(g: Draft, x: Value, *, tanh: bool) -> Value:
    return g.Gelu(x, approximate="tanh" if tanh else None)


@converts("cast")
def _cast(g: Draft, x: Value, *, dtype: str, saturate: bool) -> Value:
    if saturate and dtype in SATURATING:
        # Before opset 24, the formats without an infinity turn one into NaN even so.
        g.need(24 if dtype.endswith("uz") else 19)
        return g.Cast(x, gives=dtype, to=code_of(dtype))
    # The formats below 8 bits have no infinity and no NaN, and so always saturate.
    if saturate and is_float(dtype) and not dtype.startswith(("float4_", "float6_")):
        wide = g.cast(x, "float64" if x.dtype == "float64" or dtype == "float64" else "float32")
        largest = float_format(dtype).largest
        x = g.Clip(wide, -largest, largest)
    if dtype == "float8_e8m0fnu":
        return g.Cast(x, gives=dtype, to=code_of(dtype), saturate=0, round_mode="nearest")
    return g.Identity(x) if x.dtype == dtype else g.cast(x, dtype)


@converts("bitcast")
def _bitcast(g: Draft, x: Value, *, dtype: str) -> Value:
    return g.BitCast(x, gives=dtype, to=code_of(dtype))


@converts("require")
def _require(g: Draft, low: Value, high: Value, *, message: str) -> Value:
    """ONNX has no assertion, but an index out of range fails."""
    broken = g.Reshape(g.cast(g.Greater(low, high), "int64"), [-1])
    count = g.ReduceSum(g.Concat(broken, g.constant([0]), axis=0), keepdims=0)
    return g.Gather(g.constant([True], "bool"), count)
