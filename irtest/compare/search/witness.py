"""A finding counts only if the graphs as written bear it out, at the declared precision."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from attrs import frozen

from irtest.base.errors import CannotRun, RunError
from irtest.compare.problem import Problem
from irtest.compare.report import Gap
from irtest.compare.rounding.distances import Discrepancy, describe, finite_share, flat, largest
from irtest.compare.rounding.judge import Judge, failure_of_b
from irtest.compare.rounding.measurement import Abstention
from irtest.compare.rounding.outcomes import Agrees, Blocked, Differs, Invalid, Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.search.localise import Site

CLEAR_GAP = 1e-3
"""A gap of this share of its output shows in any runtime."""


@frozen(eq=False)
class Witness:
    trial: Trial
    discrepancy: Discrepancy
    gap: Gap
    weight: float
    """The gap as a share of the output's size."""
    judge: Judge
    """The judge that found it, and so can judge smaller versions of it."""
    number: int = 0
    """Which valid trial it is, or follows."""
    cost: float = 0.0
    """The work that judging it took."""
    site: Site | None = None
    """The culprit, where the search has come upon it."""


def confirm(problem: Problem, trial: Trial, found: Discrepancy, judge: Judge) -> Witness | None:
    """Raises `CannotRun` if a side as written cannot be run."""
    name, output = problem.outputs[found.output], problem.compared[found.output]
    try:
        a = problem.run_a(trial.arrays)[output]
    except RunError:
        return None
    try:
        b = problem.run_b(trial.arrays)[output]
    except RunError as error:
        gap = Gap(name, "fails", f"b fails where a runs: {error}")
        return Witness(trial, Discrepancy(found.output, "fails"), gap, np.inf, judge)
    if (seen := describe(found, name, a, b)) is None:
        return None
    if seen.a is None or seen.b is None or not np.isfinite(seen.a - seen.b):
        return Witness(trial, found, seen, np.inf, judge)
    return Witness(trial, found, seen, abs(seen.a - seen.b) / (largest(flat(a)) or 1e-300), judge)


def refused_by_b(problem: Problem, trial: Trial) -> Differs | None:
    """For sizes that `b` is expected to refuse, which may be too large for anything but one run."""
    try:
        problem.run_b(trial.arrays)
    except CannotRun:
        return None
    except RunError as error:
        with suppress(RunError, CannotRun, Abstention):
            outputs = problem.run_a(trial.arrays)
            finite = tuple(
                finite_share(outputs[at], problem.options.nonfinite) for at in problem.compared
            )
            return Differs(failure_of_b(error), finite=finite) if any(finite) else None
    return None


def as_written(problem: Problem, trial: Trial, outcome: Outcome) -> Outcome:
    """The canonical forms fail less often than the graphs as written; this puts that back."""
    try:
        if isinstance(outcome, Agrees) and problem.miter.hidden_failures:
            try:
                problem.run_b(trial.arrays)
            except RunError as error:
                outcome = Differs(failure_of_b(error), finite=outcome.finite)
        if isinstance(outcome, Differs):
            problem.run_a(trial.arrays)
            if problem.alibi and problem.alibi(problem.signature.completed(trial.arrays)):
                return Agrees(finite=outcome.finite)
    except (RunError, Abstention) as error:
        return Invalid(str(error))
    except CannotRun as error:
        return Blocked(str(error), "b")
    return outcome
