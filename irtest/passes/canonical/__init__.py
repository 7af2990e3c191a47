"""The sweep that brings every spelling of a computation to the same value numbers."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from irtest import ir
from irtest.ir import walk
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
from irtest.passes.rewriter import Rule, Scope, rules_in

RULE_FAMILIES = {
    "fold_constants": (folding, "Evaluate calls on constants, and arithmetic on sizes."),
    "simplify_attributes": (attributes, "Give axes and attributes one spelling."),
    "simplify_padding": (padding, "Give pads and windows one spelling."),
    "simplify_casts": (casts, "Drop casts that lose nothing."),
    "simplify_identities": (identities, "Apply identities that keep every bit."),
    "simplify_comparisons": (comparisons, "Mirror comparisons; simplify `where`."),
    "simplify_reshapes": (reshapes, "Merge reshapes, squeezes and unsqueezes."),
    "simplify_broadcasts": (broadcasts, "Expand late, or not at all."),
    "simplify_transposes": (transposes, "Merge transposes, also across reshapes."),
    "simplify_slices": (slices, "Turn splits and regular gathers into one slice."),
    "simplify_concats": (concats, "Flatten concats and join neighbouring parts."),
    "simplify_reductions": (reductions, "Give reductions one form."),
    "sink_layout": (sinking, "Move reshapes and transposes past other ops."),
}
"""The module of each family and what its rules do, by the name of the pass that runs just those."""
RULES = tuple(rule for family, _ in RULE_FAMILIES.values() for rule in rules_in(vars(family)))
"""Every exact rule, in the order in which they are tried."""


class Canonicalizer(Numbering):
    """Inlines, drops blocks, trivial and dead bindings, opens tuples and applies every exact rule.

    Copy two functions onto the same parameters: where `number` is equal, so are the bits.
    """

    def __init__(self, rules: Sequence[Rule] = RULES) -> None:
        super().__init__(rules, forward=True, inline=True)
        self.keep_blocks = False
        self._bound: dict[ir.Var, ir.Var | ir.Constant] = {}
        self._live: dict[ir.Body, set[ir.Var]] = {}

    def too_deep(self, names: Sequence[str]) -> None:
        """Deep nesting is no error here: a rule that moves an op upstream may have far to go."""

    def kept_bindings(self, body: ir.Body, module: ir.Module) -> set[ir.Var]:
        if body not in self._live:
            self._live[body] = {binding.var for binding in walk.live_bindings(body, module)}
        return self._live[body]

    def copy_body(
        self, body: ir.Body, arguments: Sequence[ir.Atom], scope: Scope, blocks: bool = True
    ) -> ir.Atom:
        return super().copy_body(body, list(map(self._opened, arguments)), scope, blocks)

    def copy_binding(self, binding: ir.Binding, scope: Scope) -> ir.Atom:
        call = binding.value
        if isinstance(call, (ir.Var, ir.Constant)):
            self._bound[binding.var] = call
        elif isinstance(call, ir.Call) and walk.is_stored(call):
            # A default stays a constant, however it could be spelled.
            return self.emit(evolve(call, operands=(self._default(call),)), binding.var.name)
        return self._opened(super().copy_binding(binding, scope))

    def _default(self, stored: ir.Call) -> ir.Atom:
        default = stored.operands[0]
        while isinstance(default, ir.Var):
            default = self._bound[default]
        return default

    def _opened(self, atom: ir.Atom) -> ir.Atom:
        """`atom` with every tuple in it a literal."""
        if isinstance(atom, ir.Var) and isinstance(atom.type, ir.TupleType):
            return ir.TupleExpr(tuple(map(self._opened, self.items(atom))))
        return atom

    def copy_atom(self, atom: ir.Atom, scope: Scope) -> ir.Atom:
        atom = scope.values[atom] if isinstance(atom, ir.Var) else super().copy_atom(atom, scope)
        if isinstance(atom, ir.ShapeExpr):
            return vector(atom.dims)
        if isinstance(atom, ir.Constant) and atom.data.size > folding.MAX_FOLDED_SIZE:
            # An expand this large is not folded, so write the equal constant as an expand too.
            small = shrunk(atom)
            if small is not atom:
                return self.op.expand(small, vector(atom.data.shape))
        return atom

    def copy_if(self, expr: ir.If, condition: ir.Atom, scope: Scope, name: str) -> ir.Atom:
        if (plain := comparisons.negated(self, condition)) is not None:
            condition, expr = plain, evolve(expr, then=expr.otherwise, otherwise=expr.then)
        if shape_of(condition) and self.operand(condition).size == 1:
            condition = reshaped(self, condition, ())
        return super().copy_if(expr, condition, scope, name)
