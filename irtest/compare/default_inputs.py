"""Valid, ordinary inputs for one model, for when the user brings none."""

from __future__ import annotations

from collections.abc import Mapping

from irtest.base.errors import CannotRun, Error
from irtest.compare.options import Options
from irtest.compare.proof.interface import match
from irtest.compare.proof.miter import build_miter, inlined
from irtest.compare.proof.signature import joint_signature
from irtest.compare.rounding.judge import Judge
from irtest.compare.search.trials import Budget, Search, check_ranges
from irtest.ir.dtypes import Array
from irtest.ir.expr import Module
from irtest.ir.signatures import entry

_PATIENCE = Budget(4_000_000, 8)


def ordinary_inputs(
    module: Module,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> dict[str, Array]:
    """Inputs on which the module's main function runs, and gives something finite if it can."""
    options = Options(dims=dims, seed=seed, ranges=ranges)
    check_ranges(module.main.params, options)
    matching = match(module, module.main, module, module.main, options)
    flat = inlined(matching.a)
    signature = joint_signature(entry(flat), entry(flat), options)
    search = Search(build_miter(flat, flat, signature), matching, [], options)
    outputs = search.miter.a.outputs
    # With the outputs as its frontier, the pair runs the model once and has nothing to compare.
    judge = Judge(
        search.miter.graph.pair(outputs, outputs, search.miter.graph.cut(outputs, outputs)),
        search.meter,
    )
    best, cause = None, "no sizes satisfy its shapes"
    for trial, outcome in search.limited(
        search.planner.trials(judge, True), search.planner, _PATIENCE
    ):
        cause = outcome.reason
        if outcome.finite and (best is None or min(outcome.finite) > best[0]):
            best = min(outcome.finite), trial
        if outcome.blocked and best is None:
            raise CannotRun(cause)
        if outcome.blocked or (best is not None and (best[0] == 1 or search.planner.planned)):
            break
    if best is None:
        raise Error(f"found no input that the model accepts ({cause}); give one with --inputs")
    return {param.name: array for param, array in zip(search.params, best[1].arrays, strict=True)}
