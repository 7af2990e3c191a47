"""Converts between ONNX's declared types and ours."""

from __future__ import annotations

from irtest.frontends.onnx.fast_import import TypeProto
from irtest.frontends.onnx.tensors import code_of, dtype_of
from irtest.ir import Dim, TensorType, dims
from irtest.ir.dtypes import ANY
from irtest.ir.types import Shape

UNKNOWN = TensorType(ANY, None)

# What exporters write for "any size". Two of these need not be equal.
_ANONYMOUS = ("", "?", "*", "-1", "None")


def is_tensor(declared: TypeProto) -> bool:
    return declared.WhichOneof("value") in ("tensor_type", None)


def type_of(declared: TypeProto) -> TensorType:
    """A declared type, with a symbol for each named size. What is no tensor is `UNKNOWN`."""
    tensor = declared.tensor_type
    if not tensor.elem_type:
        return UNKNOWN
    if not tensor.HasField("shape"):
        return TensorType(dtype_of(tensor.elem_type), None)
    sizes: list[Dim] = []
    for size in tensor.shape.dim:
        if size.HasField("dim_value"):
            sizes.append(size.dim_value if size.dim_value >= 0 else None)
        else:
            sizes.append(None if size.dim_param in _ANONYMOUS else dims.symbol(str(size.dim_param)))
    return TensorType(dtype_of(tensor.elem_type), tuple(sizes))


def declare(dtype: str, shape: Shape | None) -> TypeProto:
    """A tensor type with only the fixed sizes of `shape`."""
    from onnx import helper

    sizes = None if shape is None else [size if isinstance(size, int) else None for size in shape]
    return TypeProto() if dtype == ANY else helper.make_tensor_type_proto(code_of(dtype), sizes)
