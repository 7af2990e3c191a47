"""ONNX ops that people use and that are several of ours. Each is written here in our ops.

A step applies one like any op. The IR then holds the formula, and ONNX the one node.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from irtest.ir import Atom, Builder, Constant, TypeMismatch, dims
from irtest.ir.dtypes import integer_range


def _shape(b: Builder, x: Atom) -> Any:
    return b.operand(x).shape


def _scaled(b: Builder, x: Atom, factor: float) -> Atom:
    return x if factor == 1 else b.op.multiply(x, factor)


def _onto(b: Builder, op: str, x: Atom, operand: Atom | None) -> Atom:
    """Broadcasting that goes one way only."""
    result = x if operand is None else b.call(op, x, operand)
    if result.type != x.type:
        raise TypeMismatch(f"an operand widens {x.type} to {result.type}")
    return result


def _column(b: Builder, vector: Atom | None, x: Atom) -> Any:
    if vector is None:
        return None
    if _shape(b, vector) != _shape(b, x)[1:2]:
        raise TypeMismatch(f"expected one number a channel of {x.type}, found {vector.type}")
    shape = [-1] + [1] * (len(_shape(b, x)) - 2)
    is_known = isinstance(vector, Constant)
    return b.operand(vector).value.reshape(shape) if is_known else b.op.reshape(vector, shape)  # type: ignore[union-attr]


def _gemm(b: Builder, x: Atom, y: Atom, addend: Atom | None = None, **attrs: Any) -> Atom:
    if not len(_shape(b, x)) == len(_shape(b, y)) == 2:
        raise TypeMismatch("Gemm takes matrices")
    x = b.op.transpose(x, perm=(1, 0)) if attrs.get("transA") else x
    y = b.op.transpose(y, perm=(1, 0)) if attrs.get("transB") else y
    product = _scaled(b, b.op.matmul(x, y), attrs.get("alpha", 1))
    return _onto(b, "add", product, addend and _scaled(b, addend, attrs.get("beta", 1)))


def _biased(op: str, b: Builder, x: Atom, weight: Atom, bias: Atom, **attrs: Any) -> Atom:
    result = b.call(op, x, weight, **attrs)
    return _onto(b, "add", result, _column(b, bias, result))


def _layer_norm(
    b: Builder, x: Atom, scale: Atom, bias: Atom | None = None, *, axis: int, epsilon: float
) -> Atom:
    normal = b.op.layer_norm(x, axis=axis, epsilon=epsilon)
    if any(_shape(b, vector) != _shape(b, x)[axis:] for vector in (scale, bias or scale)):
        raise TypeMismatch("the scale and the bias have the shape of what is normalised")
    return _onto(b, "add", b.op.multiply(normal, scale), bias)


def _instance_norm(b: Builder, x: Atom, scale: Atom, bias: Atom, *, epsilon: float) -> Atom:
    normal = b.op.layer_norm(x, axis=2, epsilon=epsilon)
    return b.op.add(b.op.multiply(normal, _column(b, scale, x)), _column(b, bias, x))


def _group_norm(
    b: Builder, x: Atom, scale: Atom, bias: Atom, *, num_groups: int, epsilon: float
) -> Atom:
    _, channels, *space = _shape(b, x)
    if num_groups < 1 or channels % num_groups:
        raise TypeMismatch(f"{channels} channels do not make {num_groups} groups")
    groups = b.op.reshape(x, [-1, num_groups, channels // num_groups, *space])
    normal = b.op.layer_norm(groups, axis=2, epsilon=epsilon)
    whole = b.op.reshape(normal, [-1, channels, *space])
    return b.op.add(b.op.multiply(whole, _column(b, scale, x)), _column(b, bias, x))


def _rms_norm(b: Builder, x: Atom, scale: Atom, *, axis: int, epsilon: float) -> Atom:
    shape = _shape(b, x)
    if _shape(b, scale) != shape[axis:]:
        raise TypeMismatch("the scale has the shape of what is normalised")
    power = b.op.reduce_mean(b.op.multiply(x, x), [*range(len(shape))][axis:], keepdims=True)
    return b.op.multiply(b.op.divide(x, b.op.sqrt(b.op.add(power, epsilon))), scale)


def _sum_of_squares(b: Builder, x: Atom, axes: Any, *, keepdims: bool) -> Atom:
    return b.op.reduce_sum(b.op.multiply(x, x), axes, keepdims=keepdims)


def _l1(b: Builder, x: Atom, axes: Any, *, keepdims: bool) -> Atom:
    return b.op.reduce_sum(b.op.absolute(x), axes, keepdims=keepdims)


def _l2(b: Builder, x: Atom, axes: Any, *, keepdims: bool) -> Atom:
    return b.op.sqrt(_sum_of_squares(b, x, axes, keepdims=keepdims))


def _log_sum_exp(b: Builder, x: Atom, axes: Atom, *, keepdims: bool) -> Atom:
    peak = b.op.reduce_max(x, axes, keepdims=True)
    total = b.op.reduce_sum(b.op.exp(b.op.subtract(x, peak)), axes, keepdims=True)
    result = b.op.add(b.op.log(total), peak)
    return result if keepdims else b.op.squeeze(result, axes)


def _unit_length(b: Builder, x: Atom, *, axis: int, p: int) -> Atom:
    if p not in (1, 2):
        raise TypeMismatch(f"there is no norm {p}")
    norm = (_l1 if p == 1 else _l2)(b, x, [axis], keepdims=True)
    return b.op.where(b.op.equal(norm, 0), 0, b.op.divide(x, norm))


def _flatten(b: Builder, x: Atom, *, axis: int) -> Atom:
    shape = _shape(b, x)
    rows, columns = dims.product(shape[:axis]), dims.product(shape[axis:])
    if not -len(shape) <= axis <= len(shape) or None in (rows, columns):
        raise TypeMismatch(f"cannot flatten {x.type} at {axis}")
    if isinstance(rows, int) != isinstance(columns, int):
        return b.op.reshape(x, [size if isinstance(size, int) else -1 for size in (rows, columns)])
    return b.op.reshape(x, [rows, columns])


def _global_pool(op: str, b: Builder, x: Atom) -> Atom:
    return b.call(op, x, list(range(2, len(_shape(b, x)))), keepdims=True)


def _shrink(b: Builder, x: Atom, *, lambd: float, bias: float) -> Atom:
    high = b.op.where(b.op.greater(x, lambd), b.op.subtract(x, bias), 0)
    return b.op.where(b.op.less(x, -lambd), b.op.add(x, bias), high)


def _one_sided_clip(b: Builder, x: Atom, low: Atom | None, high: Atom | None = None) -> Atom:
    if _shape(b, low or high or x):
        raise TypeMismatch("a bound is a scalar")
    return b.op.minimum(x, high) if low is None else b.op.maximum(x, low)


def _depth_to_space(b: Builder, x: Atom, *, blocksize: int, mode: str) -> Atom:
    _, channels, height, width = _shape(b, x)
    if blocksize < 1 or channels % blocksize**2:
        raise TypeMismatch(f"{channels} channels do not make blocks of {blocksize}")
    depth, block = channels // blocksize**2, [blocksize] * 2
    parts = [*block, depth] if mode == "DCR" else [depth, *block]
    perm = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    moved = b.op.transpose(b.op.reshape(x, [-1, *parts, height, width]), perm=perm)
    return b.op.reshape(moved, [-1, depth, height * blocksize, width * blocksize])


def _space_to_depth(b: Builder, x: Atom, *, blocksize: int) -> Atom:
    _, channels, height, width = _shape(b, x)
    if blocksize < 1 or height % blocksize or width % blocksize:
        raise TypeMismatch(f"{x.type} does not make blocks of {blocksize}")
    rows, columns = height // blocksize, width // blocksize
    blocks = b.op.reshape(x, [-1, channels, rows, blocksize, columns, blocksize])
    moved = b.op.transpose(blocks, perm=(0, 3, 5, 1, 2, 4))
    return b.op.reshape(moved, [-1, channels * blocksize**2, rows, columns])


def _triangle(b: Builder, x: Atom, diagonal: Atom | None = None, *, upper: int) -> Atom:
    rows, columns = _shape(b, x)[-2:]
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    edge = 0 if diagonal is None else b.operand(diagonal).value
    return b.op.where(offsets >= edge if upper else offsets <= edge, x, 0)


def _places(count: Any, axis: int, rank: int) -> Any:
    if not isinstance(count, int):
        raise TypeMismatch(f"expected a size that is a number, found {count}")
    return np.arange(count).reshape([-1] + [1] * (rank - 1 - axis % rank))


def _hardmax(b: Builder, x: Atom, *, axis: int) -> Atom:
    shape, first = _shape(b, x), b.op.argmax(x, axis=axis, keepdims=True)
    marks = b.op.equal(first, _places(shape[axis], axis, len(shape)))
    return b.op.cast(marks, dtype=b.operand(x).dtype)


def _one_hot(b: Builder, index: Atom, depth: Any, values: Any, *, axis: int) -> Atom:
    count, (off, on) = depth.data.item(), values.data
    wanted = b.op.unsqueeze(b.op.where(b.op.less(index, 0), b.op.add(index, count), index), [axis])
    return b.op.where(b.op.equal(wanted, _places(count, axis, len(_shape(b, wanted)))), on, off)


def _quantize(b: Builder, x: Atom, scale: Atom, zero: Atom) -> Atom:
    dtype = b.operand(zero).dtype
    steps = b.op.add(b.op.rint(b.op.divide(x, scale)), b.op.cast(zero, dtype="float32"))
    return b.op.cast(b.op.clip(steps, *integer_range(dtype)), dtype=dtype)


def _dequantize(b: Builder, x: Atom, scale: Atom, zero: Atom) -> Atom:
    steps = b.op.subtract(b.op.cast(x, dtype="float32"), b.op.cast(zero, dtype="float32"))
    return b.op.multiply(steps, scale)


def _folded(op: str, b: Builder, *operands: Atom) -> Atom:
    return reduce(partial(b.call, op), operands)


IDIOMS: dict[str, Callable[..., Atom]] = {
    "CastLike": lambda b, x, like: b.op.cast(x, dtype=like.type.dtype),
    "Celu": lambda b, x, alpha: b.op.multiply(b.op.elu(b.op.divide(x, alpha), alpha=1.0), alpha),
    "Clip": _one_sided_clip,
    "ConstantOfShape": lambda b, shape, *, value: b.op.expand(value, shape),
    "Conv": partial(_biased, "conv"),
    "ConvTranspose": partial(_biased, "conv_transpose"),
    "DepthToSpace": _depth_to_space,
    "DequantizeLinear": _dequantize,
    "Dropout": lambda b, x, ratio=None, training=None: x,
    "Flatten": _flatten,
    "Gemm": _gemm,
    "GlobalAveragePool": partial(_global_pool, "reduce_mean"),
    "GlobalMaxPool": partial(_global_pool, "reduce_max"),
    "GroupNormalization": _group_norm,
    "Hardmax": _hardmax,
    "HardSigmoid": lambda b, x, alpha, beta: b.op.clip(b.op.add(_scaled(b, x, alpha), beta), 0, 1),
    "HardSwish": lambda b, x: b.op.multiply(x, b.op.clip(b.op.add(b.op.divide(x, 6), 0.5), 0, 1)),
    "Identity": lambda b, x: x,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _unit_length,
    "Max": partial(_folded, "maximum"),
    "Mean": lambda b, *parts: b.op.divide(_folded("add", b, *parts), len(parts)),
    "Min": partial(_folded, "minimum"),
    "Mish": lambda b, x: b.op.multiply(x, b.op.tanh(b.op.softplus(x))),
    "OneHot": _one_hot,
    "PRelu": lambda b, x, slope: b.op.where(b.op.less(x, 0), _onto(b, "multiply", x, slope), x),
    "QuantizeLinear": _quantize,
    "ReduceL1": _l1,
    "ReduceL2": _l2,
    "ReduceLogSum": lambda b, x, axes, **attrs: b.op.log(b.op.reduce_sum(x, axes, **attrs)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceSumSquare": _sum_of_squares,
    "RMSNormalization": _rms_norm,
    "Selu": lambda b, x, alpha, gamma: _scaled(b, b.op.elu(x, alpha=alpha), gamma),
    "Shape": lambda b, x, *, start, end: b.op.slice(b.op.shape_of(x), [start], [end], [0], [1]),
    "Shrink": _shrink,
    "Size": lambda b, x: b.op.reduce_prod(b.op.shape_of(x), [0]),
    "Softsign": lambda b, x: b.op.divide(x, b.op.add(b.op.absolute(x), 1)),
    "SpaceToDepth": _space_to_depth,
    "Sum": partial(_folded, "add"),
    "ThresholdedRelu": lambda b, x, alpha: b.op.where(b.op.greater(x, alpha), x, 0),
    "Trilu": _triangle,
}
"""By ONNX's name. Operands and attributes are ONNX's, but for convolutions and reductions."""
