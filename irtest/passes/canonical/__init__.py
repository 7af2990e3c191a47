"""The sweep that brings every spelling of a computation to the same value numbers."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from irtest.ir import (
    Atom,
    Binding,
    Body,
    Constant,
    If,
    Module,
    ShapeExpr,
    TupleExpr,
    TupleType,
    Var,
    walk,
)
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

RULE_FAMILIES = {
    "fold_constants": (folding.RULES, "Evaluate calls on constants, and arithmetic on sizes."),
    "simplify_attributes": (attributes.RULES, "Give axes and attributes one spelling."),
    "simplify_padding": (padding.RULES, "Give pads and windows one spelling."),
    "simplify_casts": (casts.RULES, "Drop casts that lose nothing."),
    "simplify_identities": (identities.RULES, "Apply identities that keep every bit."),
    "simplify_comparisons": (comparisons.RULES, "Mirror comparisons; simplify `where`."),
    "simplify_reshapes": (reshapes.RULES, "Merge reshapes, squeezes and unsqueezes."),
    "simplify_broadcasts": (broadcasts.RULES, "Expand late, or not at all."),
    "simplify_transposes": (transposes.RULES, "Merge transposes, also across reshapes."),
    "simplify_slices": (slices.RULES, "Turn splits and regular gathers into one slice."),
    "simplify_concats": (concats.RULES, "Flatten concats and join neighbouring parts."),
    "simplify_reductions": (reductions.RULES, "Give reductions one form."),
    "sink_layout": (sinking.RULES, "Move reshapes and transposes past other ops."),
}
"""The rules of each family and what they do, by the name of the pass that runs just those."""
RULES = tuple(rule for rules, _ in RULE_FAMILIES.values() for rule in rules)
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
