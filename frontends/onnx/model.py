"""Lowers a whole model to a module with one function."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from attrs import evolve

from irtest.base import gc_pause
from irtest.base.errors import InvalidModel
from irtest.base.wording import listed
from irtest.frontends.onnx import defaults, signature, topology, validation
from irtest.frontends.onnx.fast_import import GraphProto, ModelProto
from irtest.frontends.onnx.functions import callable_functions
from irtest.frontends.onnx.graph import OnnxModel, OnnxScope
from irtest.frontends.onnx.mask_labels import mislabelled_masks
from irtest.frontends.onnx.node import Foreign, TensorList, Value
from irtest.frontends.onnx.tensors import TensorReader
from irtest.ir import Atom, Builder, Constant, Error, Module, TensorType, TupleExpr, Var, dims, walk
from irtest.ir.op import Attrs
from irtest.passes.state import defaults as stored_defaults

_NAMES_SHOWN = 3
# Before this version every initializer had to be listed as an input.
_FIRST_IR_WITH_OVERRIDES = 4


@gc_pause.paused()
def lower_model(proto: ModelProto, tensors: TensorReader, opaque: bool) -> Module:
    graph, opsets = proto.graph, topology.opsets_of(proto.opset_import)
    validation.check(proto, opsets)
    functions = callable_functions(proto, opsets)
    if functions:
        validation.check_functions(proto, functions)
    initializers = dict(topology.initializers(graph))
    declared = [item for item in graph.input if item.name in initializers]
    given = {x.name: Constant(tensors.read(initializers[x.name]), x.name) for x in declared}
    grows = {item.name: defaults.growing_axes(item, given[item.name]) for item in declared}
    state = {item.name for item in declared if item.doc_string == defaults.STORED}
    reasons: dict[Atom, str] = {}
    longer: list[str] = []

    def lower(fed: Collection[str]) -> Module:
        model = OnnxModel(tensors, functions, opsets, reasons=reasons)
        b, arguments = model.builder, _parameters(model.builder, graph, given, longer)
        for name, default in given.items():
            if name in fed or name in state:
                arguments[name] = b.op.stored(default, name=name, label=name, grows=grows[name])
        values = OnnxScope(model, opsets).lower_graph(graph, arguments)
        _finish(b, graph, arguments, values)
        return b.module(model.notes.values())

    may_be_fed = proto.ir_version >= _FIRST_IR_WITH_OVERRIDES
    optional = {name: x for name, x in given.items() if may_be_fed and name not in state}
    module = defaults.feeding_most(lower, optional)
    longer += mislabelled_masks(module.main)
    module = defaults.feeding_most(lower, optional) if longer else module
    fed = stored_defaults(module.main) if optional else {}
    if pinned := tuple(name for name in optional if name not in fed):
        attrs = Attrs({**module.main.attrs, "pinned": pinned})
        module = evolve(module, functions=(evolve(module.main, attrs=attrs),))
    if not opaque:
        _refuse_opaque_calls(module, reasons)
    return module


def _parameters(
    b: Builder, graph: GraphProto, given: Mapping[str, Constant], longer: Collection[str]
) -> dict[str, Value]:
    """The masks that are `longer` than their labels say get a length of their own."""
    arguments: dict[str, Value] = dict(given)
    for item in (item for item in graph.input if item.name not in given):
        if item.name in arguments:
            raise InvalidModel(f"the input {item.name!r} is defined twice")
        type_, is_tensor = signature.type_of(item.type), signature.is_tensor(item.type)
        if is_tensor and type_ == signature.UNKNOWN:
            raise InvalidModel(f"the input {item.name!r} has no element type")
        if item.name in longer and type_.shape:
            type_ = TensorType(type_.dtype, (type_.shape[0], dims.symbol(f"{item.name}_1")))
        param = b.param(item.name, type_)
        arguments[item.name] = param if is_tensor else Foreign(param, item.type)
    return arguments


def _finish(
    b: Builder, graph: GraphProto, arguments: Mapping[str, Value], values: Sequence[Value]
) -> None:
    """Ends the function. An output that our export made of a write is a write again."""
    named = []
    for output, value in zip(graph.output, values, strict=True):
        mark = str(output.doc_string)
        target = arguments.get(mark.removeprefix(defaults.WRITES))
        if mark.startswith(defaults.WRITES) and isinstance(target, Var):
            b.op.write(target, _as_atom(value), name=output.name)
        else:
            named.append((output.name, value))
    results = tuple(_as_atom(value) for _, value in named)
    b.function(results[0] if len(results) == 1 else results, outputs=list(_leaf_names(named)))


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


def _refuse_opaque_calls(module: Module, reasons: Mapping[Atom, str]) -> None:
    places: dict[str, list[str]] = {}
    for binding in walk.all_bindings(module.main.bindings):
        if what := reasons.get(binding.var):
            places.setdefault(what, []).extend(binding.var.sources[:1])
    if places:
        found = "; ".join(
            f"{what} at {listed(names, _NAMES_SHOWN)}" for what, names in places.items()
        )
        raise Error(f"unsupported ops: {found}. Load with opaque=True to have a runtime run them")
