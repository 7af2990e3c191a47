"""Converters of convolutions, pools and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.codegen.onnx.draft import Draft, Value
from irtest.codegen.onnx.quantized import quantized_form
from irtest.codegen.onnx.table import converts, flag
from irtest.ir.dtypes import integer_range, is_float
from irtest.ops import windows
from irtest.ops.resizing import CROPPING
from irtest.ops.windows import Pads

Sizes = tuple[int, ...]

# MaxPool takes neither these dtypes nor any that holds all their values.
_BEYOND_FLOATS = ("int64", "uint64")


def _sliding(
    x: Value, window: Sequence[int] | None, strides: Sizes, pads: Pads, dilations: Sizes
) -> dict[str, Any]:
    """The attributes that say how a window slides."""
    is_dilated, sizes = any(step != 1 for step in dilations), x.sizes(slice(2, None))
    if isinstance(pads, str) and window is not None and sizes is not None:
        geometry = windows.spans(sizes, window, strides, pads, dilations)
        # onnxruntime gets automatic padding wrong for windows with gaps in or between them.
        if is_dilated or any(span.stride > span.reach for span in geometry):
            pads = (*(span.before for span in geometry), *(span.after for span in geometry))
    return {
        "kernel_shape": window,
        "strides": strides or None,
        "dilations": dilations if is_dilated else None,
        **({"auto_pad": pads.upper()} if isinstance(pads, str) else {"pads": pads or None}),
    }


@converts("conv")
def _conv(g: Draft, x: Value, weight: Value, *, groups: int, **geometry: Any) -> Value:
    sliding = _sliding(x, weight.sizes(slice(2, None)), **geometry)
    if x.dtype == "int32":
        data, filters = quantized_form(g, x, False), quantized_form(g, weight, True)
        if data and filters:
            g.bypassed += [x, weight]
            operands = [data[0], filters[0], data[1], filters[1]]
            return g.ConvInteger(*operands, group=groups, **sliding)
    return g.Conv(x, weight, group=groups, **sliding)


def _pooling(
    g: Draft, x: Value, window: Sizes, strides: Sizes, pads: Pads, dilations: Sizes, ceil_mode: bool
) -> dict[str, Any]:
    ceil_mode = ceil_mode and not isinstance(pads, str)
    if ceil_mode:
        geometry = windows.spans([None] * len(window), window, strides, pads, dilations)
        # Only from opset 22 on is a last window dropped if it would start in the padding.
        g.need(22 if any(span.after + span.stride > span.reach for span in geometry) else 10)
    return {**_sliding(x, window, strides, pads, dilations), "ceil_mode": flag(ceil_mode)}


@converts("max_pool")
def _max_pool(g: Draft, x: Value, **geometry: Any) -> Value:
    if x.dtype not in _BEYOND_FLOATS:
        return g.MaxPool(x, **_pooling(g, x, **geometry))
    # A window of nothing but padding has the index -1, which gathers the appended lowest value.
    lowest = g.constant([integer_range(x.dtype)[0]], x.dtype)
    return g.Gather(g.Concat(g.Reshape(x, [-1]), lowest, axis=0), _argmax_pool(g, x, **geometry))


@converts("average_pool")
def _average_pool(g: Draft, x: Value, *, count_pads: bool, **geometry: Any) -> Value:
    pooling = _pooling(g, x, **geometry)
    g.need(19 if pooling["dilations"] else 11)
    return g.AveragePool(x, count_include_pad=flag(count_pads), **pooling)


@converts("argmax_pool")
def _argmax_pool(g: Draft, x: Value, **geometry: Any) -> Value:
    scores = g.once(_scores, x) if x.dtype in _BEYOND_FLOATS else x
    return g.several(2, "MaxPool", scores, **_pooling(g, x, **geometry))[1]


def _scores(g: Draft, x: Value) -> Value:
    """Floats in the same order as the elements of `x`. Of equal elements, the first is highest."""
    flat = g.Reshape(x, [-1])
    count = g.Shape(flat)
    _, best_first = g.several(2, "TopK", flat, count)
    _, ranks = g.several(2, "TopK", best_first, count, largest=0)
    return g.Reshape(g.cast(g.Neg(ranks), "float64"), g.Shape(x))


@converts("conv_transpose")
def _conv_transpose(
    g: Draft, x: Value, weight: Value, *, groups: int, output_padding: Sizes, **geometry: Sizes
) -> Value:
    pads, strides = geometry.pop("pads"), geometry["strides"]
    rank = max(len(pads) // 2, len(output_padding), len(strides))
    pads, extras = pads or (0,) * 2 * rank, output_padding or (0,) * rank
    overshoots = any(p >= s for p, s in zip(extras, strides or (1,) * rank, strict=True))
    if min(pads, default=0) < 0 or overshoots:
        # ONNX only cuts, and extends by less than a stride. The rest is a pad with zeros.
        after = (cut - extra for cut, extra in zip(pads[rank:], extras, strict=True))
        pads, output_padding = (*pads[:rank], *after), ()
    cuts = tuple(max(width, 0) for width in pads)
    sliding = _sliding(x, weight.sizes(slice(2, None)), pads=cuts, **geometry)
    result = g.ConvTranspose(
        x, weight, group=groups, output_padding=output_padding or None, **sliding
    )
    zeros = [max(-width, 0) for width in pads]
    return g.Pad(result, [0, 0, *zeros[:rank], 0, 0, *zeros[rank:]]) if any(zeros) else result


@converts("resize")
def _resize(
    g: Draft,
    x: Value,
    target: Value,
    roi: Value,
    *,
    axes: Sizes,
    mode: str,
    coordinates: str,
    nearest: str,
    cubic_a: float,
    exclude_outside: bool,
    antialias: bool,
    extrapolation: float,
    aspect: str,
) -> Value:
    from_18 = {
        "axes": None if x.rank is not None and axes == tuple(range(x.rank)) else axes,
        "antialias": flag(antialias),
        "keep_aspect_ratio_policy": None if aspect == "stretch" else aspect,
    }
    g.need(19 if coordinates == "half_pixel_symmetric" else 18 if any(from_18.values()) else 13)
    wanted = [g.cast(target, "float32")] if is_float(target.dtype) else [None, g.vector(target)]
    return g.Resize(
        x,
        roi if coordinates == CROPPING else None,
        *wanted,
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=nearest,
        cubic_coeff_a=float(cubic_a),
        exclude_outside=flag(exclude_outside),
        extrapolation_value=float(extrapolation),
        **from_18,
    )
