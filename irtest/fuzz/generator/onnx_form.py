"""Writes a grown graph as ONNX in the ways that people's exporters do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import onnx
from onnx import numpy_helper

from irtest.codegen.onnx import layers
from irtest.codegen.onnx.draft import Draft, Value
from irtest.codegen.onnx.export import drafted, written
from irtest.codegen.onnx.lowering import Exporter, ExportScope, Nested
from irtest.codegen.onnx.table import CONVERTERS
from irtest.frontends.onnx.tensors import code_of
from irtest.fuzz.generator import exporter_quirks
from irtest.fuzz.generator.builder import GraphBuilder
from irtest.fuzz.generator.draws import dtype_of
from irtest.ir import Binding, Body, Call, Module, Op, Var
from irtest.ir.op import lookup

_OPSETS = (13, 13, 14, 15, 17, 17, 17, 18, 18, 18, 19, 20, 21)
_CONVOLUTIONS = {"Conv": "conv", "ConvTranspose": "conv_transpose"}
# Before these, the op lacked an attribute or had another meaning.
_LEAST_OPSETS = {"Shape": 15, "GroupNormalization": 21}


def has_converter(op: Op) -> bool:
    return op.name in CONVERTERS


def as_onnx(g: GraphBuilder, module: Module) -> onnx.ModelProto:
    """Unlike the exporter, this folds nothing: that is left to the pass under test."""
    draft = drafted(lambda draft: _Idiomatic(module, draft, g).main(module.main), g.one(*_OPSETS))
    exporter_quirks.leave_out_defaults(g, draft)
    if g.chance(0.15):
        exporter_quirks.use_old_opset(draft)
    model = written(draft, module.main).with_weights()
    exporter_quirks.move_constants_into_branches(g, model.graph)
    if g.chance(0.08):
        exporter_quirks.write_constants_as_nodes(model.graph)
    return onnx.shape_inference.infer_shapes(model) if g.chance(0.85) else model


class _Idiomatic(Exporter):
    def __init__(self, module: Module, draft: Draft, builder: GraphBuilder) -> None:
        super().__init__(module, draft)
        self._idioms, self._hidden = builder.idioms, builder.hidden

    def _bindings(self, body: Body) -> Iterable[Binding]:
        return (binding for binding in body.bindings if binding.var not in self._hidden)

    def _binding(self, binding: Binding, scope: ExportScope) -> Nested:
        if (idiom := self._idioms.get(binding.var)) is None:
            return super()._binding(binding, scope)
        inputs = [atom and self._atom(atom, scope) for atom in idiom.operands]
        while inputs[-1] is None:
            inputs.pop()
        return _node(self._g, idiom.name, inputs, dict(idiom.attrs), dtype_of(binding.var))

    def _call(self, call: Call, operands: Sequence[Value], var: Var) -> Nested:
        if call.op.name == "cast" and call.attrs["dtype"] == operands[0].dtype:
            dtype = operands[0].dtype
            return self._g.Cast(operands[0], gives=dtype, to=code_of(dtype))
        return super()._call(call, operands, var)


def _node(draft: Draft, name: str, inputs: list[Any], attrs: dict[str, Any], dtype: str) -> Nested:
    if name.startswith("Reduce"):
        return layers.reduce(name, draft, *inputs, **attrs)
    if name in _CONVOLUTIONS:
        op, start = lookup(_CONVOLUTIONS[name]), len(draft.graph.nodes)
        result = CONVERTERS[op.name](draft, *inputs[:2], **op.complete(attrs))
        draft.graph.nodes[start].inputs += inputs[2:]
        return result
    draft.need(_LEAST_OPSETS.get(name, 1))
    if name == "ConstantOfShape":
        attrs["value"] = numpy_helper.from_array(attrs["value"].data.reshape(1))
    return draft.node(name, *inputs, gives=dtype, **attrs)
