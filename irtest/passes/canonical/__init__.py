"""The sweep that brings every spelling of a computation to the same value numbers."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from irtest.ir import walk
from irtest.ir.expr import Atom, Binding, Body, Constant, If, Module, ShapeExpr, TupleExpr, Var
from irtest.ir.types import TupleType
from irtest.passes.canonical import (
    attributes,
    broadcasts,
    casts,
    comparisons,
    concats,
    folding,
    identities,
    padding,
    reductions,
    reshapes,
    sinking,
    slices,
    transposes,
)
from irtest.passes.canonical.shapes import reshaped, shape_of, shrunk, vector
from irtest.passes.numbering import Numbering
from irtest.passes.rewriter import Rule, Scope

RULES = (
    *folding.RULES,
    *attributes.RULES,
    *padding.RULES,
    *casts.RULES,
    *identities.RULES,
    *comparisons.RULES,
    *reshapes.RULES,
    *broadcasts.RULES,
    *transposes.RULES,
    *slices.RULES,
    *concats.RULES,
    *reductions.RULES,
    *sinking.RULES,
)
"""Every exact rule, in the order in which they are tried."""


class Canonicalizer(Numbering):
    """Inlines, drops blocks, trivial and dead bindings, opens tuples and applies every exact rule.

    Copy two functions onto the same parameters: where `number` is equal, so are the bits.
    """

    def __init__(self, rules: Sequence[Rule] = RULES) -> None:
        super().__init__(rules, forward=True, inline=True)
        self.keep_blocks = False
        self._live: dict[Body, set[Var]] = {}

    def too_deep(self, names: Sequence[str]) -> None:
        """Deep nesting is no error here: a rule that moves an op upstream may have far to go."""

    def kept_bindings(self, body: Body, module: Module) -> set[Var]:
        if body not in self._live:
            self._live[body] = {binding.var for binding in walk.live_bindings(body, module)}
        return self._live[body]

    def copy_body(
        self, body: Body, arguments: Sequence[Atom], scope: Scope, blocks: bool = True
    ) -> Atom:
        return super().copy_body(body, list(map(self._opened, arguments)), scope, blocks)

    def copy_binding(self, binding: Binding, scope: Scope) -> Atom:
        return self._opened(super().copy_binding(binding, scope))

    def _opened(self, atom: Atom) -> Atom:
        """`atom` with every tuple in it a literal."""
        if isinstance(atom, Var) and isinstance(atom.type, TupleType):
            return TupleExpr(tuple(map(self._opened, self.items(atom))))
        return atom

    def copy_atom(self, atom: Atom, scope: Scope) -> Atom:
        atom = scope.values[atom] if isinstance(atom, Var) else super().copy_atom(atom, scope)
        if isinstance(atom, ShapeExpr):
            return vector(atom.dims)
        if isinstance(atom, Constant) and atom.data.size > folding.MAX_FOLDED_SIZE:
            # An expand this large is not folded, so write the equal constant as an expand too.
            small = shrunk(atom)
            if small is not atom:
                return self.op.expand(small, vector(atom.data.shape))
        return atom

    def copy_if(self, expr: If, condition: Atom, scope: Scope, name: str) -> Atom:
        if (plain := comparisons.negated(self, condition)) is not None:
            condition, expr = plain, evolve(expr, then=expr.otherwise, otherwise=expr.then)
        if shape_of(condition) and self.operand(condition).size == 1:
            condition = reshaped(self, condition, ())
        return super().copy_if(expr, condition, scope, name)
