"""Convolutions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irtest.frontends.torch.node import AtenNode, lowers
from irtest.ir import Atom

WINDOW = "kernel_size stride padding dilation ceil_mode groups transposed output_padding"
"""The arguments that place the windows of a convolution or a pool."""

_PER_AXIS = {"kernel_size": "window", "stride": "strides", "dilation": "dilations"}


def _per_axis(given: Any, rank: int) -> tuple[int, ...]:
    """One number stands for the same along every spatial axis."""
    numbers = tuple(map(int, given if isinstance(given, list | tuple) else [given]))
    return numbers * rank if len(numbers) == 1 else numbers


def window_attrs(n: AtenNode, rank: int, given: dict[str, Any]) -> dict[str, Any]:
    """Our attributes for those of the `WINDOW` arguments that give sizes."""
    attrs: dict[str, Any] = {
        ours: _per_axis(given[name], rank) for name, ours in _PER_AXIS.items() if name in given
    }
    if not isinstance(padding := given["padding"], str):
        return {**attrs, "pads": _per_axis(padding, rank) * 2}
    n.require(padding in ("same", "valid"), f"its padding is {padding!r}")
    return {**attrs, "pads": "same_upper" if padding == "same" else ()}


def batched(n: AtenNode, x: Atom, rank: int, compute: Callable[[Atom], Atom]) -> Atom:
    """`compute(x)`, also for an x with `rank` spatial axes and no batch axis."""
    if n.rank(x) == rank + 2:
        return compute(x)
    return n.op.squeeze(compute(n.op.unsqueeze(x, [0])), [0])


@lowers("convolution conv1d conv2d conv3d", gathers=WINDOW)
@lowers("conv_transpose1d conv_transpose2d conv_transpose3d", gathers=WINDOW)
def convolution(n: AtenNode, x: Atom, weight: Atom, bias: Atom | None, **window: Any) -> Atom:
    rank = n.rank(weight) - 2
    attrs = window_attrs(n, rank, window)
    op = "conv_transpose" if window.get("transposed") or "transpose" in n.name else "conv"
    if op == "conv_transpose":
        attrs["output_padding"] = _per_axis(window["output_padding"], rank)

    def compute(x: Atom) -> Atom:
        result = n.b.call(op, x, weight, groups=int(window["groups"]), **attrs)
        return n.plus(result, bias and n.along(bias, 1, rank + 2))

    return batched(n, x, rank, compute)


@lowers("convolution_backward", gathers=WINDOW, ignores="bias_sizes")
def convolution_backward(
    n: AtenNode, grad_output: Atom, x: Atom, weight: Atom, output_mask: list[bool], **window: Any
) -> list[Atom | None]:
    """`bias_sizes` and `output_padding` repeat what the size of `grad_output` says."""
    rank, groups, transposed = n.rank(weight) - 2, window["groups"], window["transposed"]
    attrs = {**window_attrs(n, rank, window), "groups": groups}
    fine, coarse = (grad_output, x) if transposed else (x, grad_output)

    def cropped(result: Atom, like: Atom) -> Atom:
        for axis in range(2, rank + 2):
            result = n.cut(result, axis, 0, n.size(like, axis))
        return result

    def of_input() -> Atom:
        if transposed:
            return cropped(n.op.conv(grad_output, weight, **attrs), x)
        extended = {**attrs, "pads": (*attrs["pads"][:rank], *(-step for step in attrs["strides"]))}
        return cropped(n.op.conv_transpose(grad_output, weight, **extended), x)

    def of_weight() -> Atom:
        # Each channel of a group becomes a sample, and the batch becomes the channels.
        (batch, channels), space = n.shape(fine, 0, 2), n.shape(fine, 2)
        split = n.reshape(fine, [batch, groups, channels // groups, *space])
        samples = n.reshape(n.moved(split, [2, 1], 0), [channels // groups, groups * batch, *space])
        swapped = {**attrs, "strides": attrs["dilations"], "dilations": attrs["strides"]}
        taps = n.op.conv(samples, n.moved(coarse, [1], 0), **swapped)
        return cropped(n.moved(taps, [1], 0), weight)

    def of_bias() -> Atom:
        return n.op.reduce_sum(grad_output, [0, *range(2, rank + 2)])

    parts = zip((of_input, of_weight, of_bias), output_mask, strict=True)
    return [part() if wanted else None for part, wanted in parts]
