"""Runs opaque calls in TensorFlow. A payload is one `NodeDef`, without a name or inputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from irtest.frontends.common.node import Unsupported
from irtest.frontends.tensorflow import allowed, signatures
from irtest.frontends.tensorflow.tensors import as_array
from irtest.ir import CannotRun, Error
from irtest.ir.dtypes import Array, to_numpy
from irtest.ops.opaque_calls import Results


def apply(node: Any, inputs: Sequence[Any]) -> list[Any]:
    """Add `node` to the graph being built, and give its outputs."""
    graph = tf.compat.v1.GraphDef()
    feeds = {f"input_{position}": tensor for position, tensor in enumerate(inputs)}
    for name, tensor in feeds.items():
        placeholder = graph.node.add(name=name, op="Placeholder")
        placeholder.attr["dtype"].type = tensor.dtype.as_datatype_enum
    graph.node.add(name="call", op=node.op, input=feeds, attr=node.attr)
    graph.versions.producer = tf.version.GRAPH_DEF_VERSION
    (call,) = tf.graph_util.import_graph_def(graph, feeds, ["call"], name="")
    return list(call.outputs)


@lru_cache(maxsize=256)
def _compiled(payload: bytes) -> tuple[str, list[str], Any]:
    try:
        node = tf.compat.v1.NodeDef.FromString(payload)
    except DecodeError as error:
        raise CannotRun(f"the payload of an opaque call is damaged: {error}") from error
    try:
        # A payload may come from a text file, so it is checked again here.
        allowed.check(node.op)
        if len(signatures.stated_attributes(node)) != len(node.attr):
            raise Unsupported("it has attributes that do not define it")
        dtypes = signatures.input_dtypes(node)
        specs = [tf.TensorSpec(None, dtype) for dtype in dtypes]
        return node.op, dtypes, tf.compat.v1.wrap_function(lambda *xs: apply(node, xs), specs)
    except (Unsupported, Error, ValueError, tf.errors.OpError) as error:
        raise CannotRun(f"will not run {node.op}: {error}") from error


def run(payload: bytes, operands: Sequence[Array], results: Results) -> tuple[Array, ...]:
    """The op's results. It computes in its own dtypes, even when the operands are wider."""
    op, dtypes, function = _compiled(payload)
    if len(operands) != len(dtypes) or len(results) != len(function.outputs):
        raise CannotRun(f"{op} takes {len(dtypes)} operands and gives {len(function.outputs)}")
    pairs = zip(operands, dtypes, strict=True)
    inputs = [tf.constant(np.asarray(x, to_numpy(dtype)), dtype) for x, dtype in pairs]
    try:
        outputs = function(*inputs)
    except tf.errors.OpError as error:
        refuses_inputs = isinstance(error, tf.errors.InvalidArgumentError)
        if refuses_inputs and "OpKernel" not in error.message:
            raise ValueError(_cause(error)) from error
        raise CannotRun(f"TensorFlow cannot run {op}: {_cause(error)}") from error
    return tuple(as_array(output.numpy(), output.dtype.name) for output in outputs)


def _cause(error: Any) -> str:
    """An error's message without the Python stack that TensorFlow puts before it."""
    return " ".join(error.message.rpartition("\n\n")[2].split())[:400]
