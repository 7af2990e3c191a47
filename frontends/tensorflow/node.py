"""What a lowering rule sees of one node, and the table of rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import frozen

from irtest.frontends.common import sizes
from irtest.frontends.common.node import RuleTable, SourceNode
from irtest.frontends.tensorflow import signatures
from irtest.frontends.tensorflow.checks import CheckingBuilder
from irtest.frontends.tensorflow.topology import Port
from irtest.frontends.tensorflow.values import Value, Variable
from irtest.ir import Atom, Constant, TypeMismatch
from irtest.ir.dtypes import to_numpy

if TYPE_CHECKING:
    from irtest.frontends.tensorflow.graph import TfScope


@frozen
class TfRule:
    """`lower(node, *inputs)` gives the node's output, or a list of its first outputs."""

    lower: Callable[..., Any]
    numeric: bool = True
    """Whether it takes only tensors of real numbers. TensorFlow can run such an op in its place."""
    ignores: str = ""
    """The attributes that choose how the op is run, and not what it gives."""


RULES = RuleTable(TfRule)
lowers, rule = RULES.lowers, RULES.add


class TfNode(SourceNode):
    """One node being lowered. It records which attributes its rule reads."""

    b: CheckingBuilder

    def __init__(self, proto: Any, scope: TfScope) -> None:
        self.proto, self.scope = proto, scope
        self.kind: str = proto.op
        self.name: str = scope.prefix + proto.name
        super().__init__(scope.lowering.builder)
        self.read: set[str] = set()

    def attr(self, name: str) -> Any:
        """An attribute's value, else its default; `None` if this op has no such attribute."""
        self.read.add(name)
        return signatures.attribute(self.proto, name)

    def note(self, assumption: str) -> None:
        self.scope.lowering.notes[assumption] = None

    def contents(self, variable: Variable) -> Atom:
        return self.scope.lowering.contents.get(variable, variable.initial)

    def assign(self, variable: Variable, value: Atom) -> list[Value]:
        """Gives the outputs of a write, which are none."""
        self.scope.lowering.contents[variable] = value
        self.scope.lowering.writers.setdefault(variable, []).append(self.name)
        return []

    def wants(self, output: int) -> bool:
        return Port(self.proto.name, output) in self.scope.graph.used

    def integer(self, x: Atom, what: str) -> int:
        found = self.integers(x, what)
        if len(found) != 1:
            raise TypeMismatch(f"{what} must be one number, found {x.type}")
        return found[0]

    def insist_at_most(self, p: sizes.Size, q: sizes.Size) -> None:
        """Fail unless `p <= q`, where TensorFlow does and our own op would not."""
        if not sizes.at_most(p, q):
            self.b.insist_on_size(sizes.vector(self, [sizes.subtract(self, q, p)]))

    def insist_equal(self, p: sizes.Size, q: sizes.Size) -> None:
        self.insist_at_most(p, q)
        self.insist_at_most(q, p)


def zero(dtype: str) -> Constant:
    return Constant(np.zeros((), to_numpy(dtype)))
