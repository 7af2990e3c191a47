"""Follows the tensors that calls write to. In the IR, such a call gives their new contents."""

from __future__ import annotations

from collections import ChainMap

from irtest.ir import Atom, Builder, TupleExpr, TupleItem, Var


class Writes:
    def __init__(self, builder: Builder, newer: ChainMap[Atom, Atom] | None = None) -> None:
        self._b = builder
        self._newer = ChainMap() if newer is None else newer
        self.in_branch = newer is not None

    def inner(self) -> Writes:
        return Writes(self._b, self._newer.new_child())

    def record(self, old: Atom, new: Atom) -> None:
        self._newer[self._origin(old)] = new

    def current(self, value: Atom) -> Atom:
        """What reading `value` finds now."""
        while self._newer and (origin := self._origin(value)) in self._newer:
            value = self._newer[origin]
        return value

    def _origin(self, value: Atom) -> Atom:
        """The value that trivial bindings and tuples pass on."""
        while True:
            definition = self._b.definition(value)
            if isinstance(definition, TupleItem):
                holder = self._origin(definition.value)
                if isinstance(holder, TupleExpr):
                    definition = holder.fields[definition.index]
            if not isinstance(definition, Var | TupleExpr):
                return value
            value = definition
