"""What TensorFlow's registry says of a node: its attributes and the dtypes it takes and gives."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

from tensorflow.python.framework import op_def_registry

from irtest.base.errors import InvalidModel
from irtest.frontends.common.node import Unsupported
from irtest.frontends.tensorflow.tensors import dtype_name, sizes_of
from irtest.ir import LimitExceeded

MAX_ARITY = 1 << 16
"""The most tensors in one list of inputs or outputs."""

# By an attribute's declared type, the field of an `AttrValue` that holds it.
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
_DECODERS: dict[str, Any] = {
    "string": lambda text: text.decode(errors="replace"),
    "type": dtype_name,
    "shape": sizes_of,
}


@cache
def definition_of(op: str) -> Any:
    """The `OpDef` of an op, or `None`."""
    return op_def_registry.get(op)


@cache
def _declared(op: str) -> dict[str, Any]:
    return {attr.name: attr for attr in definition_of(op).attr}


@cache
def typing_attributes(op: str) -> frozenset[str]:
    """The attributes that only say how many inputs and outputs there are, and of what dtypes."""
    definition = definition_of(op)
    arguments = (*definition.input_arg, *definition.output_arg)
    return frozenset(
        name for arg in arguments for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)
    )


def stated_attributes(proto: Any) -> list[str]:
    """The attributes of a node that are not at their default. An unknown one is refused.

    Names that start with "_" are TensorFlow's notes on placement, shapes and compilation.
    """
    declared, stated = _declared(proto.op), []
    for name in sorted(proto.attr):
        if name in declared:
            if proto.attr[name] != declared[name].default_value:
                stated.append(name)
        elif name == "_kernel" or not name.startswith("_"):
            raise Unsupported(f"the attribute {name!r} is unknown")
    return stated


def attribute(proto: Any, name: str) -> Any:
    """An attribute's value, else its default; `None` if this op has no such attribute."""
    declared = _declared(proto.op).get(name)
    if declared is None:
        return None
    if name not in proto.attr and not declared.HasField("default_value"):
        raise InvalidModel(f"the attribute {name!r} is missing")
    value = proto.attr.get(name, declared.default_value)
    kind = declared.type.removeprefix("list(").removesuffix(")")
    field, is_list = _FIELDS.get(kind, kind), kind != declared.type
    found = value.WhichOneof("value")
    if found not in (("list", None) if is_list else (field,)):
        raise InvalidModel(f"the attribute {name!r} must be of type {declared.type}")
    decode = _DECODERS.get(kind, lambda item: item)
    if is_list:
        return tuple(map(decode, getattr(value.list, field)))
    return decode(getattr(value, field))


def argument_dtypes(proto: Any, argument: Any) -> list[str]:
    """The dtype of each tensor that one declared input or output stands for."""
    if argument.type_list_attr:
        return list(attribute(proto, argument.type_list_attr))
    count = attribute(proto, argument.number_attr) if argument.number_attr else 1
    if count > MAX_ARITY:
        raise LimitExceeded(f"{argument.number_attr} is {count}, over {MAX_ARITY:,}")
    named = argument.type_attr
    return [attribute(proto, named) if named else dtype_name(argument.type)] * count


def _dtypes(side: str, proto: Any) -> list[str]:
    arguments = getattr(definition_of(proto.op), side)
    return [dtype for argument in arguments for dtype in argument_dtypes(proto, argument)]


input_dtypes = partial(_dtypes, "input_arg")
output_dtypes = partial(_dtypes, "output_arg")
