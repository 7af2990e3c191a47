"""Tells an ONNX pass that has rewritten something from one that has only written the model anew."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any


def wiring(model: Any) -> Counter[Hashable]:
    """The nodes and constants, whatever their names, their order and the defaults spelled out."""
    found = Counter[Hashable]()
    _count(model.graph, {}, found)
    return found


def _count(graph: Any, outer: Mapping[str, Hashable], found: Counter[Hashable]) -> None:
    sources = {**outer, **{item.name: at for at, item in enumerate(graph.input)}}
    sources.update((tensor.name, _constant(tensor)) for tensor in graph.initializer)
    found.update(sources[tensor.name] for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            sources[node.output[0]] = _constant(node.attribute[0].t)
            found[sources[node.output[0]]] += 1
            continue
        for item in node.attribute:
            if item.HasField("g"):
                _count(item.g, sources, found)
        settings = {item.SerializeToString() for item in node.attribute if not item.HasField("g")}
        operands = tuple(sources.get(name) for name in node.input)
        found[node.op_type, frozenset(settings - _defaults(node.op_type)), operands] += 1
        sources.update((name, (node.op_type, at)) for at, name in enumerate(node.output) if name)


def _constant(tensor: Any) -> Hashable:
    return tensor.data_type, tuple(tensor.dims)


@cache
def _defaults(op_type: str) -> frozenset[bytes]:
    from onnx import defs

    attributes = defs.get_schema(op_type).attributes.values() if defs.has(op_type) else ()
    return frozenset(item.default_value.SerializeToString() for item in attributes)
