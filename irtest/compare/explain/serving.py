"""Says which of a decoder's serving cases hold, and which flags leave out the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np

from irtest.analysis.decoders import cache_slot
from irtest.base.errors import CannotRun, RunError
from irtest.compare.explain.assumptions import dim_flag
from irtest.compare.inputs.serving import Case, checking_trials
from irtest.compare.problem import Problem
from irtest.compare.report import CaseOutcome, Gap, ServingCase
from irtest.compare.rounding.distances import (
    Discrepancy,
    describe,
    distance,
    flat,
    form_mismatch,
    gross_gap,
    is_finite,
    largest,
    roughly_equal,
)
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.outcomes import Agrees, Blocked, Invalid
from irtest.compare.rounding.runs import Trial
from irtest.compare.rounding.tolerance import within_tolerance
from irtest.compare.search.engine import Search
from irtest.compare.search.witness import Witness
from irtest.ir import Sym, dims
from irtest.ir.dtypes import Array
from irtest.ir.operand import Condition


def serving_cases(search: Search) -> tuple[list[ServingCase], str | None]:
    """Only a gap that shows at the outputs counts here. A case that `a` refuses is left out."""
    problem = search.problem
    found: dict[Case, ServingCase] = {}
    failed: dict[Case, Trial] = {}
    for case, trial in search.serving():
        known = search.served.get(case)
        if isinstance(known, Invalid | Blocked):
            continue
        # Under the user's tolerance, a trial that fails it does not end the search.
        is_settled = isinstance(known, Agrees) and not problem.options.lossy
        if outcome := "agrees" if is_settled else _outcome(problem, case, trial):
            found[case] = ServingCase(case.name, dict(trial.sizes), outcome)
            if outcome != "agrees":
                failed[case] = trial
    if len(failed) in (0, len(found)):
        return list(found.values()), None
    holds = {case: case not in failed for case in found}
    missed = []
    for case, trial in checking_trials(
        problem.signature, problem.planner(), search.budgets, failed
    ):
        if _outcome(problem, case, trial) not in (None, "agrees"):
            if case.window:
                holds[case] = False
            else:
                missed.append(case)
    return list(found.values()), _accepting(problem, holds, missed)


def gap_in_logits(problem: Problem, witness: Witness) -> list[Gap]:
    """A fault is often met in a cache first, but what matters is how far it moves the logits."""
    names, arrays = problem.matching.outputs, witness.trial.arrays
    at = next((at for at, name in enumerate(names) if not cache_slot(name)), None)
    if at is None or not cache_slot(witness.gap.output) or witness.gap.index is None:
        return []
    p, q = problem.run_a(arrays)[at], problem.run_b(arrays)[at]
    if not is_float_array(p) or form_mismatch(at, p, q) or problem.options.lossy:
        return []
    allowed = gross_gap(p.dtype) * largest(flat(p))
    where = np.flatnonzero((distance(flat(p), flat(q)) > allowed) & is_finite(flat(p)))
    found = Discrepancy(at, "values", where, np.full(len(where), allowed))
    return list(filter(None, [describe(found, names[at], p, q)]))


def _outcome(problem: Problem, case: Case, trial: Trial) -> CaseOutcome | None:
    try:
        a = problem.run_a(trial.arrays)
    except (RunError, CannotRun):
        return None
    try:
        b = problem.run_b(trial.arrays)
    except RunError:
        return "refused"
    except CannotRun:
        return None

    def agree(p: Array, q: Array) -> bool:
        options = problem.options
        return within_tolerance(p, q, options) if options.lossy else roughly_equal(p, q)

    if any(form_mismatch(0, p, q, any_float=True) for p, q in zip(a, b, strict=True)):
        return "differs"
    if all(map(agree, a, b)):
        return "agrees"
    if (
        case.padding is not None
        and (decoder := problem.signature.decoder)
        and decoder.mask is not None
    ):
        mask = trial.arrays[decoder.mask] != 0
        real = [[_real_tokens(x, mask, case.new) for x in side] for side in (a, b)]
        if all(map(agree, *real)):
            return "differs at padding"
    return "differs"


def _real_tokens(output: Array, mask: Array, new: int) -> Array:
    """Logits have a row for each new token, and caches one for every token."""
    if output.ndim == 3 and output.shape[:2] == (len(mask), new):
        return output[mask[:, -new:]]
    if output.ndim == 4 and output.shape[::2] == mask.shape:
        return np.moveaxis(output, 2, 1)[mask]
    return output


def _accepting(problem: Problem, holds: Mapping[Case, bool], missed: Sequence[Case]) -> str | None:
    """The fewest flags that leave out every case that fails, and the fewest of those that hold.

    There are none if they would let in a fault that the cases had `missed`.
    """
    decoder, params = problem.signature.decoder, problem.params
    failing = [case for case in holds if not holds[case]]
    if decoder is None or not failing:
        return None
    keeps: dict[str, Callable[[Case], bool]] = {}
    if decoder.mask is not None:
        keeps[f"--range {params[decoder.mask].name}=1:1"] = lambda case: case.padding is None
    total = dims.add(decoder.past(params), decoder.new(params))
    if isinstance(total, Sym) and (windows := [case.window for case in failing if case.window]):
        flag = dim_flag([Condition("<=", total, shortest := min(windows))])
        keeps[flag] = lambda case: case.past + case.new <= shortest
    for role, size in (("batch", 1), ("new", 1), ("past", 0)):
        if isinstance(dim := getattr(decoder, role)(params), Sym):
            flag = dim_flag([Condition("==", dim, size)])
            keeps[flag] = lambda case, role=role, size=size: getattr(case, role) == size  # type: ignore[misc]

    def kept(flags: Sequence[str]) -> list[Case]:
        return [case for case in holds if all(keeps[flag](case) for flag in flags)]

    choices = (flags for count in range(1, 4) for flags in combinations(keeps, count))
    valid = [flags for flags in choices if kept(flags) and set(kept(flags)).isdisjoint(failing)]
    best = max(valid, key=lambda flags: len(kept(flags)), default=())
    if any(all(keeps[flag](case) for flag in best) for case in missed):
        return None
    return " ".join(best) or None
