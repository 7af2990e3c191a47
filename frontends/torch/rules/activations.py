"""Activations."""

from __future__ import annotations

import math
from typing import Any

from irtest.frontends.common import formulas
from irtest.frontends.common.formulas import SELU_ALPHA, SELU_SCALE
from irtest.frontends.torch.node import AtenNode, lowers, rule
from irtest.frontends.torch.rules.arithmetic import clamp
from irtest.ir import Atom


@lowers("hardtanh relu6")
def hardtanh(n: AtenNode, x: Atom, min_val: Any = 0, max_val: Any = 6) -> Atom:
    # Here, unlike in `clamp`, a negative bound does not wrap.
    return clamp(n, x, max(min_val, 0) if n.dtype == "uint8" else min_val, max_val)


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


@lowers("gelu")
def gelu(n: AtenNode, x: Atom, approximate: str) -> Atom:
    n.require(approximate in ("none", "tanh"), f"its approximation is {approximate!r}")
    return n.op.gelu(x, tanh=approximate == "tanh")


@lowers("hardsigmoid", widens=True)
def hardsigmoid(n: AtenNode, x: Atom) -> Atom:
    return n.op.divide(n.op.clip(n.op.add(x, 3), 0, 6), 6)


@lowers("softplus", widens=True)
def softplus(n: AtenNode, x: Atom, beta: Any, threshold: Any) -> Atom:
    return formulas.softplus(n.op, x, 1 if beta == 1 else n.cast(beta), n.cast(threshold))


@lowers("threshold")
def threshold(n: AtenNode, x: Atom, threshold: Any, value: Any) -> Atom:
    return n.op.where(n.op.less_equal(x, n.cast(threshold)), n.cast(value), x)


@lowers("glu")
def glu(n: AtenNode, x: Atom, dim: int) -> Atom:
    halves = n.vector([n.size(x, dim) // 2] * 2)
    value, gate = n.b.items(n.op.split(x, halves, axis=dim))
    return n.op.multiply(value, n.op.sigmoid(gate))


@lowers("softmax _softmax log_softmax _log_softmax", ignores="dtype half_to_float")
def softmax(n: AtenNode, x: Atom, dim: int) -> Atom:
    op, x = "log_softmax" if n.name.endswith("log_softmax") else "softmax", n.cast(x)
    if n.rank(x) == 0:
        return n.reshape(n.b.call(op, n.reshape(x, [1])), [])
    return n.b.call(op, x, axis=dim)


@lowers("_safe_softmax", ignores="dtype")
def safe_softmax(n: AtenNode, x: Atom, dim: int) -> Atom:
    """A softmax that gives zeros, and not NaN, where all that it is given is minus infinity."""
    x = n.cast(x)
    peak = n.op.reduce_max(x, [dim][: n.rank(x)], keepdims=True)
    return n.op.where(n.op.equal(peak, -math.inf), 0, softmax(n, x, dim))


rule("leaky_relu", lambda n, x, negative_slope: n.op.leaky_relu(x, alpha=n.rounded(negative_slope)))
rule("celu", lambda n, x, alpha: elu(n, x, alpha, 1, 1 / alpha))
rule("silu", lambda n, x: n.op.multiply(x, n.op.sigmoid(x)))
rule("mish", lambda n, x: n.op.multiply(x, n.op.tanh(n.op.softplus(x))))
rule("hardswish", lambda n, x: n.op.multiply(x, hardsigmoid(n, x)), widens=True)
rule("log_sigmoid", lambda n, x: n.op.negative(n.op.softplus(n.op.negative(x))))
