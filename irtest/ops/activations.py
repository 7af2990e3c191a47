"""Activations."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from irtest.ir.dtypes import Array
from irtest.ir.limits import FEW_ELEMENTS
from irtest.ir.op import Role, Threshold
from irtest.ops import bounds
from irtest.ops.define import AT_ZERO, along_axis_type, check_broadcast, define, floats, sample
from irtest.ops.elementwise import elementwise_kernel
from irtest.ops.special import special
from irtest.ops.terms import Term, ir, unless_unused

_GELU_SCALE, _GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715

_saturating = partial(elementwise_kernel, role=Role.SATURATES)
_exact = partial(elementwise_kernel, role=Role.EXACT, kinds="fi")


@_exact(grad=lambda g, x, y: ir.where(y <= 0, 0, g), thresholds=AT_ZERO)
def relu(x: Array) -> Array:
    """max(x, 0)."""
    return np.maximum(x, 0)


def _clip_grad(g: Term, x: Term, low: Term, high: Term, y: Term) -> tuple[Term, ...]:
    taken = (x >= low) & (x <= high), (x < low) & (low < high), (x > high) | (high < low)
    return tuple(ir.where(mask, g, 0) for mask in taken)


@_exact(grad=_clip_grad, thresholds=(Threshold(1), Threshold(2)))
def clip(x: Array, low: Array, high: Array) -> Array:
    """min(max(x, low), high)."""
    if x.size * low.size * high.size > FEW_ELEMENTS:
        check_broadcast(x, low, high)
    return np.minimum(np.maximum(x, low), high)


@elementwise_kernel(
    variants=({"alpha": 0.125},),
    grad=lambda g, x, y, alpha: ir.where(x > 0, g, g * alpha),
    thresholds=AT_ZERO,
)
def leaky_relu(x: Array, *, alpha: float) -> Array:
    """x, or alpha * x below 0."""
    return np.where(x < 0, x * alpha, x)


@_saturating(
    variants=({}, {"alpha": 0.5}),
    grad=lambda g, x, y, alpha: ir.where(x > 0, g, g * alpha * ir.exp(x)),
    thresholds=AT_ZERO,
)
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    """x, or alpha * (exp(x) - 1) below 0."""
    return np.where(x < 0, alpha * np.expm1(x), x)


@_saturating(grad=lambda g, x, y: g * y * ir.sigmoid(-x), flattens=True)
def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x))."""
    small = np.exp(-np.abs(x))
    # The numerator is `small` below 0 and 1 elsewhere; `np.where` is slow on mixed signs.
    return np.maximum(small, x >= 0) / (1 + small)


@_saturating(grad=lambda g, x, y: g * (1 - y * y))
def tanh(x: Array) -> Array:
    """The hyperbolic tangent."""
    return np.tanh(x)


@_saturating(grad=lambda g, x, y: g * ir.sigmoid(x), flattens=True)
def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return np.logaddexp(x, 0)


def _gelu_grad(g: Term, x: Term, y: Term, *, tanh: bool) -> Term:
    # Past 40 the slope is 0 or 1 even in float64, and powers of x could overflow.
    x = ir.clip(x, -40, 40)
    if tanh:
        inner = _GELU_SCALE * (x + _GELU_CUBIC * x * x * x)
        slope = _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x)
        return g * ir.sigmoid(inner) * (1 + x * ir.sigmoid(-inner) * slope)
    density = ir.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return g * (0.5 + 0.5 * ir.erf(x * math.sqrt(0.5)) + x * density)


@_saturating(
    variants=({}, {"tanh": True}), grad=_gelu_grad, bounds=bounds.turning_at(-0.7518, -0.7525)
)
def gelu(x: Array, *, tanh: bool = False) -> Array:
    """x times the normal distribution function of x, or its tanh approximation."""
    if tanh:
        return x * sigmoid.kernel(_GELU_SCALE * (x + _GELU_CUBIC * x * x * x))
    return x * special().ndtr(x)


_along_an_axis = partial(
    define,
    along_axis_type,
    samples=lambda rng: [sample(floats(rng, 2, 5)), sample(floats(rng, 3, 2, 2), axis=0)],
    flattens=True,
    terms=lambda x, axis: x.shape[axis],
)


def _below_peak(x: Array, axis: int) -> Array:
    return x - np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)


def _softmax_grad(g: Term, x: Term, y: Term, *, axis: int) -> Term:
    return unless_unused(y * (g - ir.reduce_sum(g * y, [axis], keepdims=True)), g, [axis])


def _log_softmax_grad(g: Term, x: Term, y: Term, *, axis: int) -> Term:
    return unless_unused(g - ir.exp(y) * ir.reduce_sum(g, [axis], keepdims=True), g, [axis])


@_along_an_axis(Role.SUMS, grad=_softmax_grad, bounds=bounds.shared_out)
def softmax(x: Array, *, axis: int = -1) -> Array:
    """exp(x), scaled to sum to 1 along an axis."""
    weights = np.exp(_below_peak(x, axis))
    weights /= np.add.reduce(weights, axis, keepdims=True)
    return weights


@_along_an_axis(Role.SATURATES, grad=_log_softmax_grad, bounds=bounds.within(-np.inf, 0))
def log_softmax(x: Array, *, axis: int = -1) -> Array:
    """The logarithm of softmax, finite also where softmax underflows."""
    shifted = _below_peak(x, axis)
    # One peak's own term, 1, is kept out of the sum, where it would swallow the small ones.
    peaks = shifted == 0
    others = np.where(peaks, 0, np.exp(shifted)).sum(axis, keepdims=True)
    return shifted - np.log1p(others + (peaks.sum(axis, keepdims=True) - 1).astype(x.dtype))
