"""Building and editing the branches of an `If`, each as a model with one input."""

from collections.abc import Callable

import onnx
from onnx import GraphProto, NodeProto, helper

from benchmarks.editor import attributes
from benchmarks.mutation.graph import Graph

SIDES = ("then_branch", "else_branch")


def choose(g: Graph, condition: str, x: str, path: Callable[[Graph, str], str]) -> str:
    """An `If` whose branches each read `x`, and are each built by a call of `path`."""
    captured = g.op("Identity", x)
    bodies = {}
    for side in SIDES:
        inner = Graph.empty(g.rng)
        inner.output(path(inner, inner.input(captured, g.shape(x))))
        inner.finish()
        bodies[side] = as_branch(inner.model, side)
    return g.op("If", condition, **bodies)


def as_model(g: Graph, node: NodeProto, side: str) -> onnx.ModelProto:
    model = Graph.empty(g.rng).model
    model.graph.CopyFrom(attributes(node)[side])
    (captured,) = g.captures(node)
    declared = helper.make_tensor_value_info(captured, onnx.TensorProto.FLOAT, g.shape(captured))
    model.graph.input.append(declared)
    return model


def as_branch(model: onnx.ModelProto, side: str) -> GraphProto:
    """The model's graph, which captures its input and has names of its own for all else."""
    branch = onnx.compose.add_prefix_graph(model.graph, inner_name("", side), rename_inputs=False)
    outer = {inner_name(declared.name, side): declared.name for declared in model.graph.input}
    for node in branch.node:
        node.input[:] = [outer.get(name, name) for name in node.input]
    del branch.input[:]
    return branch


def inner_name(name: str, side: str) -> str:
    return f"{side.removesuffix('_branch')}/{name}"
