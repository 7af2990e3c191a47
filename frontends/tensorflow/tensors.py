"""Converts TensorFlow's dtypes, shapes and tensors to ours."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from irtest.frontends.common.node import Unsupported
from irtest.ir import Constant, Error, TensorType
from irtest.ir.dtypes import SHORT_NAMES
from irtest.ir.limits import check_size


@cache
def dtype_name(code: int) -> str:
    """TensorFlow's name for a dtype, which is also ours where we have the dtype."""
    try:
        return tf.as_dtype(code).base_dtype.name
    except TypeError:
        raise Error(f"{code} is not a dtype that TensorFlow {tf.__version__} knows") from None


def tensor_dtype(name: str) -> str:
    if name not in SHORT_NAMES:
        raise Unsupported(f"it has values of dtype {name}")
    return name


def sizes_of(shape: Any) -> tuple[int | None, ...] | None:
    """The sizes in a `TensorShapeProto`."""
    if shape.unknown_rank:
        return None
    return tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)


def type_of(tensor: Any) -> TensorType:
    """The type of a tensor or a `TensorSpec`."""
    return TensorType(tensor.dtype.name, sizes_of(tensor.shape.as_proto()))


def constant_of(proto: Any, name: str) -> Constant:
    tensor_dtype(dtype_name(proto.dtype))
    # A few bytes can stand for any number of equal elements.
    check_size([dim.size for dim in proto.tensor_shape.dim])
    try:
        return Constant(tf.make_ndarray(proto), name)
    except (TypeError, ValueError) as error:
        raise Error(f"its tensor is damaged: {error}") from error


def as_array(value: Any, dtype: str) -> Any:
    """An array from what TensorFlow gives, which for a scalar may be `bytes` or a number."""
    return np.asarray(value, object if dtype == "string" else None)
