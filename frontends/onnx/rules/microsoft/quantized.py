"""The ops of onnxruntime's QOperator format: most dequantise, compute in float32 and quantise."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from irtest.frontends.onnx.node import OnnxNode, contrib
from irtest.frontends.onnx.rules import quantization
from irtest.frontends.onnx.rules.convolution import window_attrs
from irtest.frontends.onnx.rules.linalg import transposed
from irtest.frontends.onnx.rules.quantization import integer_matmul, requantised, to_integers
from irtest.ir import Atom

_BYTES = ("int8", "uint8")


def _number(n: OnnxNode, parameter: Atom) -> Atom:
    n.require(n.b.operand(parameter).size == 1, "a scale or zero point is not one number")
    wide = n.cast(parameter, "float32")
    return n.op.reshape(wide, []) if n.rank(wide) else wide


def _real(n: OnnxNode, x: Atom, scale: Atom, zero: Atom | None) -> Atom:
    n.require(n.dtype(x) in _BYTES, f"it has no lowering for {n.dtype(x)}")
    steps = n.cast(x, "float32")
    steps = steps if zero is None else n.op.subtract(steps, _number(n, zero))
    return n.op.multiply(steps, _number(n, scale))


def _quantised(n: OnnxNode, x: Atom, scale: Atom, zero: Atom | None, like: Atom) -> Atom:
    steps = n.op.divide(x, _number(n, scale))
    return to_integers(n, steps, zero and _number(n, zero), n.dtype(like))


@contrib("QLinearAdd", "QLinearMul")
def binary(
    n: OnnxNode,
    x: Atom,
    x_scale: Atom,
    x_zero: Atom,
    y: Atom,
    y_scale: Atom,
    y_zero: Atom,
    scale: Atom,
    zero: Atom | None = None,
) -> Atom:
    op = n.op.add if n.op_type == "QLinearAdd" else n.op.multiply
    result = op(_real(n, x, x_scale, x_zero), _real(n, y, y_scale, y_zero))
    return _quantised(n, result, scale, zero, x)


def _channels_first(n: OnnxNode, x: Atom, apply: Callable[[Atom], Atom]) -> Atom:
    if not n.flag("channels_last"):
        return apply(x)
    rank = n.rank(x)
    result = apply(n.op.transpose(x, perm=(0, rank - 1, *range(1, rank - 1))))
    return n.op.transpose(result, perm=(0, *range(2, rank), 1))


def _global_average(n: OnnxNode, x: Atom) -> Atom:
    first = 1 if n.flag("channels_last") else 2
    return n.op.reduce_mean(x, list(range(first, first + n.rank(x) - 2)), keepdims=True)


def _average(n: OnnxNode, x: Atom) -> Atom:
    attrs = {"window": n.attr("kernel_shape"), "ceil_mode": n.flag("ceil_mode"), **window_attrs(n)}
    count_pads = n.flag("count_include_pad")
    n.require(not (count_pads and attrs["ceil_mode"]), "it counts what overhangs the padding")
    return _channels_first(n, x, partial(n.op.average_pool, count_pads=count_pads, **attrs))


def _softmax(n: OnnxNode, x: Atom) -> Atom:
    axis = n.axis(n.attr("axis", -1), n.rank(x))
    is_one_axis = n.attr("opset", 13) >= 13 or axis == n.rank(x) - 1
    n.require(is_one_axis, "it takes several axes as one")
    return n.op.softmax(x, axis=axis)


_UNARY: dict[str, Callable[[OnnxNode, Atom], Atom]] = {
    "QLinearAveragePool": _average,
    "QLinearGlobalAveragePool": _global_average,
    "QLinearLeakyRelu": lambda n, x: n.op.leaky_relu(x, alpha=n.attr("alpha", 0.01)),
    "QLinearSigmoid": lambda n, x: n.op.sigmoid(x),
    "QLinearSoftmax": _softmax,
}


@contrib(*_UNARY)
def unary(
    n: OnnxNode,
    x: Atom,
    x_scale: Atom,
    x_zero: Atom | None = None,
    scale: Atom | None = None,
    zero: Atom | None = None,
) -> Atom:
    n.expect(scale, "the scale of the result is missing")
    assert scale
    return _quantised(n, _UNARY[n.op_type](n, _real(n, x, x_scale, x_zero)), scale, zero, x)


@contrib("QLinearConcat")
def concat(n: OnnxNode, scale: Atom, zero: Atom, *parts: Atom) -> Atom:
    n.expect(parts and len(parts) % 3 == 0, "each input needs a scale and a zero point")
    items = (_real(n, *parts[at : at + 3]) for at in range(0, len(parts), 3))
    return _quantised(n, n.op.concat(*items, axis=n.attr("axis", 0)), scale, zero, zero)


@contrib("QLinearWhere")
def where(n: OnnxNode, condition: Atom, *parts: Atom) -> Atom:
    n.expect(len(parts) == 8, "each input and the result need a scale and a zero point")
    chosen = n.op.where(condition, _real(n, *parts[:3]), _real(n, *parts[3:6]))
    return _quantised(n, chosen, parts[6], parts[7], parts[0])


@contrib("QLinearConv")
def conv(n: OnnxNode, x: Atom, *rest: Atom) -> Atom:
    n.expect(len(rest) in (7, 8), "expected 8 or 9 inputs")
    return _channels_first(n, x, lambda image: quantization.quantized_conv(n, image, *rest))


@contrib("QGemm")
def gemm(
    n: OnnxNode,
    x: Atom,
    x_scale: Atom,
    x_zero: Atom,
    y: Atom,
    y_scale: Atom,
    y_zero: Atom,
    bias: Atom | None = None,
    scale: Atom | None = None,
    zero: Atom | None = None,
) -> Atom:
    x = transposed(n, x) if n.flag("transA") else x
    y = transposed(n, y) if n.flag("transB") else y
    total = n.plus(integer_matmul(n, x, y, x_zero, y_zero), bias)
    first = n.scaled(_number(n, x_scale), n.attr("alpha", 1.0))
    if scale is None:
        return n.op.multiply(n.cast(total, "float32"), n.op.multiply(first, y_scale))
    n.require(zero, "its result has a scale and no zero point")
    assert zero
    return requantised(n, total, [first, y_scale, _number(n, scale)], zero)
