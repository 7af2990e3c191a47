"""Fake quantisation, as quantisation-aware training inserts it."""

from __future__ import annotations

import math
from typing import Any

from irtest.frontends.torch.node import AtenNode, lowers
from irtest.ir import Atom


@lowers("fake_quantize_per_tensor_affine fake_quantize_per_channel_affine")
def fake_quantize(
    n: AtenNode,
    x: Atom,
    scale: Any,
    zero_point: Any,
    quant_min: int,
    quant_max: int,
    axis: int | None = None,
) -> Atom:
    n.require(n.dtype == "float32", f"it quantises {n.dtype}")
    n.require(
        not n.dtype_of(zero_point).startswith(("float", "bfloat")), "its zero point is a float"
    )
    step, zero = (
        n.scalar(n.cast(p)) if axis is None else n.along(n.cast(p), n.axis(x, axis), n.rank(x))
        for p in (scale, zero_point)
    )
    # PyTorch gives NaN the lowest level.
    x = n.op.where(n.op.isnan(x), n.cast(-math.inf), x)
    # It multiplies by the inverse, which breaks ties otherwise than a division would.
    steps = n.op.rint(n.op.multiply(x, n.op.divide(n.cast(1), step)))
    levels = n.op.clip(n.op.add(steps, zero), quant_min, quant_max)
    return n.op.multiply(n.op.subtract(levels, zero), step)
