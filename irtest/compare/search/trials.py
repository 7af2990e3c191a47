"""One search for a witness: its trials, its work, and the last word of the graphs as written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property

from attrs import evolve, frozen

from irtest import codegen
from irtest.base.errors import CannotRun, Error, RunError
from irtest.compare.explain.localise import Site
from irtest.compare.inputs.planner import Attempt, Planner, Setting
from irtest.compare.inputs.sizes import SizeSpace, element_count
from irtest.compare.options import Options
from irtest.compare.proof.interface import Matching
from irtest.compare.proof.miter import Miter
from irtest.compare.report import Gap
from irtest.compare.rounding.distances import Discrepancy, Outcome, describe
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.runs import Meter, Trial
from irtest.ir import walk
from irtest.ir.dtypes import Array, cast_floats
from irtest.ir.expr import Block, Module, Var
from irtest.ir.op import Value
from irtest.ir.signatures import entry, symbols_in, tensor_type
from irtest.ops.evaluator import symbol_sizes

Runner = Callable[[Sequence[Array]], Sequence[Value]]
"""Runs one side on the shared inputs. Raises `RunError` where it does not accept them."""

_MAX_BLOCKED = 4
# Past any of these, jittering a whole graph is too slow, and its noise would drown a small fault.
_MAX_WHOLE_OPS, _MAX_WHOLE_ELEMENTS = 128, 6_000_000
_MAX_WHOLE_WEIGHTS = 2_000_000


@frozen
class Budget:
    """Trials go on until the plan ends, or until both the work and the least number are reached."""

    work: float
    least: int


@frozen(eq=False)
class Witness:
    trial: Trial
    finding: Discrepancy
    gap: Gap
    judge: Judge
    """The judge that found it, and so can judge smaller versions of it."""
    number: int
    site: Site | None = None
    """The culprit, where the search has come upon it."""


def as_written(module: Module) -> Runner:
    """The generated code of a module, less its dead code, taking floats of any width."""
    function = entry(module)
    dtypes = [tensor_type(param).dtype for param in function.params]

    @cache
    def compiled() -> codegen.Compiled:
        live = evolve(function, blocks=(Block(tuple(walk.live_bindings(function))),))
        return codegen.compile(Module((live,)))

    latest: list[tuple[Sequence[Array], Sequence[Value]]] = []

    def run(arrays: Sequence[Array]) -> Sequence[Value]:
        # A finding is validated, confirmed and described on the same trial.
        if not latest or latest[0][0] is not arrays:
            latest[:] = [(arrays, compiled()(*map(cast_floats, arrays, dtypes)))]
        return latest[0][1]

    return run


class Search:
    def __init__(
        self,
        miter: Miter,
        matching: Matching,
        samples: Sequence[Sequence[Array]],
        options: Options,
        run_b: Runner | None = None,
    ) -> None:
        self.miter, self.options, self.outputs = miter, options, matching.outputs
        self.run_a = as_written(matching.a)
        self.run_b = run_b or as_written(matching.b)
        self.params = miter.graph.params
        self.samples = [
            Trial(tuple(arrays), symbol_sizes(self.params, arrays), "the given input", given=True)
            for arrays in samples
        ]
        self.conditions = [*miter.a.conditions, *miter.signature.bounds]
        assumed = set(miter.a.conditions)
        self.extra_size_conditions = [c for c in miter.b.conditions if c not in assumed]
        """What `b` needs of the sizes and `a` may not."""
        self.meter = Meter()
        self.made = 0
        self.valid: list[Trial] = []
        """The first few valid trials."""
        self.valid_count = 0
        self.largest_sizes: dict[str, int] = {}
        self.seen_finite = [False] * len(self.outputs)
        self.refusal = ""
        """Why `a` did not run, the first time it did not."""
        self.blocked = ""
        """Why we could not run a trial, if there was such a trial."""
        self.unfinished = ""
        """What kept us from judging an input on which `a` runs."""

    @cached_property
    def space(self) -> SizeSpace:
        return SizeSpace(symbols_in(self.params), self.conditions)

    @cached_property
    def ranges(self) -> dict[Var, tuple[float, float]]:
        given = self.options.ranges
        return {param: given[param.name] for param in self.params if param.name in given}

    @cached_property
    def planner(self) -> Planner:
        setting = Setting(self.space, self.ranges, self.extra_size_conditions)
        if self.samples:
            first = self.samples[0]
            shapes = {p: array.shape for p, array in zip(self.params, first.arrays, strict=True)}
            setting = Setting(self.space, self.ranges, (), dict(first.sizes), shapes)
        return Planner(self.miter.pair, setting, self.options)

    @cached_property
    def is_large(self) -> bool:
        pair = self.miter.pair
        sizes = self.samples[0].sizes if self.samples else next(self.space.starts(), None)
        return (
            len(self.miter.graph.bindings) > _MAX_WHOLE_OPS
            or pair.weight_count > _MAX_WHOLE_WEIGHTS
            or (sizes is not None and element_count(pair)(sizes) > _MAX_WHOLE_ELEMENTS)
        )

    @property
    def generates(self) -> bool:
        """Whether inputs of our own making may be tried."""
        return self.options.trials != 0 and (not self.samples or self.options.trials is not None)

    def run(self, judge: Judge, budget: Budget, attempt: Attempt | None = None) -> Witness | None:
        """Make the whole-graph trials, and stop at the first confirmed difference."""
        if witness := self.attempt_all(judge, self.samples, attempt):
            return witness
        if not self.generates:
            return None
        attempt = self._also_hidden_failures(attempt or judge)
        trials = self.planner.trials(attempt, ordinary_only=self.options.lossy)
        return self._first_witness(
            judge, self.limited(trials, self.planner, budget, "trials", self.options.trials)
        )

    def attempt_all(
        self, judge: Judge, trials: Iterable[Trial], attempt: Attempt | None = None
    ) -> Witness | None:
        attempt = self._also_hidden_failures(attempt or judge)
        return self._first_witness(judge, ((trial, attempt(trial)) for trial in trials))

    def limited(
        self,
        trials: Iterable[tuple[Trial, Outcome]],
        planner: Planner,
        budget: Budget,
        stage: str = "",
        count: int | None = None,
    ) -> Iterator[tuple[Trial, Outcome]]:
        """The start of an endless stream of trials: `count` valid ones, or the budget's worth."""
        start, valid, blocked = self.meter.spent, 0, 0
        for made, (trial, outcome) in enumerate(trials, 1):
            paused_at = self.meter.spent
            yield trial, outcome
            start += self.meter.spent - paused_at
            valid += outcome.valid
            blocked += outcome.blocked
            wanted = count or planner.planned or budget.least
            used = (self.meter.spent - start) / budget.work
            done = valid / wanted if count else max(valid / wanted, min(used, valid / budget.least))
            if stage:
                self.options.report_progress(stage, int(100 * done), 100)
            hopeless = made >= 3 * max(wanted, 16) or (
                not count and used >= 4 and made >= 3 * budget.least
            )
            if done >= 1 or hopeless or blocked >= _MAX_BLOCKED + valid:
                return

    def _also_hidden_failures(self, attempt: Attempt) -> Attempt:
        """The canonical forms fail less often than the graphs as written; this puts that back."""

        def attempt_fully(trial: Trial) -> Outcome:
            if not self.space.admits(trial.sizes):
                broken = next(c for c in self.conditions if not c.holds(trial.sizes))
                return Outcome(reason=f"the sizes must satisfy {broken}")
            outcome = attempt(trial)
            sizes_suit_b = all(c.holds(trial.sizes) for c in self.extra_size_conditions)
            at_risk = self.miter.hidden_failures or not sizes_suit_b
            try:
                if outcome.valid and outcome.finding is None and at_risk:
                    self.run_b(trial.arrays)
            except RunError as error:
                outcome = Outcome(outcome.finite, Discrepancy(0, "fails", message=str(error)))
            except CannotRun as error:
                return Outcome(reason=str(error), blocked=True, a_ran=True)
            try:
                if outcome.finding is not None:
                    self.run_a(trial.arrays)
            except (RunError, CannotRun) as error:
                blocked = isinstance(error, CannotRun)
                return Outcome(reason=str(error), blocked=blocked, a_ran=blocked)
            return outcome

        return attempt_fully

    def _first_witness(
        self, judge: Judge, trials: Iterable[tuple[Trial, Outcome]]
    ) -> Witness | None:
        for trial, outcome in trials:
            self._count(trial, outcome)
            if outcome.finding and (witness := self.confirm(trial, outcome.finding, judge)):
                return witness
        return None

    def _count(self, trial: Trial, outcome: Outcome) -> None:
        self.made += 1
        if outcome.blocked:
            self.blocked = self.blocked or outcome.reason
            if outcome.a_ran:
                self.unfinished = f"b could not be run where a was: {outcome.reason}"
        elif not outcome.valid:
            self.refusal = self.refusal or outcome.reason
        else:
            self.valid_count += 1
            for name, size in trial.sizes.items():
                self.largest_sizes[name] = max(self.largest_sizes.get(name, 0), size)
            self.seen_finite = [
                seen or share > 0
                for seen, share in zip(self.seen_finite, outcome.finite, strict=True)
            ]
            if trial.given or len(self.valid) < 32:
                self.valid.append(trial)

    def confirm(self, trial: Trial, finding: Discrepancy, judge: Judge) -> Witness | None:
        """A finding counts only if the graphs as written bear it out, at the declared precision."""
        number = self.valid.index(trial) + 1 if trial in self.valid else self.valid_count
        a = None
        try:
            a = self.run_a(trial.arrays)
            b = self.run_b(trial.arrays)
        except RunError as error:
            if a is None:
                return None
            gap = Gap(self.outputs[finding.output], "fails", f"b fails where a runs: {error}")
            return Witness(trial, Discrepancy(finding.output, "fails"), gap, judge, number)
        except CannotRun as error:
            self.unfinished = f"a difference could not be confirmed: {error}"
            return None
        output = finding.output
        found = describe(finding, self.outputs[output], a[output], b[output])
        return None if found is None else Witness(trial, finding, found, judge, number)


def check_ranges(params: Sequence[Var], options: Options) -> None:
    names = [param.name for param in params]
    for name in options.ranges:
        if name not in names:
            raise Error(f"ranges: there is no input {name!r}, only {', '.join(names) or 'none'}")
