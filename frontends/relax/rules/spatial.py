"""Convolutions and pools, in any layout that reorders axes or cuts them into blocks."""

from __future__ import annotations

from typing import Any

from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.frontends.relax.rules.blocks import from_layout, to_layout
from irtest.ir import Atom

_RANKS = ("1d", "2d", "3d")


def _space(n: RelaxNode) -> str:
    """The letters of the spatial axes."""
    return "DHW"[-next(at for at, rank in enumerate(_RANKS, 1) if rank in n.name) :]


def _entering(n: RelaxNode, x: Atom, attribute: str, front: str = "NC") -> Atom:
    return from_layout(n, x, n.attr(attribute), front + _space(n))


def _leaving(n: RelaxNode, x: Atom) -> Atom:
    return to_layout(n, x, "NC" + _space(n), n.attr("out_layout"))


def _window(n: RelaxNode, *layouts: str) -> dict[str, Any]:
    for layout in map(n.attr, layouts):
        # With reordered spatial axes, TVM's kernels and types disagree on which stride is whose.
        space = "".join(letter for letter in layout if letter in "DHWdhw")
        n.require(space == _space(n), f"{layout} reorders or cuts the spatial axes")
    strides, pads, dilations = map(n.attr, ("strides", "padding", "dilation"))
    return {"strides": strides, "pads": pads, "dilations": dilations}


@lowers(f"nn.conv{rank}{kind}" for rank in _RANKS for kind in ("", "_transpose"))
def conv(n: RelaxNode, x: Atom, weight: Atom) -> Atom:
    dtype, is_transposed = n.attr("out_dtype"), n.name.endswith("_transpose")
    x = n.cast(_entering(n, x, "data_layout"), dtype)
    op, channels = ("conv_transpose", "IO") if is_transposed else ("conv", "OI")
    weight = n.cast(_entering(n, weight, "kernel_layout", channels), dtype)
    attrs = {**_window(n, "data_layout", "kernel_layout"), "groups": n.attr("groups")}
    if is_transposed:
        attrs["output_padding"] = n.attr("output_padding")
    return _leaving(n, n.b.call(op, x, weight, **attrs))


@lowers(f"nn.{kind}_pool{rank}" for rank in _RANKS for kind in ("max", "avg"))
def pool(n: RelaxNode, x: Atom) -> Atom:
    x, counts_pads = _entering(n, x, "layout"), n.attr("count_include_pad")
    attrs = _window(n, "layout")
    attrs.update(window=n.attr("pool_size"), ceil_mode=n.attr("ceil_mode"))
    if n.name.startswith("nn.max"):
        return _leaving(n, n.op.max_pool(x, **attrs))
    return _leaving(n, n.op.average_pool(n.floating(x), count_pads=counts_pads, **attrs))


@lowers(f"nn.adaptive_avg_pool{rank}" for rank in _RANKS)
def adaptive_pool(n: RelaxNode, x: Atom) -> Atom:
    x, counts = _entering(n, n.floating(x), "layout"), n.attr("output_size")
    if counts is None:
        return _leaving(n, x)
    if set(counts) == {1}:
        axes = list(range(2, n.rank(x)))
        return _leaving(n, n.op.reduce_mean(x, axes, keepdims=True))
    sizes = [n.fixed(n.b.operand(x).dim(2 + at), "a size") for at in range(len(counts))]
    parts = [divmod(size, count) for size, count in zip(sizes, counts, strict=True)]
    n.require(not any(rest for _, rest in parts), "its windows differ in size")
    window = tuple(size for size, _ in parts)
    return _leaving(n, n.op.average_pool(x, window=window, strides=window))
