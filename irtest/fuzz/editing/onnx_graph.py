"""An ONNX model as an edit graph. Wires are its names, and kept nodes are copied as they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np
import onnx
from attrs import evolve
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from irtest.codegen import compile
from irtest.compare import ordinary_inputs
from irtest.frontends import load
from irtest.frontends.onnx.tensors import code_of
from irtest.frontends.onnx.topology import reads, subgraphs
from irtest.fuzz.editing.edit_graph import EditGraph, EditNode, Wire
from irtest.ir import Module, Sym, TensorType, Type, types
from irtest.ir.dtypes import ANY, Array, name_of
from irtest.passes import state

# Before this version every initializer had to be listed as an input.
_FIRST_IR_WITH_OVERRIDES = 4


class OnnxEditor:
    def __init__(self, model: ModelProto, strict: bool = False) -> None:
        """With `strict`, a result has to pass ONNX's full check even if `model` does not."""
        self._model, self._strict = model, strict
        graph = model.graph
        self._as_nodes = {node.output[0]: node for node in graph.node if _is_constant(node)}
        self._listed = {item.name for item in graph.input} & {t.name for t in graph.initializer}

    @cached_property
    def untyped(self) -> EditGraph:
        """The graph without its types, which take time to infer."""
        return _opened(self._model)

    @cached_property
    def first(self) -> EditGraph:
        return self._typed(self.untyped, self._model)

    def _typed(self, editable: EditGraph, model: ModelProto) -> EditGraph:
        function = self._exposed(model).main
        function = state.explicit(function, (), state.writes(function))
        found: dict[Wire, Type] = {param.name: param.type for param in function.params}
        inputs = dict(found)
        found.update(zip(function.outputs, types.leaves(function.result.type), strict=True))
        for wire, data in editable.constants.items():
            found[wire] = TensorType(name_of(data.dtype), data.shape)
        return evolve(editable, inputs=inputs, types=found)

    def _exposed(self, model: ModelProto) -> Module:
        """The model lowered, with every value as an output."""
        graph, count = model.graph, len(model.graph.output)
        shown = {item.name for item in graph.output}
        for name in (name for node in graph.node if not _is_constant(node) for name in node.output):
            if name and name not in shown:
                graph.output.add(name=name)
        try:
            return load(model)
        finally:
            del graph.output[count:]

    def build(self, editable: EditGraph) -> tuple[ModelProto, EditGraph]:
        model = self._assembled(editable)
        built = self._typed(_opened(model), model)
        for output in model.graph.output:
            type_ = built.types[output.name]
            if not isinstance(type_, TensorType) or type_.dtype == ANY or type_.shape is None:
                type_ = editable.types[output.name]
            output.CopyFrom(_declared(output.name, type_))
        if self._model.graph.value_info:
            # The pass may go by the shapes that the model declares.
            model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        if self._full_check is not None:
            onnx.checker.check_model(model, self._full_check)
        return model, built

    @cached_property
    def _full_check(self) -> bool | None:
        """The strictest `full_check` that the user's own model passes; `None` if it passes none."""
        if self._strict:
            return True
        for full in (True, False):
            with suppress(Exception):
                onnx.checker.check_model(self._model, full_check=full)
                return full
        return None

    def _assembled(self, editable: EditGraph) -> ModelProto:
        source = self._model
        model = ModelProto(
            ir_version=source.ir_version,
            opset_import=source.opset_import,
            producer_name=source.producer_name,
            producer_version=source.producer_version,
        )
        graph = model.graph
        graph.name = source.graph.name or "main"
        for wire, type_ in editable.inputs.items():
            graph.input.append(_declared(str(wire), types.substitute(type_, editable.sizes)))
        for wire, data in editable.constants.items():
            self._add_constant(graph, str(wire), data)
        for node in editable.nodes:
            graph.node.append(node.source)
            if editable.aliases:
                _rewire(graph.node[-1], editable)
        computed = {wire for node in editable.nodes for wire in node.outputs}
        for wire in editable.outputs:
            name = editable.resolved(wire)
            if name != wire and (name not in computed or name in editable.outputs):
                graph.node.append(helper.make_node("Identity", [str(name)], [str(wire)]))
                name = wire
            if all(item.name != name for item in graph.output):
                graph.output.add(name=str(name))
        called = {node.op_type for node in graph.node}
        if any(f.name in called for f in source.functions) or any(map(subgraphs, graph.node)):
            model.functions.extend(source.functions)
        return model

    def _add_constant(self, graph: GraphProto, name: str, data: Array) -> None:
        if name in self._as_nodes:
            unchanged = self.untyped.constants[name]
            if data.shape == unchanged.shape and data.tobytes() == unchanged.tobytes():
                graph.node.append(self._as_nodes[name])
            else:
                value = numpy_helper.from_array(data)
                graph.node.append(helper.make_node("Constant", [], [name], value=value))
            return
        graph.initializer.append(numpy_helper.from_array(data, name))
        if name in self._listed or self._model.ir_version < _FIRST_IR_WITH_OVERRIDES:
            graph.input.append(_declared(name, TensorType(name_of(data.dtype), data.shape)))

    def sample(self, editable: EditGraph) -> Mapping[Wire, Array]:
        model = self._assembled(editable)
        inputs, module = ordinary_inputs(load(model)), self._exposed(model)
        return dict(zip(module.main.outputs, compile(module)(*inputs.values()), strict=True))

    def unwrapped(self, editable: EditGraph) -> Iterator[EditGraph]:
        if any(f.name in editable.ops for f in self._model.functions):
            from onnx.inliner import inline_local_functions

            model = inline_local_functions(self.build(editable)[0])
            yield self._typed(_opened(model), model)
        for at, node in enumerate(editable.nodes):
            for body in subgraphs(node.source) if node.op == "If" else ():
                results = zip(body.output, node.source.output, strict=True)
                joins = [helper.make_node("Identity", [item.name], [to]) for item, to in results]
                spliced = map(node_of, [*body.node, *joins])
                weights: dict[Wire, Array] = {
                    tensor.name: numpy_helper.to_array(tensor) for tensor in body.initializer
                }
                yield evolve(
                    editable,
                    nodes=(*editable.nodes[:at], *spliced, *editable.nodes[at + 1 :]),
                    constants={**editable.constants, **weights},
                )


def _opened(model: ModelProto) -> EditGraph:
    graph = model.graph
    constants: dict[Wire, Array] = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
    constants.update((n.output[0], _value_of(n)) for n in graph.node if _is_constant(n))
    return EditGraph(
        inputs={i.name: TensorType(ANY, None) for i in graph.input if i.name not in constants},
        constants=constants,
        nodes=tuple(node_of(node) for node in graph.node if not _is_constant(node)),
        outputs=tuple(item.name for item in graph.output),
        types={},
    )


def _is_constant(node: NodeProto) -> bool:
    plain = ("value", "value_float", "value_floats", "value_int", "value_ints")
    return node.op_type == "Constant" and any(item.name in plain for item in node.attribute)


def _value_of(node: NodeProto) -> Array:
    (attribute,) = node.attribute
    if attribute.name == "value":
        return numpy_helper.to_array(attribute.t)
    dtype = np.float32 if "float" in attribute.name else np.int64
    return np.array(helper.get_attribute_value(attribute), dtype)


def node_of(node: NodeProto) -> EditNode:
    # A message that is part of a model would keep all of the model's weights alive.
    own = NodeProto()
    own.CopyFrom(node)
    return EditNode(
        node.op_type,
        tuple(reads(node)),
        tuple(filter(None, node.output)),
        own,
        settings=frozenset(item.SerializeToString() for item in node.attribute),
        reads_only_shapes=node.op_type in ("Shape", "Size"),
    )


def _rewire(node: NodeProto, editable: EditGraph) -> None:
    node.input[:] = [str(editable.resolved(name)) for name in node.input]
    for body in subgraphs(node):
        for inner in body.node:
            _rewire(inner, editable)


def _declared(name: str, type_: Type) -> onnx.ValueInfoProto:
    assert isinstance(type_, TensorType)
    shape = [
        (str(size) if size.symbol else None) if isinstance(size, Sym) else size
        for size in type_.shape or ()
    ]
    code = code_of(type_.dtype)
    return helper.make_tensor_value_info(name, code, None if type_.shape is None else shape)
