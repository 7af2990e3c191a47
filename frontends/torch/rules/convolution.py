"""Convolutions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from irtest.frontends.common.node import require
from irtest.frontends.torch.node import AtenNode, lowers
from irtest.ir import Atom

Ints = Sequence[int]


def per_axis(given: Any, rank: int) -> tuple[int, ...]:
    """One number stands for the same along every spatial axis."""
    numbers = tuple(map(int, given if isinstance(given, list | tuple) else [given]))
    return numbers * rank if len(numbers) == 1 else numbers


def batched(n: AtenNode, x: Atom, rank: int, compute: Callable[[Atom], Atom]) -> Atom:
    """`compute(x)`, also for an x with `rank` spatial axes and no batch axis."""
    if n.rank(x) == rank + 2:
        return compute(x)
    return n.op.squeeze(compute(n.op.unsqueeze(x, [0])), [0])


@lowers("convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
def convolution(
    n: AtenNode,
    x: Atom,
    weight: Atom,
    bias: Atom | None,
    stride: Ints,
    padding: Any,
    dilation: Ints,
    groups: int,
    transposed: bool = False,
    output_padding: Ints = (0,),
) -> Atom:
    rank = n.rank(weight) - 2
    if isinstance(padding, str):
        require(padding in ("same", "valid"), f"its padding is {padding!r}")
        pads: Any = "same_upper" if padding == "same" else ()
    else:
        pads = per_axis(padding, rank) * 2
    attrs = {"strides": per_axis(stride, rank), "dilations": per_axis(dilation, rank), "pads": pads}
    op = "conv_transpose" if transposed or "transpose" in n.name else "conv"
    if op == "conv_transpose":
        attrs["output_padding"] = per_axis(output_padding, rank)

    def compute(x: Atom) -> Atom:
        result = n.b.call(op, x, weight, groups=int(groups), **attrs)
        return n.plus(result, bias and n.along(bias, 1, rank + 2))

    return batched(n, x, rank, compute)


@lowers("convolution_backward")
def convolution_backward(
    n: AtenNode,
    grad_output: Atom,
    x: Atom,
    weight: Atom,
    bias_sizes: Any,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    output_mask: Sequence[bool],
) -> list[Atom | None]:
    """`bias_sizes` and `output_padding` repeat what the size of `grad_output` says."""
    rank = n.rank(weight) - 2
    strides, pads, dilations = (per_axis(given, rank) for given in (stride, padding, dilation))
    attrs = {"strides": strides, "dilations": dilations, "groups": groups}
    fine, coarse = (grad_output, x) if transposed else (x, grad_output)

    def cropped(result: Atom, like: Atom) -> Atom:
        for axis in range(2, rank + 2):
            result = n.cut(result, axis, 0, n.size(like, axis))
        return result

    def of_input() -> Atom:
        if transposed:
            return cropped(n.op.conv(grad_output, weight, pads=pads * 2, **attrs), x)
        extended = (*pads, *(-step for step in strides))
        return cropped(n.op.conv_transpose(grad_output, weight, pads=extended, **attrs), x)

    def of_weight() -> Atom:
        # Each channel of a group becomes a sample, and the batch becomes the channels.
        (batch, channels), space = n.shape(fine, 0, 2), n.shape(fine, 2)
        split = n.reshape(fine, [batch, groups, channels // groups, *space])
        samples = n.reshape(n.moved(split, [2, 1], 0), [channels // groups, groups * batch, *space])
        swapped = {**attrs, "strides": dilations, "dilations": strides}
        taps = n.op.conv(samples, n.moved(coarse, [1], 0), pads=pads * 2, **swapped)
        return cropped(n.moved(taps, [1], 0), weight)

    def of_bias() -> Atom:
        return n.op.reduce_sum(grad_output, [0, *range(2, rank + 2)])

    parts = zip((of_input, of_weight, of_bias), output_mask, strict=True)
    return [part() if wanted else None for part, wanted in parts]
