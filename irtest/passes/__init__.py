"""Passes: pure functions from module to module, and the means to write and run them."""

from typing import TYPE_CHECKING

from irtest.base.lazy import lazy_exports

if TYPE_CHECKING:
    from irtest.passes.batch_norm import fold_batch_norm
    from irtest.passes.catalog import BUILT_IN, available, resolve, run_passes
    from irtest.passes.cleanup import (
        canonicalize_bindings,
        eliminate_common_subexpressions,
        eliminate_dead_code,
        inline_functions,
    )
    from irtest.passes.dataflow import from_dataflow, to_dataflow
    from irtest.passes.differentiation import NotDifferentiable, differentiate
    from irtest.passes.fusion import fuse_elementwise, fuse_ops_by_pattern
    from irtest.passes.instruments import PrintChanges, Timer, Verify
    from irtest.passes.manager import Instrument, Pass, PassError, Pipeline, Step, module_pass
    from irtest.passes.ordering import canonical_order
    from irtest.passes.pattern import Match, Pattern, constant, item, op, rewrite, wildcard
    from irtest.passes.pipelines import canonicalize, fold_constants, fuse
    from irtest.passes.rewriter import NotConverging, Rewriter, Rule, rule
    from irtest.passes.rule_passes import rule_pass

__all__ = [
    "BUILT_IN",
    "Instrument",
    "Match",
    "NotConverging",
    "NotDifferentiable",
    "Pass",
    "PassError",
    "Pattern",
    "Pipeline",
    "PrintChanges",
    "Rewriter",
    "Rule",
    "Step",
    "Timer",
    "Verify",
    "available",
    "canonical_order",
    "canonicalize",
    "canonicalize_bindings",
    "constant",
    "differentiate",
    "eliminate_common_subexpressions",
    "eliminate_dead_code",
    "fold_batch_norm",
    "fold_constants",
    "from_dataflow",
    "fuse",
    "fuse_elementwise",
    "fuse_ops_by_pattern",
    "inline_functions",
    "item",
    "module_pass",
    "op",
    "resolve",
    "rewrite",
    "rule",
    "rule_pass",
    "run_passes",
    "to_dataflow",
    "wildcard",
]

# Exports load lazily, so that a proof imports only the canonical rules.
_HOMES = {
    "batch_norm": "fold_batch_norm",
    "catalog": "BUILT_IN available resolve run_passes",
    "cleanup": "canonicalize_bindings eliminate_common_subexpressions eliminate_dead_code "
    "inline_functions",
    "dataflow": "from_dataflow to_dataflow",
    "differentiation": "NotDifferentiable differentiate",
    "fusion": "fuse_elementwise fuse_ops_by_pattern",
    "instruments": "PrintChanges Timer Verify",
    "manager": "Instrument Pass PassError Pipeline Step module_pass",
    "ordering": "canonical_order",
    "pattern": "Match Pattern constant item op rewrite wildcard",
    "pipelines": "canonicalize fold_constants fuse",
    "rewriter": "NotConverging Rewriter Rule rule",
    "rule_passes": "rule_pass",
}
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
