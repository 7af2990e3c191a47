"""Feeds a value of one graph into an input of another."""

from __future__ import annotations

import math
from random import Random
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from irtest.frontends.onnx.tensors import code_of
from irtest.frontends.onnx.topology import all_nodes, opsets_of
from irtest.fuzz.corpus.opsets import in_opset
from irtest.fuzz.corpus.subject import Subject
from irtest.ir import TensorType
from irtest.ir.dtypes import Array


def spliced(first: Subject, second: Subject, rng: Random) -> Subject:
    opset, prefix = max(first.opset, second.opset), _prefix(first)
    model = in_opset(first.model, opset, convert=True)
    tail = compose.add_prefix(in_opset(second.model, opset, convert=True), prefix)
    source = str(rng.choice(first.graph.outputs))
    sink = rng.choice(list(second.graph.inputs))
    given, wanted = first.type_of(source), second.type_of(sink)
    graph = model.graph
    # Rewrites look for neighbours, so the value is mostly passed on in the shape that it has.
    fitted = _fitted(graph, source, given, wanted, f"{prefix}{sink}", rng.random() < 0.2)
    for node in all_nodes(tail.graph.node):
        node.input[:] = [fitted if name == f"{prefix}{sink}" else name for name in node.input]
    graph.node.extend(tail.graph.node)
    graph.initializer.extend(tail.graph.initializer)
    graph.input.extend(item for item in tail.graph.input if item.name != f"{prefix}{sink}")
    if rng.random() < 0.8:
        graph.output.remove(next(item for item in graph.output if item.name == source))
    graph.output.extend(tail.graph.output)
    model.functions.extend(tail.functions)
    imported = opsets_of(model.opset_import)
    model.opset_import.extend(item for item in tail.opset_import if item.domain not in imported)
    model.ir_version = max(model.ir_version, tail.ir_version)
    return Subject.redeclared(model)


def _prefix(subject: Subject) -> str:
    names = [str(wire) for wire in subject.graph.types]
    prefixes = (f"s{number}_" for number in range(len(names) + 1))
    return next(text for text in prefixes if not any(name.startswith(text) for name in names))


def _fitted(
    graph: onnx.GraphProto,
    value: str,
    given: TensorType,
    wanted: TensorType,
    stem: str,
    reshape: bool,
) -> str:
    """Add nodes that give a value the dtype, and with `reshape` the shape, that is wanted."""

    def add(op: str, operand: Array | None = None, **attributes: Any) -> None:
        nonlocal value
        name = f"{stem}_{len(graph.node)}"
        inputs = [value]
        if operand is not None:
            inputs.append(f"{name}_operand")
            graph.initializer.append(numpy_helper.from_array(operand.astype(np.int64), inputs[1]))
        graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        value = name

    if given.dtype != wanted.dtype:
        add("Cast", to=code_of(wanted.dtype))
    if reshape:
        old, new = (
            [n if isinstance(n, int) else 1 for n in t.shape or ()] for t in (given, wanted)
        )
        add("Reshape", np.array([-1]))
        add("Gather", (np.arange(math.prod(new)) % math.prod(old)).reshape(new))
    return value
