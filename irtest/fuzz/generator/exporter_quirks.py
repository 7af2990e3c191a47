"""Other ways to write the same ONNX graph, each of which some exporter has."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper

from irtest.codegen.onnx.draft import Draft, DraftNode, Value
from irtest.frontends.onnx.topology import all_nodes
from irtest.fuzz.generator.builder import GraphBuilder

_DEFAULTS: dict[str, dict[str, Any]] = {
    "ArgMax": {"axis": 0, "keepdims": 1},
    "ArgMin": {"axis": 0, "keepdims": 1},
    "BatchNormalization": {"epsilon": float(np.float32(1e-5))},
    "Conv": {"group": 1},
    "Elu": {"alpha": 1.0},
    "Flatten": {"axis": 1},
    "Gather": {"axis": 0},
    "Gemm": {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0},
    "LayerNormalization": {"axis": -1, "epsilon": 1e-5},
    "LogSoftmax": {"axis": -1},
    "Softmax": {"axis": -1},
    "Split": {"axis": 0},
    "Trilu": {"upper": 1},
    **{f"Reduce{name}": {"keepdims": 1} for name in ("Sum", "Mean", "Max", "Min", "Prod", "L2")},
}
_OLD_OPSET = 12
_WERE_ATTRIBUTES = {"Squeeze": "axes", "Unsqueeze": "axes", "ReduceSum": "axes", "Split": "split"}
_SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")


def _nodes(draft: Draft) -> Iterator[DraftNode]:
    return (node for graph in draft.graph.walk() for node in graph.nodes)


def _numbers(value: Value | None) -> Any:
    return None if value is None or value.data is None else value.data.tolist()


def leave_out_defaults(g: GraphBuilder, draft: Draft) -> None:
    for node in _nodes(draft):
        if g.chance(0.35):
            for name, default in _DEFAULTS.get(node.op_type, {}).items():
                if node.attrs.get(name) == default:
                    del node.attrs[name]
            _leave_out_operands(node, draft.opset)


def _leave_out_operands(node: DraftNode, opset: int) -> None:
    inputs, name = node.inputs, node.op_type
    if not inputs or inputs[0] is None or inputs[0].shape is None:
        return
    shape, last = inputs[0].shape, _numbers(inputs[-1])
    if name == "Slice" and len(inputs) == 5 and last and set(last) == {1}:
        del inputs[3 if _numbers(inputs[3]) == list(range(len(last))) else 4 :]
    elif name == "Pad" and len(inputs) == 3 and last == 0 and not np.signbit(last):
        inputs.pop()
    elif name == "Transpose" and node.attrs["perm"] == list(range(len(shape)))[::-1]:
        del node.attrs["perm"]
    elif name == "Split" and last and len(set(last)) == 1:
        inputs.pop()
        node.attrs.update({"num_outputs": len(last)} if opset >= 18 else {})
    elif name == "Squeeze" and inputs[0].sizes() and last and len(last) == shape.count(1):
        inputs.pop()
    elif name.startswith("Reduce") and len(node.attrs.get("axes", last) or ()) == len(shape):
        node.attrs.pop("axes", None)
        del inputs[1:]


def use_old_opset(draft: Draft) -> None:
    """Go back to when axes were attributes and a softmax flattened, if every node can."""
    nodes = list(_nodes(draft))
    if draft.opset != _OLD_OPSET + 1 or not all(map(_has_old_form, nodes)):
        return
    draft.opset = _OLD_OPSET
    for node in nodes:
        if node.op_type in _WERE_ATTRIBUTES and len(node.inputs) > 1:
            node.attrs[_WERE_ATTRIBUTES[node.op_type]] = _numbers(node.inputs.pop())
        elif node.op_type in _SOFTMAXES:
            node.attrs.setdefault("axis", -1)


def _has_old_form(node: DraftNode) -> bool:
    if node.op_type in _WERE_ATTRIBUTES:
        is_known = all(map(_numbers, node.inputs[1:]))
        return is_known and "noop_with_empty_axes" not in node.attrs
    if node.op_type in _SOFTMAXES:
        return node.attrs.get("axis", -1) == -1
    is_bool = any(value and value.dtype == "bool" for value in node.inputs)
    return node.op_type not in ("Resize", "If", "Loop") and not (is_bool and node.op_type == "Pad")


def _constant_node(tensor: onnx.TensorProto) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [tensor.name], value=tensor)


def _prepend(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    for at, node in enumerate(nodes):
        graph.node.insert(at, node)


def write_constants_as_nodes(graph: onnx.GraphProto) -> None:
    _prepend(graph, list(map(_constant_node, graph.initializer)))
    del graph.initializer[:]


def move_constants_into_branches(g: GraphBuilder, graph: onnx.GraphProto) -> None:
    """Give each branch its own constants. Both number them from 0, as their scopes allow."""
    choices = [node for node in graph.node if node.op_type == "If"]
    if not choices or g.chance(0.2):
        return
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for number, choice in enumerate(choices):
        as_nodes = g.chance(0.6)
        for branch in (attribute.g for attribute in choice.attribute):
            own: dict[str, onnx.TensorProto] = {}
            for node in branch.node:
                for at, name in enumerate(node.input):
                    if name in tensors and name not in own:
                        own[name] = onnx.TensorProto()
                        own[name].CopyFrom(tensors[name])
                        own[name].name = f"local{number}_{len(own)}"
                    node.input[at] = own[name].name if name in own else name
            if as_nodes:
                _prepend(branch, list(map(_constant_node, own.values())))
            else:
                branch.initializer.extend(own.values())
    read = {name for node in all_nodes(graph.node) for name in node.input}
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in read:
            del graph.initializer[at]
