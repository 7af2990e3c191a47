"""The judges of one trial. All run `a` alike, and differ in what they ask of `b`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from attrs import evolve, field, frozen

from irtest.base.errors import CannotRun, RunError, Unspecified
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.distances import (
    Discrepancy,
    finite_share,
    first_mismatch,
    roughly_equal,
    same_objects,
)
from irtest.compare.rounding.measurement import MOST_RUNS, Abstention, Measurement
from irtest.compare.rounding.mismatches import Outputs, mismatches
from irtest.compare.rounding.noise import VALUE_ULPS
from irtest.compare.rounding.oracle import WeightCache
from irtest.compare.rounding.outcomes import Agrees, Blocked, Differs, Invalid, Outcome
from irtest.compare.rounding.runs import Meter, PlainRun, ReferenceRun, Trial, Watch
from irtest.compare.rounding.runtime_noise import RuntimeNoise
from irtest.compare.rounding.typical import typical_error
from irtest.ir.dtypes import Array

Runner = Callable[[Sequence[Array]], Outputs]
"""Runs one side on the shared inputs. Raises `RunError` where it does not accept them."""


@frozen(eq=False)
class Judge:
    """By itself, it only asks that `a` runs."""

    pair: Pair
    meter: Meter
    nonfinite: bool = False
    run_b: Runner | None = field(default=None, kw_only=True)
    """Runs a `b` that is not the pair's own."""
    cache: WeightCache = field(factory=WeightCache, kw_only=True)

    def __call__(self, trial: Trial, watch: Watch | None = None) -> Outcome:
        try:
            inputs, a = self.reference(trial, watch)
        except RunError as error:
            return Invalid(str(error), error.at)
        except CannotRun as error:
            return Blocked(str(error), "a")
        finite = tuple(finite_share(value, self.nonfinite) for value in a)
        if not any(finite):
            return Invalid("a gave nothing but NaN and infinities", finite=finite)
        measurement = Measurement(
            self.pair, self.meter, self.cache, trial, inputs, a, self.nonfinite
        )
        try:
            with np.errstate(all="ignore"):
                return evolve(self.against_b(measurement, watch), finite=finite)
        except CannotRun as error:
            return Blocked(str(error), "b")
        except Abstention as error:
            return Invalid(str(error))

    def reference(self, trial: Trial, watch: Watch | None = None) -> tuple[Outputs, Outputs]:
        """What the prefix gives, and the outputs of `a`."""

        def both(run: ReferenceRun) -> tuple[Outputs, Outputs]:
            inputs = run.run(self.pair.prefix, trial.arrays, trial.sizes)
            return inputs, run.run(self.pair.a, inputs, trial.sizes)

        run = partial(ReferenceRun, self.meter, trial, nonfinite=self.nonfinite)
        found = both(first := run(watch))
        if first.undefined:
            # An undefined value that is discarded spoils nothing, so see whether it matters.
            others = (both(run(garbage=number)) for number in (1, 99))
            if not all(same_objects(found[1], other) for _, other in others):
                cause = "a float outside the range of its integer, or on the rank of a NaN"
                raise RunError(f"the result rests on {cause}")
        return found

    def candidate(self, trial: Trial, inputs: Outputs, watch: Watch | None = None) -> Outputs:
        if self.run_b is not None:
            return self.run_b(trial.arrays)
        return PlainRun(self.meter, watch).run(self.pair.b, inputs, trial.sizes)

    def against_b(self, measurement: Measurement, watch: Watch | None) -> Agrees | Differs:
        try:
            b = self.candidate(measurement.trial, measurement.inputs, watch)
        except RunError as error:
            return Differs(self.of_form(measurement, failure_of_b(error)))
        if mismatch := self.mismatch_of_form(measurement.a, b):
            return Differs(self.of_form(measurement, mismatch))
        return self.of_values(measurement, b)

    def mismatch_of_form(self, a: Outputs, b: Outputs) -> Discrepancy | None:
        return first_mismatch(a, b)

    def of_form(self, measurement: Measurement, found: Discrepancy) -> Discrepancy:
        return found if self.run_b else measurement.unless_rounding(found)

    def of_values(self, measurement: Measurement, b: Outputs) -> Agrees | Differs:
        return Agrees(clears=False)


def failure_of_b(error: RunError) -> Discrepancy:
    if isinstance(error.__cause__, Unspecified):
        raise Abstention(f"runtimes disagree on what b gives here: {error}")
    return Discrepancy(0, "fails", message=str(error))


@frozen(eq=False)
class MeasuredJudge(Judge):
    """Allows what rounding is measured to explain. With `run_b`, only `a` can be measured."""

    inner: bool = False
    """Whether the results go on into other ops, to which an infinity is a value like any."""
    most_runs: int = MOST_RUNS

    def of_values(self, measurement: Measurement, b: Outputs) -> Agrees | Differs:
        meant = [True] * len(b) if self.inner else self.pair.masked_outputs
        keeps_infinities = meant if any(meant) and not measurement.has_overflowed else ()
        ulps = 0 if self.pair.differs_in_bits and not self.run_b else VALUE_ULPS
        apart, margins = mismatches(measurement.a, b, self.nonfinite, keeps_infinities, ulps)
        measurement.most_runs = self.most_runs
        standout = None
        if apart and self.run_b:
            found, standout = typical_error(measurement, b, [item.output for item in apart])
            found = found or measurement.against_spread_of_a(apart, RuntimeNoise)
        else:
            found = measurement.against_oracle_of_b(apart) if apart else None
        if found:
            return Differs(found)
        for item, gaps, allowed, _ in measurement.excused:
            at = int(np.argmax(np.where(np.isfinite(allowed), gaps, 0)))
            margins.append((item.output, float(gaps[at]), float(allowed[at])))
        margin = max(margins, key=lambda row: row[1], default=None)
        return Agrees(not apart or measurement.excused_little, margin, standout)


@frozen(eq=False)
class SkimmingJudge(Judge):
    """Looks only for gross gaps, where jitter would be slow. It neither clears nor accuses."""

    def of_values(self, measurement: Measurement, b: Outputs) -> Agrees | Differs:
        close = list(map(roughly_equal, measurement.a, b))
        return Agrees(False) if all(close) else Differs(Discrepancy(close.index(False), "values"))
