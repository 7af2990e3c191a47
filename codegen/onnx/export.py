"""Exports one function: picks the opset, and names and declares the interface."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import onnx
from onnx import helper

from irtest.codegen.onnx.draft import Draft, DraftGraph
from irtest.codegen.onnx.dtypes import carrying_opset
from irtest.codegen.onnx.fusion import tidy
from irtest.codegen.onnx.lowering import Exporter, NotExportable
from irtest.codegen.onnx.protos import Names, ProtoWriter, valid_text
from irtest.codegen.onnx.saving import Exported
from irtest.frontends.onnx.defaults import STORED, WRITES
from irtest.frontends.onnx.payload import FIRST_IR_WITH_OVERLOADS
from irtest.frontends.onnx.tensors import code_of
from irtest.ir import Constant, Error, Function, Module, Sym, TensorType, types
from irtest.ir.dtypes import ANY
from irtest.passes import state

LOWEST_OPSET = 13
"""The first in which softmax has one axis, and axes and sizes can be computed."""


def export(module: Module, function: Function) -> Exported:
    """A stored value becomes an input with an initializer, and a write an output."""
    stored, targets = state.defaults(function), list(state.writes(function))
    if stored or targets:
        function = state.explicit(function, stored, targets)
    draft = drafted(lambda draft: Exporter(module, draft).main(function))
    if not draft.graph.outputs:
        raise NotExportable(f"cannot export {function.name}: an ONNX graph must have an output")
    tidy(draft.graph, draft.bypassed)
    exported = written(draft, function, stored)
    graph = exported.model.graph
    leaves = (leaf.wishes[0] for leaf in draft.graph.inputs)
    inputs = dict(zip(leaves, graph.input, strict=True))
    for label in stored:
        inputs[label].doc_string = STORED
    for target, output in zip(targets[::-1], graph.output[::-1], strict=False):
        output.doc_string = WRITES + inputs[target].name
    return exported


def written(
    draft: Draft, function: Function, stored: Mapping[str, Constant] | None = None
) -> Exported:
    """The model of a finished draft, with the interface of `function`."""
    graph, names = draft.graph, Names()
    _name_interface(draft, function, names)
    try:
        writer = ProtoWriter(graph, names, draft.opset)
    except Error as error:
        raise NotExportable(str(error)) from error
    for value in graph.inputs:
        if stored and value.wishes[0] in stored:
            writer.initializer(value, stored[value.wishes[0]].data)
    model = writer.model
    model.producer_name, model.graph.name = "irtest", valid_text(function.name) or "main"
    model.ir_version = helper.find_min_ir_version_for(list(model.opset_import), ignore_unknown=True)
    if model.functions:
        model.ir_version = max(model.ir_version, FIRST_IR_WITH_OVERLOADS)
    params = [leaf for param in function.params for leaf in types.leaves(param.type)]
    _declare(model.graph.input, params)
    _declare(model.graph.output, types.leaves(function.result.type))
    for info in model.graph.input:
        if not info.type.WhichOneof("value"):
            raise NotExportable(f"cannot export the input {info.name!r}: nothing tells its type")
    _infer_missing_types(model)
    return Exported(model, writer.weights)


def drafted(lower: Callable[[Draft], DraftGraph], opset: int = LOWEST_OPSET) -> Draft:
    """Draft at `opset`, and again at a higher one if something needed it."""
    while True:
        draft = Draft(opset)
        graph = lower(draft)
        for dtype in {value.dtype for value in (*graph.inputs, *graph.outputs)}:
            draft.need(carrying_opset(dtype, "Identity", "Cast"))
        if draft.needed == opset:
            return draft
        opset = draft.needed


def _name_interface(draft: Draft, function: Function, names: Names) -> None:
    graph = draft.graph
    for value in graph.inputs:
        names.grant(value, value.wishes)
    for at, value in enumerate(graph.outputs):
        wishes = function.outputs[at : at + 1]
        if wishes and value in names and names[value] == wishes[0]:
            continue
        if value in names or value.producer is None:
            graph.outputs[at] = draft.copy(value)
        names.grant(graph.outputs[at], [*wishes, *value.wishes, f"output_{at}"])


def _declare(infos: Sequence[onnx.ValueInfoProto], declared: Sequence[TensorType]) -> None:
    """Name the dims of the interface. Inner values get none: inlined functions reuse symbols."""
    for info, type_ in zip(infos, declared, strict=True):
        if type_.dtype != ANY and type_.shape is not None:
            sizes = [valid_text(str(n)) if isinstance(n, Sym) else n for n in type_.shape]
            info.type.CopyFrom(helper.make_tensor_type_proto(code_of(type_.dtype), sizes))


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
