"""Comparison under the user's own measure, for changes that lose precision on purpose."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from attrs import define, evolve, field, frozen

from irtest import ops
from irtest.analysis.decoders import cache_slot
from irtest.compare.options import Options
from irtest.compare.report import Drift
from irtest.compare.rounding.distances import (
    MASK_SIZE,
    Discrepancy,
    distance,
    first_mismatch,
    flat,
    is_finite,
    same_objects,
)
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.measurement import MOST_RUNS, Measurement
from irtest.compare.rounding.mismatches import Outputs
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.outcomes import Agrees, Differs
from irtest.compare.rounding.runs import Meter, PlainRun, Trial
from irtest.ir import Call, Var
from irtest.ir.dtypes import Array, holds_floats, is_float
from irtest.ir.op import Value
from irtest.ir.types import leaves

# float64 has 53 bits, so no two arrays that differ are closer than this.
MAX_SQNR_DB = 320.0
_LOGITS_RANK = 3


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


def within_tolerance(p: Value, q: Value, options: Options) -> bool:
    if not is_float_array(p):
        return same_objects(p, q)
    measures = Measures(options)
    measures.add(Trial((), {}, ""), 0, "", p, q)
    return not measures.failures


def _divergences(p: Array, q: Array) -> Array:
    """For each row of logits, the KL divergence of `q`'s distribution from `p`'s."""
    x, y = (ops.log_softmax(v.astype(np.float64).reshape(-1, v.shape[-1]), axis=1) for v in (p, q))
    terms = np.where(x > -np.inf, np.exp(x) * (x - y), 0)
    return np.maximum(np.nan_to_num(terms.sum(1), nan=np.inf, posinf=np.inf), 0)


def worst_of(p: Drift, q: Drift) -> Drift:
    shares = [share for share in (p.top1, q.top1) if share is not None]
    return Drift(
        p.name,
        max(p.max_error, q.max_error),
        min(p.cosine, q.cosine),
        min(p.sqnr_db, q.sqnr_db),
        min(shares, default=None),
    )


@define
class Measures:
    """The worst of what a `ToleranceJudge` has measured."""

    options: Options
    is_decoder: bool = False
    drifts: dict[int, Drift] = field(factory=dict)
    needed_atol: float = 0.0
    failures: list[tuple[Trial, Discrepancy]] = field(factory=list)
    """Trials past the tolerance. They do not end the search, so that the measures cover all."""
    worst_trial: Trial | None = None
    _positions: dict[int, Array] = field(factory=dict)
    """For logits: the rows seen, those with the same top class, and their summed divergence."""

    def add(self, trial: Trial, output: int, name: str, p: Array, q: Array) -> None:
        options = self.options
        drift = measure(name, p, q, options.nonfinite)
        if drift.sqnr_db <= min((d.sqnr_db for d in self.drifts.values()), default=math.inf):
            self.worst_trial = trial
        worst = worst_of(self.drifts.get(output, drift), drift)
        if cache_slot(name) or (self.is_decoder and p.ndim > _LOGITS_RANK):
            worst = evolve(worst, top1=None)
        elif "logits" in name.lower() or (self.is_decoder and name == "output_0"):
            worst = self._over_all_positions(output, worst, drift.top1, p, q)
        self.drifts[output] = worst
        finite = is_finite(flat(p))
        gaps = np.where(finite | options.nonfinite, distance(flat(p), flat(q)), 0)
        relative = (options.rtol or 0) * np.abs(np.where(finite, flat(p), 0))
        self.needed_atol = max(self.needed_atol, float((gaps - relative).max(initial=0)))
        allowed = relative + (options.atol or 0)
        where = np.flatnonzero(gaps > allowed)
        if (options.rtol, options.atol) != (None, None) and len(where):
            self.failures.append((trial, Discrepancy(output, "tolerance", where, allowed[where])))
        elif (least := options.min_cosine) is not None and (
            drift.cosine < least or math.isinf(drift.max_error)
        ):
            where, message = np.flatnonzero(gaps), f"cosine {drift.cosine:.9g} is below {least:g}"
            found = Discrepancy(output, "tolerance", where, np.zeros(len(where)), message)
            self.failures.append((trial, found))

    def _over_all_positions(
        self, output: int, worst: Drift, top1: float | None, p: Array, q: Array
    ) -> Drift:
        """A decode step has one position, so the worst trial's agreement would be 0 or 100%."""
        seen = self._positions.setdefault(output, np.zeros(3))
        if top1 is not None:
            rows = _divergences(p, q)
            seen += len(rows), top1 * len(rows), rows.sum()
        count, same, divergence = seen.tolist()
        return evolve(worst, top1=same / count, kl=divergence / count) if count else worst

    def passing(self) -> dict[str, float]:
        """Options with which every trial made would pass; none if `b` lost finiteness."""
        if not self.drifts or math.isinf(self.needed_atol):
            return {}
        found = {"rtol": self.options.rtol} if self.options.rtol else {}
        shortfall = _rounded_up(1 - min(drift.cosine for drift in self.drifts.values()))
        cosine = max(math.floor((1 - shortfall) * 1e12) / 1e12, -1.0)
        return found | {"atol": _rounded_up(self.needed_atol), "min_cosine": cosine}


@frozen(eq=False, kw_only=True)
class ToleranceJudge(Judge):
    """Judges floats by the user's own measure. All else must be equal, near ties aside."""

    measures: Measures
    names: Sequence[str]

    def mismatch_of_form(self, a: Outputs, b: Outputs) -> Discrepancy | None:
        return first_mismatch(a, b, any_float=True)

    def of_values(self, measurement: Measurement, b: Outputs) -> Agrees | Differs:
        # Zeros are no ordinary input, but an epsilon that underflows shows there.
        floats = list(filter(is_float_array, measurement.trial.arrays))
        is_silent = floats and not measurement.trial.ordinary and not any(map(np.any, floats))
        for output, (p, q) in enumerate(zip(measurement.a, b, strict=True)):
            if not isinstance(p, np.ndarray) or (is_silent and keeps_finite(p, q)):
                continue
            if holds_floats(p.dtype) or p.dtype.kind == "c":
                self.measures.add(measurement.trial, output, self.names[output], p, q)
            elif len(where := self._beyond_ties(measurement, output, q)):
                return Differs(Discrepancy(output, "values", where, np.zeros(len(where))))
        return Agrees()

    def _beyond_ties(self, measurement: Measurement, output: int, q: Array) -> Array:
        """The elements that differ, and that no change of floats within the measure moves."""
        p = measurement.a[output]
        where = np.flatnonzero(p != q)
        for run in range(0 if self.pair.exact_outputs[output] else MOST_RUNS):
            if not len(where):
                break
            moved = measurement.run(_Blurred(self.meter, self.measures.options, run), self.pair.a)
            if moved is not None and moved[output].shape == p.shape:
                where = where[flat(moved[output], where) == flat(p, where)]
        return where


def keeps_finite(p: Array, q: Array) -> bool:
    return bool(is_finite(flat(q))[is_finite(flat(p))].all())


class _Blurred(PlainRun):
    """Moves by the user's whole tolerance each computed float that an op decides something on."""

    def __init__(self, meter: Meter, options: Options, run: int) -> None:
        super().__init__(meter)
        self.options, self.rng = options, np.random.default_rng(run)

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        if call.op.jumps or not all(is_float(leaf.dtype) for leaf in leaves(var.type)):
            pairs = zip(call.operands, operands, strict=True)
            operands = [self._moved(x) if isinstance(atom, Var) else x for atom, x in pairs]
        return self.compute(call, operands)

    def _moved(self, value: Value) -> Value:
        if not is_float_array(value) or not value.size:
            return value
        options, x = self.options, value.astype(np.float64)
        reach = (options.atol or 0) + (options.rtol or 0) * np.abs(x)
        if options.min_cosine is not None:
            # The errors of single elements run to a few times their root mean square.
            spread = np.sqrt(np.mean(np.where(np.abs(x) < MASK_SIZE, x, 0) ** 2))
            reach = reach + 2 * spread * math.sqrt(2 * (1 - options.min_cosine))
        return np.asarray(x + reach * self.rng.choice([-1, 1], x.shape)).astype(value.dtype)


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    if value <= 0:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / step) + 1) * step:.2g}")
