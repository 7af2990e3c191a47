"""Turns the first witness found into one that a person can read: ordinary, clear, small, plain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import evolve

from irtest.base.errors import CannotRun, RunError
from irtest.compare.rounding.distances import Outcome, distance, flat, form_mismatch, is_finite
from irtest.compare.rounding.runs import PlainRun, Trial
from irtest.compare.search.trials import Budget, Search, Witness
from irtest.ir import dims
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.expr import Var
from irtest.ir.signatures import tensor_type

_ORDINARY = Budget(1_000_000, 3)
# A better witness has to be judged again, which is not worth more work than this.
_MAX_JUDGEMENT = 5_000_000
_RUNNING = Budget(100_000, 3)
_SHRINK_WORK = 300_000
_MAX_PLAIN_ELEMENTS = 1 << 16
# A smaller witness has to keep this much of the gap, so that it shows in any runtime.
_KEPT = 0.5
_CLEAR_GAP = 1e-3
_CLEARER = 10


class Shrinker:
    def __init__(self, search: Search, witness: Witness, black_box: bool = False) -> None:
        self.search, self.witness, self.black_box = search, witness, black_box

    @property
    def _too_costly(self) -> bool:
        return self.witness.judge.last_cost > _MAX_JUDGEMENT

    def _gap(self, trial: Trial) -> tuple[float, float]:
        """The largest gap on the witness's output, and that against the size of the output."""
        pair, output = self.witness.judge.pair, self.witness.finding.output
        run = PlainRun(self.search.meter, strict=True).run
        try:
            inputs = run(pair.prefix, trial.arrays, trial.sizes)
            p = run(pair.a, inputs, trial.sizes)[output]
        except (RunError, CannotRun):
            return 0, 0
        try:
            real = self.black_box or self.witness.finding.problem == "fails"
            q = (self.search.run_b(trial.arrays) if real else run(pair.b, inputs, trial.sizes))[
                output
            ]
        except (RunError, CannotRun) as error:
            counts = isinstance(error, RunError) and self.witness.finding.problem == "fails"
            return (np.inf, np.inf) if counts else (0, 0)
        if form_mismatch(output, p, q, any_float=True):
            return np.inf, np.inf
        if not isinstance(p, np.ndarray) or p.dtype.kind in "OUS":
            return 0, 0
        judged = is_finite(flat(p)) | self.search.options.nonfinite
        gap = float(distance(flat(p), flat(q)).max(where=judged, initial=0))
        size = float(np.abs(flat(p).astype(complex)).max(where=is_finite(flat(p)), initial=0))
        return gap, gap / size if size else np.inf * bool(gap) if gap else 0

    def _adopt(self, trial: Trial) -> bool:
        """Make `trial` the witness, if the judge and the graphs as written agree that it is one."""
        judge, finding = self.witness.judge, self.witness.finding
        found = finding if finding.problem == "fails" else judge(trial).finding
        better = found and self.search.confirm(trial, found, judge)
        if better:
            self.witness = evolve(better, number=self.witness.number, site=self.witness.site)
        return bool(better)

    def prefer_ordinary(self) -> None:
        """Look on for an ordinary witness, or for an ordinary one with a clearer gap."""
        search = self.search
        if self.witness.trial.ordinary and self._too_costly:
            return
        clarity = self._gap(self.witness.trial)[1]

        def attempt(trial: Trial) -> Outcome:
            nonlocal clarity
            relative = self._gap(trial)[1]
            if relative > (_CLEARER * clarity if self.witness.trial.ordinary else 0):
                clarity = relative if trial.ordinary and self._adopt(trial) else clarity
            return Outcome((1.0,))

        trials = search.limited(search.planner.trials(attempt, True), search.planner, _ORDINARY)
        while not (self.witness.trial.ordinary and clarity >= _CLEAR_GAP):
            if next(trials, None) is None:
                return

    def prefer_running(self) -> None:
        """Look on for a witness on which `b` runs, since runtimes differ in what they refuse."""
        search, judge = self.search, self.witness.judge
        if self.witness.finding.problem != "fails" or search.is_large or search.samples:
            return
        trials = search.planner.trials(judge, ordinary_only=True)
        for trial, outcome in search.limited(trials, search.planner, _RUNNING):
            found = outcome.finding
            better = found and found.problem != "fails" and search.confirm(trial, found, judge)
            if better and better.finding.problem != "fails":
                self.witness = evolve(better, number=self.witness.number)
                return

    def shrink(self) -> None:
        if self._too_costly:
            return
        first = self.witness.trial
        gap = self._gap(first)[0]
        start = self.search.meter.spent
        stages = [first]
        for smaller in (self._smaller_sizes, self._plainer_numbers):
            trial, improved = stages[-1], True
            while improved:
                improved = False
                for candidate in smaller(trial):
                    if self.search.meter.spent - start > _SHRINK_WORK:
                        break
                    if gap and self._gap(candidate)[0] >= _KEPT * gap:
                        trial, improved = candidate, True
                        break
            stages += [trial] if trial is not stages[-1] else []
        any(self._adopt(trial) for trial in reversed(stages[1:]))

    def _smaller_sizes(self, trial: Trial) -> Iterator[Trial]:
        search = self.search
        for name, size in () if search.samples else trial.sizes.items():
            for wanted in dict.fromkeys((1, 2, 3, size // 2, size - 1)):
                sizes = (
                    search.space.with_size(dict(trial.sizes), name, wanted)
                    if 0 < wanted < size
                    else None
                )
                if sizes is None or any(sizes[other] > trial.sizes[other] for other in sizes):
                    continue
                for from_end in (False, True):
                    arrays = zip(search.params, trial.arrays, strict=True)
                    cut = tuple(_cut(p, array, sizes, from_end) for p, array in arrays)
                    yield evolve(trial, arrays=cut, sizes=sizes)

    def _plainer_numbers(self, trial: Trial) -> Iterator[Trial]:
        constraints = self.search.planner.constraints
        for at, (param, array) in enumerate(zip(self.search.params, trial.arrays, strict=True)):
            if (
                not holds_floats(array.dtype)
                or constraints[param].mask
                or array.size > _MAX_PLAIN_ELEMENTS
            ):
                continue
            low, high = self.search.ranges.get(param, (-np.inf, np.inf))
            for plain in _plainer(array):
                wide = plain.astype(np.float64)
                if not ((wide < low) | (wide > high)).any():
                    yield evolve(trial, arrays=(*trial.arrays[:at], plain, *trial.arrays[at + 1 :]))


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
