"""Normalisations. `cudnn_enabled` only picks a kernel, and `N`, `C` and `HxW` repeat sizes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from irtest.frontends.common import formulas
from irtest.frontends.torch.node import AtenNode, lowers
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom

_RUNNING = ("running_mean", "running_var")

norm = partial(
    lowers,
    widens=True,
    gathers="weight bias running_mean running_var",
    ignores="cudnn_enable cudnn_enabled N C HxW",
)


def _inverse_deviation(n: AtenNode, variance: Atom, eps: float) -> Atom:
    return formulas.rsqrt(n.op, n.op.add(variance, float(eps)))


def _affine(n: AtenNode, x: Atom, weight: Atom | None, bias: Atom | None = None) -> Atom:
    return n.plus(x if weight is None else n.op.multiply(x, n.cast(weight)), bias)


def _per_channel(n: AtenNode, x: Atom, vectors: dict[str, Atom | None]) -> Atom:
    affine = vectors["weight"], vectors["bias"]
    return _affine(n, x, *(vector and n.along(vector, 1, n.rank(x)) for vector in affine))


@norm("layer_norm native_layer_norm")
def layer_norm(
    n: AtenNode, x: Atom, normalized_shape: list[Size], eps: float, **affine: Any
) -> Any:
    axis = -len(normalized_shape)
    result = _affine(n, n.op.layer_norm(x, axis=axis, epsilon=n.rounded(eps)), **affine)
    if n.name == "layer_norm":
        return result
    if not n.wants(1, 2):
        return [result, None, None]
    mean, variance = formulas.moments(n.op, x, list(range(axis, 0)), keepdims=True)
    return [result, mean, _inverse_deviation(n, variance, eps)]


@norm("rms_norm")
def rms_norm(n: AtenNode, x: Atom, normalized_shape: list[Size], eps: Any, **affine: Any) -> Atom:
    eps = float(np.finfo(n.dtype).eps) if eps is None else eps
    axes = list(range(-len(normalized_shape), 0))
    return _affine(n, formulas.rms_normalise(n.op, x, axes, float(eps)), **affine)


def _grouped(n: AtenNode, x: Atom, groups: int) -> Atom:
    return n.reshape(x, [n.size(x, 0), groups, n.size(x, 1) // groups, *n.shape(x, 2)])


@norm("group_norm")
def group_norm(n: AtenNode, x: Atom, num_groups: int, eps: float, **affine: Any) -> Atom:
    normal = n.op.layer_norm(_grouped(n, x, num_groups), axis=2, epsilon=n.rounded(eps))
    return _per_channel(n, n.reshape(normal, n.shape(x)), affine)


@norm("native_group_norm")
def group_norm_with_moments(n: AtenNode, x: Atom, group: int, eps: float, **affine: Any) -> Any:
    result = group_norm(n, x, group, eps, **affine)
    if not n.wants(1, 2):
        return [result, None, None]
    mean, variance = formulas.moments(n.op, _grouped(n, x, group), list(range(2, n.rank(x) + 1)))
    return [result, mean, _inverse_deviation(n, variance, eps)]


def _update(
    n: AtenNode, vectors: dict[str, Any], mean: Atom, variance: Atom, count: Size, momentum: float
) -> None:
    """Move the running statistics towards those of `count` elements."""
    unbiased = n.op.multiply(variance, n.op.divide(n.cast(count), n.cast(count - 1)))
    for name, new in zip(_RUNNING, (mean, unbiased), strict=True):
        if (old := vectors.get(name)) is not None:
            n.updates[name] = n.op.add(n.scaled(old, 1 - momentum), n.scaled(new, momentum))


@norm("instance_norm")
def instance_norm(
    n: AtenNode, x: Atom, use_input_stats: bool, momentum: float, eps: float, **vectors: Any
) -> Atom:
    if not use_input_stats:
        return batch_norm(n, x, momentum, eps, **vectors)
    if any(vectors[name] is not None for name in _RUNNING):
        moments = formulas.moments(n.op, x, list(range(2, n.rank(x))))
        mean, variance = (n.op.reduce_mean(moment, [0]) for moment in moments)
        _update(n, vectors, mean, variance, math.prod(n.shape(x, 2)), momentum)
    return _per_channel(n, n.op.layer_norm(x, axis=2, epsilon=n.rounded(eps)), vectors)


@norm("batch_norm native_batch_norm _native_batch_norm_legit")
@norm("_native_batch_norm_legit_no_training _native_batch_norm_legit_functional")
def batch_norm(
    n: AtenNode, x: Atom, momentum: float, eps: float, training: bool = False, **vectors: Any
) -> Any:
    """In training, the native ops also give the batch's mean and inverse deviation."""
    mean, variance = map(vectors.get, _RUNNING)
    saved: list[Atom | None] = [None, None]
    if training:
        axes = [0, *range(2, n.rank(x))]
        mean, variance = formulas.moments(n.op, x, axes)
        saved = [mean, _inverse_deviation(n, variance, eps)]
        _update(n, vectors, mean, variance, math.prod(n.size(x, at) for at in axes), momentum)
    channels = [n.size(x, 1)]
    affine = vectors["weight"] or n.full(channels, 1), vectors["bias"] or n.full(channels, 0)
    result = n.op.batch_norm(x, *map(n.cast, (*affine, mean, variance)), epsilon=n.rounded(eps))
    if "native" not in n.name:
        return result
    n.require(training or not n.wants(1, 2), "what it keeps for its gradient is read")
    if n.name.endswith("functional"):
        saved += [n.updates.pop(name, vectors[name]) for name in _RUNNING]
    return [result, *saved]
