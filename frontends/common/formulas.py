"""Formulas that several frontends lower to. `op` is a builder's `op`."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.ir import Atom

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def selu(op: Any, x: Atom, alpha: float = SELU_ALPHA, scale: float = SELU_SCALE) -> Atom:
    return op.multiply(op.elu(x, alpha=alpha), scale)


def square(op: Any, x: Atom) -> Atom:
    return op.multiply(x, x)


def rsqrt(op: Any, x: Atom) -> Atom:
    return op.reciprocal(op.sqrt(x))


def trunc(op: Any, x: Atom) -> Atom:
    return op.where(op.less(x, 0), op.ceil(x), op.floor(x))


def variance(op: Any, x: Atom, mean: Atom, axes: list[int], keepdims: bool = False) -> Atom:
    return op.reduce_mean(square(op, op.subtract(x, mean)), axes, keepdims=keepdims)


def rms_normalise(op: Any, x: Atom, axes: list[int], epsilon: float) -> Atom:
    power = op.reduce_mean(square(op, x), axes, keepdims=True)
    return op.divide(x, op.sqrt(op.add(power, epsilon)))


def failing(op: Any, broken: Atom) -> Atom:
    """A value that fails to compute where any element of the boolean `broken` is true."""
    return op.gather(np.ones(1, bool), op.cast(broken, dtype="int64"))
