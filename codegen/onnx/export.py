"""Exports one function: picks the opset, declares the interface, and places the weights."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from attrs import frozen
from onnx import helper, numpy_helper

from irtest.codegen.onnx.draft import Draft, Graph
from irtest.codegen.onnx.dtypes import carrying_opset, tensor_type
from irtest.codegen.onnx.fusion import fold_affine_operands
from irtest.codegen.onnx.lowering import Lowering, NotExportable
from irtest.codegen.onnx.protos import Names, ProtoWriter, valid_text
from irtest.ir import types
from irtest.ir.dtypes import ANY, Array
from irtest.ir.errors import Error
from irtest.ir.expr import Function, Module
from irtest.ir.files import write_whole
from irtest.ir.types import TensorType

LOWEST_OPSET = 13
"""The first in which softmax has one axis, and axes and sizes can be computed."""

MAX_MESSAGE_BYTES = 2**31 - 2**20
"""The most that protobuf can serialise, less room for the headers of the weights."""

_LOCAL_FUNCTIONS_IR_VERSION = 10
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
    if data.itemsize == 1 and data.dtype.isbuiltin != 1:
        return numpy_helper.from_array(data).raw_data
    return data.reshape(-1).view(np.uint8).data


def _serialised(model: onnx.ModelProto, file: Path) -> bytes:
    registry = onnx.serialization.registry
    form = registry.get_format_from_file_extension(file.suffix) or "protobuf"
    return registry.get(form).serialize_proto(model)


def export(module: Module, function: Function) -> Exported:
    draft = _draft(module, function)
    graph, names = draft.graph, Names()
    if not graph.outputs:
        raise NotExportable(f"cannot export {function.name}: an ONNX graph must have an output")
    fold_affine_operands(graph)
    _name_interface(draft, function, names)
    try:
        writer = ProtoWriter(graph, names, draft.opset)
    except Error as error:
        raise NotExportable(str(error)) from error
    model = writer.model
    model.producer_name, model.graph.name = "irtest", valid_text(function.name) or "main"
    model.ir_version = helper.find_min_ir_version_for(list(model.opset_import), ignore_unknown=True)
    if model.functions:
        model.ir_version = max(model.ir_version, _LOCAL_FUNCTIONS_IR_VERSION)
    params = [leaf for param in function.params for leaf in types.leaves(param.type)]
    _declare(model.graph.input, params)
    _declare(model.graph.output, types.leaves(function.result.type))
    for info in model.graph.input:
        if not info.type.WhichOneof("value"):
            raise NotExportable(f"cannot export the input {info.name!r}: nothing tells its type")
    _infer_missing_types(model)
    return Exported(model, writer.weights)


def _draft(module: Module, function: Function) -> Draft:
    """Draft at the lowest opset, and again at a higher one if something needed it."""
    opset = LOWEST_OPSET
    while True:
        draft = Draft(opset)
        graph = Lowering(module, draft).main(function)
        for dtype in {value.dtype for value in (*graph.inputs, *graph.outputs)}:
            draft.need(carrying_opset(dtype, "Identity", "Cast"))
        if draft.needed == opset:
            return draft
        opset = draft.needed


def _name_interface(draft: Draft, function: Function, names: Names) -> None:
    graph: Graph = draft.graph
    for value in graph.inputs:
        names.grant(value, value.wishes)
    inputs = {value: names[value] for value in graph.inputs}
    for at, value in enumerate(graph.outputs):
        wishes = function.outputs[at : at + 1]
        if wishes and value in names and names[value] == wishes[0]:
            continue
        if value in names or value in inputs or value.producer is None:
            graph.outputs[at] = draft.copy(value)
        names.grant(graph.outputs[at], [*wishes, *value.wishes, f"output_{at}"])


def _declare(infos: Sequence[onnx.ValueInfoProto], declared: Sequence[TensorType]) -> None:
    """Only the interface names its dims: inlined functions have symbols of their own."""
    for info, type_ in zip(infos, declared, strict=True):
        if type_.dtype != ANY and type_.shape is not None:
            info.type.CopyFrom(tensor_type(type_.dtype, type_.shape))
            for dim, size in zip(info.type.tensor_type.shape.dim, type_.shape, strict=True):
                if size is not None and not isinstance(size, int):
                    dim.dim_param = valid_text(str(size))


def _is_complete(info: onnx.ValueInfoProto) -> bool:
    kind = info.type.WhichOneof("value")
    return info.type.tensor_type.HasField("shape") if kind == "tensor_type" else kind is not None


def _infer_missing_types(model: onnx.ModelProto) -> None:
    """ONNX wants a type and a rank for each output, and may know one that we do not."""
    if all(map(_is_complete, model.graph.output)):
        return
    inferred = onnx.shape_inference.infer_shapes(model).graph
    found = {info.name: info for info in (*inferred.output, *inferred.value_info)}
    for info in model.graph.output:
        if not _is_complete(info) and found[info.name].type.WhichOneof("value"):
            info.type.CopyFrom(found[info.name].type)
