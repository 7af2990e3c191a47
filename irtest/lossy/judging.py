"""Holds outputs to the user's measure, as `diff` does."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from irtest.base.errors import Error
from irtest.compare.problem import Problem
from irtest.compare.rounding.distances import MASK_SIZE, first_mismatch, same_objects
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.outcomes import Agrees
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.rounding.tolerance import Measures, ToleranceJudge, keeps_finite
from irtest.ir.dtypes import Array
from irtest.ir.op import Value
from irtest.lossy.sensitivity import energy

LEAST_MASK = 1e4
"""A mask that a converter has clamped is still at least this large."""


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
                measures.add(trial, at, problem.matching.outputs[at], *_unmasked(p, q))
            elif not keeps_finite(p, q):
                return False
    if len(measures.failures) > failures:
        return False
    return are_equal or _differ_by_ties(problem, trial, b)


def stands_in(
    problem: Problem,
    trial: Trial,
    a: Sequence[Value],
    b: Sequence[Value],
    measures: Measures | None = None,
) -> bool:
    """Whether `b` holds the measure, and has the size of `a` too, which a cosine does not see."""
    if not holds(problem, trial, a, b, measures):
        return False
    if (cosine := problem.options.min_cosine) is None or not trial.ordinary:
        return True
    # The relative error that the cosine allows between two outputs of one size.
    slack = math.sqrt(2 * (1 - cosine))
    with np.errstate(all="ignore"):
        pairs = (_unmasked(p, q) for p, q in zip(a, b, strict=True) if is_float_array(p))
        norms = [(math.sqrt(energy(p)), math.sqrt(energy(q))) for p, q in pairs]
    return all(abs(q - p) <= slack * p for p, q in norms)


def _unmasked(p: Array, q: Array) -> tuple[Array, Array]:
    """A mask in an output would outweigh all its other elements in a cosine."""
    if not is_float_array(p) or not (masks := np.abs(p) >= MASK_SIZE).any():
        return p, q
    masks &= q * np.sign(p) >= LEAST_MASK
    return np.where(masks, 0, p), np.where(masks, 0, q)


def _differ_by_ties(problem: Problem, trial: Trial, b: Sequence[Value]) -> bool:
    measures, names = Measures(problem.options), problem.outputs
    judge = ToleranceJudge(problem.pair, Meter(), run_b=lambda _: b, measures=measures, names=names)
    return isinstance(judge(trial), Agrees)


def check_signal(runs: Iterable[Sequence[Value]]) -> None:
    """Any model matches outputs that hold nothing, as a detector's do on noise."""
    outputs = [x for run in runs for x in run]
    if not all(isinstance(x, np.ndarray) and not x.any() for x in outputs):
        return
    # A label of 0 is an answer like any other.
    if any(is_float_array(x) or not x.size for x in outputs):
        raise Error(
            "the outputs are empty or zero on every input, so nothing can be measured; "
            "give --inputs on which the model finds something"
        )


def measure_text(problem: Problem) -> str:
    options = problem.options
    given = {"a cosine of": options.min_cosine, "rtol": options.rtol, "atol": options.atol}
    return " and ".join(f"{name} {x:.12g}" for name, x in given.items() if x is not None)
