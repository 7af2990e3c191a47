"""Value numbering: a rewriter under which equal computations are one value.

It also keeps what each computation needs in order to run. Folding `shape_of(reshape(x, [1, 6]))`
forgets that the reshape can fail; a proof must not.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from irtest import ir
from irtest.ir import walk
from irtest.ir.dtypes import ANY
from irtest.ir.expr import ATOMS, commutes
from irtest.ir.inference import Inferred
from irtest.ir.keys import head_of
from irtest.passes.needs import Need, Path, unmet
from irtest.passes.rewriter import Rewriter, Rule

__all__ = ["Need", "Numbering", "Path", "unmet"]


class Numbering(Rewriter):
    """Shares common subexpressions. Two atoms with the same `number` always hold the same bits."""

    def __init__(self, rules: Iterable[Rule] = (), **options: bool) -> None:
        super().__init__(rules, **options)
        self.needs: set[Need] = set()
        """What the body being built needs in order to run."""
        self.effects: list[int] = []
        """The numbers of the side effects of the body being built, in order."""
        self._interned: dict[Hashable, int] = {}
        self._numbers: dict[ir.Var, int] = {}
        # Constants are keyed by identity, so that the bytes of a weight are compared once.
        self._constants: dict[int, tuple[ir.Constant, int]] = {}
        self._available: list[dict[int, ir.Var]] = [{}]
        self._emitted: list[dict[int, tuple[ir.Atom, tuple[Need, ...]]]] = [{}]
        self._bodies: dict[ir.Body, tuple[int, set[Need]]] = {}
        self._source: ir.Module | None = None

    def rewrite_function(self, function: ir.Function, module: ir.Module) -> ir.Function:
        self._source, self._available, self._emitted, self.effects = module, [{}], [{}], []
        return super().rewrite_function(function, module)

    def number(self, atom: ir.Atom) -> int:
        if isinstance(atom, ir.Var):
            if (found := self._numbers.get(atom)) is None:
                found = self._numbers[atom] = self._intern(atom)
            return found
        if isinstance(atom, ir.Constant):
            if id(atom) not in self._constants:
                self._constants[id(atom)] = atom, self._intern(atom)
            return self._constants[id(atom)][1]
        if isinstance(atom, ir.TupleExpr):
            return self._intern(("tuple", *map(self.number, atom.fields)))
        return self._intern(atom)

    def _intern(self, key: Hashable) -> int:
        return self._interned.setdefault(key, len(self._interned))

    def _number_of(self, expr: ir.Expr) -> int:
        operands = list(map(self.number, walk.operands_of(expr)))
        if isinstance(expr, ir.Call):
            if commutes(expr):
                operands.sort()
            return self._intern((expr.op, expr.attrs, *operands))
        if isinstance(expr, ATOMS):
            return operands[0]
        bodies = (self._bodies[body][0] for body in walk.bodies_of(expr))
        return self._intern(((type(expr), head_of(expr), *bodies), *operands))

    def emit(self, expr: ir.Expr, name: str = "") -> ir.Atom:
        if not isinstance(expr, ir.Call) or walk.has_effects(expr):
            return super().emit(expr, name)
        # A call seen before, as most of a second graph's are, needs no types and no rules.
        number = self._number_of(expr)
        for emitted in self._emitted:
            if number in emitted:
                value, needs = emitted[number]
                break
        else:
            outer, self.needs = self.needs, set()
            try:
                value = super().emit(expr, name)
            finally:
                needs, self.needs = tuple(self.needs), outer
            self._emitted[-1][number] = value, needs
        self.needs.update(needs)
        return value

    def place(self, expr: ir.Expr, inferred: Inferred, name: str) -> ir.Atom:
        number = self._number_of(expr)
        if walk.has_effects(expr, self._source):
            # What an effect gives may depend on those before it.
            number = self._intern(("effect", number, *self.effects[-1:]))
            self.effects.append(number)
        if isinstance(expr, (ir.If, ir.Loop)):
            self._record_bodies(expr, number)
        else:
            self._record(inferred, number)
        for known in self._available:
            # An effect's number is unique in its graph, so it can only match the other graph's.
            if number in known:
                return known[number]
        var = self._available[-1][number] = self.append(expr, inferred.fact, name)
        self._numbers[var] = number
        return var

    def replaced(self, call: ir.Call, inferred: Inferred, replacement: ir.Atom) -> None:
        if inferred.conditions or inferred.unsure:
            self._record(inferred, self._number_of(call))

    def _record(self, inferred: Inferred, number: int) -> None:
        for condition in inferred.conditions:
            self.needs.add(((), condition))
        if inferred.unsure:
            self.needs.add(((), number))

    def _record_bodies(self, expr: ir.If | ir.Loop, number: int) -> None:
        steps: list[Hashable] = [number]
        if isinstance(expr, ir.If):
            steps = [(self.number(expr.condition), taken) for taken in (True, False)]
        condition = self.operand(expr.condition)
        if isinstance(expr, ir.Loop) or condition.size != 1 or condition.dtype == ANY:
            self.needs.add(((), number))
        for step, body in zip(steps, walk.bodies_of(expr), strict=True):
            self.needs.update(((step, *path), item) for path, item in self._bodies[body][1])

    def body(
        self, build: Callable[..., Any], params: Iterable[tuple[str, ir.Type]] = ()
    ) -> ir.Body:
        outer = self.needs, self.effects
        depth = len(self._available)
        # A marker starts the body's effects, so that they follow the outer ones and equal none.
        start = self._intern(("body", depth, *self.effects[-1:]))
        self.needs, self.effects = set(), [start]

        def numbered(*variables: ir.Var) -> Any:
            for position, variable in enumerate(variables):
                self._numbers[variable] = self._intern(("param", depth, position, variable.type))
            return build(*variables)

        self._available.append({})
        self._emitted.append({})
        try:
            built = super().body(numbered, params)
            parts: Sequence[ir.Atom] = (*built.params, built.result)
            number = self._intern(("gives", tuple(map(self.number, parts)), *self.effects[1:]))
            self._bodies[built] = number, self.needs
        finally:
            self._available.pop()
            self._emitted.pop()
            self.needs, self.effects = outer
        return built
