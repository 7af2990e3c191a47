"""What a lowering rule sees of one node, and the table of rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import frozen

from irtest.frontends.common.node import Lowering, SourceNode, registering
from irtest.frontends.tensorflow import signatures
from irtest.frontends.tensorflow.topology import Port
from irtest.ir import Atom, Constant, TypeMismatch
from irtest.ir.dtypes import to_numpy

if TYPE_CHECKING:
    from irtest.frontends.tensorflow.graph import TfScope


@frozen
class TfRule:
    """`lower(node, *inputs)` gives the node's output, or a list of its first outputs."""

    lower: Callable[..., Any]
    numeric: bool
    """Whether it takes only tensors of real numbers. TensorFlow can run such an op in its place."""


RULES: dict[str, TfRule] = {}


def lowers(*ops: str, numeric: bool = True) -> Callable[[Lowering], Lowering]:
    return registering(RULES, [*ops], lambda lower: TfRule(lower, numeric))


class TfNode(SourceNode):
    """One node being lowered. It records which attributes its rule reads."""

    def __init__(self, proto: Any, scope: TfScope) -> None:
        self.proto, self.scope = proto, scope
        self.kind: str = proto.op
        self.name: str = scope.prefix + proto.name
        self.b = scope.lowering.builder
        super().__init__(self.b)
        self.read: set[str] = set()

    def attr(self, name: str) -> Any:
        """An attribute's value, else its default; `None` if this op has no such attribute."""
        self.read.add(name)
        return signatures.attribute(self.proto, name)

    def hints(self, *names: str) -> None:
        """Name the attributes that choose how the op is run, and not what it gives."""
        self.read.update(names)

    def note(self, assumption: str) -> None:
        self.scope.lowering.notes[assumption] = None

    def wants(self, output: int) -> bool:
        return Port(self.proto.name, output) in self.scope.graph.used

    def integer(self, x: Atom, what: str) -> int:
        found = self.integers(x, what)
        if len(found) != 1:
            raise TypeMismatch(f"{what} must be one number, found {x.type}")
        return found[0]


def zero(dtype: str) -> Constant:
    return Constant(np.zeros((), to_numpy(dtype)))
