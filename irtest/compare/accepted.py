"""Whether `b` accepts every size that `a` does, and at which sizes a verdict holds."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from attrs import evolve

from irtest.base.errors import CannotRun, Error, RunError
from irtest.base.wording import listed
from irtest.compare.default_inputs import ordinary_trial
from irtest.compare.explain.assumptions import dim_flag
from irtest.compare.inputs.distributions import HARMLESS, UNMASKED
from irtest.compare.inputs.filling import Validity
from irtest.compare.inputs.planner import TrialPlan
from irtest.compare.problem import Problem
from irtest.compare.report import Culprit, Gap, Report
from irtest.compare.rounding.runs import Trial
from irtest.ir import dims, types
from irtest.ir.signatures import entry, tensor_type

_SIZES_TRIED, _RANKS = 3, 4
_SHOWN = 3


def with_accepted_sizes(problem: Problem, report: Report) -> Report:
    """`report` is about the sizes that both sides accept."""
    if problem.a_alone is not None:
        return _against_narrower(problem, problem.a_alone, report)
    is_narrowed = problem.signature.of_a is not None or "examples" in problem.matching.traced
    if report.verdict != "equivalent" or not is_narrowed or not problem.generates:
        return report
    shown = (param for param in problem.params if param.name not in problem.matching.defaults)
    shapes = [f"{param.name}: {param.type}" for param in shown if tensor_type(param).shape]
    sizes = listed([*shapes, *map(str, problem.signature.bounds)], 2 * _SHOWN)
    return evolve(report, reason=f"{report.reason}, at these sizes: {sizes}") if shapes else report


def _against_narrower(problem: Problem, alone: Problem, report: Report) -> Report:
    try:
        refused = (x for x in _beyond(problem, alone) if not problem.signature.admits(x.arrays))
        witness = next((trial for trial in refused if _runs(alone, trial)), None)
        if witness is None:
            return report
    except (CannotRun, Error):
        # Where `a` cannot be run, we take it at its word.
        witness = None
    narrowed, fb = problem.signature.narrowed, entry(problem.matching.b)
    accepted = listed([*map(str, narrowed)] or [f"{x.name}: {x.type}" for x in fb.params], _SHOWN)
    if report.verdict == "different":
        return evolve(report, notes=[*report.notes, f"b also accepts only {accepted}"])
    there = "they agree" if report.verdict == "equivalent" else f"no verdict ({report.reason})"
    report = evolve(report, accept=dim_flag(narrowed) or "--inputs", open=[], margins=[])
    if witness is not None:
        gap = Gap(
            problem.matching.outputs[0], "fails", f"b does not take {_shapes(alone, witness)}"
        )
        report = evolve(report, witness=alone.named(witness), gaps=[gap])
    report = evolve(report, culprit=_culprit(problem, alone))
    return report.decided("interface", f"b accepts only {accepted}; there, {there}")


def _beyond(problem: Problem, alone: Problem) -> Iterator[Trial]:
    """Trials that `a` declares and `b` may not."""
    yield from alone.samples
    if not alone.generates or alone.samples:
        return
    planner, base = alone.planner(), dict(ordinary_trial(alone).sizes)
    small = alone.space.nearest(dict.fromkeys(base, 1)) or base
    stated = (
        c for c in problem.signature.narrowed if set(base) >= {*dims.symbols_of([c.left, c.right])}
    )
    found = [
        sizes
        for condition in stated
        for start in (small, base)
        for sizes in islice(alone.space.where(start, condition, False), _SIZES_TRIED)
    ]
    # An input of unknown rank gets another rank on each draw.
    found += [base] * _RANKS * any(tensor_type(param).shape is None for param in alone.params)
    for kind, validity in ((UNMASKED, Validity.NONE), (HARMLESS, Validity.DOMAINS)):
        for sizes in sorted(found, key=planner.elements):
            if planner.elements(sizes) > problem.budgets.largest_trial:
                raise CannotRun("the sizes are too large to try")
            yield planner.draw(TrialPlan([kind], sizes), validity)


def _runs(alone: Problem, trial: Trial) -> bool:
    try:
        alone.run_a(trial.arrays)
    except RunError:
        return False
    return alone.space.admits(trial.sizes)


def _shapes(alone: Problem, trial: Trial) -> str:
    pairs = zip(alone.params, trial.arrays, strict=True)
    return listed([f"{param.name} of shape {list(array.shape)}" for param, array in pairs], _SHOWN)


def _culprit(problem: Problem, alone: Problem) -> Culprit:
    """The inputs that `b` declares otherwise, and the first output, which it then cannot give."""
    fa, fb = entry(problem.matching.a), entry(problem.matching.b)
    bounded = dims.symbols_of(x for c in problem.signature.narrowed for x in (c.left, c.right))
    chosen = [
        at
        for at, (own, joint) in enumerate(zip(alone.params, problem.params, strict=True))
        if own.type != joint.type or not set(bounded).isdisjoint(types.symbols_of(own.type))
    ][:_SHOWN]
    in_a, in_b = ([f.params[at] for at in chosen] for f in (fa, fb))
    return Culprit(
        [*(param.name for param in in_a), *fa.outputs[:1]],
        [*(param.name for param in in_b), *fb.outputs[:1]],
        [f"{param.name}: {param.type}" for param in in_a],
        [f"{param.name}: {param.type}" for param in in_b],
    )
