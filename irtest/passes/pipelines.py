"""The named pipelines, and each family of exact rules as a pass of its own."""

from __future__ import annotations

from irtest.ir import Module, walk
from irtest.passes.canonical import (
    Canonicalizer,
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
from irtest.passes.cleanup import canonicalize_bindings, eliminate_dead_code
from irtest.passes.fusion import fuse_elementwise
from irtest.passes.manager import Pipeline, module_pass
from irtest.passes.ordering import canonical_order
from irtest.passes.rule_passes import rule_pass

fold_constants = rule_pass(
    "fold_constants", folding.RULES, "Evaluate calls on constants, and arithmetic on sizes."
)

FAMILIES = (
    rule_pass("simplify_attributes", attributes.RULES, "Give axes and attributes one spelling."),
    rule_pass("simplify_padding", padding.RULES, "Give pads and windows one spelling."),
    rule_pass("simplify_casts", casts.RULES, "Drop casts that lose nothing."),
    rule_pass("simplify_identities", identities.RULES, "Apply identities that keep every bit."),
    rule_pass("simplify_comparisons", comparisons.RULES, "Mirror comparisons; simplify `where`."),
    rule_pass("simplify_reshapes", reshapes.RULES, "Merge reshapes, squeezes and unsqueezes."),
    rule_pass("simplify_broadcasts", broadcasts.RULES, "Expand late, or not at all."),
    rule_pass("simplify_transposes", transposes.RULES, "Merge transposes, also across reshapes."),
    rule_pass("simplify_slices", slices.RULES, "Turn splits and regular gathers into one slice."),
    rule_pass("simplify_concats", concats.RULES, "Flatten concats and join neighbouring parts."),
    rule_pass("simplify_reductions", reductions.RULES, "Give reductions one form."),
    rule_pass("sink_layout", sinking.RULES, "Move reshapes and transposes past other ops."),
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
