"""Follows the tensors that calls write to. In the IR, such a call gives their new contents."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Sequence
from typing import NamedTuple

from attrs import evolve

from irtest.frontends.relax.sizes import Sizes
from irtest.frontends.relax.views import View
from irtest.ir import Atom, Body, Builder, If, TupleExpr, TupleItem, Var, walk

Origin = Atom | TupleItem


class _Sharing(NamedTuple):
    """Two tensors that are one where `condition` is `taken`: a branch gave what it was given."""

    condition: Atom
    taken: bool
    tensors: tuple[Atom, Atom]


class Writes:
    def __init__(self, builder: Builder, sizes: Sizes, outer: Writes | None = None) -> None:
        self._b, self._sizes = builder, sizes
        self._views: ChainMap[Origin, View] = outer._views.new_child() if outer else ChainMap()
        self._newer: ChainMap[Origin, Atom] = outer._newer.new_child() if outer else ChainMap()
        self._same: dict[Atom, Atom] = outer._same if outer else {}
        self._shared: list[_Sharing] = list(outer._shared) if outer else []
        self.overwritten: list[Atom] = []
        """The values that this body has written to."""

    def inner(self) -> Writes:
        return Writes(self._b, self._sizes, self)

    @property
    def exist(self) -> bool:
        return bool(self._newer)

    def alias(self, checked: Atom, value: Atom) -> None:
        """Say that `checked` is `value` itself, behind a check of its type."""
        if isinstance(checked, Var) and self.origin(checked) != self.origin(value):
            self._same[checked] = value

    def add(self, view: View) -> View:
        self._views[self.origin(view.value)] = view
        return view

    def view_of(self, value: Atom) -> View | None:
        return self._views.get(self.origin(self._last_written(value))) if self._views else None

    def refresh_views(self) -> None:
        """The two sides of a branch share the views, so both start and end with none stale."""
        for view in dict.fromkeys(self._views.values()):
            self.current(view.value)

    def branch(
        self, condition: Atom, bodies: Sequence[Body], sides: Sequence[tuple[Writes, Atom]]
    ) -> Atom:
        """Emits an `If` that hands on its writes. `sides` are each body's writes and result."""
        own = {x.var for body in bodies for x in walk.all_bindings(body.bindings)}

        def from_outside(value: Atom) -> Atom | None:
            while value in own:
                passed_on = self._passed_on(value)
                if passed_on is None:
                    return self._taken_again(value, own)
                value = passed_on
            return value

        found = (from_outside(old) for writes, _ in sides for old in writes.overwritten)
        targets = list({self.origin(old): old for old in found if old is not None}.values())
        if targets:
            bodies = [
                evolve(body, result=TupleExpr((body.result, *map(writes.current, targets))))
                for body, (writes, _) in zip(bodies, sides, strict=True)
            ]
        result = self._b.emit(If(condition, *bodies))
        if targets:
            result, *finals = self._b.items(result)
            for old, final in zip(targets, finals, strict=True):
                self._replace(old, final)
        for taken, (writes, given) in zip((True, False), sides, strict=True):
            written = (x for x in targets if self.origin(writes.current(x)) == self.origin(given))
            if isinstance(same := next(written, None) or from_outside(given), Var):
                self._shared.append(_Sharing(condition, taken, (result, same)))
        return result

    def _taken_again(self, value: Atom, own: Container[Atom]) -> Atom | None:
        """The item of a tuple from outside a branch, which the branch took for itself."""
        origin = self.origin(value)
        is_outer = isinstance(origin, TupleItem) and origin.value not in own
        return self._b.emit(origin) if is_outer else None

    def record(self, old: Atom, new: Atom) -> None:
        """`new` is what `old` holds from now on, and so does what may be the same tensor."""
        old = self._last_written(old)
        changes = {self.origin(old): (old, new)}
        for condition, taken, tensors in self._shared:
            first, second = map(self.current, tensors)
            for written, other in ((first, second), (second, first)):
                if self.origin(written) == self.origin(old):
                    # The other side of the same branch may have given it new contents already.
                    _, otherwise = changes.get(self.origin(other), (other, other))
                    sides = (Body((), (), x) for x in (new, otherwise)[:: 1 if taken else -1])
                    changes[self.origin(other)] = other, self._b.emit(If(condition, *sides))
        for before, after in changes.values():
            self._replace(before, after)
            if view := self.view_of(after):
                view.take_write(after)

    def _replace(self, old: Atom, new: Atom) -> None:
        self.overwritten.append(old)
        if view := self.view_of(old):
            self._views[self.origin(new)] = view
        self._newer[self.origin(old)] = new

    def current(self, value: Atom) -> Atom:
        """What reading `value` finds now."""
        value = self._last_written(value)
        if (view := self.view_of(value)) and view.is_stale:
            self._replace(value, view.refreshed(self._b, self._sizes, self._contents))
        return self._last_written(value)

    def _contents(self, view: View) -> Atom:
        return self.current(view.value)

    def _last_written(self, value: Atom) -> Atom:
        while self._newer and (origin := self.origin(value)) in self._newer:
            value = self._newer[origin]
        return value

    def origin(self, value: Atom) -> Origin:
        """What is the same for all the names of one tensor."""
        while (passed_on := self._passed_on(value)) is not None:
            value = passed_on
        item = self._b.definition(value)
        if isinstance(item, TupleItem) and isinstance(holder := self.origin(item.value), Var):
            return TupleItem(holder, item.index)
        return value

    def _passed_on(self, value: Atom) -> Atom | None:
        """The value that a trivial binding, a check or the item of a tuple stands for."""
        if isinstance(value, Var) and value in self._same:
            return self._same[value]
        definition = self._b.definition(value)
        if isinstance(definition, TupleItem):
            holder = self.origin(definition.value)
            return holder.fields[definition.index] if isinstance(holder, TupleExpr) else None
        return definition if isinstance(definition, Var | TupleExpr) else None
