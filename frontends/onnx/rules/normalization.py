"""Normalisations. Variances are taken in two passes, which the standard's bodies do not do."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.frontends.common import formulas, sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.frontends.onnx.rules.reductions import REDUCERS
from irtest.frontends.onnx.tensors import dtype_of
from irtest.ir import Atom

DEFAULT_EPSILON = float(np.float32(1e-5))


def _stash_dtype(n: OnnxNode) -> str:
    """The dtype of the statistics. Nothing is computed in less than float32 or than its input."""
    dtype = dtype_of(n.attr("stash_type", 1))
    n.require(dtype in ("float32", "float64"), f"it computes in {dtype}")
    return dtype


def _stashed(n: OnnxNode, x: Atom) -> Atom:
    """x in float64 if `stash_type` asks for it. Our ops compute in at least float32 anyway."""
    return n.cast(x, "float64") if _stash_dtype(n) == "float64" else x


def _moments(n: OnnxNode, x: Atom, axes: list[int]) -> tuple[Atom, Atom, Atom]:
    """The mean, x without it, and the variance."""
    mean = n.op.reduce_mean(x, axes, keepdims=True)
    centred = n.op.subtract(x, mean)
    return mean, centred, n.op.reduce_mean(n.op.multiply(centred, centred), axes, keepdims=True)


def _from_axis(n: OnnxNode, x: Atom, axis: int) -> list[int]:
    return list(range(axis, 0 if axis < 0 else n.rank(x)))


def scaled_and_shifted(n: OnnxNode, x: Atom, scale: Atom, bias: Atom | None) -> Atom:
    return sizes.onto(n, "add", sizes.onto(n, "multiply", x, scale), bias)


@lowers("LayerNormalization")
def layer_norm(n: OnnxNode, x: Atom, scale: Atom, bias: Atom | None = None) -> list[Atom]:
    axis, epsilon = n.attr("axis", -1), n.attr("epsilon", DEFAULT_EPSILON)
    normal = n.cast(n.op.layer_norm(_stashed(n, x), axis=axis, epsilon=epsilon), n.dtype(scale))
    result = scaled_and_shifted(n, normal, scale, bias)
    if not (n.wants(1) or n.wants(2)):
        return [result]
    stash = _stash_dtype(n)
    mean, _, variance = _moments(n, n.widened(x, stash), _from_axis(n, x, axis))
    inverse = formulas.rsqrt(n.op, n.op.add(variance, epsilon))
    return [result, n.cast(mean, stash), n.cast(inverse, stash)]


def rms_normalised(n: OnnxNode, x: Atom, scale: Atom, axis: int, epsilon: float) -> Atom:
    wide = n.widened(x, _stash_dtype(n))
    normal = formulas.rms_normalise(n.op, wide, _from_axis(n, x, axis), epsilon)
    return scaled_and_shifted(n, n.cast(normal, n.dtype(scale)), scale, None)


@lowers("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(n: OnnxNode, x: Atom, scale: Atom) -> Atom:
    return rms_normalised(n, x, scale, n.attr("axis", -1), n.attr("epsilon", DEFAULT_EPSILON))


def _per_channel(n: OnnxNode, x: Atom, scale: Atom, bias: Atom) -> Atom:
    scale, bias = (sizes.per_channel(n, vector, x) for vector in (scale, bias))
    return n.op.add(n.op.multiply(x, scale), bias)


@lowers("InstanceNormalization")
def instance_norm(n: OnnxNode, x: Atom, scale: Atom, bias: Atom) -> Atom:
    return _per_channel(n, n.op.layer_norm(x, axis=2, epsilon=n.attr("epsilon")), scale, bias)


@lowers("GroupNormalization")
def group_norm(n: OnnxNode, x: Atom, scale: Atom, bias: Atom) -> Atom:
    groups = n.attr("num_groups")
    n.require(groups >= 1, "there are no groups")
    batch, channels = sizes.size_of(n, x, 0), sizes.size_of(n, x, 1)
    shape = [batch, groups, sizes.floordiv(n, channels, groups), *sizes.sizes_of(n, x, 2)]
    grouped = sizes.reshape(n, _stashed(n, x), shape)
    normal = n.cast(n.op.layer_norm(grouped, axis=2, epsilon=n.attr("epsilon")), n.dtype(x))
    if n.version < 21:
        # Before opset 21, scale and bias have one element per group.
        return sizes.reshape_like(n, _per_channel(n, normal, scale, bias), x)
    return _per_channel(n, sizes.reshape_like(n, normal, x), scale, bias)


@lowers("BatchNormalization")
def batch_norm(
    n: OnnxNode, x: Atom, scale: Atom, bias: Atom, mean: Atom, variance: Atom
) -> list[Any]:
    epsilon, momentum = n.attr("epsilon"), n.attr("momentum")
    n.require(n.flag("spatial", True), "its statistics are per element")
    operands = [x, scale, bias, mean, variance]
    dtypes = set(map(n.dtype, operands))
    shared = n.dtype(x) if len(dtypes) == 1 else "float64" if "float64" in dtypes else "float32"
    operands = [n.cast(operand, shared) for operand in operands]
    updated = []
    if n.flag("training_mode"):
        axes = [0, *range(2, n.rank(x))]
        batch_mean, _, batch_variance = _moments(n, operands[0], axes)
        current = [n.op.squeeze(moment, axes) for moment in (batch_mean, batch_variance)]
        for old, new in zip(operands[3:], current, strict=True):
            blend = n.op.add(n.op.multiply(old, momentum), n.op.multiply(new, 1 - momentum))
            updated.append(n.cast(blend, n.dtype(mean)))
        operands[3:] = current
    n.require(n.b.operand(x).rank != 1, "its input has no channel axis")
    return [n.cast(n.op.batch_norm(*operands, epsilon=epsilon), n.dtype(x)), *updated]


@lowers("MeanVarianceNormalization")
def mean_variance_norm(n: OnnxNode, x: Atom) -> Atom:
    axes = list(n.attr("axes") or range(n.rank(x)))
    _, centred, variance = _moments(n, n.widened(x), axes)
    epsilon = n.attr("epsilon", float(np.float32(1e-9)))
    return n.cast(n.op.divide(centred, n.op.add(n.op.sqrt(variance), epsilon)), n.dtype(x))


@lowers("LpNormalization")
def lp_norm(n: OnnxNode, x: Atom) -> Atom:
    wide = n.widened(x)
    norm = REDUCERS[f"ReduceL{n.choice('p', (1, 2))}"](n.op, wide, [n.attr("axis")], True)
    return n.cast(n.op.where(n.op.equal(norm, 0), 0, n.op.divide(wide, norm)), n.dtype(x))


@lowers("LRN")
def local_response_norm(n: OnnxNode, x: Atom) -> Atom:
    size, rest = n.attr("size"), n.rank(x) - 2
    wide = n.widened(x)
    squares = n.op.unsqueeze(n.op.multiply(wide, wide), [1])
    pads = ((size - 1) // 2, *[0] * rest, size // 2, *[0] * rest)
    mean = n.op.average_pool(squares, window=(size, *[1] * rest), pads=pads, count_pads=True)
    base = n.op.add(n.op.multiply(n.op.squeeze(mean, [1]), n.attr("alpha")), n.attr("bias"))
    return n.cast(n.op.divide(wide, n.op.power(base, n.attr("beta"))), n.dtype(x))
