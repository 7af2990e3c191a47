"""Holds outputs to the user's measure, as `diff` does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irtest.compare.problem import Problem
from irtest.compare.rounding.distances import first_mismatch, same_objects
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.outcomes import Agrees
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.rounding.tolerance import Measures, ToleranceJudge, keeps_finite
from irtest.ir.op import Value


def holds(
    problem: Problem,
    trial: Trial,
    a: Sequence[Value],
    b: Sequence[Value],
    measures: Measures | None = None,
) -> bool:
    """Whether `b` is within the measure of `a`. On zeros it only has to stay finite."""
    measures = measures or Measures(problem.options)
    if first_mismatch(a, b, any_float=True):
        return False
    failures, are_equal = len(measures.failures), True
    with np.errstate(all="ignore"):
        for at, (p, q) in enumerate(zip(a, b, strict=True)):
            if not (is_float_array(p) or np.iscomplexobj(p)):
                are_equal &= not trial.ordinary or same_objects(p, q)
            elif trial.ordinary:
                measures.add(trial, at, problem.matching.outputs[at], p, q)
            elif not keeps_finite(p, q):
                return False
    if len(measures.failures) > failures:
        return False
    return are_equal or _differ_by_ties(problem, trial, b)


def _differ_by_ties(problem: Problem, trial: Trial, b: Sequence[Value]) -> bool:
    measures, names = Measures(problem.options), problem.outputs
    judge = ToleranceJudge(problem.pair, Meter(), run_b=lambda _: b, measures=measures, names=names)
    return isinstance(judge(trial), Agrees)


def measure_text(problem: Problem) -> str:
    options = problem.options
    given = {"a cosine of": options.min_cosine, "rtol": options.rtol, "atol": options.atol}
    return " and ".join(f"{name} {x:.12g}" for name, x in given.items() if x is not None)
