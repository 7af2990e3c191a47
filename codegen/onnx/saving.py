"""Places the weights of an exported model: inside it, or in a file beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path

import numpy as np
import onnx
from attrs import frozen
from onnx import numpy_helper

from irtest.base.errors import Error
from irtest.io.writing import write_whole
from irtest.ir.dtypes import Array
from irtest.ops.conversion import is_numpy_own

MAX_MESSAGE_BYTES = 2**31 - 2**20
"""The most that protobuf can serialise, less room for the headers of the weights."""

# Runtimes can only map a tensor into memory if it starts on a page.
_PAGE_BYTES = 1 << 16
_WORTH_MAPPING_BYTES = 1 << 20


@frozen(eq=False)
class Exported:
    """An ONNX model whose large initializers have no data yet. Each method uses it up."""

    model: onnx.ModelProto
    weights: Sequence[tuple[int, Array]]

    @property
    def fits_one_message(self) -> bool:
        size = self.model.ByteSize() + sum(data.nbytes for _, data in self.weights)
        return size <= MAX_MESSAGE_BYTES

    def with_weights(self) -> onnx.ModelProto:
        for position, data in self.weights:
            self.model.graph.initializer[position].raw_data = bytes(_packed(data))
        return self.model

    def save(self, path: str | os.PathLike[str], external_data: bool | None = None) -> None:
        file = Path(path)
        if file.is_dir():
            raise Error(f"cannot write {file}: it is a folder")
        if external_data is None:
            external_data = not self.fits_one_message
        elif not external_data and not self.fits_one_message:
            raise Error(f"cannot write {file}: weights of 2 GB or more need external data")
        if external_data and self.weights:
            location = f"{file.name}.data"
            write_whole(file.with_name(location), self._external_pieces(location))
        else:
            self.with_weights()
        write_whole(file, _serialised(self.model, file))

    def _external_pieces(self, location: str) -> Iterator[bytes | memoryview]:
        """The data file, one weight at a time, while each initializer is told where its own is."""
        offset = 0
        for position, data in self.weights:
            gap = -offset % (_PAGE_BYTES if data.nbytes >= _WORTH_MAPPING_BYTES else 16)
            packed, tensor = _packed(data), self.model.graph.initializer[position]
            tensor.data_location = onnx.TensorProto.EXTERNAL
            where = {"location": location, "offset": offset + gap, "length": len(packed)}
            for key, value in where.items():
                tensor.external_data.add(key=key, value=str(value))
            yield from (bytes(gap), packed)
            offset += gap + len(packed)


def _packed(data: Array) -> bytes | memoryview:
    """ONNX's bytes for an array. They are copied only if its elements may have to be packed."""
    if data.itemsize == 1 and not is_numpy_own(data.dtype):
        return numpy_helper.from_array(data).raw_data
    return data.reshape(-1).view(np.uint8).data


def _serialised(model: onnx.ModelProto, file: Path) -> bytes:
    registry = onnx.serialization.registry
    form = registry.get_format_from_file_extension(file.suffix) or "protobuf"
    data = registry.get(form).serialize_proto(model)
    if form == "onnxtxt" and not _reads_back(model, data.decode()):
        raise Error(f"ONNX's text syntax cannot hold all of this model; write {file.stem}.onnx")
    return data


def _reads_back(model: onnx.ModelProto, text: str) -> bool:
    """ONNX's printer leaves out some dtypes, and in older versions it rounds."""
    try:
        parsed = onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, ValueError, RuntimeError):
        return False
    tensors = zip(model.graph.initializer, parsed.graph.initializer, strict=True)
    inside = (pair for pair in tensors if not pair[0].external_data)
    return _float_attrs(model) == _float_attrs(parsed) and all(starmap(_same_values, inside))


def _float_attrs(model: onnx.ModelProto) -> list[str]:
    attributes = (attribute for node in model.graph.node for attribute in node.attribute)
    return [number.hex() for attribute in attributes for number in (attribute.f, *attribute.floats)]


def _same_values(first: onnx.TensorProto, second: onnx.TensorProto) -> bool:
    p, q = numpy_helper.to_array(first), numpy_helper.to_array(second)
    with np.errstate(invalid="ignore"):
        return bool(((p == q) | ((p != p) & (q != q))).all())
