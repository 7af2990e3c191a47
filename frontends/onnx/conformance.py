"""Holds nodes to their schemas. Only what onnxruntime refuses too makes a model invalid."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from irtest.base.errors import InvalidModel
from irtest.frontends.onnx import topology
from irtest.frontends.onnx.fast_import import AttributeProto
from irtest.frontends.onnx.node import MICROSOFT, OnnxNode, Value, declared_attributes, find_schema
from irtest.frontends.onnx.tensors import code_of, dtype_of, type_name
from irtest.ir import Constant, TensorType, Var
from irtest.ir.dtypes import ANY

if TYPE_CHECKING:
    from onnx import GraphProto, defs

_ML = "ai.onnx.ml"
RUNTIME_DOMAINS = ("", _ML, MICROSOFT, "com.microsoft.nchwc", "com.ms.internal.nhwc")
"""The domains of onnxruntime's own ops. It needs no import for them."""

_EXPERIMENTAL = """
    Affine ConstantFill Crop DynamicSlice GRUUnit GivenTensorFill ImageScaler ParametricSoftplus
    Scale ScaledTanh
"""
_OF_RUNTIMES = """
    ATen LayerNormalization MeanVarianceNormalization MemcpyFromHost MemcpyToHost
    SimplifiedLayerNormalization ThresholdedRelu
"""
_FIRST_WITHOUT_EXPERIMENTAL = 10
# onnxruntime lets these have any attribute.
_UNCHECKED = ("Constant", "LayerNormalization")
# ONNX has deprecated this one, but onnxruntime runs it.
_STILL_RUN = ("GroupNormalization",)


def check_node(node: OnnxNode, inputs: Sequence[Value | None]) -> None:
    """Runtimes read the nodes of a local function by the model's opsets, and so does this."""
    model = node.scope.model
    opset = model.opsets.get(node.domain) or node.scope.opsets.get(node.domain)
    if opset is None:
        if node.domain not in RUNTIME_DOMAINS:
            raise InvalidModel(f"the model imports no opset for the domain {node.domain!r}")
        return
    if node.domain not in ("", _ML):
        return
    attributes = tuple([(name, item.type) for name, item in node.attributes.items()])
    dtypes = tuple([x and _dtype(x) for x in inputs]) + (None,) * (len(node.inputs) - len(inputs))
    if fault := _fault(node.domain, node.op_type, opset, attributes, dtypes, len(node.outputs)):
        is_local = model.functions and topology.function_key(node.proto) in model.functions
        if not is_local:
            raise InvalidModel(fault)


def _dtype(value: Value) -> str:
    type_ = value.type if isinstance(value, (Var, Constant)) else None
    return type_.dtype if isinstance(type_, TensorType) else ANY


@lru_cache(maxsize=4096)
def _fault(
    domain: str,
    op_type: str,
    opset: int,
    attributes: tuple[tuple[str, int], ...],
    dtypes: tuple[str | None, ...],
    outputs: int,
) -> str | None:
    schema = find_schema(domain, op_type, opset)
    if schema is None:
        return None if _is_outside_the_standard(op_type, opset) else f"opset {opset} has no such op"
    if schema.deprecated and op_type not in _STILL_RUN:
        return f"it was removed in opset {schema.since_version}, and the model has opset {opset}"
    for what, found, least, most in (
        ("inputs", len(dtypes), schema.min_input, schema.max_input),
        ("outputs", outputs, schema.min_output, schema.max_output),
    ):
        if not least <= found <= most:
            bound = f"at least {least}" if found < least else f"at most {most}"
            return f"in opset {opset} it has {bound} {what}, found {found}"
    return _attribute_fault(schema, opset, dict(attributes)) or _input_fault(schema, opset, dtypes)


def _is_outside_the_standard(op_type: str, opset: int) -> bool:
    """Whether runtimes know the op in the standard domain, under an opset that lacks it."""
    is_experimental = opset < _FIRST_WITHOUT_EXPERIMENTAL and op_type in _EXPERIMENTAL.split()
    return is_experimental or op_type in _OF_RUNTIMES.split() or op_type.endswith("_TRT")


def _attribute_fault(schema: defs.OpSchema, opset: int, given: Mapping[str, int]) -> str | None:
    if schema.name in _UNCHECKED:
        return None
    declared = declared_attributes(schema)
    for name in given:
        if name not in declared and not name.startswith("__"):
            return f"in opset {opset} it has no attribute {name!r}"
    for name, item in declared.items():
        if item.required and name not in given:
            return f"the attribute {name!r} is missing"
        if given.get(name, item.type) != item.type:
            wanted, found = map(AttributeProto.AttributeType.Name, (item.type, given[name]))
            return f"the attribute {name!r} must be {wanted}, found {found}"
    return None


def _input_fault(schema: defs.OpSchema, opset: int, dtypes: Iterable[str | None]) -> str | None:
    formals, bound = schema.inputs, dict[str, str]()
    for position, dtype in enumerate(dtypes):
        # The schema's last input may be variadic, and then covers all further ones.
        formal = formals[min(position, len(formals) - 1)]
        if dtype is None and formal.option == schema.FormalParameterOption.Single:
            return f"its input {position}, {formal.name}, is missing"
        if dtype is None or dtype == ANY:
            continue
        if type_name(dtype) not in formal.types:
            return f"opset {opset} does not allow {dtype} for its input {position}"
        if formal.is_homogeneous and bound.setdefault(formal.type_str, dtype) != dtype:
            return f"its inputs must share a dtype, but are {bound[formal.type_str]} and {dtype}"
    return None


def check_declared(graph: GraphProto, values: Mapping[str, Value | None]) -> None:
    """Runtimes overlook a stale shape, but not a wrong element type."""
    for item in (*graph.value_info, *graph.output):
        value, code = values.get(item.name), item.type.tensor_type.elem_type
        dtype = ANY if value is None or not code else _dtype(value)
        if dtype != ANY and code != code_of(dtype) and item.name not in topology.given_names(graph):
            raise InvalidModel(f"{item.name!r} is declared as {dtype_of(code)}, but is {dtype}")
