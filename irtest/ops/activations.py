"""Activations."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from irtest.ir.dtypes import Array
from irtest.ir.op import Role
from irtest.ops.define import define, floats, same_type, sample
from irtest.ops.elementwise import elementwise


def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


def _clip(x: Array, low: Array, high: Array) -> Array:
    return np.minimum(np.maximum(x, low), high)


def _leaky_relu(x: Array, *, alpha: float) -> Array:
    return np.where(x < 0, x * alpha, x)


def _elu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


def _gelu(x: Array, *, tanh: bool = False) -> Array:
    if tanh:
        return x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    from scipy import special

    return x * special.ndtr(x)


_saturating = partial(elementwise, role=Role.SATURATES)

relu = elementwise("relu", _relu, "max(x, 0).", role=Role.EXACT, kinds="fi")
clip = elementwise("clip", _clip, "min(max(x, low), high).", role=Role.EXACT, kinds="fi")
leaky_relu = elementwise(
    "leaky_relu", _leaky_relu, "x, or alpha * x below 0.", variants=({"alpha": 0.125},)
)
elu = _saturating("elu", _elu, "x, or alpha * (exp(x) - 1) below 0.", variants=({}, {"alpha": 0.5}))
sigmoid = _saturating("sigmoid", _sigmoid, "1 / (1 + exp(-x)).")
tanh = _saturating("tanh", np.tanh, "The hyperbolic tangent.")
softplus = _saturating("softplus", _softplus, "log(1 + exp(x)).")
gelu = _saturating(
    "gelu",
    _gelu,
    "x times the normal distribution function of x, or its tanh approximation.",
    variants=({}, {"tanh": True}),
)

_along_an_axis = partial(
    define,
    same_type("f"),
    samples=lambda rng: [sample(floats(rng, 2, 5)), sample(floats(rng, 3, 2, 2), axis=0)],
)


def _below_peak(x: Array, axis: int) -> Array:
    return x - x.max(axis, keepdims=True, initial=-np.inf)


@_along_an_axis(Role.SUMS)
def softmax(x: Array, *, axis: int = -1) -> Array:
    """exp(x), scaled to sum to 1 along an axis."""
    weights = np.exp(_below_peak(x, axis))
    return weights / weights.sum(axis, keepdims=True)


@_along_an_axis(Role.SATURATES)
def log_softmax(x: Array, *, axis: int = -1) -> Array:
    """The logarithm of softmax, finite also where softmax underflows."""
    shifted = _below_peak(x, axis)
    # One peak's own term, 1, is kept out of the sum, where it would swallow the small ones.
    peaks = shifted == 0
    others = np.where(peaks, 0, np.exp(shifted)).sum(axis, keepdims=True)
    return shifted - np.log1p(others + (peaks.sum(axis, keepdims=True) - 1).astype(x.dtype))
