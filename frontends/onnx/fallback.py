"""Makes the opaque call for a node that has no lowering."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import ModelProto, TypeProto, checker, helper, numpy_helper, shape_inference

from irtest.frontends.onnx import payload, sessions, signature, topology
from irtest.frontends.onnx.functions import declared_type
from irtest.frontends.onnx.node import MICROSOFT, Foreign, OnnxNode, TensorList, Value
from irtest.frontends.onnx.tensors import code_of
from irtest.ir import Atom, Error
from irtest.ops.opaque_calls import describe_results

# Inference reads the contents of shapes, axes and the like.
_MAX_SHOWN_SIZE = 64
_CANNOT_INFER = (shape_inference.InferenceError, checker.ValidationError, ValueError, RuntimeError)


def opaque_call(node: OnnxNode, inputs: Sequence[Value | None], reason: str) -> list[Value | None]:
    captured = topology.captured(node.proto)
    values = [value for value in inputs if value is not None]
    for name in captured:
        if (value := node.scope.values[name]) is None:
            raise Error(f"its subgraph reads {name!r}, which the function's caller left out")
        values.append(value)
    types = [declared_type(node, value) for value in values]
    model = payload.pack(node, captured, list(map(payload.without_sizes, types)))
    names = list(filter(None, node.proto.output))
    found = _result_types(node, model, values, types)
    found = [_completed(node, name, t) for name, t in zip(names, found, strict=True)]
    operands = [_as_operand(node, value, reason) for value in values]
    # Only the kernels of onnxruntime's own ops compute otherwise once they can pack a weight.
    inner = topology.all_nodes(model.graph.node, model.functions)
    if any(x.domain.startswith(MICROSOFT) for x in inner):
        for item, operand in zip(model.graph.input, operands, strict=True):
            if node.known(operand) is not None:
                item.doc_string = payload.CONSTANT
    results = iter(_emit(node, model, operands, found, reason))
    return [next(results) if name else None for name in node.proto.output]


def _emit(
    node: OnnxNode, model: ModelProto, operands: Sequence[Atom], types: list[TypeProto], reason: str
) -> list[Value]:
    label = topology.label_of(model.graph.node[0])
    for output, declared in zip(model.graph.output, types, strict=True):
        if _is_stated(declared):
            output.type.CopyFrom(payload.without_sizes(declared))
    call = node.op.opaque(
        *operands,
        home="onnx",
        label=label,
        payload=model.SerializeToString(deterministic=True),
        results=describe_results(map(signature.type_of, types)),
        pure=not payload.drawing_nodes(model),
    )
    node.scope.model.reasons[call] = f"{label} ({reason})"
    items = zip(node.b.items(call), types, strict=True)
    return [item if signature.is_tensor(t) else Foreign(item, t) for item, t in items]


def _as_operand(node: OnnxNode, value: Value, reason: str) -> Atom:
    """A sequence that we took apart is put together again by an opaque call of its own."""
    if isinstance(value, TensorList):
        declared = declared_type(node, value)
        inputs = [f"x{position}" for position in range(len(value.items))]
        if inputs:
            only = helper.make_node("SequenceConstruct", inputs, ["y0"])
        else:
            only = helper.make_node("SequenceEmpty", [], ["y0"], dtype=code_of(value.dtype))
        model = payload.model_of(only, [declared.sequence_type.elem_type] * len(inputs), {"": 11})
        (built,) = _emit(node, model, value.items, [declared], f"for {node.label}")
        return _as_operand(node, built, reason)
    return value.atom if isinstance(value, Foreign) else value


def _is_stated(declared: TypeProto) -> bool:
    return not signature.is_tensor(declared) or bool(declared.tensor_type.elem_type)


def _completed(node: OnnxNode, name: str, inferred: TypeProto) -> TypeProto:
    """Adds the dtype and rank that the model declares. Its sizes are too often stale to go by."""
    if not signature.is_tensor(inferred) or inferred.tensor_type.HasField("shape"):
        return inferred
    claimed = TypeProto()
    claimed.CopyFrom(node.scope.declared.get(name, claimed))
    for size in claimed.tensor_type.shape.dim:
        size.Clear()
    agrees = inferred.tensor_type.elem_type in (0, claimed.tensor_type.elem_type)
    return claimed if agrees else inferred


def _result_types(
    node: OnnxNode, model: ModelProto, values: Sequence[Value], types: Sequence[TypeProto]
) -> list[TypeProto]:
    """What onnx, or else onnxruntime, can tell of the results."""
    probe = ModelProto()
    probe.CopyFrom(model)
    for item, declared, value in zip(probe.graph.input, types, values, strict=True):
        item.type.CopyFrom(declared)
        known = None if isinstance(value, TensorList | Foreign) else node.known(value)
        if known is not None and known.size <= _MAX_SHOWN_SIZE:
            probe.graph.initializer.append(numpy_helper.from_array(known, item.name))
    unknown = [TypeProto() for _ in model.graph.output]
    if not all(map(_is_stated, types)):
        return unknown
    if node.schema is None:
        # A subgraph may hold ops that only a user's library has.
        is_kernel = node.domain == MICROSOFT and not any(topology.subgraphs(node.proto))
        return sessions.output_types(probe, must_load=is_kernel) or unknown
    for typed in (probe, model):
        try:
            graph = shape_inference.infer_shapes(typed).graph
        except _CANNOT_INFER:
            continue
        inferred = {item.name: item.type for item in (*graph.output, *graph.value_info)}
        found = [inferred[output.name] for output in model.graph.output]
        if any(map(_is_stated, found)):
            return found
    return unknown
