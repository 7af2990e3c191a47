"""Turns the first witness found into one that a person can read: ordinary, clear, small, plain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, takewhile
from typing import Any

import numpy as np
from attrs import evolve

from irtest.base.errors import CannotRun, RunError, Unspecified
from irtest.compare.budgets import Budget
from irtest.compare.rounding.distances import Discrepancy, distance, flat, form_mismatch, is_finite
from irtest.compare.rounding.outcomes import Differs
from irtest.compare.rounding.runs import Trial
from irtest.compare.search.engine import Search
from irtest.compare.search.witness import CLEAR_GAP, Witness, confirm
from irtest.ir import Var, dims
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.signatures import tensor_type

_MAX_PLAIN_ELEMENTS = 1 << 16
# A smaller witness has to keep this much of the gap, so that it shows in any runtime.
_KEPT = 0.5
_CLEARER = 10


class Shrinker:
    def __init__(self, search: Search, witness: Witness) -> None:
        self.search, self.witness = search, witness
        self.problem, self.meter, self.budgets = search.problem, search.meter, search.budgets

    @property
    def _too_costly(self) -> bool:
        return self.witness.cost > self.budgets.judging_again

    def _gap(self, trial: Trial) -> tuple[float, float]:
        """The largest gap on the witness's output, and that against the size of the output."""
        judge, found = self.witness.judge, self.witness.discrepancy
        output, fails = found.output, found.problem == "fails"
        try:
            inputs, a = judge.reference(trial)
        except (RunError, CannotRun):
            return 0, 0
        try:
            if fails:
                q = self.problem.run_b(trial.arrays)[self.problem.compared[output]]
            else:
                q = judge.candidate(trial, inputs)[output]
        except CannotRun:
            return 0, 0
        except RunError as error:
            counts = fails and not isinstance(error.__cause__, Unspecified)
            return (np.inf, np.inf) if counts else (0, 0)
        if form_mismatch(output, p := a[output], q, any_float=True):
            return np.inf, np.inf
        if not isinstance(p, np.ndarray) or p.dtype.kind in "OUS":
            return 0, 0
        judged = is_finite(flat(p)) | self.problem.options.nonfinite
        gap = float(distance(flat(p), flat(q)).max(where=judged, initial=0))
        size = float(np.abs(flat(p).astype(complex)).max(where=is_finite(flat(p)), initial=0))
        return gap, gap / size if size else np.inf * bool(gap) if gap else 0

    def _judged(self, trial: Trial, found: Discrepancy | None = None) -> Witness | None:
        """`trial` as a witness, if the judge and the graphs as written agree that it is one."""
        judge = self.witness.judge
        if found is None and isinstance(outcome := judge(trial), Differs):
            found = outcome.discrepancy
        with suppress(CannotRun):
            if found and (better := confirm(self.problem, trial, found, judge)):
                return evolve(better, number=self.witness.number, cost=self.witness.cost)
        return None

    def _adopt(self, trial: Trial) -> bool:
        found = self.witness.discrepancy
        if better := self._judged(trial, found if found.problem == "fails" else None):
            self.witness = evolve(better, site=self.witness.site)
        return bool(better)

    def _ordinary_trials(self, budget: Budget) -> Iterator[Trial]:
        """At the sizes of the witness first, since those may be all that it needs."""
        planner, start = self.search.planner, self.meter.spent
        drawn = chain([planner.plain(self.witness.trial.sizes)], planner.ordinary_draws())
        for made, trial in enumerate(drawn):
            if made >= budget.least and self.meter.spent - start > budget.work:
                return
            yield trial

    def prefer_ordinary(self) -> None:
        """Look on for an ordinary witness, or for an ordinary one with a clearer gap."""
        clarity = self.witness.weight
        is_usual = self.witness.trial.ordinary or self.witness.trial.serves
        if is_usual and (self._too_costly or clarity >= CLEAR_GAP):
            return
        for trial in self._ordinary_trials(self.budgets.ordinary_witness):
            relative = self._gap(trial)[1]
            least = _CLEARER * clarity if self.witness.trial.ordinary else 0
            if trial.ordinary and relative > least and self._adopt(trial):
                clarity = relative
                if clarity >= CLEAR_GAP:
                    return

    def prefer_running(self) -> None:
        """Look on for a witness on which `b` runs, since runtimes differ in what they refuse."""
        fails = self.witness.discrepancy.problem == "fails"
        if (
            not fails
            or self.problem.samples
            or self.witness.trial.serves
            or not self.search.is_cheap
        ):
            return
        for trial in self._ordinary_trials(self.budgets.running_witness):
            if (better := self._judged(trial)) and better.discrepancy.problem != "fails":
                self.witness = better
                return

    def shrink(self) -> None:
        if self._too_costly:
            return
        first = self.witness.trial
        gap = self._gap(first)[0]
        has_budget, stages = self.meter.allowing(self.budgets.shrinking), [first]

        def keeps_gap(trial: Trial) -> bool:
            return bool(gap) and self._gap(trial)[0] >= _KEPT * gap

        for smaller in (self._smaller_sizes, self._plainer_numbers):
            trial = stages[-1]
            while found := next(filter(keeps_gap, takewhile(has_budget, smaller(trial))), None):
                trial = found
            stages += [trial] if trial is not stages[-1] else []
        for trial in reversed(stages[1:]):
            if self._adopt(trial):
                return

    def _smaller_sizes(self, trial: Trial) -> Iterator[Trial]:
        problem = self.problem
        # A serving case is small already, and other sizes would make it another case.
        if problem.samples or trial.serves:
            return
        for name, size in trial.sizes.items():
            for wanted in dict.fromkeys(n for n in (1, 2, 3, size // 2, size - 1) if 0 < n < size):
                sizes = problem.space.with_size(dict(trial.sizes), name, wanted)
                if sizes is None or any(sizes[other] > trial.sizes[other] for other in sizes):
                    continue
                for from_end in (False, True):
                    arrays = zip(problem.params, trial.arrays, strict=True)
                    cut = tuple(_cut(p, array, sizes, from_end) for p, array in arrays)
                    yield evolve(trial, arrays=cut, sizes=sizes)

    def _plainer_numbers(self, trial: Trial) -> Iterator[Trial]:
        constraints = self.problem.constraints
        for at, (param, array) in enumerate(zip(self.problem.params, trial.arrays, strict=True)):
            is_small = holds_floats(array.dtype) and array.size <= _MAX_PLAIN_ELEMENTS
            if constraints[param].mask or not is_small:
                continue
            low, high = self.problem.setting.ranges.get(param, (-np.inf, np.inf))
            for plain in _plainer(array):
                wide = plain.astype(np.float64)
                if not ((wide < low) | (wide > high)).any():
                    yield trial.replaced({at: plain})


def _cut(param: Var, array: Array, sizes: Mapping[str, int], from_end: bool) -> Array:
    """The first or the last part of an input. Rows keep their start, as masks must."""
    index: Any = []
    for axis, dim in enumerate(tensor_type(param).shape or ()):
        size, length = dims.substitute(dim, sizes), array.shape[axis]
        assert isinstance(size, int)
        at_end = from_end and (axis == 0 or holds_floats(array.dtype))
        index.append(slice(length - size, None) if at_end else slice(size))
    return array[(*index, ...)].copy()


def _plainer(array: Array) -> Iterator[Array]:
    """`array` rounded to whole numbers, then to more and more digits, short of what it has."""
    wide = array.astype(np.float64)
    largest = np.abs(wide).max(where=np.isfinite(wide), initial=0)
    if not largest:
        return
    leading = -int(np.floor(np.log10(largest)))
    for decimals in sorted({max(leading, 0), *range(leading, leading + 4)}):
        with np.errstate(all="ignore"):
            rounded = np.asarray(np.round(wide, decimals))
            # Rounding a small negative number gives -0.0, which is not plain.
            plain = np.where((rounded == 0) & (wide != 0), 0, rounded).astype(array.dtype)
        if plain.tobytes() == array.tobytes():
            return
        if (np.isfinite(plain) == np.isfinite(array)).all():
            yield plain
