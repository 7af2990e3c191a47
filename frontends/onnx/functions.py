"""The bodies of functions: a model's own, and those by which the standard defines ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from irtest.frontends.common.node import Unsupported
from irtest.frontends.onnx import signature, topology
from irtest.frontends.onnx.conformance import RUNTIME_DOMAINS
from irtest.frontends.onnx.fast_import import FunctionProto, ModelProto, NodeProto, TypeProto
from irtest.frontends.onnx.node import (
    RULES,
    Foreign,
    OnnxNode,
    TensorList,
    Value,
    declared_attributes,
    find_schema,
)
from irtest.frontends.onnx.rules import BEFORE_THEIR_OPSET
from irtest.ir.dtypes import ANY


def callable_functions(
    proto: ModelProto, opsets: Mapping[str, int]
) -> dict[topology.FunctionKey, FunctionProto]:
    """The model's functions. Where one has the name of an op, runtimes run the op instead."""

    def is_op(domain: str, name: str, overload: str) -> bool:
        if domain not in RUNTIME_DOMAINS:
            return False
        if domain.startswith("com."):
            return (domain, name) in RULES or (domain, name) in _ops_of_onnxruntime()
        is_early = domain == "" and name in BEFORE_THEIR_OPSET
        return is_early or find_schema(domain, name, opsets.get(domain, 1)) is not None

    found = {topology.function_key(function): function for function in proto.functions}
    return {key: function for key, function in found.items() if not is_op(*key)}


@cache
def _ops_of_onnxruntime() -> set[tuple[str, str]]:
    try:
        from onnxruntime.capi._pybind_state import get_all_operator_schema
    except ImportError:
        return set()
    return {(schema.domain, schema.name) for schema in get_all_operator_schema()}


def declared_type(node: OnnxNode, value: Value | None) -> TypeProto:
    from onnx import helper

    if value is None:
        return TypeProto()
    if isinstance(value, Foreign):
        return value.declared
    if isinstance(value, TensorList):
        return helper.make_sequence_type_proto(signature.declare(value.dtype, None))
    return signature.declare(node.dtype(value), node.b.operand(value).shape)


def standard_body(node: OnnxNode, inputs: Sequence[Value | None]) -> FunctionProto:
    """The function that defines a standard op, for this node's attributes and input types."""
    schema = node.schema
    if schema is None or not (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
        raise Unsupported("it has no lowering")
    unknown = sorted(node.attributes.keys() - declared_attributes(schema).keys())
    node.require(not unknown, f"{', '.join(unknown)} has no lowering")
    for name in declared_attributes(schema):
        node.attr(name)
    tensors = (x for x in inputs if x is not None and not isinstance(x, TensorList | Foreign))
    node.require(ANY not in map(node.dtype, tensors), "the type of an input is unknown")
    try:
        body = _build_body(node, schema, inputs)
    except (ValueError, RuntimeError) as error:
        raise Unsupported(f"its definition does not cover this node: {error}") from error
    node.require(body, "its definition does not cover this node")
    return FunctionProto.FromString(body)


def _build_body(node: OnnxNode, schema: Any, inputs: Sequence[Value | None]) -> bytes:
    dependent, versions = schema.has_context_dependent_function, schema.function_opset_versions
    if dependent:
        versions = schema.context_dependent_function_opset_versions
    # Some ops are older than the ops that their first definition uses.
    version = max((v for v in versions if v <= node.opset), default=min(versions))
    if not dependent:
        return schema.get_function_with_opset_version(version)
    call = NodeProto()
    call.CopyFrom(node.proto)
    padded = [*inputs, *[None] * (len(call.input) - len(inputs))]
    call.input[:] = [
        name if x is not None else "" for name, x in zip(call.input, padded, strict=True)
    ]
    types = [declared_type(node, value).SerializeToString() for value in padded]
    return schema.get_context_dependent_function_with_opset_version(
        version, call.SerializeToString(), types
    )


def instantiate(function: FunctionProto, caller: OnnxNode) -> list[NodeProto]:
    """The function's nodes, with the caller's attributes in place of references to them."""
    given = {attribute.name: attribute for attribute in function.attribute_proto}
    for name, declared in declared_attributes(caller.schema).items():
        if declared.default_value.type:
            given.setdefault(name, declared.default_value)
    given.update(caller.attributes)
    body = FunctionProto(node=function.node)
    # Listed first, so that the graphs which the caller passes in are left as they are.
    for node in list(topology.all_nodes(body.node)):
        for position, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.ref_attr_name in given:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                del node.attribute[position]
    return list(body.node)
