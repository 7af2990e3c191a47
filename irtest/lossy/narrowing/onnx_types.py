"""Which inputs of an ONNX node take a narrow float, by the schema of its op."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from irtest.frontends.onnx import topology
from irtest.frontends.onnx.fast_import import NodeProto, TensorProto
from irtest.frontends.onnx.node import find_schema

CONTROL = ("If", "Loop", "Scan")
"""These pass float32 in and out, and the nodes of their bodies are narrowed one by one."""
TYPED_BY_ATTRIBUTE = ("Cast", "ConstantOfShape")
# Its result is the very bits of float32.
_READS_BITS = ("BitCast",)
# Their other float inputs decide shapes.
_ONLY_THE_FIRST = ("Resize", "Upsample")


class _Signature(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    allowed: Mapping[str, list[str]]


@cache
def _of_onnxruntime() -> Mapping[tuple[str, str], Any]:
    try:
        from onnxruntime.capi._pybind_state import get_all_operator_schema
    except ImportError:
        return {}
    return {(schema.domain, schema.name): schema for schema in get_all_operator_schema()}


def _is_float32_inside(schema: Any) -> bool:
    """Whether its types come from a function body whose constants suit only float32."""
    if not getattr(schema, "has_function", False) or schema.has_type_and_shape_inference_function:
        return False
    attributes = (x for node in schema.function_body.node for x in node.attribute)
    return any(x.t.data_type == TensorProto.FLOAT for x in attributes)


@cache
def _signature(domain: str, op_type: str, opset: int) -> _Signature | None:
    schema: Any = find_schema(domain, op_type, opset) or _of_onnxruntime().get((domain, op_type))
    if schema is None or op_type in _READS_BITS or _is_float32_inside(schema):
        return None
    inputs, outputs = (
        [x.type_str if hasattr(x, "type_str") else x.typeStr for x in side]
        for side in (schema.inputs, schema.outputs)
    )
    allowed = {x.type_param_str: list(x.allowed_type_strs) for x in schema.type_constraints}
    return _Signature(inputs, outputs, allowed)


def narrow_inputs(
    node: NodeProto, opsets: Mapping[str, int], dtypes: Mapping[str, str], to: str
) -> set[int] | None:
    """The inputs that become narrow along with the outputs, or `None` if the node cannot."""
    domain = topology.domain_of(node.domain)
    signature = _signature(domain, node.op_type, opsets.get(domain, 1))
    if signature is None or topology.subgraphs(node):
        return None
    if not all(dtypes.get(name) for name in (*node.input, *node.output) if name):
        return None

    def parameters(names: Any, formal: list[str]) -> dict[int, str]:
        floats = (at for at, name in enumerate(names) if dtypes.get(name) == "float32")
        return {at: formal[min(at, len(formal) - 1)] for at in floats}

    def takes(parameter: str) -> bool:
        return f"tensor({to})" in signature.allowed.get(parameter, ())

    inputs = parameters(node.input, signature.inputs)
    inputs = {
        at: x
        for at, x in inputs.items()
        if takes(x) and not (at and node.op_type in _ONLY_THE_FIRST)
    }
    outputs = set(parameters(node.output, signature.outputs).values())
    follow = node.op_type in TYPED_BY_ATTRIBUTE or outputs <= set(inputs.values())
    return set(inputs) if follow and all(map(takes, outputs)) and (inputs or outputs) else None
