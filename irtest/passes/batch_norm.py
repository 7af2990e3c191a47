"""Folds batch norms into the weights before them. Exact over the reals, but it rounds otherwise."""

from __future__ import annotations

import numpy as np

from irtest.ir import Atom, Call, Var
from irtest.ir.dtypes import Array
from irtest.passes.pattern import Match, constant, op, rewrite, wildcard
from irtest.passes.rewriter import Rewriter
from irtest.passes.rule_passes import rule_pass

_X, _WEIGHT = wildcard("x"), constant("weight")
_LINEAR = (
    (op("conv", _X, _WEIGHT) | op("conv_transpose", _X, _WEIGHT) | op("matmul", _X, _WEIGHT))
    .named("linear")
    .used_once()
)
_STATISTICS = ("scale", "shift", "mean", "variance")
_NORMED = op(
    "batch_norm",
    _LINEAR | op("add", _LINEAR, constant("bias")).used_once(),
    *map(constant, _STATISTICS),
)


@rewrite(_NORMED, exact=False)
def batch_norm_into_weights(b: Rewriter, match: Match) -> Atom | None:
    """A batch norm after a convolution or a matrix product scales its weight and bias."""
    linear, weight, norm = match.call("linear"), match.value("weight"), match.call()
    shape, normed = match.type("linear").shape, b.operand(norm.operands[0]).shape
    if not shape or shape != normed:
        return None
    axis = norm.attrs["axis"] % len(shape)
    channels = len(shape) - 1 if linear.op.name == "matmul" else 1
    if axis != channels or weight.ndim < 2 or not isinstance(shape[axis], int):
        return None
    scale, shift, mean, variance = (match.value(name).astype(np.float64) for name in _STATISTICS)
    column = (-1, *[1] * (len(shape) - axis - 1))
    bias = match.value("bias").astype(np.float64) if "bias" in match else 0.0
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + norm.attrs["epsilon"])
        offset = (bias - mean.reshape(column)) * factor.reshape(column) + shift.reshape(column)
        scaled, offset = (x.astype(weight.dtype) for x in (_scaled(linear, weight, factor), offset))
    if not (np.isfinite(scaled).all() and np.isfinite(offset).all()):
        return None
    product = match["linear"]
    with b.source(*product.sources if isinstance(product, Var) else ()):
        product = b.again(linear, match["x"], scaled)
    return b.op.add(product, offset)


def _scaled(linear: Call, weight: Array, factor: Array) -> Array:
    """`weight` with each output channel multiplied by its factor."""
    if linear.op.name == "matmul":
        return weight * factor
    if linear.op.name == "conv":
        return weight * factor.reshape(-1, *[1] * (weight.ndim - 1))
    groups = linear.attrs["groups"]
    grouped = weight.reshape(groups, -1, *weight.shape[1:])
    return (grouped * factor.reshape(groups, 1, -1, *[1] * (weight.ndim - 2))).reshape(weight.shape)


fold_batch_norm = rule_pass(
    "fold_batch_norm",
    [batch_norm_into_weights],
    "Fold batch norms into the convolution or matrix product before them. Changes rounding.",
)
