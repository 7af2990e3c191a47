"""A valid ONNX model, opened for editing."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Self

import numpy as np
import onnx
from attrs import evolve, frozen

from irtest.compare import ordinary_inputs
from irtest.frontends import load
from irtest.frontends.onnx.topology import opsets_of
from irtest.fuzz.confirming import accepted_by_onnxruntime
from irtest.fuzz.editing.edit_graph import EditGraph, EditNode, Wire
from irtest.fuzz.editing.onnx_graph import OnnxEditor, node_of
from irtest.ir import Dim, Error, TensorType
from irtest.ir.dtypes import Array


@frozen(eq=False, slots=False)
class Subject:
    model: onnx.ModelProto
    graph: EditGraph

    @classmethod
    def of(cls, model: onnx.ModelProto) -> Self:
        onnx.checker.check_model(model, full_check=True)
        return cls(model, OnnxEditor(model).first)

    @classmethod
    def redeclared(cls, model: onnx.ModelProto) -> Self:
        """For a model whose outputs may have other types than it says."""
        for output in model.graph.output:
            output.ClearField("type")
        editor = OnnxEditor(model)
        return cls(model, editor.first).edited(editor.first)

    def edited(self, graph: EditGraph) -> Self:
        """Raises unless the result is valid."""
        model, built = OnnxEditor(self.model, strict=True).build(graph)
        return type(self)(model, built)

    def with_node(self, old: EditNode, new: onnx.NodeProto) -> Self:
        nodes = tuple(node_of(new) if node is old else node for node in self.graph.nodes)
        return self.edited(evolve(self.graph, nodes=nodes))

    @property
    def opset(self) -> int:
        return opsets_of(self.model.opset_import)[""]

    def type_of(self, wire: Wire) -> TensorType:
        type_ = self.graph.types[wire]
        assert isinstance(type_, TensorType)
        return type_

    def shape_of(self, wire: Wire) -> tuple[Dim, ...]:
        return self.type_of(wire).shape or ()

    def fresh(self, stem: str) -> str:
        names = (f"{stem}_{number}" for number in range(len(self.graph.types) + 1))
        return next(name for name in names if name not in self.graph.types)

    @cached_property
    def example(self) -> dict[str, Array] | None:
        """An input on which it runs."""
        with suppress(Error):
            return ordinary_inputs(load(self.model))
        return None

    @cached_property
    def is_portable(self) -> bool:
        return self.example is not None and accepted_by_onnxruntime(self.model, self.example)


def attempted(edit: Callable[[], Subject], keep: Callable[[Subject], bool]) -> Subject | None:
    """Edits are blind to types, and any library may be the one to refuse the result."""
    with suppress(Exception), np.errstate(all="ignore"):
        if keep(result := edit()):
            return result
    return None
