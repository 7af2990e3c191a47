"""What a lowering rule sees of one node, and the table of rules."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from attrs import frozen

from irtest.frontends.tensorflow import signatures
from irtest.frontends.tensorflow.tensors import Unsupported
from irtest.frontends.tensorflow.topology import Port
from irtest.ir import Atom, Constant, TypeMismatch
from irtest.ir.dtypes import Array, to_numpy
from irtest.ir.types import Shape

if TYPE_CHECKING:
    from irtest.frontends.tensorflow.graph import TfScope


@frozen
class TfRule:
    """`lower(node, *inputs)` gives the node's output, or a list of its first outputs."""

    lower: Callable[..., Any]
    numeric: bool
    """Whether it takes only tensors of real numbers. TensorFlow can run such an op in its place."""


RULES: dict[str, TfRule] = {}

F = TypeVar("F", bound=Callable[..., Any])


def lowers(*ops: str, numeric: bool = True) -> Callable[[F], F]:
    def register(lower: F) -> F:
        RULES.update(dict.fromkeys(ops, TfRule(lower, numeric)))
        return lower

    return register


class TfNode:
    """One node being lowered. It records which attributes its rule reads."""

    def __init__(self, proto: Any, scope: TfScope) -> None:
        self.proto, self.scope = proto, scope
        self.kind: str = proto.op
        self.name: str = scope.prefix + proto.name
        self.b = scope.lowering.builder
        self.op = self.b.op
        self.read: set[str] = set()

    def attr(self, name: str) -> Any:
        """An attribute's value, else its default; `None` if this op has no such attribute."""
        self.read.add(name)
        return signatures.attribute(self.proto, name)

    def hints(self, *names: str) -> None:
        """Name the attributes that choose how the op is run, and not what it gives."""
        self.read.update(names)

    def choice(self, name: str, options: Collection[Any]) -> Any:
        """An attribute that must be among `options` for the rule to apply."""
        value = self.attr(name)
        self.require(value in options, f"{name} is {value!r}")
        return value

    def require(self, holds: object, otherwise: str) -> None:
        if not holds:
            raise Unsupported(otherwise)

    def note(self, assumption: str) -> None:
        self.scope.lowering.notes[assumption] = None

    def wants(self, output: int) -> bool:
        return Port(self.proto.name, output) in self.scope.graph.used

    def dtype(self, x: Atom) -> str:
        return self.b.operand(x).dtype

    def shape(self, x: Atom) -> Shape:
        shape = self.b.operand(x).shape
        if shape is None:
            raise Unsupported("the rank of an input is unknown")
        return shape

    def rank(self, x: Atom) -> int:
        return len(self.shape(x))

    def expect_rank(self, x: Atom, rank: int) -> None:
        if self.rank(x) != rank:
            raise TypeMismatch(f"expected an input of rank {rank}, found {x.type}")

    def axis(self, axis: int, rank: int) -> int:
        """`axis` counted from the front."""
        if not -rank <= axis < rank:
            raise TypeMismatch(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def known(self, x: Atom) -> Array | None:
        """The contents of a tensor, where they are the same in every run."""
        return self.b.operand(x).value

    def integers(self, x: Atom, what: str) -> list[int]:
        found = self.b.operand(x).integers()
        if found is None:
            raise Unsupported(f"{what} is only known at run time")
        return found

    def integer(self, x: Atom, what: str) -> int:
        found = self.integers(x, what)
        if len(found) != 1:
            raise TypeMismatch(f"{what} must be one number, found {x.type}")
        return found[0]

    def cast(self, x: Atom, dtype: str) -> Atom:
        """`x` as `dtype`, for a conversion that an op implies."""
        return x if self.dtype(x) == dtype else self.op.cast(x, dtype=dtype)


def zero(dtype: str) -> Constant:
    return Constant(np.zeros((), to_numpy(dtype)))
