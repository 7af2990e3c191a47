"""Convolutions and pools, in any layout that only reorders axes."""

from __future__ import annotations

from typing import Any

from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.ir import Atom

_RANKS = ("1d", "2d", "3d")


def _space(node: RelaxNode) -> str:
    """The letters of the spatial axes."""
    return "DHW"[-next(at for at, rank in enumerate(_RANKS, 1) if rank in node.name) :]


def _order(node: RelaxNode, source: str, target: str) -> list[int]:
    node.require(sorted(source) == sorted(target), f"{source} or {target} splits an axis")
    return list(map(source.index, target))


def _entering(node: RelaxNode, x: Atom, attribute: str, front: str = "NC") -> Atom:
    return node.transpose(x, _order(node, node.attr(attribute), front + _space(node)))


def _leaving(node: RelaxNode, x: Atom) -> Atom:
    return node.transpose(x, _order(node, "NC" + _space(node), node.attr("out_layout")))


def _window(node: RelaxNode, *layouts: str) -> dict[str, Any]:
    for layout in map(node.attr, layouts):
        # With reordered spatial axes, TVM's kernels and types disagree on which stride is whose.
        space = "".join(letter for letter in layout if letter in "DHW")
        node.require(space == _space(node), f"{layout} reorders the spatial axes")
    strides, pads, dilations = map(node.attr, ("strides", "padding", "dilation"))
    return {"strides": strides, "pads": pads, "dilations": dilations}


@lowers(*(f"nn.conv{rank}{kind}" for rank in _RANKS for kind in ("", "_transpose")))
def conv(node: RelaxNode, x: Atom, weight: Atom) -> Atom:
    dtype, is_transposed = node.attr("out_dtype"), node.name.endswith("_transpose")
    x = _entering(node, node.cast(x, dtype), "data_layout")
    op, channels = ("conv_transpose", "IO") if is_transposed else ("conv", "OI")
    weight = _entering(node, node.cast(weight, dtype), "kernel_layout", channels)
    attrs = {**_window(node, "data_layout", "kernel_layout"), "groups": node.attr("groups")}
    if is_transposed:
        attrs["output_padding"] = node.attr("output_padding")
    return _leaving(node, node.b.call(op, x, weight, **attrs))


@lowers(*(f"nn.{kind}_pool{rank}" for rank in _RANKS for kind in ("max", "avg")))
def pool(node: RelaxNode, x: Atom) -> Atom:
    x, counts_pads = _entering(node, x, "layout"), node.attr("count_include_pad")
    attrs = _window(node, "layout")
    attrs.update(window=node.attr("pool_size"), ceil_mode=node.attr("ceil_mode"))
    if node.name.startswith("nn.max"):
        return _leaving(node, node.op.max_pool(x, **attrs))
    node.require_float(x)
    return _leaving(node, node.op.average_pool(x, count_pads=counts_pads, **attrs))


@lowers(*(f"nn.adaptive_avg_pool{rank}" for rank in _RANKS))
def adaptive_pool(node: RelaxNode, x: Atom) -> Atom:
    node.require_float(x)
    shape, layout, counts = node.shape(x), node.attr("layout"), node.attr("output_size")
    x = _entering(node, x, "layout")
    if counts is None:
        return _leaving(node, x)
    if set(counts) == {1}:
        axes = list(range(2, len(shape)))
        return _leaving(node, node.op.reduce_mean(x, axes, keepdims=True))
    sizes = [node.fixed(shape[layout.index(letter)], "a size") for letter in _space(node)]
    parts = [divmod(size, count) for size, count in zip(sizes, counts, strict=True)]
    node.require(not any(rest for _, rest in parts), "its windows differ in size")
    window = tuple(size for size, _ in parts)
    return _leaving(node, node.op.average_pool(x, window=window, strides=window))
