"""ONNX's element types and tensors, external data included."""

from __future__ import annotations

import hashlib
import math
import mmap
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from irtest.base.errors import Error, InvalidModel
from irtest.frontends.onnx.fast_import import ModelProto, SparseTensorProto, TensorProto
from irtest.frontends.onnx.skeleton import TICKET_BYTES
from irtest.io import buffers, external_files, paging
from irtest.ir.dtypes import Array, name_of, to_numpy
from irtest.ir.limits import check_size
from irtest.ops.conversion import is_whole_bytes

MAX_READ_BYTES = 1 << 30
"""A larger file of external data is mapped, so that a model need not fit in memory."""

# These element types are converted without importing onnx, and with it ml_dtypes.
_NAMED_ALIKE = (
    "bool string int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 complex64 complex128"
)
_PLAIN_CODES: dict[str, int] = {
    **{dtype: TensorProto.DataType.Value(dtype.upper()) for dtype in _NAMED_ALIKE.split()},
    "float32": TensorProto.FLOAT,
    "float64": TensorProto.DOUBLE,
}
_PLAIN = {code: dtype for dtype, code in _PLAIN_CODES.items()}
# The fields that list elements just as they are.
_LISTS = {
    "float32": "float_data",
    "float64": "double_data",
    "int32": "int32_data",
    "int64": "int64_data",
}


@cache
def dtype_of(code: int) -> str:
    """Our name for one of ONNX's element types."""
    if code in _PLAIN:
        return _PLAIN[code]
    if code <= TensorProto.UNDEFINED:
        raise InvalidModel(f"{code} is not an element type")
    from onnx import helper

    try:
        return name_of(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise Error(f"{code} is not an element type that this version of onnx knows") from None


@cache
def code_of(dtype: str) -> int:
    if dtype in _PLAIN_CODES:
        return _PLAIN_CODES[dtype]
    import onnx

    try:
        return int(onnx.helper.np_dtype_to_tensor_dtype(to_numpy(dtype)))
    except (KeyError, ValueError):
        raise Error(f"onnx {onnx.__version__} has no type for {dtype}; upgrade it") from None


@cache
def type_name(dtype: str) -> str:
    """A tensor of `dtype`, as schemas write it."""
    return f"tensor({TensorProto.DataType.Name(code_of(dtype)).lower()})"


def _by_onnx(tensor: TensorProto) -> Array:
    from onnx import numpy_helper

    return numpy_helper.to_array(tensor)


class TensorReader:
    """Turns the tensors of one model into arrays. `weights` are those of its `Skeleton`."""

    def __init__(
        self, model_path: Path | None, weights: Mapping[bytes, Array] | None = None
    ) -> None:
        self._model_path = model_path
        self._weights = weights or {}
        self._files: dict[str, _DataFile] = {}

    def read(self, tensor: TensorProto | SparseTensorProto) -> Array:
        shape = tensor.dims[:]
        try:
            if shape and min(shape) < 0:
                raise ValueError("a size is negative")
            if isinstance(tensor, SparseTensorProto):
                return self._scattered(tensor)
            dtype = dtype_of(tensor.data_type)
            if tensor.data_location == TensorProto.EXTERNAL:
                return _from_bytes(tensor, self.external(tensor), dtype, shape)
            return self._inline(tensor, dtype, shape)
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            name = tensor.values.name if isinstance(tensor, SparseTensorProto) else tensor.name
            # A file of external data may have been cut short, which is no fault of the model.
            kind = Error if getattr(tensor, "data_location", 0) else InvalidModel
            raise kind(f"the tensor {name!r} of shape {shape} is damaged: {error}") from error

    def bring_inside(self, model: ModelProto) -> None:
        """Put external data into the tensors themselves."""
        pending: list[Any] = [model]
        while pending:
            part = pending.pop()
            if not isinstance(part, TensorProto):
                for field, value in part.ListFields():
                    if field.message_type is not None:
                        pending += [value] if hasattr(value, "ListFields") else value
            elif part.data_location == TensorProto.EXTERNAL:
                try:
                    part.raw_data = self.external(part).tobytes()
                except (ValueError, TypeError) as error:
                    raise Error(f"the tensor {part.name!r} is damaged: {error}") from error
                part.ClearField("external_data")
                part.ClearField("data_location")

    def _inline(self, tensor: TensorProto, dtype: str, shape: list[int]) -> Array:
        if dtype == "string" or tensor.HasField("segment"):
            return _by_onnx(tensor)
        if not tensor.HasField("raw_data"):
            if dtype not in _LISTS:
                return _by_onnx(tensor)
            return np.asarray(getattr(tensor, _LISTS[dtype]), dtype).reshape(shape)
        raw = tensor.raw_data
        data = self._weights.get(raw) if len(raw) == TICKET_BYTES else None
        return _from_bytes(tensor, buffers.shared(raw) if data is None else data, dtype, shape)

    def _scattered(self, tensor: SparseTensorProto) -> Array:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        check_size(tensor.dims)
        dense = np.full(tuple(tensor.dims), "" if values.dtype == object else 0, values.dtype)
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense

    def external(self, tensor: TensorProto) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = entries.get("location", ""), int(entries.get("offset") or 0)
        if location not in self._files:
            self._files[location] = _DataFile(self._locate(location))
        file = self._files[location]
        length = int(entries.get("length") or max(file.size - offset, 0))
        if offset < 0 or length < 0 or offset + length > file.size:
            raise Error(
                f"the external data {location!r} is truncated: it has {file.size:,} bytes, "
                f"but {tensor.name!r} needs bytes {offset:,} to {offset + length:,}"
            )
        if (checksum := entries.get("checksum")) and not file.has_digest(checksum, offset, length):
            raise Error(
                f"the external data {location!r} does not match the checksum of {tensor.name!r}; "
                "it is corrupt, or belongs to another model"
            )
        dtype = dtype_of(tensor.data_type)
        if is_whole_bytes(dtype):
            length = min(length, math.prod(tensor.dims) * to_numpy(dtype).itemsize)
        return file.read(offset, length)

    def _locate(self, location: str) -> Path:
        if self._model_path is None:
            raise Error(
                f"the model keeps weights in {location!r}, and a ModelProto does not say which "
                "folder that is in; pass the model's path instead"
            )
        if (found := external_files.find(self._model_path, location, "the external data")) is None:
            raise Error(f"the external data {location!r} is missing; put it beside the model")
        external_files.check_downloaded(found, f"the external data {location!r}")
        return found


def _from_bytes(tensor: TensorProto, data: Array, dtype: str, shape: list[int]) -> Array:
    if is_whole_bytes(dtype):
        return np.frombuffer(data, to_numpy(dtype)).reshape(shape)
    return _by_onnx(TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data.tobytes()))


class _DataFile:
    """A file of external data."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = path.stat().st_size
        self._arena = buffers.Arena(self.size)
        self._mapped: mmap.mmap | None = None

    def has_digest(self, checksum: str, offset: int, length: int) -> bool:
        """The standard asks for the SHA-1 of the file. Some writers give that of the tensor."""
        if checksum.lower() == self._digest:
            return True
        return checksum.lower() == hashlib.sha1(self._bytes(offset, length).data).hexdigest()

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha1(self._bytes(0, self.size).data).hexdigest()

    def _bytes(self, offset: int, length: int) -> Array:
        try:
            return np.memmap(self._path, np.uint8, "r", offset, length) if length else np.empty(0)
        except OSError as error:
            raise Error(f"cannot read the external data {self._path}: {error.strerror}") from error

    def read(self, offset: int, length: int) -> Array:
        try:
            with self._path.open("rb") as file:
                if self.size <= MAX_READ_BYTES:
                    file.seek(offset)
                    return self._arena.read(file, length)
                if self._mapped is None:
                    self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                return paging.mapped(self._mapped, length, offset)
        except (OSError, EOFError) as error:
            why = getattr(error, "strerror", "it was cut short while it was being read")
            raise Error(f"cannot read the external data {self._path}: {why}") from error
