"""Convolutions and pools. Ours take channels first, so channels last is transposed around them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from irtest.frontends.common import sizes
from irtest.frontends.tensorflow.node import TfNode, lowers
from irtest.ir import Atom, TypeMismatch

T = TypeVar("T")

_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")
_LAST = (None, "NHWC", "NDHWC", "CHANNELS_LAST")


def channels_first(n: TfNode) -> bool:
    return n.choice("data_format", _FIRST + _LAST) in _FIRST


def _to_channels_first(n: TfNode, x: Atom) -> Atom:
    rank = n.rank(x)
    return x if channels_first(n) else n.op.transpose(x, perm=[0, rank - 1, *range(1, rank - 1)])


def _to_data_format(n: TfNode, x: Atom) -> Atom:
    return x if channels_first(n) else n.op.transpose(x, perm=[0, *range(2, n.rank(x)), 1])


def _filters(n: TfNode, weight: Atom) -> Atom:
    """[*window, p, q] as [q, p, *window]."""
    rank = n.rank(weight)
    return n.op.transpose(weight, perm=[rank - 1, rank - 2, *range(rank - 2)])


def _by_role(n: TfNode, values: Sequence[T], rank: int, what: str) -> tuple[T, T, Sequence[T]]:
    """The entries for the batch, the channels and the space, out of one for each axis."""
    if len(values) != rank or rank < 3:
        raise TypeMismatch(f"expected {what} for {rank} axes, found {len(values)}")
    if channels_first(n):
        return values[0], values[1], values[2:]
    return values[0], values[-1], values[1:-1]


def _spatial(n: TfNode, values: Sequence[int], rank: int, what: str, idle: int = 1) -> list[int]:
    batch, channels, space = _by_role(n, values, rank, what)
    n.require(batch == channels == idle, f"it has {what} along the batch or the channels")
    return list(space)


def _geometry(n: TfNode, rank: int, strides: Sequence[int] | None = None) -> dict[str, Any]:
    padding = n.choice("padding", ("VALID", "SAME", "EXPLICIT"))
    pads: Any = "same_upper" if padding == "SAME" else ()
    if padding == "EXPLICIT":
        flat = n.attr("explicit_paddings") or ()
        pads = [width for at in (0, 1) for width in _spatial(n, flat[at::2], rank, "pads", 0)]
    return {
        "strides": _spatial(n, strides or n.attr("strides"), rank, "strides"),
        "pads": pads,
        "dilations": _spatial(n, n.attr("dilations") or [1] * rank, rank, "dilations"),
    }


@lowers("Conv2D Conv3D Conv DepthwiseConv2dNative", ignores="use_cudnn_on_gpu")
def conv(n: TfNode, x: Atom, weight: Atom) -> Atom:
    n.choice("batch_dims", (None, 1))
    n.expect_rank(weight, n.rank(x))
    geometry, x = _geometry(n, n.rank(x)), _to_channels_first(n, x)
    depth = n.fixed(n.shape(weight)[-2], "the depth of the filters")
    if n.kind == "DepthwiseConv2dNative":
        *window, _, multiplier = sizes.sizes_of(n, weight)
        groups = depth
        weight = sizes.reshape(n, weight, [*window, 1, sizes.multiply(n, depth, multiplier)])
    else:
        channels = n.shape(x)[1]
        groups = n.fixed(channels, "the number of channels") // max(depth, 1)
        n.choice("groups", (None, groups))
    return _to_data_format(n, n.op.conv(x, _filters(n, weight), groups=groups, **geometry))


@lowers("Conv2DBackpropInput Conv3DBackpropInputV2", ignores="use_cudnn_on_gpu")
def conv_transpose(n: TfNode, shape: Atom, weight: Atom, x: Atom) -> Atom:
    """The pads are those of the convolution that would take `shape` to the shape of x."""
    rank = n.rank(x)
    n.expect_rank(weight, rank)
    batch, channels, wanted = _by_role(n, sizes.entries(n, shape), rank, "sizes")
    n.require(channels == n.shape(weight)[-2], "it may have groups")
    geometry, x = _geometry(n, rank), _to_channels_first(n, x)
    n.insist_equal(batch, sizes.size_of(n, x, 0))
    given, before, after = geometry["pads"], [], []
    steps = zip(geometry["strides"], geometry["dilations"], strict=True)
    for axis, (stride, dilation) in enumerate(steps):
        reach = (n.fixed(n.shape(weight)[axis], "the window") - 1) * dilation + 1
        covered = sizes.multiply(n, sizes.size_of(n, x, axis + 2), stride)
        spare = n.fixed(sizes.subtract(n, covered, wanted[axis]), "the padding")
        total = spare - stride + reach
        if isinstance(given, str):
            front, fits = max(total, 0) // 2, 0 <= spare < stride
        else:
            front, back = given[axis :: rank - 2] or (0, 0)
            fits = 0 <= front + back - total < stride
        if not fits:
            raise TypeMismatch(f"no convolution of size {wanted[axis]} gives {x.type}")
        before.append(front)
        after.append(total - front)
    geometry["pads"] = (*before, *after)
    return _to_data_format(n, n.op.conv_transpose(x, _filters(n, weight), **geometry))


@lowers("MaxPool MaxPoolV2 MaxPool3D AvgPool AvgPool3D")
def pool(n: TfNode, x: Atom, *given: Atom) -> Atom:
    ksize, strides = [n.integers(item, "the window") for item in given] or (n.attr("ksize"), None)
    window = _spatial(n, ksize, n.rank(x), "a window")
    geometry = _geometry(n, n.rank(x), strides)
    op = "max_pool" if n.kind.startswith("Max") else "average_pool"
    return _to_data_format(n, n.b.call(op, _to_channels_first(n, x), window=window, **geometry))
