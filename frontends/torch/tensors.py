"""Converts dtypes and tensors between PyTorch and NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from irtest.ir import CannotRun, Error, dtypes
from irtest.ir.dtypes import Array
from irtest.ops.conversion import is_numpy_own

# PyTorch also has names for integers below 8 bits, but no kernels.
_DTYPES: dict[str, torch.dtype] = {
    name: getattr(torch, name)
    for name in dtypes.SHORT_NAMES
    if isinstance(getattr(torch, name, None), torch.dtype) and not name.endswith(("int2", "int4"))
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_CARRIERS = {1: "uint8", 2: "int16"}


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in _NAMES:
        raise Error(f"tensors of {dtype} are not supported; convert the model to a plain dtype")
    return _NAMES[dtype]


def torch_dtype(name: str) -> torch.dtype:
    if name not in _DTYPES:
        raise CannotRun(f"PyTorch has no tensors of {name}")
    return _DTYPES[name]


def to_array(tensor: torch.Tensor) -> Array:
    """The tensor's values. On the CPU the array shares its memory."""
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Error(f"expected a dense tensor, found one of layout {tensor.layout}")
    dtype = dtypes.to_numpy(dtype_name(tensor.dtype))
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if is_numpy_own(dtype):
        return tensor.numpy()
    return tensor.view(_DTYPES[_CARRIERS[dtype.itemsize]]).numpy().view(dtype)


def to_tensor(values: Any) -> torch.Tensor:
    """A contiguous tensor with memory of its own."""
    array = np.array(values, order="C")
    dtype = torch_dtype(dtypes.name_of(array.dtype))
    if is_numpy_own(array.dtype):
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(_CARRIERS[array.itemsize])).view(dtype)


def is_narrow_float(dtype: str) -> bool:
    return dtypes.is_float(dtype) and dtype not in ("float32", "float64")
