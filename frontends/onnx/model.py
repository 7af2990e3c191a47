"""Lowers a whole model to a module with one function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from irtest.base import gc_pause
from irtest.base.wording import listed
from irtest.frontends.onnx import signature, topology, validation
from irtest.frontends.onnx.fast_import import ModelProto
from irtest.frontends.onnx.graph import OnnxModel, OnnxScope
from irtest.frontends.onnx.node import Foreign, TensorList, Value
from irtest.frontends.onnx.tensors import TensorReader
from irtest.ir import Atom, Error, Module, TupleExpr, walk

_NAMES_SHOWN = 3
# Before this version every initializer had to be listed as an input.
_FIRST_IR_WITH_OVERRIDES = 4


@gc_pause.paused()
def lower_model(proto: ModelProto, tensors: TensorReader, opaque: bool) -> Module:
    graph, opsets = proto.graph, topology.opsets_of(proto.opset_import)
    validation.check(proto, opsets)
    model = OnnxModel(tensors, {topology.function_key(f): f for f in proto.functions}, opsets)
    b = model.builder

    constants = dict(topology.initializers(graph))
    arguments: dict[str, Value] = {}
    for item in (item for item in graph.input if item.name not in constants):
        if item.name in arguments:
            raise Error(f"the input {item.name!r} is defined twice")
        type_, is_tensor = signature.type_of(item.type), signature.is_tensor(item.type)
        if is_tensor and type_ == signature.UNKNOWN:
            raise Error(f"the input {item.name!r} has no element type")
        param = b.param(item.name, type_)
        arguments[item.name] = param if is_tensor else Foreign(param, item.type)

    values = OnnxScope(model, opsets).lower_graph(graph, arguments)
    named = list(zip((output.name for output in graph.output), values, strict=True))
    results = tuple(map(_as_atom, values))
    b.function(results[0] if len(results) == 1 else results, outputs=list(_leaf_names(named)))

    notes = list(model.notes.values())
    fixed = [item.name for item in graph.input if item.name in constants]
    if fixed and proto.ir_version >= _FIRST_IR_WITH_OVERRIDES:
        notes.append(
            f"inputs that have an initializer keep that value: {listed(fixed, _NAMES_SHOWN)}"
        )
    module = b.module(notes)
    if not opaque:
        _refuse_opaque_calls(module, model)
    return module


def _as_atom(value: Value) -> Atom:
    if isinstance(value, TensorList):
        return TupleExpr(value.items)
    return value.atom if isinstance(value, Foreign) else value


def _leaf_names(outputs: Sequence[tuple[str, Value]]) -> Iterator[str]:
    for name, value in outputs:
        if isinstance(value, TensorList):
            yield from (f"{name}.{index}" for index in range(len(value.items)))
        else:
            yield name


def _refuse_opaque_calls(module: Module, model: OnnxModel) -> None:
    places: dict[str, list[str]] = {}
    for binding in walk.all_bindings(module.main.bindings):
        if what := model.reasons.get(binding.var):
            places.setdefault(what, []).extend(binding.var.sources[:1])
    if places:
        found = "; ".join(
            f"{what} at {listed(names, _NAMES_SHOWN)}" for what, names in places.items()
        )
        raise Error(f"unsupported ops: {found}. Load with opaque=True to have a runtime run them")
