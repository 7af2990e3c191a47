"""Normalisations. `cudnn_enabled` only picks a kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irtest.frontends.common import formulas
from irtest.frontends.common.node import require
from irtest.frontends.torch.node import AtenNode, lowers
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom


def _moments(n: AtenNode, x: Atom, axes: list[int], keepdims: bool = True) -> tuple[Atom, Atom]:
    mean = n.op.reduce_mean(x, axes, keepdims=True)
    variance = formulas.variance(n.op, x, mean, axes, keepdims)
    return mean if keepdims else n.op.squeeze(mean, axes), variance


def _inverse_deviation(n: AtenNode, variance: Atom, eps: float) -> Atom:
    return formulas.rsqrt(n.op, n.op.add(variance, float(eps)))


def _affine(n: AtenNode, x: Atom, weight: Atom | None, bias: Atom | None) -> Atom:
    return n.plus(x if weight is None else n.op.multiply(x, n.cast(weight)), bias)


def _per_channel(n: AtenNode, x: Atom, *vectors: Atom | None) -> Atom:
    return _affine(n, x, *(vector and n.along(vector, 1, n.rank(x)) for vector in vectors))


@lowers("layer_norm native_layer_norm", widens=True)
def layer_norm(
    n: AtenNode,
    x: Atom,
    normalized_shape: Sequence[Size],
    weight: Atom | None,
    bias: Atom | None,
    eps: float,
    cudnn_enable: bool = True,
) -> Any:
    axis = -len(normalized_shape)
    result = _affine(n, n.op.layer_norm(x, axis=axis, epsilon=n.rounded(eps)), weight, bias)
    if n.name == "layer_norm":
        return result
    if not n.wants(1, 2):
        return [result, None, None]
    mean, variance = _moments(n, x, list(range(axis, 0)))
    return [result, mean, _inverse_deviation(n, variance, eps)]


@lowers("rms_norm", widens=True)
def rms_norm(
    n: AtenNode, x: Atom, normalized_shape: Sequence[Size], weight: Atom | None, eps: float | None
) -> Atom:
    eps = float(np.finfo(n.dtype).eps) if eps is None else eps
    axes = list(range(-len(normalized_shape), 0))
    return _affine(n, formulas.rms_normalise(n.op, x, axes, float(eps)), weight, None)


def _grouped(n: AtenNode, x: Atom, groups: int) -> Atom:
    return n.reshape(x, [n.size(x, 0), groups, n.size(x, 1) // groups, *n.shape(x, 2)])


@lowers("group_norm", widens=True)
def group_norm(
    n: AtenNode,
    x: Atom,
    num_groups: int,
    weight: Atom | None,
    bias: Atom | None,
    eps: float,
    cudnn_enabled: bool = True,
) -> Atom:
    normal = n.op.layer_norm(_grouped(n, x, num_groups), axis=2, epsilon=n.rounded(eps))
    return _per_channel(n, n.reshape(normal, n.shape(x)), weight, bias)


@lowers("native_group_norm", widens=True)
def group_norm_with_moments(
    n: AtenNode,
    x: Atom,
    weight: Atom | None,
    bias: Atom | None,
    N: Size,
    C: Size,
    HxW: Size,
    group: int,
    eps: float,
) -> list[Atom | None]:
    """`N`, `C` and `HxW` repeat the sizes of x."""
    result = group_norm(n, x, group, weight, bias, eps)
    if not n.wants(1, 2):
        return [result, None, None]
    mean, variance = _moments(n, _grouped(n, x, group), list(range(2, n.rank(x) + 1)), False)
    return [result, mean, _inverse_deviation(n, variance, eps)]


@lowers("instance_norm", widens=True)
def instance_norm(
    n: AtenNode,
    x: Atom,
    weight: Atom | None,
    bias: Atom | None,
    running_mean: Atom | None,
    running_var: Atom | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Atom:
    if not use_input_stats:
        return batch_norm(n, x, weight, bias, momentum, eps, running_mean, running_var)[0]
    require(running_mean is None and running_var is None, "it updates running statistics")
    return _per_channel(n, n.op.layer_norm(x, axis=2, epsilon=n.rounded(eps)), weight, bias)


@lowers(
    "batch_norm native_batch_norm _native_batch_norm_legit "
    "_native_batch_norm_legit_no_training _native_batch_norm_legit_functional",
    widens=True,
)
def any_batch_norm(
    n: AtenNode,
    x: Atom,
    weight: Atom | None,
    bias: Atom | None,
    momentum: float,
    eps: float,
    running_mean: Atom | None = None,
    running_var: Atom | None = None,
    training: bool = False,
    cudnn_enabled: bool = True,
) -> Any:
    results = batch_norm(n, x, weight, bias, momentum, eps, running_mean, running_var, training)
    if n.name == "batch_norm":
        return results[0]
    require(training or not n.wants(1, 2), "what it keeps for its gradient is read")
    if n.name.endswith("functional"):
        results.append(n.updates.pop("running_mean", running_mean))
        results.append(n.updates.pop("running_var", running_var))
    return results


def batch_norm(
    n: AtenNode,
    x: Atom,
    weight: Atom | None,
    bias: Atom | None,
    momentum: float,
    eps: float,
    mean: Atom | None,
    variance: Atom | None,
    training: bool = False,
) -> list[Any]:
    """The result and, in training, the batch's mean and inverse deviation."""
    saved: list[Atom | None] = [None, None]
    if training:
        axes = [0, *range(2, n.rank(x))]
        running = {"running_mean": mean, "running_var": variance}
        mean, variance = _moments(n, x, axes, keepdims=False)
        saved = [mean, _inverse_deviation(n, variance, eps)]
        count = math.prod(n.size(x, axis) for axis in axes)
        unbiased = n.op.multiply(variance, n.op.divide(n.cast(count), n.cast(count - 1)))
        for (name, old), new in zip(running.items(), (mean, unbiased), strict=True):
            if old is not None:
                n.updates[name] = n.op.add(n.scaled(old, 1 - momentum), n.scaled(new, momentum))
    channels = [n.size(x, 1)]
    vectors = (weight or n.full(channels, 1), bias or n.full(channels, 0), mean, variance)
    return [n.op.batch_norm(x, *map(n.cast, vectors), epsilon=n.rounded(eps)), *saved]
