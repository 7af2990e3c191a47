"""Ops that rearrange, select and write elements."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from irtest.codegen.torch.kernels import extents
from irtest.codegen.torch.kernels.extents import Ints, larger, smaller

_REDUCTIONS = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}


def reshape(x: Tensor, shape: Ints, *, zero_copies: bool = False) -> Tensor:
    if zero_copies:
        shape = [x.shape[at] if guard_or_false(n == 0) else n for at, n in enumerate(shape)]
    return x.reshape(shape)


def squeeze(x: Tensor, axes: Ints) -> Tensor:
    result = x.squeeze(tuple(axes)) if axes else x
    if result.ndim != x.ndim - len(axes):
        raise ValueError(f"the axes {axes} of the shape {list(x.shape)} are not all of size 1")
    return result


def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    rank = x.ndim + len(axes)
    for axis in sorted(range(rank)[axis] for axis in axes):
        x = x.unsqueeze(axis)
    return x


def transpose(x: Tensor, *, perm: Ints) -> Tensor:
    return x.permute(perm)


def expand(x: Tensor, shape: Ints) -> Tensor:
    return x.expand(extents.limited(torch.broadcast_shapes(x.shape, tuple(shape))))  # type: ignore[no-untyped-call]


def tile(x: Tensor, repeats: Ints) -> Tensor:
    extents.limited([size * count for size, count in zip(x.shape, repeats, strict=True)])
    return x.repeat(repeats)


def concat(*parts: Tensor, axis: int = 0) -> Tensor:
    return torch.cat(parts, axis)


def split(x: Tensor, sizes: Ints, *, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(x.split_with_sizes(sizes, axis))


def slice(x: Tensor, starts: Ints, stops: Ints, axes: Ints, steps: Ints) -> Tensor:
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        if step < 0:
            # PyTorch has no negative steps, so flip the axis, which moves index i to -1 - i.
            start = larger(start, -x.shape[axis])
            x, start, stop, step = x.flip(axis), -1 - start, -1 - stop, -max(step, 1 - 2**62)
        x = torch.ops.aten.slice(x, axis, start, stop, min(step, 2**62))
    return x


def pad(x: Tensor, before: Ints, after: Ints, value: Any, *, mode: str = "constant") -> Tensor:
    extents.limited([sum(widths) for widths in zip(x.shape, before, after, strict=True)])
    if mode == "constant":
        widths = [width for pair in zip(before[::-1], after[::-1], strict=True) for width in pair]
        if not torch.is_tensor(value):
            return torch.constant_pad_nd(x, widths, value)
        inside = torch.constant_pad_nd(torch.ones_like(x, dtype=torch.bool), widths)
        return torch.where(inside, torch.constant_pad_nd(x, widths), value.reshape(()))
    for axis, (front, back) in enumerate(zip(before, after, strict=True)):
        if not (guard_or_false(front == 0) and guard_or_false(back == 0)):
            start, stop = larger(-front, 0), x.shape[axis] + smaller(back, 0)
            x = x.narrow(axis, start, stop - start)
            size = x.shape[axis]
            places = torch.arange(-larger(front, 0), size + larger(back, 0))
            x = x.index_select(axis, _folded(places, size, mode))
    return x


def _folded(places: Tensor, size: int, mode: str) -> Tensor:
    """The element that each place, inside the axis or out, repeats."""
    if mode in ("edge", "wrap"):
        return places.clamp(0, size - 1) if mode == "edge" else places % size
    if mode == "symmetric":
        places = places % (2 * size)
        return torch.minimum(places, 2 * size - 1 - places)
    places = places % larger(2 * size - 2, 1)
    return torch.minimum(places, 2 * size - 2 - places)


def gather(x: Tensor, indices: Any, *, axis: int = 0) -> Tensor:
    if not torch.is_tensor(indices):
        return x.select(axis, indices)
    return torch.ops.aten.index(x, [*[None] * range(x.ndim)[axis], indices.long()])


def _from_the_front(indices: Tensor, size: int) -> Tensor:
    indices = indices.long()
    return torch.where(indices < 0, indices + size, indices)


def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(axis, _from_the_front(indices, x.shape[axis]))


def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    rank = indices.ndim - 1
    batch = [
        torch.arange(x.shape[axis]).reshape([x.shape[axis]] + [1] * (rank - axis - 1))
        for axis in range(batch_dims)
    ]
    return torch.ops.aten.index(x, [*batch, *indices.long().unbind(-1)])


def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    indices = _from_the_front(indices, x.shape[axis])
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    return x.scatter_reduce(axis, indices, updates, _REDUCTIONS[reduction])


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    positions = gather_nd(torch.arange(x.numel()).reshape(x.shape), indices)
    flat = (item.reshape(-1) for item in (x, positions, updates))
    return scatter_elements(*flat, reduction=reduction).reshape(x.shape)


def nonzero(x: Tensor) -> Tensor:
    return x.nonzero().transpose(0, 1)
