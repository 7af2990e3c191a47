"""Reads the attributes of an opaque call out of its payload."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple


class Attributes(NamedTuple):
    values: Mapping[str, tuple[Any, ...]]
    """The numbers and texts of each attribute, with the defaults that are known filled in."""
    version: int = 0
    """Two versions of an op need not have the same attributes."""


@lru_cache(maxsize=512)
def attributes_of(home: str, payload: bytes) -> Attributes:
    """A TVM payload is a program and has none. Nor has one that is damaged: running it says so."""
    try:
        if home == "onnx":
            return _of_onnx(payload)
        if home == "tensorflow":
            import tensorflow as tf

            items = tf.compat.v1.NodeDef.FromString(payload).attr.items()
            return Attributes({name: tuple(_leaves(value)) for name, value in items})
        if home == "torch":
            items = json.loads(payload)["arguments"].items()
            return Attributes({name: tuple(_leaves(value)) for name, value in items})
    except Exception:
        pass
    return Attributes({})


def _of_onnx(payload: bytes) -> Attributes:
    from irtest.frontends.onnx.fast_import import AttributeProto, ModelProto
    from irtest.frontends.onnx.node import declared_attributes, find_schema
    from irtest.frontends.onnx.tensors import TensorReader

    model = ModelProto.FromString(payload)
    node = model.graph.node[0]
    version = next(item.version for item in model.opset_import if item.domain == node.domain)
    schema = find_schema(node.domain, node.op_type, version)
    declared = declared_attributes(schema) if schema else {}
    given = {name: item.default_value for name, item in declared.items()}
    given.update((item.name, item) for item in node.attribute)
    values = {
        name: tuple(TensorReader(None).read(item.t).reshape(-1).tolist())
        if item.type == AttributeProto.TENSOR
        else tuple(_leaves(item))
        for name, item in given.items()
        if item.type not in (AttributeProto.GRAPH, AttributeProto.GRAPHS)
    }
    return Attributes(values, version)


def _leaves(value: Any) -> Iterator[Any]:
    """The numbers and texts in a protobuf message or in JSON data."""
    if hasattr(value, "ListFields"):
        fields = (item for field, item in value.ListFields() if field.name not in ("name", "type"))
        value = list(fields)
    if isinstance(value, Mapping):
        # In PyTorch's payloads these stand for operands.
        yield from _leaves([item for key, item in value.items() if key not in ("tensor", "number")])
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif value is None or isinstance(value, int | float | str):
        yield value
    else:
        for item in value:
            yield from _leaves(item)
