"""The inputs that are tried: the user's or drawn ones, and padded copies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from irtest.base.errors import CannotRun, Error
from irtest.compare.inputs.distributions import LEFT_PADDED, NORMAL, SILENCE, UNMASKED, Draw
from irtest.compare.inputs.filling import index_range
from irtest.compare.inputs.planner import Planner
from irtest.compare.problem import Problem
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.outcomes import Blocked, Invalid
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.exploration import drawn_trials
from irtest.ir.dtypes import Array
from irtest.lossy.report import Trust

COMMON_TOKENS = "common tokens"

_DRAWN = 8
_TOKENS, _MOST_TOKEN_TRIALS, _LEAST_VOCABULARY = 512, 16, 64
_LONG, _MOST_ELEMENTS = 80, 100_000_000


def samples_of(problem: Problem) -> list[Trial]:
    """The given inputs, or else ordinary ones on which `a` runs; `trials` adds so many."""
    drawn = list(_drawn(problem)) if problem.generates else []
    if not drawn and not problem.samples:
        raise Error("there is no input to try: give --inputs, or --trials above 0")
    common = [] if problem.samples else common_tokens(problem, drawn)
    return [*problem.samples, *drawn, *common]


def common_tokens(problem: Problem, trials: Sequence[Trial]) -> list[Trial]:
    """The largest trial, with the ids that vocabularies put first and last, and others by Zipf.

    Language models have their largest values at a few special or frequent tokens: in flan-t5 the
    end of a text and a lone space give 100 times what others do. Uniform ids never meet those.
    """
    trial = max(trials, key=lambda trial: sum(array.size for array in trial.arrays))
    rng, found = (
        np.random.default_rng(problem.options.seed),
        defaultdict[int, dict[int, Array]](dict),
    )
    for at, (param, array) in enumerate(zip(problem.params, trial.arrays, strict=True)):
        constraint = problem.constraints[param]
        is_free = (
            constraint.tables
            and not constraint.positions
            and param.name not in problem.options.ranges
        )
        if not (is_free and array.size and array.dtype.kind in "iu"):
            continue
        first, count = index_range(constraint, trial.sizes)
        if len(count) > 1 or (rows := int(count[0])) < _LEAST_VOCABULARY:
            continue
        turns = min(-(-_TOKENS // array.size), _MOST_TOKEN_TRIALS)
        ids = np.floor(float(rows) ** rng.random(size := turns * array.size)) - 1
        ends = [*range(min(size // 2, rows)), *range(rows - size // 32, rows)]
        ids[: len(ends)] = np.maximum(ends, 0)
        for turn, part in enumerate(rng.permutation(ids + first[0]).reshape(turns, *array.shape)):
            found[turn][at] = part.astype(array.dtype)
    full = {at: np.ones_like(trial.arrays[at]) for at in _masks(problem, trial)}
    changes = {"kind": COMMON_TOKENS, "given": False, "ordinary": not trial.given}
    return [trial.replaced(full | arrays, **changes) for arrays in found.values()]


def is_probe(trial: Trial) -> bool:
    """Whether it stands beside given inputs, only to show how large values can get."""
    return trial.kind == COMMON_TOKENS and not trial.ordinary


def _drawn(problem: Problem) -> Iterator[Trial]:
    graph, outputs, options = problem.graph, problem.miter.a.outputs, problem.options
    judge = Judge(graph.pair(outputs, outputs, graph.cut(outputs, outputs)), Meter())
    planner = Planner(graph.pair(outputs, outputs), problem.setting, options)
    budget, cause = problem.budgets.ordinary_input, "no sizes satisfy its shapes"
    for _, outcome in drawn_trials(planner, judge, judge.meter, budget, 1, ordinary_only=True):
        if isinstance(outcome, Blocked):
            raise CannotRun(outcome.reason)
        cause = outcome.reason if isinstance(outcome, Invalid) else cause
    if (base := planner.base) is None:
        raise Error(f"found no input that the model accepts ({cause}); give one with --inputs")
    # The planner's other ordinary values, such as those of about 10, would find overflows that
    # normalised data never has. `--range` says where the data lies.
    sizes = [base, _longer(problem, planner, base)]
    count, found = options.trials or _DRAWN, 0
    for turn in range(3 * count):
        options.report_progress("drawing inputs", found, count)
        trial = planner.plain(sizes[turn % 3 == 1], (UNMASKED, NORMAL)[turn % 2])
        if judge(trial).valid:
            yield trial
            if (found := found + 1) == count:
                return


def _longer(problem: Problem, planner: Planner, base: dict[str, int]) -> dict[str, int]:
    """Sums and positions grow with a sequence. The first size is the batch, as a rule."""
    space, sizes = problem.space, base
    if problem.samples or not space.symbols:
        return base
    for name in space.symbols[1:] or space.symbols:
        longer = space.with_size(sizes, name, min(_LONG, space.largest(name)))
        sizes = longer if longer and planner.elements(longer) <= _MOST_ELEMENTS else sizes
    return sizes


def _masks(problem: Problem, trial: Trial) -> list[int]:
    """Where its inputs are masks of 0 and 1, which we may change."""
    return [
        at
        for at, (param, array) in enumerate(zip(problem.params, trial.arrays, strict=True))
        if problem.constraints[param].mask
        and param.name not in problem.options.ranges
        and array.ndim
        and array.shape[-1] > 1
        and array.any()
        and ((array == 0) | (array == 1)).all()
    ]


def padded_copies(problem: Problem, trials: Sequence[Trial]) -> list[Trial]:
    """The first and the last trial, each padded on the right and on the left."""
    rng, found = np.random.default_rng(problem.options.seed), []
    for trial in dict.fromkeys((trials[0], trials[-1])):
        for kind, side in ((NORMAL, "right"), (LEFT_PADDED, "left")):
            masks = {}
            for at in _masks(problem, trial):
                old = trial.arrays[at]
                new = old * np.asarray(kind.masks(Draw(rng, old.shape, "bool", ())))
                masks[at] = np.where(new.any(-1, keepdims=True), new, old).astype(old.dtype)
            if masks:
                found.append(trial.replaced(masks, kind=f"padding on the {side}", given=False))
    return found


def silence(problem: Problem, trial: Trial) -> list[Trial]:
    """Zeros are no ordinary input, but an epsilon that vanishes shows there."""
    zeros = {
        at: np.zeros_like(array)
        for at, (param, array) in enumerate(zip(problem.params, trial.arrays, strict=True))
        if is_float_array(array) and not problem.constraints[param].mask
        if (ends := problem.options.ranges.get(param.name, (0, 0)))[0] <= 0 <= ends[1]
    }
    return [evolve(trial.replaced(zeros), kind=SILENCE.name, ordinary=False, given=False)] * bool(
        zeros
    )


def completed(problem: Problem, trials: Sequence[Trial]) -> list[Trial]:
    """With the inputs that follow from others, such as a decoder's positions."""
    return [evolve(x, arrays=tuple(problem.signature.completed(x.arrays))) for x in trials]


def trust_in(samples: Sequence[Trial], copies: Sequence[Trial] = (), probes: int = 0) -> Trust:
    given = sum(trial.given for trial in samples)
    sizes = {name: max(trial.sizes[name] for trial in samples) for name in samples[0].sizes}
    return Trust(given, len(samples) - given, len(copies), sizes, probes)
