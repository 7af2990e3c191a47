"""Convolutions."""

from __future__ import annotations

from typing import Any

from irtest.frontends.common import sizes
from irtest.frontends.common.node import Unsupported
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.ir import Atom, TypeMismatch, dims

_AUTO_PADS = ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def window_attrs(n: OnnxNode) -> dict[str, Any]:
    """The strides, pads and dilations of a convolution or pool."""
    auto, pads = n.choice("auto_pad", _AUTO_PADS, "NOTSET"), n.attr("pads", ())
    if auto not in ("", "NOTSET"):
        n.require(not any(pads), "it has both pads and auto_pad")
        pads = () if auto == "VALID" else auto.lower()
    return {"strides": n.attr("strides", ()), "pads": pads, "dilations": n.attr("dilations", ())}


def _check_kernel_shape(n: OnnxNode, weight: Atom) -> None:
    if stated := n.attr("kernel_shape"):
        taps = n.shape(weight)[2:]
        if len(stated) != len(taps) or any(map(dims.differ, stated, taps)):
            raise TypeMismatch(f"kernel_shape is {list(stated)}, but the weight is {weight.type}")


def with_bias(n: OnnxNode, x: Atom, bias: Atom | None) -> Atom:
    return x if bias is None else n.op.add(x, sizes.per_channel(n, bias, x))


@lowers("Conv")
def conv(n: OnnxNode, x: Atom, weight: Atom, bias: Atom | None = None) -> Atom:
    _check_kernel_shape(n, weight)
    return with_bias(n, n.op.conv(x, weight, groups=n.attr("group", 1), **window_attrs(n)), bias)


@lowers("ConvTranspose")
def conv_transpose(n: OnnxNode, x: Atom, weight: Atom, bias: Atom | None = None) -> Atom:
    _check_kernel_shape(n, weight)
    attrs = {**window_attrs(n), "output_padding": n.attr("output_padding", ())}
    if n.attr("output_shape") or isinstance(attrs["pads"], str):
        attrs["pads"] = _implied_pads(n, x, weight, attrs)
    return with_bias(n, n.op.conv_transpose(x, weight, groups=n.attr("group"), **attrs), bias)


def _implied_pads(n: OnnxNode, x: Atom, weight: Atom, attrs: dict[str, Any]) -> tuple[int, ...]:
    """The pads that give the result the size that `output_shape` or `auto_pad` asks for."""
    rank = n.rank(weight) - 2
    strides, dilations = (attrs[name] or (1,) * rank for name in ("strides", "dilations"))
    extras = attrs["output_padding"] or (0,) * rank
    asked = n.attr("output_shape", ())[-rank:]
    lengths = {n.rank(x) - 2, len(strides), len(dilations), len(extras), len(asked) or rank}
    if lengths != {rank}:
        raise TypeMismatch(f"expected an input and attributes for {rank} spatial axes")
    before, after = [], []
    for axis, (size, taps) in enumerate(zip(n.shape(x)[2:], n.shape(weight)[2:], strict=True)):
        if not isinstance(taps, int) or (asked and not isinstance(size, int)):
            raise Unsupported("its pads depend on sizes that are only known at run time")
        total = extras[axis] + (taps - 1) * dilations[axis] + 1 - strides[axis]
        if asked and isinstance(size, int):
            total += size * strides[axis] - asked[axis]
        n.require(total >= 0 or asked, "runtimes disagree when the stride exceeds the window")
        front = total // 2 if attrs["pads"] == "same_upper" else total - total // 2
        before.append(max(front, 0))
        after.append(total - before[-1])
    return (*before, *after)
