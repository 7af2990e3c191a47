"""Formulas that several frontends lower to. `op` is a builder's `op`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from irtest.ir import Atom
from irtest.ir.dtypes import is_float

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
"""Our names for the modes of PyTorch, which TVM shares."""


def selu(op: Any, x: Atom, alpha: float = SELU_ALPHA, scale: float = SELU_SCALE) -> Atom:
    return op.multiply(op.elu(x, alpha=alpha), scale)


def softplus(op: Any, x: Atom, beta: Any, threshold: Any) -> Atom:
    scaled = x if beta == 1 else op.multiply(x, beta)
    smooth = op.softplus(scaled)
    smooth = smooth if beta == 1 else op.divide(smooth, beta)
    return op.where(op.greater(scaled, threshold), x, smooth)


def square(op: Any, x: Atom) -> Atom:
    return op.multiply(x, x)


def rsqrt(op: Any, x: Atom) -> Atom:
    return op.reciprocal(op.sqrt(x))


def trunc(op: Any, x: Atom) -> Atom:
    return op.where(op.less(x, 0), op.ceil(x), op.floor(x))


def floored_quotient(op: Any, x: Atom, y: Atom, dtype: str) -> Atom:
    """TensorFlow and TVM floor the rounded quotient: 1 // 0.1 is 10 there, and 9 in NumPy."""
    return op.floor(op.divide(x, y)) if is_float(dtype) else op.floor_divide(x, y)


def stack(op: Any, parts: Iterable[Atom], axis: int) -> Atom:
    return op.concat(*(op.unsqueeze(part, [axis]) for part in parts), axis=axis)


def variance(op: Any, x: Atom, mean: Atom, axes: list[int], keepdims: bool = False) -> Atom:
    return op.reduce_mean(square(op, op.subtract(x, mean)), axes, keepdims=keepdims)


def moments(op: Any, x: Atom, axes: list[int], keepdims: bool = False) -> list[Atom]:
    """The mean and the variance."""
    mean = op.reduce_mean(x, axes, keepdims=True)
    return [mean if keepdims else op.squeeze(mean, axes), variance(op, x, mean, axes, keepdims)]


def rms_normalise(op: Any, x: Atom, axes: list[int], epsilon: float) -> Atom:
    power = op.reduce_mean(square(op, x), axes, keepdims=True)
    return op.divide(x, op.sqrt(op.add(power, epsilon)))


def failing(op: Any, broken: Atom) -> Atom:
    """A value that fails to compute where any element of the boolean `broken` is true."""
    return op.require(op.cast(broken, dtype="int64"), 0, message="a run-time check does not hold")
