"""The meanings that a user has given to ops of their own, and the calls that run Python ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from irtest.frontends.onnx import signature
from irtest.frontends.onnx.fast_import import FunctionProto, NodeProto
from irtest.frontends.onnx.node import OnnxNode, Value
from irtest.ir import Atom, CannotRun, Error, RunError, TensorType
from irtest.ir.dtypes import ANY, Array, name_of, to_numpy
from irtest.ir.expr import ATOMS
from irtest.ops.opaque_calls import Results

_FREE_SIZE = 4


class Graph(NamedTuple):
    body: FunctionProto
    inputs: tuple[TensorType, ...] = ()
    """The types that the graph was made for, where it holds for no others."""


MEANINGS: dict[str, Graph | Callable[..., Any]] = {}
"""By domain and op type, with a dot between them."""


def body_for(node: OnnxNode, graph: Graph, inputs: Sequence[Value | None]) -> FunctionProto:
    body = graph.body
    taken = {*body.attribute, *(item.name for item in body.attribute_proto)}
    if unknown := sorted(node.attributes.keys() - taken):
        raise Error(f"the graph that defines {node.label} has no attribute {unknown[0]!r}")
    for wanted, given in zip(graph.inputs, _tensors(node, inputs), strict=False):
        if not _fits(found := node.b.operand(given), wanted):
            raise Error(
                f"the graph that defines {node.label} takes {wanted}, and not "
                f"{TensorType(found.dtype, found.shape)}"
            )
    return body


def _fits(found: Any, wanted: TensorType) -> bool:
    if wanted.shape is None or found.shape is None or len(found.shape) != len(wanted.shape):
        return found.dtype == wanted.dtype and wanted.shape is None
    pairs = zip(found.shape, wanted.shape, strict=True)
    return found.dtype == wanted.dtype and all(p == q for p, q in pairs if isinstance(q, int))


def _tensors(node: OnnxNode, inputs: Sequence[Value | None]) -> list[Atom]:
    if not all(isinstance(x, ATOMS) for x in inputs if x is not None):
        raise Error(f"a defined op takes tensors, and an input of {node.label} is none")
    return [x for x in inputs if isinstance(x, ATOMS)]


def python_call(node: OnnxNode, inputs: Sequence[Value | None]) -> list[Atom]:
    """An opaque call, whose payload is the node without its names."""
    bare = NodeProto(op_type=node.label, input=["x" if x is not None else "" for x in inputs])
    bare.attribute.extend(node.attributes[name] for name in sorted(node.attributes))
    payload, operands = bare.SerializeToString(deterministic=True), _tensors(node, inputs)
    results = _result_types(node, payload, operands)
    call = node.op.opaque(
        *operands, home="python", label=node.label, payload=payload, results=results
    )
    node.scope.model.reasons[call] = f"{node.label} (a Python function defines it)"
    return node.b.items(call)


def _result_types(node: OnnxNode, payload: bytes, operands: Sequence[Atom]) -> Results:
    """Dtypes and ranks, from one call on ones or else from what the model declares."""
    try:
        arrays = _call(payload, [_example(node, operand) for operand in operands])
        found = [(name_of(array.dtype), (None,) * array.ndim) for array in arrays]
    except RunError as error:
        declared = (node.scope.declared.get(name) for name in node.outputs)
        types = [signature.type_of(x) if x else signature.UNKNOWN for x in declared]
        if ANY in (type_.dtype for type_ in types):
            raise Error(
                f"the function that defines {node.label} fails on inputs of ones ({error}); "
                "declare the types of the node's outputs"
            ) from error
        return tuple((t.dtype, None if t.rank is None else (None,) * t.rank) for t in types)
    if len(found) < len(node.outputs):
        wanted = f"{len(found)} results for {len(node.outputs)} outputs"
        raise Error(f"the function that defines {node.label} gives {wanted}")
    return tuple(found[: len(node.outputs)])


def _example(node: OnnxNode, operand: Atom) -> Array:
    if (known := node.known(operand)) is not None:
        return known
    given = node.b.operand(operand)
    if given.shape is None or given.dtype == ANY:
        raise RunError("the rank of an input is not known")
    sizes = [size if isinstance(size, int) else _FREE_SIZE for size in given.shape]
    return np.ones(sizes, to_numpy(given.dtype))


def _call(payload: bytes, operands: Sequence[Array]) -> list[Array]:
    node = NodeProto.FromString(payload)
    if not callable(function := MEANINGS.get(node.op_type)):
        raise CannotRun(f"nothing can run {node.op_type}; give it a function with define_op")
    # Copies, since the function may write to them.
    arrays = (np.array(operand) for operand in operands)
    arguments = [next(arrays) if name else None for name in node.input]
    try:
        with np.errstate(all="ignore"):
            result = function(*arguments, **{x.name: _plain(x) for x in node.attribute})
    except Exception as error:
        raise RunError(f"{node.op_type} raised {type(error).__name__}: {error}") from error
    return [np.asarray(x) for x in (result if isinstance(result, tuple | list) else [result])]


def _plain(attribute: Any) -> Any:
    from onnx import TensorProto, helper, numpy_helper

    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto):
            return numpy_helper.to_array(value)
        return value.decode() if isinstance(value, bytes) else value

    value = helper.get_attribute_value(attribute)
    return list(map(plain, value)) if isinstance(value, list) else plain(value)


def run(payload: bytes, operands: Sequence[Array], results: Results) -> tuple[Array, ...]:
    arrays = _call(payload, operands)[: len(results)]
    found = [(name_of(array.dtype), array.ndim) for array in arrays]
    if len(found) < len(results) or any(
        dtype != wanted or (shape is not None and rank != len(shape))
        for (dtype, rank), (wanted, shape) in zip(found, results, strict=True)
    ):
        label = NodeProto.FromString(payload).op_type
        raise CannotRun(f"the function that defines {label} changes the types of its results")
    return tuple(arrays)
