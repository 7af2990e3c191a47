"""Convolutions, pools and resizing, on tensors [batch, channels, *space]."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from irtest import ops
from irtest.codegen.torch.kernels import extents
from irtest.codegen.torch.kernels.bridge import on_arrays
from irtest.codegen.torch.kernels.extents import Ints, larger, smaller

_NATIVE_RANKS = (1, 2, 3)
_CORNERS = {"half_pixel": False, "align_corners": True}
_LINEAR_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}


class _Windows:
    """How a window slides over x, with every default spelled out."""

    def __init__(
        self,
        x: Tensor,
        window: Ints,
        strides: Ints = (),
        pads: Ints | str = (),
        dilations: Ints = (),
        ceil_mode: bool = False,
    ) -> None:
        self.rank = rank = len(window)
        self.sizes, self.window, self.ceil_mode = x.shape[2:], list(window), bool(ceil_mode)
        self.strides, self.dilations = list(strides or [1] * rank), list(dilations or [1] * rank)
        self.reaches = [(n - 1) * gap + 1 for n, gap in zip(window, self.dilations, strict=True)]
        if isinstance(pads, str):
            axes = zip(self.sizes, self.strides, self.reaches, strict=True)
            extra = [larger((n - 1) // s * s + reach - n, 0) for n, s, reach in axes]
            self.before = [(total + int(pads == "same_lower")) // 2 for total in extra]
            self.after = [total - front for total, front in zip(extra, self.before, strict=True)]
            self.ceil_mode = False
        else:
            self.before = list(pads[:rank] or [0] * rank)
            self.after = list(pads[rank:] or [0] * rank)

    @property
    def is_symmetric(self) -> bool:
        return all(isinstance(width, int) for width in self.before) and self.before == self.after

    def suits_pools(self, x: Tensor) -> bool:
        """Whether PyTorch's own pools take these arguments."""
        narrow = all(2 * p <= n for p, n in zip(self.before, self.window, strict=True))
        return self.is_symmetric and narrow and self.rank in (1, 2) and x.is_floating_point()

    def padded(self, x: Tensor, fill: Any) -> Tensor:
        return _padded(x, self.before, self.after, fill)

    def gathered(self, padded: Tensor, fill: Any) -> Tensor:
        """Each window's elements, along one more axis."""
        for at, (stride, reach) in enumerate(zip(self.strides, self.reaches, strict=True)):
            room = padded.shape[at + 2] - reach
            count = (room + (stride - 1 if self.ceil_mode else 0)) // stride + 1
            if self.ceil_mode:
                count = smaller(count, (self.sizes[at] + self.before[at] - 1) // stride + 1)
            extra = [0] * (padded.ndim - 2)
            extra[at] = (count - 1) * stride - room
            padded = _padded(padded, [0] * len(extra), extra, fill)
            padded = padded.unfold(at + 2, reach, stride)[..., :: self.dilations[at]]
        return padded.flatten(self.rank + 2)


def _padded(x: Tensor, before: Ints, after: Ints, fill: Any) -> Tensor:
    widths = [width for pair in zip(before[::-1], after[::-1], strict=True) for width in pair]
    return torch.constant_pad_nd(x, widths, fill)


def _has_kernel(x: Tensor) -> bool:
    return x.ndim - 2 in _NATIVE_RANKS and x.is_floating_point()


def conv(x: Tensor, weight: Tensor, *, groups: int = 1, **attrs: Any) -> Tensor:
    if not _has_kernel(x):
        return on_arrays("conv", x, weight, groups=groups, **attrs)
    slide = _Windows(x, weight.shape[2:], **attrs)
    x, pads = (x, slide.before) if slide.is_symmetric else (slide.padded(x, 0), [0] * slide.rank)
    convolve = getattr(functional, f"conv{slide.rank}d")
    return convolve(x, weight, None, slide.strides, pads, slide.dilations, groups)


def conv_transpose(
    x: Tensor, weight: Tensor, *, groups: int = 1, output_padding: Ints = (), **attrs: Any
) -> Tensor:
    if not _has_kernel(x):
        attrs.update(groups=groups, output_padding=output_padding)
        return on_arrays("conv_transpose", x, weight, **attrs)
    slide = _Windows(x, weight.shape[2:], **attrs)
    convolve = getattr(functional, f"conv_transpose{slide.rank}d")
    whole = convolve(x, weight, None, slide.strides, 0, 0, groups, slide.dilations)
    extras = output_padding or [0] * slide.rank
    before = [-width for width in slide.before]
    after = [extra - width for extra, width in zip(extras, slide.after, strict=True)]
    grown = _padded(whole, [max(n, 0) for n in before], [max(n, 0) for n in after], 0)
    return _padded(grown, [min(n, 0) for n in before], [min(n, 0) for n in after], 0)


def max_pool(x: Tensor, **attrs: Any) -> Tensor:
    slide = _Windows(x, **attrs)
    if slide.suits_pools(x):
        pool = getattr(functional, f"max_pool{slide.rank}d")
        return pool(x, slide.window, slide.strides, slide.before, slide.dilations, slide.ceil_mode)
    lowest = extents.bound(x, upper=False)
    return slide.gathered(slide.padded(x, lowest), lowest).amax(-1)


def argmax_pool(x: Tensor, **attrs: Any) -> Tensor:
    slide, lowest = _Windows(x, **attrs), extents.bound(x, upper=False)
    values = slide.gathered(slide.padded(x, lowest), lowest)
    places = slide.gathered(slide.padded(torch.arange(x.numel()).reshape(x.shape), -1), -1)
    peaks = values.amax(-1, keepdim=True)
    wins = ((values == peaks) | peaks.isnan()) & (places >= 0)
    return places.gather(-1, wins.to(torch.uint8).argmax(-1, keepdim=True)).squeeze(-1)


def average_pool(x: Tensor, *, count_pads: bool = False, **attrs: Any) -> Tensor:
    slide = _Windows(x, **attrs)
    if slide.suits_pools(x) and set(slide.dilations) == {1}:
        pool = getattr(functional, f"avg_pool{slide.rank}d")
        return pool(x, slide.window, slide.strides, slide.before, slide.ceil_mode, bool(count_pads))
    counted = slide.padded(x.new_ones(1, 1, *x.shape[2:]), int(count_pads))
    return slide.gathered(slide.padded(x, 0), 0).sum(-1) / slide.gathered(counted, 0).sum(-1)


def resize(x: Tensor, target: Sequence[Any], roi: Sequence[float], **attrs: Any) -> Tensor:
    attrs = dict(ops.resize.complete(attrs))
    by_scale = any(isinstance(item, float) for item in target)
    wanted = dict(zip((axis % x.ndim for axis in attrs["axes"]), target, strict=True))
    if attrs["aspect"] == "stretch" and attrs["coordinates"] != "tf_crop_and_resize":
        if not by_scale or all(scale.is_integer() for scale in target):
            sizes = [
                size * int(wanted.get(axis, 1)) if by_scale else wanted.get(axis, size)
                for axis, size in enumerate(x.shape)
            ]
            if (interpolated := _interpolated(x, sizes, attrs)) is not None:
                return interpolated
        for axis, item in wanted.items():
            x = _resampled(x, axis, np.array([item if by_scale else int(item)]), attrs)
        return x
    return on_arrays("resize", x, np.array(target), np.array(roi, np.float32), **attrs)


def _interpolated(x: Tensor, sizes: Ints, attrs: dict[str, Any]) -> Tensor | None:
    """PyTorch's own interpolation, where it means the same."""
    rank, mode, coordinates = x.ndim - 2, attrs["mode"], attrs["coordinates"]
    if not _has_kernel(x) or attrs["antialias"] or list(sizes[:2]) != list(x.shape[:2]):
        return None
    extents.limited(sizes)
    if mode == "nearest":
        is_whole = all(new % old == 0 for new, old in zip(sizes[2:], x.shape[2:], strict=True))
        if is_whole and (coordinates, attrs["nearest"]) == ("asymmetric", "floor"):
            return functional.interpolate(x, sizes[2:], mode="nearest-exact")
        return None
    is_known = mode == "linear" or (rank == 2 and attrs["cubic_a"] == -0.75)
    if not is_known or attrs["exclude_outside"] or coordinates not in _CORNERS:
        return None
    name = _LINEAR_MODES[rank] if mode == "linear" else "bicubic"
    return functional.interpolate(x, sizes[2:], mode=name, align_corners=_CORNERS[coordinates])


def _resampled(x: Tensor, axis: int, target: Any, attrs: dict[str, Any]) -> Tensor:
    """Resize one axis. Our own kernel, run on positions or an identity, gives taps and weights."""
    size, whole = int(x.shape[axis]), np.zeros(0, np.float32)
    attrs = {**attrs, "axes": (0,)}
    if attrs["mode"] == "nearest":
        return x.index_select(axis, on_arrays("resize", np.arange(size), target, whole, **attrs))
    weights = ops.resize(np.eye(size), target, whole, **attrs)
    if np.array_equal(weights, np.eye(size)):
        return x
    reach = max(int(np.count_nonzero(weights, axis=1).max(initial=0)), 1)
    taps = np.argsort(weights == 0, axis=1, stable=True)[:, :reach]
    shares = torch.tensor(np.take_along_axis(weights, taps, 1)).to(x.dtype)
    terms = x.movedim(axis, -1)[..., torch.tensor(taps)] * shares
    return torch.where(shares == 0, 0, terms).sum(-1).movedim(-1, axis)
