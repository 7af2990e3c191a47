"""Arithmetic, activations, normalisations and reductions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from irtest.codegen.torch.kernels import extents
from irtest.codegen.torch.kernels.extents import Ints, larger
from irtest.frontends.torch.tensors import torch_dtype

# From here on, log(1 + exp(x)) is x even in float64.
_SOFTPLUS_IS_LINEAR = 40


def divide(x: Tensor, y: Any) -> Tensor:
    return x / y if x.is_floating_point() else torch.div(x, y, rounding_mode="trunc")


def sign(x: Tensor) -> Tensor:
    return torch.where(x.isnan(), x, x.sign()) if x.is_floating_point() else x.sign()


def cast(x: Tensor, *, dtype: str, saturate: bool = False) -> Tensor:
    target = torch_dtype(dtype)
    if saturate and target.is_floating_point:
        wide = x if x.dtype == torch.float64 else x.float()
        largest = min(torch.finfo(target).max, torch.finfo(wide.dtype).max)
        x = wide.clamp(-largest, largest)
    return x.to(target)


def bitcast(x: Tensor, *, dtype: str) -> Tensor:
    return x.view(torch_dtype(dtype))


def require(low: Tensor, high: Tensor, *, message: str) -> Tensor:
    if torch.compiler.is_exporting():
        torch._assert_async((low <= high).all(), message)
    elif (low > high).any():
        raise ValueError(message)
    return torch.tensor(True)


def arange(start: Any, stop: Any, step: Any, *, dtype: str) -> Tensor:
    (first,), (last,), (stride,), target = start, stop, step, torch_dtype(dtype)
    whole = not target.is_floating_point
    length = -((first - last) // stride) if whole else math.ceil((last - first) / stride)
    steps = torch.arange(larger(length, 0)).to(target)
    return steps * stride + first


def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return functional.leaky_relu(x, alpha)


def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return functional.elu(x, alpha)


def gelu(x: Tensor, *, tanh: bool = False) -> Tensor:
    return functional.gelu(x, approximate="tanh" if tanh else "none")


def softplus(x: Tensor) -> Tensor:
    return functional.softplus(x, threshold=_SOFTPLUS_IS_LINEAR)


def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return torch.softmax(x, axis)


def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return torch.log_softmax(x, axis)


def einsum(*operands: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, *operands).to(operands[0].dtype)


def layer_norm(x: Tensor, *, axis: int = -1, epsilon: float) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], eps=epsilon)


def batch_norm(x: Tensor, *stats: Tensor, axis: int = 1, epsilon: float) -> Tensor:
    """`stats` are the scale, the bias, the mean and the variance."""
    if axis == 1:
        return torch.batch_norm(x, stats[0], stats[1], stats[2], stats[3], False, 0, epsilon, False)
    channels_second = x.unsqueeze(0).movedim(axis % x.ndim + 1, 1)
    return batch_norm(channels_second, *stats, epsilon=epsilon).movedim(1, axis % x.ndim + 1)[0]


def reduce_sum(x: Tensor, axes: Ints, *, keepdims: bool = False) -> Tensor:
    """Here and below, no axes means no reduction, where PyTorch would take it for all of them."""
    return x.sum(axes, bool(keepdims), dtype=x.dtype) if axes else x


def reduce_mean(x: Tensor, axes: Ints, *, keepdims: bool = False) -> Tensor:
    if not axes or x.is_floating_point():
        return x.mean(axes, bool(keepdims)) if axes else x
    return divide(x.sum(axes, bool(keepdims)), math.prod(x.shape[at] for at in axes)).to(x.dtype)


def reduce_prod(x: Tensor, axes: Ints, *, keepdims: bool = False) -> Tensor:
    for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
        x = x.prod(axis, bool(keepdims), dtype=x.dtype)
    return x


def _extreme(largest: bool) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Ints, *, keepdims: bool = False) -> Tensor:
        if any(isinstance(x.shape[axis], int) and x.shape[axis] == 0 for axis in axes):
            return torch.full_like(
                reduce_sum(x, axes, keepdims=keepdims), extents.bound(x, not largest)
            )
        return (torch.amax if largest else torch.amin)(x, axes, bool(keepdims)) if axes else x

    return reduce


reduce_max, reduce_min = _extreme(True), _extreme(False)


def _position(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def position(x: Tensor, *, axis: int, keepdims: bool = False, last: bool = False) -> Tensor:
        x = x.to(torch.uint8) if x.dtype == torch.bool else x
        found = find(x.flip(axis) if last else x, axis, bool(keepdims))
        return x.shape[axis] - 1 - found if last else found

    return position


argmax, argmin = _position(torch.argmax), _position(torch.argmin)


def _running(total: Callable[..., Tensor], neutral: int) -> Callable[..., Tensor]:
    def running(x: Tensor, axis: Ints, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
        (along,) = axis
        totals = total(x.flip(along) if reverse else x, along, dtype=x.dtype)
        if exclusive:
            widths = [0, 0] * (x.ndim - 1 - along % x.ndim) + [1, 0]
            totals = torch.constant_pad_nd(totals, widths, neutral).narrow(along, 0, x.shape[along])
        return totals.flip(along) if reverse else totals

    return running


cumsum, cumprod = _running(torch.cumsum, 0), _running(torch.cumprod, 1)


def top_k(x: Tensor, k: Ints, *, axis: int = -1, largest: bool = True) -> tuple[Tensor, ...]:
    """`torch.topk` would put equal elements in any order."""
    (count,) = k
    ranked = torch.sort(x, dim=axis, descending=bool(largest), stable=True)
    return tuple(part.narrow(axis, 0, count) for part in ranked)
