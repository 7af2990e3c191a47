"""Quantisation, as the arithmetic that defines it. The oracle keeps its `rint` and its cast."""

from __future__ import annotations

from typing import Any

from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.frontends.onnx.rules.arithmetic import saturates
from irtest.frontends.onnx.rules.convolution import conv
from irtest.ir import Atom
from irtest.ir.dtypes import integer_range, is_float

_WIDE_FLOATS = ("float16", "bfloat16", "float32", "float64")


def _laid_over(n: OnnxNode, parameter: Atom, x: Atom, axis: int, block: int = 0) -> Atom:
    """A scale or zero point per tensor, per axis or per block, shaped to broadcast against x."""
    # The default axis may be out of range for x. The parameter is then one number for all of x.
    if n.b.operand(parameter).size == 1 or not -n.rank(x) <= axis < n.rank(x):
        return n.op.reshape(parameter, []) if n.rank(parameter) else parameter
    if block > 0:
        blocks = n.op.floor_divide(sizes.positions(n, sizes.size_of(n, x, axis)), block)
        return n.op.gather(parameter, blocks, axis=axis)
    n.require(n.rank(parameter) == 1, "a scale or zero point is not a vector")
    return sizes.along(n, parameter, axis, n.rank(x))


def _parameter(n: OnnxNode, parameter: Atom, x: Atom, dtype: str) -> Atom:
    return _laid_over(n, n.cast(parameter, dtype), x, n.attr("axis", 1), n.attr("block_size", 0))


def to_integers(n: OnnxNode, steps: Atom, zero: Atom | None, dtype: str) -> Atom:
    rounded = n.plus(n.cast(n.op.rint(steps), "float32"), zero)
    return n.op.cast(n.op.clip(rounded, *integer_range(dtype)), dtype=dtype)


@lowers("QuantizeLinear")
def quantize(n: OnnxNode, x: Atom, scale: Atom, zero: Atom | None = None) -> Atom:
    dtype = n.dtype_attr("output_dtype", n.dtype(zero) if zero else "uint8")
    n.require(not zero or n.dtype(zero) == dtype, "output_dtype is not that of the zero point")
    n.require(dtype not in ("int32", "uint32"), f"it has no lowering for {dtype}")
    working = n.dtype_attr("precision", n.dtype(scale))
    n.require(working in _WIDE_FLOATS, f"it divides in {working}")
    steps = n.op.divide(n.cast(x, working), _parameter(n, scale, x, working))
    zero = zero and _parameter(n, zero, x, "float32")
    saturate = saturates(n, dtype)
    if not is_float(dtype):
        return to_integers(n, steps, zero, dtype)
    return n.op.cast(n.plus(n.cast(steps, "float32"), zero), dtype=dtype, saturate=saturate)


@lowers("DequantizeLinear")
def dequantize(n: OnnxNode, x: Atom, scale: Atom, zero: Atom | None = None) -> Atom:
    dtype = n.dtype_attr("output_dtype", n.dtype(scale))
    n.require(dtype in _WIDE_FLOATS, f"it multiplies in {dtype}")
    steps = n.cast(x, "float32")
    if zero is not None:
        steps = n.op.subtract(steps, _parameter(n, zero, x, "float32"))
    return n.cast(n.op.multiply(steps, _parameter(n, scale, x, "float32")), dtype)


@lowers("DynamicQuantizeLinear")
def dynamic_quantize(n: OnnxNode, x: Atom) -> list[Atom]:
    axes = list(range(n.rank(x)))
    low = n.op.minimum(n.op.reduce_min(x, axes), 0)
    span = n.op.subtract(n.op.maximum(n.op.reduce_max(x, axes), 0), low)
    # The standard's body divides by 0 for a tensor of zeros; onnxruntime takes the scale 1.
    scale = n.op.where(n.op.equal(span, 0), 1, n.op.divide(span, 255))
    zero = n.op.rint(n.op.clip(n.op.negative(n.op.divide(low, scale)), 0, 255))
    quantised = to_integers(n, n.op.divide(x, scale), zero, "uint8")
    return [quantised, scale, n.op.cast(zero, dtype="uint8")]


def _centred(n: OnnxNode, x: Atom, zero: Atom | None, axis: int) -> Atom:
    """x minus its zero point, in int32."""
    n.require(not is_float(n.dtype(x)), f"it has no lowering for {n.dtype(x)}")
    wide = n.cast(x, "int32")
    return wide if zero is None else n.op.subtract(wide, _factor(n, n.cast(zero, "int32"), x, axis))


def _factor(n: OnnxNode, parameter: Atom, x: Atom, axis: int) -> Atom:
    """A parameter of a product's operand. One of rank 2 or more broadcasts as it is."""
    return parameter if n.rank(parameter) > 1 else _laid_over(n, parameter, x, axis)


@lowers("MatMulInteger")
def integer_matmul(n: OnnxNode, x: Atom, y: Atom, x_zero: Any = None, y_zero: Any = None) -> Atom:
    return n.op.matmul(_centred(n, x, x_zero, -2), _centred(n, y, y_zero, -1))


@lowers("ConvInteger")
def integer_conv(n: OnnxNode, x: Atom, weight: Atom, x_zero: Any = None, zero: Any = None) -> Atom:
    return conv(n, _centred(n, x, x_zero, 1), _centred(n, weight, zero, 0))


def requantised(n: OnnxNode, total: Atom, scales: list[Atom], zero: Atom) -> Atom:
    n.require(not is_float(n.dtype(zero)), f"it has no lowering for {n.dtype(zero)}")
    first, second, result = (n.cast(scale, "float32") for scale in scales)
    ratio = n.op.divide(n.op.multiply(first, second), result)
    steps = n.op.multiply(n.cast(total, "float32"), ratio)
    return to_integers(n, steps, _factor(n, n.cast(zero, "float32"), total, -2), n.dtype(zero))


@lowers("QLinearMatMul")
def quantized_matmul(
    n: OnnxNode,
    x: Atom,
    x_scale: Atom,
    x_zero: Atom,
    y: Atom,
    y_scale: Atom,
    y_zero: Atom,
    scale: Atom,
    zero: Atom,
) -> Atom:
    total = integer_matmul(n, x, y, x_zero, y_zero)
    scales = [_factor(n, x_scale, x, -2), _factor(n, y_scale, y, -1), _factor(n, scale, total, -2)]
    return requantised(n, total, scales, zero)


@lowers("QLinearConv")
def quantized_conv(
    n: OnnxNode,
    x: Atom,
    x_scale: Atom,
    x_zero: Atom,
    weight: Atom,
    weight_scale: Atom,
    weight_zero: Atom,
    scale: Atom,
    zero: Atom,
    bias: Atom | None = None,
) -> Atom:
    total = conv(n, _centred(n, x, x_zero, 1), _centred(n, weight, weight_zero, 0), bias)
    scales = [_laid_over(n, item, total, 1) for item in (x_scale, weight_scale, scale)]
    return requantised(n, total, scales, zero)
