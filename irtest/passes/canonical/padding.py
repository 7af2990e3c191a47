"""Rules for pads and for the ops that slide a window."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.ir import Atom, Attrs, Call, Constant
from irtest.ir.dims import END
from irtest.ir.operand import Fact, Operand
from irtest.ops import windows
from irtest.passes.canonical.shapes import shape_of, uniform
from irtest.passes.rewriter import Rewriter, rule


@rule("conv", "max_pool", "argmax_pool", "average_pool", exact=True, keeps_failures=True)
def plain_windows(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """Window attributes are at their defaults where they can be; "same" padding is spelled out."""
    attrs: dict[str, Any] = dict(call.attrs)
    shape = shape_of(call.operands[0])
    weight = shape_of(call.operands[-1])
    if shape is None or weight is None:
        return None
    taps = attrs.get("window", weight[2:])

    def geometry(ceil_mode: bool) -> list[windows.Span]:
        sliding = attrs["strides"], attrs["pads"], attrs["dilations"]
        return windows.spans(shape[2:], taps, *sliding, ceil_mode)

    spans = geometry(attrs.get("ceil_mode", False))
    pads = [*(span.before for span in spans), *(span.after for span in spans)]
    counts = [span.count for span in spans]
    if isinstance(attrs["pads"], str) or (
        None not in counts and counts == [span.count for span in geometry(False)]
    ):
        attrs["ceil_mode"] = False
    if all(isinstance(width, int) for width in pads):
        attrs["pads"] = pads if any(pads) else ()
        attrs["count_pads"] = any(pads) and attrs.get("count_pads")
    dilations = [1 if span.taps == 1 else span.dilation for span in spans]
    attrs["dilations"] = dilations if max(dilations) > 1 else ()
    attrs["strides"] = attrs["strides"] if any(span.stride > 1 for span in spans) else ()
    changed = Attrs({name: attrs[name] for name in call.attrs})
    return None if changed == call.attrs else rewriter.again(call, **changed)


@rule("conv_transpose", exact=True, keeps_failures=True)
def plain_transposed_windows(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """A transposed convolution's attributes are at their defaults where they can be."""
    usual = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}
    plain = {name: () for name, value in usual.items() if set(call.attrs[name]) == {value}}
    return rewriter.again(call, **plain) if plain else None


@rule("pad", exact=True)
def empty_pad(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A pad that adds nothing is its operand, or a slice of it."""
    x, before, after, _ = call.operands
    shape, fronts, backs = shape_of(x), *(rewriter.operand(w).integers() for w in (before, after))
    if fronts is None or backs is None or any(width > 0 for width in (*fronts, *backs)):
        return None
    if not any((*fronts, *backs)):
        return x
    if shape is None:
        return None
    stops = [back or END for back in backs]
    starts, axes = [-front for front in fronts], list(range(len(shape)))
    return rewriter.op.slice(x, starts, stops, axes, [1] * len(shape))


@rule("pad", exact=True, keeps_failures=True)
def unused_fill(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Only constant padding reads its fill value, so that of the other modes is zero."""
    *operands, fill = call.operands
    if call.attrs["mode"] == "constant" or not isinstance(fill, Constant):
        return None
    if fill.data.dtype == object or fill.data.size != 1:
        return None
    zero = Constant(np.zeros((), fill.data.dtype))
    return None if fill == zero else rewriter.again(call, *operands, zero)


def _constant_pad(
    rewriter: Rewriter, call: Call | None
) -> tuple[list[int], list[int], bytes] | None:
    """The widths before and after, and the fill, of a pad that only adds a constant."""
    if call is None or call.attrs["mode"] != "constant":
        return None
    before, after = (rewriter.operand(widths).integers() for widths in call.operands[1:3])
    fill = uniform(call.operands[3])
    if before is None or after is None or fill is None or fill.dtype == object:
        return None
    return (before, after, fill.tobytes()) if min((*before, *after), default=-1) >= 0 else None


@rule("pad", exact=True)
def pad_of_pad(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Two pads with the same constant are one."""
    inner = rewriter.producer(call.operands[0], "pad")
    first, second = _constant_pad(rewriter, inner), _constant_pad(rewriter, call)
    if inner is None or first is None or second is None or first[2] != second[2]:
        return None
    before, after = np.add(first[:2], second[:2])
    return rewriter.again(call, inner.operands[0], before, after, call.operands[3])


@rule("conv", exact=True, keeps_failures=True)
def pad_into_conv(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A convolution takes over a pad of zeros on its spatial axes."""
    inner = rewriter.producer(call.operands[0], "pad")
    found, pads = _constant_pad(rewriter, inner), call.attrs["pads"]
    if inner is None or found is None or isinstance(pads, str):
        return None
    before, after, fill = found
    if any(fill) or any(before[:2] + after[:2]):
        return None
    widths = np.add(before[2:] + after[2:], pads or 0)
    return rewriter.again(call, inner.operands[0], call.operands[1], pads=widths)
