"""Valid, ordinary inputs for one model, for when the user brings none."""

from __future__ import annotations

from collections.abc import Mapping

from irtest.base.errors import CannotRun, Error
from irtest.compare.inputs.planner import Planner
from irtest.compare.options import Options, Size
from irtest.compare.problem import Problem, prepare
from irtest.compare.proof.interface import with_itself
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.outcomes import Blocked, Invalid
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.exploration import drawn_trials
from irtest.ir import Module
from irtest.ir.dtypes import Array


def ordinary_inputs(
    module: Module,
    dims: Mapping[str, Size] | None = None,
    seed: int = 0,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> dict[str, Array]:
    """Inputs on which the module's main function runs, and gives something finite if it can."""
    options = Options(dims=dims, seed=seed, ranges=ranges)
    problem = prepare(with_itself(module, module.main, options), options)
    return problem.named(ordinary_trial(problem))


def ordinary_trial(problem: Problem) -> Trial:
    """One on which `a` runs."""
    graph, outputs = problem.graph, problem.miter.a.outputs
    # With the outputs as its frontier, the pair runs the model once and has nothing to compare.
    judge = Judge(graph.pair(outputs, outputs, graph.cut(outputs, outputs)), Meter())
    planner = Planner(judge.pair, problem.setting, problem.options)
    best, cause = None, "no sizes satisfy its shapes"
    budget = problem.budgets.ordinary_input
    for trial, outcome in drawn_trials(planner, judge, judge.meter, budget, ordinary_only=True):
        if isinstance(outcome, Blocked):
            if best is None:
                raise CannotRun(outcome.reason)
            break
        cause = outcome.reason if isinstance(outcome, Invalid) else cause
        if outcome.finite and (best is None or min(outcome.finite) > best[0]):
            best = min(outcome.finite), trial
        if best is not None and (best[0] == 1 or planner.planned):
            break
    if best is None:
        raise Error(f"found no input that the model accepts ({cause}); give one with --inputs")
    return best[1]
