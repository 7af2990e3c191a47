"""What ONNX can say and onnxruntime can run. A graph that is meant for ONNX keeps to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from irtest.ir.dtypes import is_float
from irtest.ir.operand import Operand
from irtest.ops.resizing import CROPPING

_NOT_IN_FLOAT64 = """
    acos acosh asin asinh atan atanh cosh sinh tan erf gelu elu leaky_relu softplus
    conv conv_transpose average_pool resize HardSigmoid HardSwish InstanceNormalization
    GlobalAveragePool GlobalMaxPool LayerNormalization Softsign PRelu Mean
    Celu Selu Mish ThresholdedRelu Hardmax RMSNormalization GroupNormalization
"""
_NOT_IN_BYTES = """
    matmul einsum power reduce_sum reduce_mean reduce_prod cumsum cumprod top_k relu where
    floor_divide right_shift resize
"""
_LACKS = {
    "float64": frozenset(_NOT_IN_FLOAT64.split()),
    # ONNX has no such kernel, or computes it in float32 where our formula would not.
    "float16": frozenset({"Celu", "RMSNormalization", "GroupNormalization"}),
    "int8": frozenset(_NOT_IN_BYTES.split()),
    "uint8": frozenset(_NOT_IN_BYTES.split()),
}
# Runtimes draw other numbers than we do, and few have the newest ops.
_NEVER = frozenset({"random_uniform", "random_normal", "bitcast", "cumprod"})
_ONLY_FLOATS = frozenset({"conv", "conv_transpose", "average_pool", "max_pool", "argmax_pool"})


def is_portable(name: str, operands: Sequence[Operand], attrs: Mapping[str, Any]) -> bool:
    """Whether an op or an idiom runs everywhere with these operands."""
    dtype = operands[-1 if name == "where" else 0].dtype if operands else ""
    if name in _NEVER or name in _LACKS.get(dtype, ()):
        return False
    if name in _ONLY_FLOATS and not is_float(dtype):
        return False
    if dtype == "float16" and attrs.get("reduction", "none") != "none":
        return False
    if name == "resize" and attrs:
        excludes = attrs["exclude_outside"] and attrs["mode"] != "cubic"
        antialiases = attrs["antialias"] and attrs["mode"] == "nearest"
        return not (excludes or antialiases) and attrs["coordinates"] != CROPPING
    if "window" in attrs and not isinstance(attrs["pads"], str):
        sides = zip(attrs["pads"], attrs["window"] * 2, strict=False)
        return all(pad < size for pad, size in sides)
    return True
