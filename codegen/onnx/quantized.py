"""Finds the 8-bit operands behind an integer convolution. ONNX's own `Conv` takes only floats."""

from __future__ import annotations

import math

from irtest.codegen.onnx.draft import Draft, Value
from irtest.ir.dtypes import integer_range

_BYTES = ("uint8", "int8")


def quantized_form(g: Draft, x: Value, per_filter: bool) -> tuple[Value, Value | None] | None:
    """An 8-bit tensor and a zero point whose difference is the int32 tensor x."""
    if x.data is not None and x.data.size:
        low, high = min(int(x.data.min()), 0), max(int(x.data.max()), 0)
        if high - low > integer_range("uint8")[1]:
            return None
        return g.constant(x.data - low, "uint8"), g.constant(-low, "uint8")
    minuend, zero = _operands(x, "Sub") or (x, None)
    narrow = _before_cast(minuend)
    if narrow is None or zero is None:
        return None if narrow is None else (narrow, None)
    sizes = zero.sizes()
    if sizes is None or narrow.rank is None or len(sizes) > narrow.rank:
        return None
    is_single = math.prod(sizes) == 1
    is_column = per_filter and len(sizes) == narrow.rank and math.prod(sizes[1:]) == 1
    point = _narrowed(g, zero, narrow.dtype) if is_single or is_column else None
    if point is None:
        return None
    return narrow, g.scalar(point) if is_single else g.Reshape(point, [-1])


def _operands(x: Value, op_type: str) -> list[Value | None]:
    return x.producer.inputs if x.producer is not None and x.producer.op_type == op_type else []


def _before_cast(x: Value | None) -> Value | None:
    (source,) = (x and _operands(x, "Cast")) or [None]
    return source if source is not None and source.dtype in _BYTES else None


def _narrowed(g: Draft, zero: Value, dtype: str) -> Value | None:
    """A zero point in the dtype of its tensor, if that is sure to hold it."""
    if zero.data is not None:
        low, high = integer_range(dtype)
        fits = ((low <= zero.data) & (zero.data <= high)).all()
        return g.constant(zero.data, dtype) if fits else None
    unshaped = (_operands(zero, "Reshape") or _operands(zero, "Unsqueeze") or [zero])[0]
    source = _before_cast(unshaped)
    return source if source is not None and source.dtype == dtype else None
