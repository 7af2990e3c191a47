"""The user's own ONNX model: its nodes and their names, which the IR does not keep."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import frozen

from irtest.frontends import frontend_of_source
from irtest.frontends.onnx import topology
from irtest.frontends.onnx.fast_import import ModelProto, NodeProto
from irtest.frontends.onnx.reading import read_apart, read_whole
from irtest.frontends.onnx.tensors import dtype_of
from irtest.io.model_files import ModelFile, identify
from irtest.io.onnx_objects import as_proto

_FIRST_IR_WITH_OVERRIDES = 4


def name_of(node: NodeProto) -> str:
    """A node without a name goes by its first output."""
    return node.name or next(filter(None, node.output), "")


@frozen(eq=False)
class OnnxSource:
    outline: ModelProto
    """The model, whose weights may be missing. It is never changed."""
    file: ModelFile | None

    @classmethod
    def of(cls, model: Any) -> OnnxSource | None:
        if isinstance(model := as_proto(model), ModelProto):
            return cls(model, None)
        # A pipe has been read, and cannot be read again.
        is_file = isinstance(model, str | os.PathLike) and not Path(model).is_fifo()
        if not is_file or frontend_of_source(model, None) != "onnx":
            return None
        return cls(read_apart(file := identify(model))[0], file)

    def copy(self) -> ModelProto:
        """With all its weights inside it."""
        if self.file is not None:
            return read_whole(self.file)
        model = ModelProto()
        model.CopyFrom(self.outline)
        return model

    @cached_property
    def nodes(self) -> list[NodeProto]:
        """Those of subgraphs too."""
        return list(topology.all_nodes(self.outline.graph.node))

    @cached_property
    def producers(self) -> Mapping[str, NodeProto]:
        """Where two branches use one name, the first of them."""
        return {name: node for node in reversed(self.nodes) for name in node.output if name}

    @cached_property
    def given_dtypes(self) -> dict[str, str]:
        """Those of the inputs and initializers of all its graphs, where they are declared."""
        graphs = topology.all_graphs(self.outline.graph)
        codes = {x.name: x.type.tensor_type.elem_type for graph in graphs for x in graph.input}
        codes |= {x.name: x.data_type for graph in graphs for x in graph.initializer}
        return {name: dtype_of(code) for name, code in codes.items() if code}

    @cached_property
    def overridable(self) -> set[str]:
        """The initializers that are inputs too, whose type is therefore part of the interface."""
        graph = self.outline.graph
        inputs = {
            x.name for x in graph.input if self.outline.ir_version >= _FIRST_IR_WITH_OVERRIDES
        }
        return inputs.intersection(tensor.name for tensor in graph.initializer)

    @cached_property
    def data_files(self) -> set[Path]:
        """The files that hold its external data."""
        if self.file is None:
            return set()
        graphs = topology.all_graphs(self.outline.graph)
        tensors = [tensor for graph in graphs for tensor in graph.initializer]
        tensors += [attribute.t for node in self.nodes for attribute in node.attribute]
        entries = (entry for tensor in tensors for entry in tensor.external_data)
        return {self.file.path.parent / x.value for x in entries if x.key == "location"}
