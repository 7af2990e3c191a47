"""Folds a bias or a scale into the ONNX op that takes one. In our IR those are ops apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from attrs import evolve

from irtest.codegen.onnx.draft import DraftGraph, DraftNode, Value
from irtest.ir.dtypes import to_numpy

_RESHAPES = ("Reshape", "Unsqueeze")


def tidy(main: DraftGraph, bypassed: Iterable[Value]) -> None:
    """Fold what can be folded, and drop the nodes that only fed `bypassed` operands."""
    graphs = list(main.walk())
    folder = _Folder(graphs)
    folder.drop_unused(bypassed)
    for graph in graphs:
        own = set(graph.nodes)
        for node in graph.nodes:
            if node.op_type in ("Add", "Mul") and node.payload is None:
                folder.fold(node, own)
    for graph in graphs:
        graph.nodes = [node for node in graph.nodes if node not in folder.gone]


class _Folder:
    def __init__(self, graphs: Sequence[DraftGraph]) -> None:
        self.gone: set[DraftNode] = set()
        self._uses = Counter(v for graph in graphs for node in graph.nodes for v in node.inputs)
        self._uses.update(value for graph in graphs for value in graph.outputs)

    def fold(self, node: DraftNode, neighbours: set[DraftNode]) -> None:
        """Make an `Add` or a `Mul` take the place of the layer before it, where that can be."""
        for result, other in (node.inputs, node.inputs[::-1]):
            assert result is not None and other is not None
            layer = result.producer
            if layer not in neighbours or self._uses[result] > 1 or layer.payload is not None:
                continue
            merged = _absorbed(layer, node.op_type, result, other)
            if merged is None:
                continue
            self._uses.update(merged.inputs)
            self._uses.subtract([*layer.inputs, other])
            self.gone.add(layer)
            self.drop_unused([*layer.inputs, other])
            node.op_type, node.inputs, node.attrs = merged.op_type, merged.inputs, merged.attrs
            return

    def drop_unused(self, values: Iterable[Value | None]) -> None:
        pending = list(values)
        while pending:
            value = pending.pop()
            node = value and value.producer
            if node and node not in self.gone and not self._uses[value] and _is_plain(node):
                self.gone.add(node)
                self._uses.subtract(node.inputs)
                pending.extend(node.inputs)


def _is_plain(node: DraftNode) -> bool:
    return len(node.outputs) == 1 and node.payload is None and node.op_type not in ("If", "Loop")


def _absorbed(layer: DraftNode, op_type: str, result: Value, other: Value) -> DraftNode | None:
    """`layer` as it would be if it also did `op_type` with `other`."""
    if not layer.inputs:
        return None
    x, *operands = layer.inputs
    if layer.op_type in ("Conv", "ConvTranspose") and op_type == "Add" and len(operands) == 1:
        bias = _per_channel(result, other)
        return evolve(layer, inputs=[x, *operands, bias]) if bias else None
    if layer.op_type == "InstanceNormalization" and op_type == "Add" and _is_all(operands[1], 0):
        bias = _per_channel(result, other)
        return evolve(layer, inputs=[x, operands[0], bias]) if bias else None
    if layer.op_type != "LayerNormalization" or len(operands) != 1:
        return None
    axis, scales = layer.attrs["axis"], op_type == "Mul" and _is_all(operands[0], 1)
    if op_type == "Mul" and not scales:
        return None
    if operand := _spread(other, result.sizes(slice(axis, None)), result.rank):
        return evolve(layer, inputs=[x, operand] if scales else [x, *operands, operand])
    is_per_instance = axis in (2, 2 - (result.rank or 0)) and "stash_type" not in layer.attrs
    if scales and is_per_instance and (scale := _per_channel(result, other)):
        zeros = np.zeros(result.sizes(slice(1, 2)) or (), to_numpy(scale.dtype))
        inputs = [x, scale, Value(scale.dtype, zeros.shape, zeros, stem="zeros")]
        return DraftNode("InstanceNormalization", inputs, [], {"epsilon": layer.attrs["epsilon"]})
    return None


def _is_all(value: Value | None, number: int) -> bool:
    if value is not None and value.producer is not None and value.producer.op_type == "Expand":
        value = value.producer.inputs[0]
    return value is not None and value.data is not None and bool(np.all(value.data == number))


def _spread(value: Value, sizes: list[int] | None, rank: int | None) -> Value | None:
    """`value` with just these sizes, if it is the same under broadcasting against `rank` axes."""
    if sizes is None or rank is None:
        return None
    if value.sizes() == sizes:
        return value
    if value.data is None or value.data.ndim > rank:
        return None
    try:
        data = np.broadcast_to(value.data, [1] * (rank - len(sizes)) + sizes).reshape(sizes)
    except ValueError:
        return None
    return evolve(value, shape=data.shape, data=np.ascontiguousarray(data), wishes=(), sources=())


def _per_channel(result: Value, column: Value) -> Value | None:
    """`column` as a vector, if it holds one number for each channel of `result`."""
    shape = result.shape or ()
    if len(shape) < 3 or not isinstance(channels := shape[1], int):
        return None
    wanted = [channels] + [1] * (len(shape) - 2)
    if column.data is not None and (spread := _spread(column, wanted, result.rank)):
        assert spread.data is not None
        return evolve(spread, shape=(channels,), data=spread.data.reshape(-1))
    if column.sizes() not in (wanted, [1, *wanted]):
        return None
    shaping = column.producer
    vector = shaping.inputs[0] if shaping and shaping.op_type in _RESHAPES else None
    return vector if vector and vector.rank == 1 else None
