"""Says which side of a pair has a value, and what the other side has in its place."""

from __future__ import annotations

from typing import TypeVar

from irtest.base.wording import listed
from irtest.compare.proof.graph import Pair
from irtest.ir import Atom, Expr, Var, types, walk

E = TypeVar("E", bound=Expr)


class Sides:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.a, self.b = (
            {x.var: x.value for x in walk.all_bindings(side.bindings)} for side in (pair.a, pair.b)
        )
        self.exprs: dict[Atom, Expr] = {x.var: x.value for x in walk.all_bindings(pair.bindings)}

    @property
    def is_black_box(self) -> bool:
        """Whether `b` only stands in for something that is run elsewhere."""
        return bool(self.a) and self.a.keys() == self.b.keys()

    def is_own(self, var: Atom) -> bool:
        return (var in self.a) != (var in self.b)

    def name(self, var: Var) -> str:
        side = f" in {'a' if var in self.a else 'b'}" * self.is_own(var)
        return listed(var.sources or (var.name,), 2) + side

    def others(self, var: Var, kind: type[E]) -> list[tuple[Var, E]]:
        """The expressions of the other side, if `var` is a value of one side alone."""
        other = (self.b if var in self.a else self.a) if self.is_own(var) else {}
        return [(x, expr) for x, expr in other.items() if isinstance(expr, kind)]


def dtype_of(atom: Atom) -> str:
    return types.leaves(atom.type)[0].dtype
