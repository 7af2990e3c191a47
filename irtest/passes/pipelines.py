"""The named pipelines, and each family of exact rules as a pass of its own."""

from __future__ import annotations

from irtest.ir import Module, walk
from irtest.passes.canonical import RULE_FAMILIES, Canonicalizer
from irtest.passes.cleanup import canonicalize_bindings, eliminate_dead_code
from irtest.passes.fusion import fuse_elementwise
from irtest.passes.manager import Pipeline, module_pass
from irtest.passes.ordering import canonical_order
from irtest.passes.rewriter import rules_in
from irtest.passes.rule_passes import rule_pass

fold_constants, *FAMILIES = (
    rule_pass(name, rules_in(vars(family)), doc) for name, (family, doc) in RULE_FAMILIES.items()
)


@module_pass
def simplify(module: Module) -> Module:
    """Inline, share and apply every exact rule, in one sweep."""
    return Canonicalizer().rewrite(module)


_ROUND = (simplify, eliminate_dead_code, canonical_order)


@module_pass
def settle_control_flow(module: Module) -> Module:
    """Share with branches and loops the values that the canonical order has put before them."""
    bindings = (binding for function in module.functions for binding in function.bindings)
    if not any(walk.bodies_of(binding.value) for binding in bindings):
        return module
    return Pipeline(_ROUND, "settle_control_flow", fixed_point=True)(module)


canonicalize = Pipeline(
    [*_ROUND, settle_control_flow],
    "canonicalize",
    doc="Bring a module to its canonical form, keeping every bit of every result.",
)

fuse = Pipeline(
    [canonicalize_bindings, eliminate_dead_code, fuse_elementwise],
    "fuse",
    doc="Group ops into fused functions. No op is changed.",
)
