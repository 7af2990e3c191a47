"""Edits the user's ONNX model into a mixed one. Its nodes, names and interface stay."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from irtest.frontends.onnx import topology
from irtest.frontends.onnx.fast_import import GraphProto, ModelProto, NodeProto, TensorProto
from irtest.frontends.onnx.tensors import TensorReader, code_of
from irtest.ir.dtypes import Array, to_numpy
from irtest.lossy.narrowing.constants import fitted, mask_size, within
from irtest.lossy.narrowing.onnx_types import narrow_inputs
from irtest.lossy.narrowing.units import Units
from irtest.lossy.onnx_source import name_of

# A constant of up to this size, which both kinds of node read, is stored twice and not cast.
_SMALL = 1024

Forms = ChainMap[str, dict[bool, str]]
"""For each value in sight, its name in the narrow dtype (True) and in float32 (False)."""


def mixed_model(units: Units, kept: Collection[str], masks: Collection[str]) -> ModelProto:
    """`masks` names the constants to clamp."""
    assert units.source is not None
    model = units.source.copy()
    _Writer(model, units, kept, masks).edit(model.graph, ChainMap())
    return model


class _Writer:
    def __init__(
        self, model: ModelProto, units: Units, kept: Collection[str], masks: Collection[str]
    ) -> None:
        self.model, self.units, self.to, self.masks = model, units, units.to, masks
        self.narrow = set(units.names) - set(kept)
        self.dtypes, self.opsets = units.dtypes(), topology.opsets_of(model.opset_import)
        self.overridable = units.source.overridable if units.source else set()
        self.small: dict[str, Array] = {}
        self.wanted: dict[str, set[bool]] = defaultdict(set)
        """Whether the readers of a value are narrow."""
        self.taken: set[str] = set()
        self.node_names = {node.name for node in topology.all_nodes(model.graph.node)}
        for graph in topology.all_graphs(model.graph):
            self.taken.update(topology.given_names(graph))
            for name in (*(item.name for item in graph.output), *self.overridable):
                self.wanted[name].add(False)
            for node in graph.node:
                self.taken.update((node.name, *node.output))
                narrow = self._narrow_inputs(node) or ()
                for at, name in enumerate(node.input):
                    self.wanted[name].add(at in narrow)

    def _narrow_inputs(self, node: NodeProto) -> set[int] | None:
        if self.units.of_node(node) not in self.narrow:
            return None
        return narrow_inputs(node, self.opsets, self.dtypes, self.to)

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def edit(self, graph: GraphProto, outer: Forms) -> None:
        forms, given = outer.new_child(), topology.given_names(graph)
        forms.update({name: {False: name} for name in given})
        for name in given:
            self.small.pop(name, None)
        for tensor in graph.initializer:
            if tensor.data_type == TensorProto.FLOAT:
                data = TensorReader(None).read(tensor)
                forms[tensor.name] = {self._store(tensor, tensor.name, data): tensor.name}
        outputs, nodes = {item.name for item in graph.output}, list[NodeProto]()
        for node in topology.in_order(graph.node, given, outer):
            nodes += self._rewritten(node, forms, outputs)
        for item in graph.output:
            if item.name in forms and item.name not in forms.maps[0]:
                nodes += self._converted(item.name, False, forms)
                item.name = forms[item.name][False]
        # Clearing the field would take the nodes in hand with it.
        count = len(graph.node)
        graph.node.extend(nodes)
        del graph.node[:count]
        for item in (*graph.input, *graph.value_info):
            if forms.get(item.name, {}).get(True) == item.name:
                item.type.tensor_type.elem_type = code_of(self.to)

    def _store(self, tensor: TensorProto, name: str, data: Array) -> bool:
        """Puts a constant into the dtype that its readers want, and says if that is narrow."""
        is_narrow, is_mask = self.wanted[name] == {True}, name in self.masks
        data = within(data, mask_size(self.to)) if is_mask else data
        if data.size <= _SMALL and name not in self.overridable:
            self.small[name] = data
        if is_narrow or is_mask:
            _fill(
                tensor,
                fitted(data, self.to) if is_narrow else data,
                self.to if is_narrow else "float32",
            )
        return is_narrow

    def _rewritten(
        self, node: NodeProto, forms: Forms, outputs: Collection[str]
    ) -> Iterator[NodeProto]:
        narrow = self._narrow_inputs(node)
        for inner in topology.subgraphs(node):
            self.edit(inner, forms)
        for at, name in enumerate(node.input):
            if name in forms:
                is_narrow = at in (narrow or ())
                yield from self._converted(name, is_narrow, forms)
                node.input[at] = forms[name][is_narrow]
        # Runtimes refuse two nodes of one name, and another node may be named after this output.
        if not node.name and name_of(node) not in self.node_names:
            node.name = name_of(node)
        # Another branch may have had a constant of the same name.
        for name in node.output:
            self.small.pop(name, None)
        gives_narrow = self._retyped(node, narrow is not None)
        casts = []
        for at, name in enumerate(node.output):
            is_narrow = gives_narrow and self.dtypes.get(name) == "float32"
            forms[name] = {is_narrow: name}
            if is_narrow and name in outputs:
                node.output[at] = self._fresh(f"{name}_{self.to}")
                forms[name] = {True: node.output[at], False: name}
                casts.append(self._cast(node.output[at], name, "float32"))
        yield from (node, *casts)

    def _retyped(self, node: NodeProto, is_narrow: bool) -> bool:
        """Changes the attribute that sets the dtype of its result. Says if that is now narrow."""
        name = next(iter(node.output), "")
        if self.dtypes.get(name) != "float32" or topology.domain_of(node.domain):
            return is_narrow
        if node.op_type == "Cast" and is_narrow:
            next(x for x in node.attribute if x.name == "to").i = code_of(self.to)
        elif node.op_type == "ConstantOfShape" and (is_narrow or name in self.masks):
            data = _value_of(node)
            data = within(data, mask_size(self.to)) if name in self.masks else data
            _fill(
                _as_tensor(node),
                fitted(data, self.to) if is_narrow else data,
                self.to if is_narrow else "float32",
            )
        elif node.op_type == "Constant":
            tensor = TensorProto()
            is_narrow = self._store(tensor, name, _value_of(node))
            if tensor.data_type:
                _as_tensor(node).CopyFrom(tensor)
        return is_narrow

    def _converted(self, name: str, is_narrow: bool, forms: Forms) -> Iterator[NodeProto]:
        """A kept node reads the float32 value itself, never a cast of its narrow copy."""
        if is_narrow in forms[name]:
            return
        dtype = self.to if is_narrow else "float32"
        copy = self._fresh(f"{name}_{dtype}")
        if is_narrow and name in self.small:
            node = NodeProto(
                op_type="Constant", name=self._fresh(f"{copy}_constant"), output=[copy]
            )
            _fill(_as_tensor(node), fitted(self.small[name], dtype), dtype)
        else:
            node = self._cast(forms[name][not is_narrow], copy, dtype)
        # A copy that a subgraph makes is not in sight outside it.
        forms[name] = {**forms[name], is_narrow: copy}
        yield node

    def _cast(self, source: str, target: str, dtype: str) -> NodeProto:
        node = NodeProto(
            op_type="Cast", name=self._fresh(f"{target}_cast"), input=[source], output=[target]
        )
        attribute = node.attribute.add(name="to", i=code_of(dtype))
        attribute.type = attribute.INT
        return node


def _value_of(node: NodeProto) -> Array:
    """Of a `Constant` or a `ConstantOfShape` in float32."""
    for x in node.attribute:
        if x.name in ("value", "sparse_value"):
            return TensorReader(None).read(x.t if x.name == "value" else x.sparse_tensor)
        return np.array(x.f if x.name == "value_float" else x.floats, np.float32)
    return np.zeros(1, np.float32)


def _as_tensor(node: NodeProto) -> TensorProto:
    """An empty tensor, in the place of the node's attribute."""
    del node.attribute[:]
    attribute = node.attribute.add(name="value")
    attribute.type = attribute.TENSOR
    return attribute.t


def _fill(tensor: TensorProto, data: Array, dtype: str) -> None:
    tensor.raw_data = data.astype(to_numpy(dtype)).tobytes()
    tensor.data_type, tensor.dims[:] = code_of(dtype), data.shape
    tensor.ClearField("float_data")
