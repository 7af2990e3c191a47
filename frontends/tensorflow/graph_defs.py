"""Finds the inputs and outputs of a frozen graph, which does not declare them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from attrs import evolve

from irtest.frontends.tensorflow import signatures
from irtest.frontends.tensorflow.program import Input, Program, some
from irtest.frontends.tensorflow.topology import Port, by_name, producer
from irtest.ir import Error, TensorType

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_NEVER_OUTPUTS = (*_PLACEHOLDERS, "PlaceholderWithDefault", "Const")


def program_of_graph(graph: Any, examples: Sequence[Any] | None) -> Program:
    """Every placeholder is an input, and every node whose values nothing reads is an output."""
    nodes = by_name(graph.node)
    inputs = [_input(proto) for proto in graph.node if proto.op in _PLACEHOLDERS]
    read = {producer(name) for proto in graph.node for name in proto.input if name[:1] != "^"}
    # Freezing leaves the reads of variables behind, as nodes that others merely wait for.
    awaited = {producer(name) for proto in graph.node for name in proto.input if name[:1] == "^"}
    ports = [
        Port(name, position)
        for name, proto in nodes.items()
        if name not in read and name not in awaited and proto.op not in _NEVER_OUTPUTS
        for position in range(_output_count(proto))
    ]
    note = f"the outputs of the frozen graph are the nodes nothing reads: {some(map(str, ports))}"
    outputs = [(str(port), port) for port in ports]
    return with_ranks(Program(nodes, graph.library, inputs, outputs, notes=(note,)), examples)


def _input(proto: Any) -> Input:
    dtype, shape = (signatures.attribute(proto, name) for name in ("dtype", "shape"))
    return Input(proto.name, Port(proto.name), TensorType(dtype, shape))


def _output_count(proto: Any) -> int:
    if signatures.definition_of(proto.op) is None:
        return 1
    # The other outputs of a batch norm are for training.
    return 1 if proto.op.startswith("FusedBatchNorm") else len(signatures.output_dtypes(proto))


def with_ranks(program: Program, examples: Sequence[Any] | None) -> Program:
    """`program`, whose inputs that declare no rank take the shape of their example."""
    inputs = program.inputs
    if examples is None or all(item.type.shape is not None for item in inputs):
        return program
    leaves = tf.nest.flatten(examples)
    if len(leaves) != len(inputs):
        names = ", ".join(item.name for item in inputs)
        raise Error(f"expected an example for each of the inputs ({names}), found {len(leaves)}")
    ranked = [
        evolve(item, type=TensorType(item.type.dtype, tuple(np.shape(example))))
        if item.type.shape is None
        else item
        for item, example in zip(inputs, leaves, strict=True)
    ]
    return evolve(program, inputs=ranked, traced=True)
