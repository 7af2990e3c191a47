"""Normalisations."""

from __future__ import annotations

import math

import numpy as np

from irtest.ir import Role, TensorType, Type
from irtest.ir.dtypes import Array
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds
from irtest.ops.define import NON_NEGATIVE, POSITIVE, along_axis_type, define, floats, sample
from irtest.ops.terms import Term, ir, unless_unused


def _layer_norm_grad(g: Term, x: Term, y: Term, *, axis: int, epsilon: float) -> Term:
    axes = list(range(axis, 0 if axis < 0 else x.rank))

    def mean(value: Term) -> Term:
        return ir.reduce_mean(value, axes, keepdims=True)

    centred = x - mean(x)
    deviation = ir.sqrt(mean(centred * centred) + epsilon)
    return unless_unused((g - mean(g) - y * mean(g * y)) / deviation, g, axes)


@define(
    along_axis_type,
    Role.SUMS,
    lambda rng: [
        sample(floats(rng, 2, 5), epsilon=1e-5),
        sample(floats(rng, 2, 3, 2), axis=1, epsilon=0.25),
    ],
    grad=_layer_norm_grad,
    bounds=bounds.normalised,
    terms=lambda x, axis, epsilon: math.prod(x.shape[axis:]),
)
def layer_norm(x: Array, *, axis: int = -1, epsilon: float) -> Array:
    """x with mean 0 and variance 1 over `axis` and those after it. Scale and bias are ops apart."""
    if not x.size:
        return x
    rows = x.reshape(-1, math.prod(x.shape[range(x.ndim)[axis] :]))
    centred = rows - np.add.reduce(rows, 1, keepdims=True) / rows.shape[1]
    variance = np.add.reduce(centred * centred, 1, keepdims=True) / rows.shape[1]
    centred /= np.sqrt(variance + epsilon)
    return centred.reshape(x.shape)


def _batch_norm_type(check: Check, x: Operand, *stats: Operand, axis: int, epsilon: float) -> Type:
    check.has_axis(x, axis)
    for vector in stats:
        check.equal(vector.rank, 1, "the rank of a per-channel operand and 1")
        check.equal(vector.size, x.dim(axis), "the numbers of channels")
    return TensorType(check.dtype(x, *stats, kinds="f"), x.shape)


def _batch_norm_grad(
    g: Term, x: Term, *values: Term, axis: int, epsilon: float
) -> tuple[Term, ...]:
    scale, _, mean, variance, _ = values
    others = [other for other in range(x.rank) if other != axis % x.rank]
    deviation = ir.sqrt(variance + epsilon)
    gain, by_bias = scale / deviation, ir.reduce_sum(g, others)
    by_scale = ir.reduce_sum(g * (x - ir.unsqueeze(mean, others)), others) / deviation
    by_variance = -0.5 * by_scale * gain / deviation
    return g * ir.unsqueeze(gain, others), by_scale, by_bias, -by_bias * gain, by_variance


@define(
    _batch_norm_type,
    Role.ROUNDS,
    lambda rng: [
        sample(
            floats(rng, 2, 3, 2), *floats(rng, 3, 3), floats(rng, 3, within=POSITIVE), epsilon=1e-3
        )
    ],
    domains={4: NON_NEGATIVE},
    grad=_batch_norm_grad,
    bounds=bounds.by_channel,
)
def batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    axis: int = 1,
    epsilon: float,
) -> Array:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, per channel along `axis`."""
    if not scale.shape == bias.shape == mean.shape == variance.shape == (x.shape[axis],):
        raise ValueError(f"expected vectors with one element for each of {x.shape[axis]} channels")
    column = [1] * x.ndim
    column[axis] = x.shape[axis]
    result = x - mean.reshape(column)
    result *= (scale / np.sqrt(variance + epsilon)).reshape(column)
    result += bias.reshape(column)
    return result
