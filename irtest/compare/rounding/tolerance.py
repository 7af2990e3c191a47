"""Comparison under the user's own measure, for changes that lose precision on purpose."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from irtest.base.errors import RunError
from irtest.compare.options import Options
from irtest.compare.proof.graph import Pair
from irtest.compare.report import Drift
from irtest.compare.rounding.distances import (
    Discrepancy,
    distance,
    first_mismatch,
    flat,
    is_finite,
    is_numeric,
)
from irtest.compare.rounding.judge import Judge, Measurement
from irtest.compare.rounding.mismatches import Outputs
from irtest.compare.rounding.runs import Meter, PlainRun, Trial
from irtest.compare.search.trials import Runner
from irtest.ir.dtypes import Array
from irtest.ir.expr import Body

# float64 has 53 bits, so no two arrays that differ are closer than this.
MAX_SQNR_DB = 320.0


def measure(name: str, p: Array, q: Array, nonfinite: bool = False) -> Drift:
    """Elements on which `a` is not finite are left out; one that only `b` loses spoils the rest."""
    x, y = (flat(value).astype(np.float64) for value in (p, q))
    gaps = distance(flat(p), flat(q))
    worst = float(gaps.max(where=is_finite(x) | nonfinite, initial=0))
    top1 = None
    if p.ndim and p.shape[-1] > 1 and p.size:
        rows = (np.nan_to_num(v, nan=-np.inf).reshape(-1, p.shape[-1]).argmax(1) for v in (x, y))
        top1 = float(np.equal(*rows).mean())
    if math.isinf(worst):
        return Drift(name, worst, -1.0, -MAX_SQNR_DB, top1)
    if worst == 0:
        return Drift(name, 0.0, 1.0, MAX_SQNR_DB, top1)
    x, y = x[np.isfinite(x)], y[np.isfinite(x)]
    unit = max(np.abs(x).max(), np.abs(y).max())
    x, y = x / unit, y / unit
    signal, other, noise = (float(v @ v) for v in (x, y, x - y))
    cosine = float(x @ y) / math.sqrt(signal) / math.sqrt(other) if signal and other else 0.0
    sqnr = 10 * (math.log10(max(signal, 1e-300)) - math.log10(max(noise, 1e-300)))
    return Drift(name, worst, min(cosine, 1.0), max(min(sqnr, MAX_SQNR_DB), -MAX_SQNR_DB), top1)


def worst_of(p: Drift, q: Drift) -> Drift:
    shares = [share for share in (p.top1, q.top1) if share is not None]
    return Drift(
        p.name,
        max(p.max_error, q.max_error),
        min(p.cosine, q.cosine),
        min(p.sqnr_db, q.sqnr_db),
        min(shares, default=None),
    )


class ToleranceJudge(Judge):
    """Judges by `rtol`, `atol` and `min_cosine`, and keeps the worst of what it measures."""

    def __init__(
        self, pair: Pair, meter: Meter, options: Options, names: Sequence[str], run_b: Runner | None
    ) -> None:
        super().__init__(pair, meter, options.nonfinite)
        self.options, self.names, self.run_b = options, names, run_b
        self.drifts: dict[int, Drift] = {}
        self.needed_atol = 0.0
        self.failures: list[tuple[Trial, Discrepancy]] = []
        """Trials past the tolerance. They do not end the search, so that the measures cover all."""
        self.worst_trial: Trial | None = None

    def against_b(
        self,
        case: Measurement,
        taken: set[Body],
        worth_measuring: Callable[[Outputs, Outputs], bool],
    ) -> Discrepancy | None:
        trial = case.trial
        try:
            if self.run_b is None:
                b = PlainRun(self.meter, taken).run(self.pair.b, case.inputs, trial.sizes)
            else:
                b = self.run_b(trial.arrays)
        except RunError as error:
            return Discrepancy(0, "fails", message=str(error))
        if mismatch := first_mismatch(case.a, b, any_float=True):
            return mismatch
        for output, (p, q) in enumerate(zip(case.a, b, strict=True)):
            if not is_numeric(p):
                if isinstance(p, np.ndarray) and len(where := np.flatnonzero(p != q)):
                    return Discrepancy(output, "values", where, np.zeros(len(where)))
                continue
            drift = measure(self.names[output], p, q, self.nonfinite)
            if drift.sqnr_db <= min((d.sqnr_db for d in self.drifts.values()), default=math.inf):
                self.worst_trial = trial
            self.drifts[output] = worst_of(self.drifts.get(output, drift), drift)
            if finding := self._past_tolerance(output, p, q, drift):
                self.failures.append((trial, finding))
        return None

    def _past_tolerance(self, output: int, p: Array, q: Array, drift: Drift) -> Discrepancy | None:
        options = self.options
        finite = is_finite(flat(p))
        gaps = np.where(finite | self.nonfinite, distance(flat(p), flat(q)), 0)
        relative = (options.rtol or 0) * np.abs(np.where(finite, flat(p), 0).astype(complex))
        self.needed_atol = max(self.needed_atol, float((gaps - relative).max(initial=0)))
        if (options.rtol, options.atol) != (None, None):
            allowed = relative + (options.atol or 0)
            if len(where := np.flatnonzero(gaps > allowed)):
                return Discrepancy(output, "tolerance", where, allowed[where])
        if options.min_cosine is not None and (
            drift.cosine < options.min_cosine or math.isinf(drift.max_error)
        ):
            where = np.flatnonzero(gaps)
            message = f"cosine {drift.cosine:.9g} is below {options.min_cosine:g}"
            return Discrepancy(output, "tolerance", where, np.zeros(len(where)), message)
        return None

    def passing(self) -> dict[str, float]:
        """Options with which every trial made would pass; none if `b` lost finiteness."""
        if not self.drifts or math.isinf(self.needed_atol):
            return {}
        found = {"rtol": self.options.rtol} if self.options.rtol else {}
        shortfall = _rounded_up(1 - min(drift.cosine for drift in self.drifts.values()))
        cosine = max(math.floor((1 - shortfall) * 1e12) / 1e12, -1.0)
        return found | {"atol": _rounded_up(self.needed_atol), "min_cosine": cosine}


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    if value <= 0:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / step) + 1) * step:.2g}")
