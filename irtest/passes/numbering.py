"""Value numbering: a rewriter under which equal computations are one value.

It also keeps what each computation needs in order to run. Folding `shape_of(reshape(x, [1, 6]))`
forgets that the reshape can fail; a proof must not.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from irtest.ir import walk
from irtest.ir.expr import (
    Atom,
    Body,
    Call,
    Expr,
    FunctionCall,
    If,
    Loop,
    Module,
    TupleExpr,
    TupleItem,
    Var,
)
from irtest.ir.inference import Inferred
from irtest.ir.operand import Condition
from irtest.ir.types import Type
from irtest.passes.rewriter import Rewriter, Rule

Path: TypeAlias = tuple[Hashable, ...]
"""The branches and loops around a computation, outermost first."""

Need: TypeAlias = tuple[Path, Condition | int]
"""On a path, either a condition holds, or the computation with this number succeeds."""


class Numbering(Rewriter):
    """Shares common subexpressions. Two atoms with the same `number` always hold the same bits."""

    def __init__(
        self, rules: Iterable[Rule] = (), *, forward: bool = False, inline: bool = False
    ) -> None:
        super().__init__(rules, forward=forward, inline=inline)
        self.needs: set[Need] = set()
        self.effects: list[int] = []
        """The numbers of the side effects of the body being built, in order."""
        self._interned: dict[Hashable, int] = {}
        self._numbers: dict[Var, int] = {}
        self._available: list[dict[int, Var]] = [{}]
        self._fallible: set[Var] = set()
        self._body_numbers: dict[Body, int] = {}
        self._path: Path = ()
        self._source: Module | None = None

    def rewrite(self, module: Module) -> Module:
        self._source = module
        return super().rewrite(module)

    def function(self, *args: Any, **kwargs: Any) -> Any:
        self._available, self.effects = [{}], []
        return super().function(*args, **kwargs)

    def number(self, atom: Atom) -> int:
        if isinstance(atom, Var):
            if atom not in self._numbers:
                self._numbers[atom] = self._intern(atom)
            return self._numbers[atom]
        if isinstance(atom, TupleExpr):
            return self._intern(("tuple", *map(self.number, atom.fields)))
        return self._intern(atom)

    def _intern(self, key: Hashable) -> int:
        return self._interned.setdefault(key, len(self._interned))

    def _number_of(self, expr: Expr) -> int:
        operands = [self.number(atom) for atom in walk.operands_of(expr)]
        head: object
        if isinstance(expr, Call):
            head = expr.op, expr.attrs
            if expr.op.commutative:
                operands.sort()
        elif isinstance(expr, If | Loop):
            head = type(expr), *(self._body_numbers[body] for body in walk.bodies_of(expr))
        elif isinstance(expr, FunctionCall):
            head = expr.function
        elif isinstance(expr, TupleItem):
            head = expr.index
        else:
            return operands[0]
        return self._intern((head, *operands))

    def place(self, expr: Expr, inferred: Inferred, name: str) -> Atom:
        number = self._number_of(expr)
        if walk.has_effects(expr, self._source):
            # What an effect gives may depend on those before it.
            number = self._intern(("effect", number, *self.effects[-1:]))
            self.effects.append(number)
            found = None
        else:
            found = next((known[number] for known in self._available if number in known), None)
        self._record(inferred, number, whole=True)
        if found is None:
            found = self._available[-1][number] = self.append(expr, inferred.fact, name)
            self._numbers[found] = number
            if inferred.unsure or inferred.conditions:
                self._fallible.add(found)
        return found

    def replaced(self, call: Call, inferred: Inferred, replacement: Atom) -> None:
        # A rule that emits a fallible call hands the old call's failures on to it.
        handed_on = replacement not in call.operands and any(
            atom in self._fallible for atom in walk.flatten([replacement]) if isinstance(atom, Var)
        )
        if inferred.conditions or inferred.unsure:
            self._record(inferred, self._number_of(call), whole=not handed_on)

    def _record(self, inferred: Inferred, number: int, whole: bool) -> None:
        self.needs.update((self._path, condition) for condition in inferred.conditions)
        if inferred.unsure and whole:
            self.needs.add((self._path, number))

    @contextmanager
    def _inside(self, step: Hashable) -> Iterator[None]:
        outer, self._path = self._path, (*self._path, step)
        try:
            yield
        finally:
            self._path = outer

    def if_(
        self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any], name: str = ""
    ) -> Atom:
        condition = self.atom(condition)
        bodies = []
        for taken, build in ((True, then), (False, otherwise)):
            with self._inside((self.number(condition), taken)):
                bodies.append(self.body(build))
        return self.emit(If(condition, *bodies), name)

    def loop(
        self,
        trips: Any,
        condition: Any,
        state: Sequence[Any],
        body: Callable[..., Any],
        name: str = "",
        names: Sequence[str] = (),
    ) -> Atom:
        operands = [self.number(self.atom(value)) for value in (trips, condition, *state)]

        def trip(*params: Var) -> Any:
            with self._inside(("loop", *operands)):
                for position, param in enumerate(params):
                    self._numbers[param] = self._intern((self._path, position, param.type))
                return body(*params)

        return super().loop(trips, condition, state, trip, name, names)

    def body(self, build: Callable[..., Any], params: Iterable[tuple[str, Type]] = ()) -> Body:
        outer, self.effects = self.effects, []
        self._available.append({})
        try:
            built = super().body(build, params)
            self._body_numbers[built] = self._intern((self.number(built.result), *self.effects))
        finally:
            self._available.pop()
            self.effects = outer
        return built


def unmet(needs: Iterable[Need], assumed: set[Need]) -> list[Need]:
    """Those of `needs` that may fail although all of `assumed` hold."""
    return [
        (path, item)
        for path, item in needs
        if not any((path[:depth], item) in assumed for depth in range(len(path) + 1))
    ]
