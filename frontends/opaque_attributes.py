"""Reads the attributes of an opaque call out of its payload."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from attrs import evolve, frozen

from irtest.ir import Attrs, Call
from irtest.ir.dtypes import Array

_LEAST_IN_A_TABLE = 8


@frozen(eq=False)
class Attributes:
    values: Mapping[str, tuple[Any, ...]]
    """The numbers and texts of each attribute, with the defaults that are known filled in."""
    version: int = 0
    """Two versions of an op need not have the same attributes."""

    def of_type(self, kind: type) -> list[Any]:
        """Each once, and none that is NaN."""
        found = (x for values in self.values.values() for x in values if type(x) is kind)
        return list(dict.fromkeys(x for x in found if x == x))

    @cached_property
    def floats(self) -> Array:
        return np.array(self.of_type(float))

    @property
    def tables(self) -> dict[str, tuple[Any, ...]]:
        return {key: x for key, x in self.values.items() if len(x) >= _LEAST_IN_A_TABLE}

    @cached_property
    def term_size(self) -> float:
        """The usual size of the smallest weights, of which a result may be a sum that cancels."""
        sizes = (np.abs(x).mean() for x in self.tables.values() if type(x[0]) is float)
        return float(min(filter(lambda size: 0 < size < np.inf, sizes), default=0))


def attributes(call: Call) -> Attributes:
    """Those in the payload of a call. One that is not opaque has none."""
    return _read(call.attrs.get("home", ""), call.attrs.get("payload", b""))


def with_attribute_of(twin: Call, name: str, call: Call) -> Call:
    """`call` with one attribute as `twin` has it. Only ONNX's can be changed one at a time."""
    payload = twin.attrs["payload"]
    if call.attrs["home"] == "onnx":
        from irtest.frontends.onnx.payload import unpack

        model, other = unpack(call.attrs["payload"]), unpack(payload).graph.node[0]
        node = model.graph.node[0]
        kept = [x for x in node.attribute if x.name != name]
        node.ClearField("attribute")
        node.attribute.extend([*kept, *(x for x in other.attribute if x.name == name)])
        payload = model.SerializeToString()
    return evolve(call, attrs=Attrs(call.attrs, payload=payload))


@lru_cache(maxsize=512)
def _read(home: str, payload: bytes) -> Attributes:
    """A TVM payload is a program and has none. Nor has one that is damaged: running it says so."""
    try:
        if home == "onnx":
            return _of_onnx(payload)
        if home == "python":
            from irtest.frontends.onnx.fast_import import NodeProto

            node = NodeProto.FromString(payload)
            return Attributes({item.name: tuple(_leaves(item)) for item in node.attribute})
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
