"""Activations."""

from __future__ import annotations

import math
from typing import Any

from irtest.frontends.common.formulas import SELU_ALPHA, SELU_SCALE
from irtest.frontends.common.node import require
from irtest.frontends.torch.node import AtenNode, lowers
from irtest.frontends.torch.rules.arithmetic import clamp
from irtest.ir import Atom


@lowers("hardtanh relu6")
def hardtanh(n: AtenNode, x: Atom, min_val: Any = 0, max_val: Any = 6) -> Atom:
    # Here, unlike in `clamp`, a negative bound does not wrap.
    return clamp(n, x, max(min_val, 0) if n.dtype == "uint8" else min_val, max_val)


@lowers("leaky_relu")
def leaky_relu(n: AtenNode, x: Atom, negative_slope: float) -> Atom:
    return n.op.leaky_relu(x, alpha=n.rounded(negative_slope))


@lowers("prelu _prelu_kernel")
def prelu(n: AtenNode, x: Atom, weight: Atom) -> Atom:
    if n.name == "prelu":
        weight = n.along(weight, 1, n.rank(x)) if n.rank(x) > 1 else n.reshape(weight, [])
    return n.op.where(n.op.less(x, 0), n.op.multiply(x, weight), x)


@lowers("elu selu", widens=True)
def elu(
    n: AtenNode, x: Atom, alpha: Any = SELU_ALPHA, scale: Any = SELU_SCALE, input_scale: Any = 1
) -> Atom:
    if input_scale == 1:
        return n.scaled(n.op.elu(x, alpha=n.rounded(alpha)), scale)
    below = n.scaled(n.op.expm1(n.scaled(x, input_scale)), alpha)
    return n.scaled(n.op.where(n.op.less(x, 0), below, x), scale)


@lowers("celu")
def celu(n: AtenNode, x: Atom, alpha: float) -> Atom:
    return elu(n, x, alpha, 1, 1 / alpha)


@lowers("gelu")
def gelu(n: AtenNode, x: Atom, approximate: str) -> Atom:
    require(approximate in ("none", "tanh"), f"its approximation is {approximate!r}")
    return n.op.gelu(x, tanh=approximate == "tanh")


@lowers("silu")
def silu(n: AtenNode, x: Atom) -> Atom:
    return n.op.multiply(x, n.op.sigmoid(x))


@lowers("mish")
def mish(n: AtenNode, x: Atom) -> Atom:
    return n.op.multiply(x, n.op.tanh(n.op.softplus(x)))


@lowers("hardsigmoid", widens=True)
def hardsigmoid(n: AtenNode, x: Atom) -> Atom:
    return n.op.divide(n.op.clip(n.op.add(x, 3), 0, 6), 6)


@lowers("hardswish", widens=True)
def hardswish(n: AtenNode, x: Atom) -> Atom:
    return n.op.multiply(x, hardsigmoid(n, x))


@lowers("softplus", widens=True)
def softplus(n: AtenNode, x: Atom, beta: Any, threshold: Any) -> Atom:
    scaled = n.scaled(x, beta)
    smooth = n.op.softplus(scaled)
    smooth = smooth if beta == 1 else n.op.divide(smooth, n.cast(beta))
    return n.op.where(n.op.greater(scaled, n.cast(threshold)), x, smooth)


@lowers("log_sigmoid")
def log_sigmoid(n: AtenNode, x: Atom) -> Atom:
    return n.op.negative(n.op.softplus(n.op.negative(x)))


@lowers("threshold")
def threshold(n: AtenNode, x: Atom, threshold: Any, value: Any) -> Atom:
    return n.op.where(n.op.less_equal(x, n.cast(threshold)), n.cast(value), x)


@lowers("glu")
def glu(n: AtenNode, x: Atom, dim: int) -> Atom:
    halves = n.vector([n.size(x, dim) // 2] * 2)
    value, gate = n.b.items(n.op.split(x, halves, axis=dim))
    return n.op.multiply(value, n.op.sigmoid(gate))


def _normalised(n: AtenNode, op: str, x: Atom, dim: int) -> Atom:
    if n.rank(x) == 0:
        return n.reshape(n.b.call(op, n.reshape(x, [1])), [])
    return n.b.call(op, x, axis=dim)


@lowers("softmax _softmax log_softmax _log_softmax")
def softmax(n: AtenNode, x: Atom, dim: int, dtype: Any = None, half_to_float: bool = False) -> Atom:
    return _normalised(n, n.name.lstrip("_"), n.cast(x), dim)


@lowers("_safe_softmax")
def safe_softmax(n: AtenNode, x: Atom, dim: int, dtype: Any = None) -> Atom:
    """A softmax that gives zeros, and not NaN, where all that it is given is minus infinity."""
    x = n.cast(x)
    peak = n.op.reduce_max(x, [dim][: n.rank(x)], keepdims=True)
    return n.op.where(n.op.equal(peak, -math.inf), 0, _normalised(n, "softmax", x, dim))
