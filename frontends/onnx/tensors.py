"""ONNX's element types and tensors, external data included."""

from __future__ import annotations

import math
import mmap
from functools import cache
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from irtest.ir.dtypes import Array, name_of, to_numpy
from irtest.ir.errors import Error
from irtest.ops.conversion import is_whole_bytes
from irtest.ops.define import check_size


@cache
def dtype_of(code: int) -> str:
    """Our name for one of ONNX's element types."""
    try:
        return name_of(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise Error(f"{code} is not an element type that this version of onnx knows") from None


def code_of(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(to_numpy(dtype))


class TensorReader:
    """Turns the tensors of one model into arrays. Each file of external data is mapped once."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._mapped: dict[str, memoryview] = {}

    def read(self, tensor: TensorProto | SparseTensorProto) -> Array:
        name = tensor.values.name if isinstance(tensor, SparseTensorProto) else tensor.name
        try:
            if any(size < 0 for size in tensor.dims):
                raise ValueError("a size is negative")
            if isinstance(tensor, SparseTensorProto):
                return self._scattered(tensor)
            dtype_of(tensor.data_type)
            if tensor.data_location == TensorProto.EXTERNAL:
                return self._external(tensor)
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            shape = list(tensor.dims)
            raise Error(f"the tensor {name!r} of shape {shape} is damaged: {error}") from error

    def _scattered(self, tensor: SparseTensorProto) -> Array:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        check_size(tensor.dims)
        dense = np.full(tuple(tensor.dims), "" if values.dtype == object else 0, values.dtype)
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense

    def _external(self, tensor: TensorProto) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = entries.get("location", ""), int(entries.get("offset") or 0)
        if location not in self._mapped:
            self._mapped[location] = _map(self._locate(location))
        whole = self._mapped[location]
        length = int(entries.get("length") or max(len(whole) - offset, 0))
        if offset < 0 or length < 0 or offset + length > len(whole):
            raise Error(
                f"the external data {location!r} is truncated: it has {len(whole):,} bytes, "
                f"but {tensor.name!r} needs bytes {offset:,} to {offset + length:,}"
            )
        data, dtype = whole[offset : offset + length], dtype_of(tensor.data_type)
        if not is_whole_bytes(dtype):
            inline = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=bytes(data))
            return numpy_helper.to_array(inline)
        return np.frombuffer(data, to_numpy(dtype), math.prod(tensor.dims)).reshape(tensor.dims)

    def _locate(self, location: str) -> Path:
        if self._model_path is None:
            raise Error(
                f"the model keeps weights in {location!r}, and a ModelProto does not say which "
                "folder that is in; pass the model's path instead"
            )
        found = (self._model_path.parent / location).resolve()
        # A download cache links both the model and its data into one folder of blobs.
        beside_target = found.parent == self._model_path.resolve().parent
        if not (found.is_relative_to(self._model_path.parent.resolve()) or beside_target):
            raise Error(
                f"the external data {location!r} lies outside the model's folder; "
                "move it there and save the model again"
            )
        if not found.is_file():
            raise Error(f"the external data {location!r} is missing; put it beside the model")
        return found


def _map(path: Path) -> memoryview:
    try:
        if not path.stat().st_size:
            return memoryview(b"")
        with path.open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        raise Error(f"cannot read the external data {path}: {error.strerror}") from error
