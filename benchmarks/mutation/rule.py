"""A rule edits a graph at one node. Faults and legal rewrites are both rules."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto

from benchmarks.editor import Array
from benchmarks.mutation import branches
from benchmarks.mutation.families import GENERAL, Family
from benchmarks.mutation.graph import Graph, Hint

# Edits the graph in place, or returns a new value to take the place of the node's result.
Edit = Callable[[Graph, NodeProto], str | None]


class NoMatchError(Exception):
    """The rule does not apply at this node."""


@dataclass(frozen=True)
class Edited:
    model: onnx.ModelProto
    changed: tuple[str, ...]
    hints: tuple[Hint, ...]


@dataclass(frozen=True)
class Rule:
    edit: Edit
    op_types: tuple[str, ...]
    families: tuple[Family, ...]

    @property
    def name(self) -> str:
        return self.edit.__name__

    @property
    def kind(self) -> str:
        """The name of the rule's module."""
        return self.edit.__module__.rpartition(".")[2]

    def apply(self, model: onnx.ModelProto, rng: np.random.Generator) -> Edited | None:
        """A copy of `model` edited at a random node, or `None` if the rule applies nowhere."""
        sites = [i for i, node in enumerate(model.graph.node) if node.op_type in self.op_types]
        original = model.SerializeToString()
        for site in rng.permutation(sites):
            graph = Graph(onnx.ModelProto.FromString(original), rng)
            node = graph.nodes[site]
            try:
                replacement = self.edit(graph, node)
            except NoMatchError:
                continue
            if replacement is not None:
                graph.replace(node.output[0], replacement)
            # A branch's values are not among the graph's own, which are all that `finish` knows.
            changed = [*graph.finish(), *graph.changed_in_branches]
            if graph.model.SerializeToString() != original:
                return Edited(graph.model, tuple(changed), tuple(graph.hints))
        return None


def rule(*op_types: str, families: tuple[Family, ...] = GENERAL) -> Callable[[Edit], Rule]:
    """Declare a rule that edits nodes of `op_types`, in graphs of `families`."""
    return lambda edit: Rule(edit, op_types, families)


def collect(*modules: object) -> dict[str, Rule]:
    """The rules that `modules` define, by name."""
    members = [member for module in modules for member in vars(module).values()]
    return {member.name: member for member in members if isinstance(member, Rule)}


def apply_in_branch(g: Graph, node: NodeProto, side: str, inner: Rule) -> None:
    """Edit one branch of an `If`; the rule applies only if `inner` applies there."""
    edited = inner.apply(branches.as_model(g, node, side), g.rng)
    if edited is None:
        raise NoMatchError
    body = next(attribute.g for attribute in node.attribute if attribute.name == side)
    body.CopyFrom(branches.as_branch(edited.model, side))
    g.changed_in_branches += [branches.inner_name(name, side) for name in edited.changed]


def require(condition: object) -> None:
    if not condition:
        raise NoMatchError


def producer(graph: Graph, value: str, *op_types: str) -> NodeProto:
    """The node that computes `value`; the rule applies only if it is one of `op_types`."""
    node = graph.producer(value, *op_types)
    if node is None:
        raise NoMatchError
    return node


def constant(graph: Graph, value: str) -> Array:
    """The contents of `value`; the rule applies only if it is a constant."""
    require(graph.is_constant(value))
    return graph.constant(value)


def scalar(graph: Graph, value: str) -> float:
    """The number in `value`; the rule applies only if it is a float scalar constant."""
    number = constant(graph, value)
    require(number.ndim == 0 and number.dtype.kind == "f")
    return float(number)
