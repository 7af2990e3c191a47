"""What a lowering rule sees of one node in any frontend, and how it declines."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from irtest.ir import Atom, Builder, Constant, TypeMismatch, scalar
from irtest.ir.dtypes import Array
from irtest.ir.types import Shape

Lowering = TypeVar("Lowering", bound=Callable[..., Any])
Rule = TypeVar("Rule")
Options = ParamSpec("Options")
Names = str | Iterable[str]


class Unsupported(Exception):
    """This node has no lowering, for the reason given."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Unsupported(otherwise)


def registering(
    table: dict[Any, Any], keys: list[Any], rule: Callable[[Any], object]
) -> Callable[[Lowering], Lowering]:
    """A decorator that enters `rule(function)` in a frontend's table under each of `keys`."""

    def register(lower: Lowering) -> Lowering:
        assert table.keys().isdisjoint(keys), keys
        table.update(dict.fromkeys(keys, rule(lower)))
        return lower

    return register


class RuleTable(dict[str, Rule], Generic[Rule, Options]):
    """Rules by op name. `make(function, **options)` turns a function into the frontend's rule."""

    def __init__(self, make: Callable[Concatenate[Any, Options], Rule]) -> None:
        self._make = make

    def lowers(
        self, names: Names, *args: Options.args, **kwargs: Options.kwargs
    ) -> Callable[[Lowering], Lowering]:
        """A decorator for the rule of these ops. One string may name several."""
        keys = names.split() if isinstance(names, str) else list(names)
        return registering(self, keys, lambda lower: self._make(lower, *args, **kwargs))

    def add(self, names: Names, lower: Any, *args: Options.args, **kwargs: Options.kwargs) -> None:
        """`lowers` as a call, for a rule that fits one line."""
        self.lowers(names, *args, **kwargs)(lower)


def same_names(names: str) -> dict[str, str]:
    """A table of the ops that we call by the same names, in snake case: `LogicalOr`, `tanh`."""
    return {name: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in names.split()}


class SourceNode:
    """A node with named attributes, whose inputs are values of the builder `b`."""

    require = staticmethod(require)

    def __init__(self, b: Builder) -> None:
        self.b, self.op = b, b.op

    def attr(self, name: str) -> Any:
        raise NotImplementedError

    def choice(self, name: str, options: Container[Any], *default: Any) -> Any:
        """An attribute that must be among `options` for the rule to apply."""
        value = self.attr(name, *default)
        require(value in options, f"{name} is {value!r}")
        return value

    def dtype(self, x: Atom) -> str:
        return self.b.operand(x).dtype

    def shape(self, x: Atom) -> Shape:
        shape = self.b.operand(x).shape
        if shape is None:
            raise Unsupported("the rank of an input is unknown")
        return shape

    def rank(self, x: Atom) -> int:
        return len(SourceNode.shape(self, x))

    def expect_rank(self, x: Atom, rank: int, what: str = "an input") -> None:
        if self.rank(x) != rank:
            raise TypeMismatch(f"{what} must have rank {rank}, found {x.type}")

    def axis(self, axis: int, rank: int) -> int:
        """`axis` counted from the front."""
        if not -rank <= axis < rank:
            raise TypeMismatch(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def known(self, x: Atom) -> Array | None:
        """The contents of a tensor, where they are the same in every run."""
        return self.b.operand(x).value

    def fixed(self, size: Any, what: str) -> int:
        """A size that must be a number for the rule to apply."""
        if not isinstance(size, int):
            raise Unsupported(f"{what} is only known at run time")
        return size

    def integers(self, x: Atom, what: str) -> list[int]:
        found = self.b.operand(x).integers()
        if found is None:
            raise Unsupported(f"{what} is only known at run time")
        return found

    def number(self, value: float, like: Atom) -> Constant:
        return scalar(value, self.dtype(like))

    def cast(self, x: Atom, dtype: str | None) -> Atom:
        """`x` as `dtype`, for a conversion that an op implies."""
        return x if dtype is None or self.dtype(x) == dtype else self.op.cast(x, dtype=dtype)
