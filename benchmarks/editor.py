"""Building and editing flat ONNX graphs, with a record of the values that an edit changed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

Array = NDArray[Any]
# A value's name, or a constant. Python floats stand for float32, and integers for int64.
Operand = str | float | list[int] | np.generic | Array


class Editor:
    """Edits `model` in place. Nodes may be added in any order: `finish` sorts and prunes them."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.nodes = [_copy(node) for node in model.graph.node]
        self.changed: list[str] = []
        self._initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        self._names = {name for node in self.nodes for name in (*node.input, *node.output)}

    def find(self, *op_types: str) -> list[NodeProto]:
        return [node for node in self.nodes if node.op_type in op_types]

    def producer(self, value: str, *op_types: str) -> NodeProto | None:
        """The node that computes `value`, provided it is of one of `op_types`."""
        return next((node for node in self.find(*op_types) if value in node.output), None)

    def consumers(self, value: str) -> list[NodeProto]:
        return [node for node in self.nodes if value in node.input]

    def is_constant(self, value: str) -> bool:
        return value in self._initializers or self.producer(value, "Constant") is not None

    def constant(self, value: str) -> Array:
        """A writable copy of a constant's contents."""
        node = self.producer(value, "Constant")
        tensor = attributes(node)["value"] if node else self._initializers[value]
        return numpy_helper.to_array(tensor).copy()

    def op(self, op_type: str, *operands: Operand, **attrs: Any) -> str:
        """Add a node with one result, and return the result's name."""
        return self.multi_op(op_type, 1, *operands, **attrs)[0]

    def multi_op(self, op_type: str, results: int, *operands: Operand, **attrs: Any) -> list[str]:
        inputs = [self.value(operand) for operand in operands]
        outputs = [self._fresh(op_type.lower()) for _ in range(results)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, **attrs))
        self.changed += outputs
        return outputs

    def value(self, operand: Operand) -> str:
        """The name of `operand`, which becomes an initializer if it is a constant."""
        if isinstance(operand, str):
            return operand
        dtype = np.float32 if type(operand) is float else None
        tensor = numpy_helper.from_array(np.asarray(operand, dtype), self._fresh("const"))
        self.model.graph.initializer.append(tensor)
        self._initializers[tensor.name] = self.model.graph.initializer[-1]
        return tensor.name

    def set_operand(self, node: NodeProto, position: int, operand: Operand) -> None:
        """Change what one node reads. Other readers of the old operand keep it."""
        node.input[position] = self.value(operand)
        self.changed += node.output
        if not isinstance(operand, str):
            self.changed.append(node.input[position])

    def set_attributes(self, node: NodeProto, **attrs: Any) -> None:
        merged = attributes(node) | attrs
        del node.attribute[:]
        node.attribute.extend(helper.make_attribute(*item) for item in merged.items())
        self.changed += node.output

    def set_op_type(self, node: NodeProto, op_type: str) -> None:
        node.op_type = op_type
        self.changed += node.output

    def replace(self, old: str, new: str) -> None:
        """Give the name `old` to the value `new`, just added, which may itself read `old`."""
        retired = self._fresh("before")
        added = set(self.changed)
        for node in self.nodes:
            if added.intersection(node.output):
                node.input[:] = [retired if name == old else name for name in node.input]
            renames = {old: retired, new: old}
            node.output[:] = [renames.get(name, name) for name in node.output]
        self.changed += [old, retired]

    def bypass(self, node: NodeProto, value: str) -> None:
        """Drop `node`, so that its readers read `value`."""
        dropped = node.output[0]
        if any(output.name == dropped for output in self.model.graph.output):
            self.replace(dropped, self.op("Identity", value))
            return
        for reader in self.consumers(dropped):
            reader.input[:] = [value if name == dropped else name for name in reader.input]
            self.changed += reader.output
        self.changed.append(value)

    def finish(self) -> list[str]:
        """Write the live nodes back in order, and return the changed values that are live."""
        graph = self.model.graph
        self.nodes = list(self._live_nodes())
        live = {name for node in self.nodes for name in (*node.input, *node.output)}
        del graph.node[:]
        graph.node.extend(self.nodes)
        for entries in (graph.initializer, graph.value_info):
            for position in reversed(range(len(entries))):
                if entries[position].name not in live:
                    del entries[position]
        return [name for name in dict.fromkeys(self.changed) if name in live]

    def _live_nodes(self) -> Iterator[NodeProto]:
        """The nodes that the outputs need: each after its operands, otherwise as they stood."""
        position = {name: i for i, node in enumerate(self.nodes) for name in node.output}
        needed: set[int] = set()
        pending = [output.name for output in self.model.graph.output]
        while pending:
            index = position.get(pending.pop())
            if index is not None and index not in needed:
                needed.add(index)
                pending += self.nodes[index].input
        stack = sorted(needed, reverse=True)
        while stack:
            node = self.nodes[stack[-1]]
            waiting = [position[name] for name in node.input if position.get(name) in needed]
            if waiting:
                stack += reversed(waiting)
            elif (index := stack.pop()) in needed:
                needed.remove(index)
                yield node

    def _fresh(self, stem: str) -> str:
        number = len(self._names)
        while f"{stem}_{number}" in self._names:
            number += 1
        self._names.add(f"{stem}_{number}")
        return f"{stem}_{number}"


def attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _copy(node: NodeProto) -> NodeProto:
    return NodeProto.FromString(node.SerializeToString())
