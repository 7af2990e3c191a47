"""Makes the opaque call for a node that has no lowering."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from irtest.base.errors import InvalidModel
from irtest.frontends.tensorflow import opaque, signatures, tensors
from irtest.frontends.tensorflow.node import TfNode
from irtest.frontends.tensorflow.values import Value
from irtest.ir import TypeMismatch
from irtest.ir.operand import Operand
from irtest.ops.opaque_calls import describe_results

# TensorFlow's shape inference is shown constants up to this size, enough for sizes and axes.
_MAX_SHOWN_SIZE = 64


def opaque_call(node: TfNode, inputs: Sequence[Value]) -> list[Value]:
    for dtype in (*signatures.input_dtypes(node.proto), *signatures.output_dtypes(node.proto)):
        tensors.tensor_dtype(dtype)
    atoms: Any = inputs
    # The payload holds only what defines the op, so that equal ops have equal payloads.
    bare = tf.compat.v1.NodeDef(op=node.kind)
    for name in signatures.stated_attributes(node.proto):
        bare.attr[name].CopyFrom(node.proto.attr[name])
    with tf.Graph().as_default():
        stand_ins = [_stand_in(node.b.operand(atom)) for atom in atoms]
        try:
            results = opaque.apply(bare, stand_ins)
        except (ValueError, tf.errors.OpError) as error:
            # A branch or a loop may never be entered.
            kind = TypeMismatch if node.b.in_body else InvalidModel
            raise kind(f"TensorFlow refuses it: {error}") from error
    call = node.op.opaque(
        *atoms,
        home="tensorflow",
        label=node.kind,
        payload=bare.SerializeToString(deterministic=True),
        results=describe_results(map(tensors.type_of, results)),
    )
    return list(node.b.items(call))


def _stand_in(operand: Operand) -> Any:
    if operand.value is not None and operand.value.size <= _MAX_SHOWN_SIZE:
        return tf.constant(operand.value, operand.dtype)
    sizes = operand.shape and [size if isinstance(size, int) else None for size in operand.shape]
    return tf.compat.v1.placeholder(operand.dtype, sizes)
