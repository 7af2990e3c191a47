"""Finds the values of `b` that overflow a narrow float, and whether one of them is the cause."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Sequence
from contextlib import suppress

import numpy as np
from attrs import evolve

from irtest.base.errors import CannotRun, LimitExceeded, RunError
from irtest.compare.explain.precision_loss import narrower_dtype
from irtest.compare.problem import Problem
from irtest.compare.report import Culprit, Report
from irtest.compare.rounding.distances import is_numeric
from irtest.compare.rounding.narrow import NARROW, WideRun, dtype_of, in_float32, peak, rounded
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.rounding.tolerance import MAX_SQNR_DB, measure
from irtest.ir import Body, Var, walk
from irtest.ir.dtypes import Array, cast_floats, float_format
from irtest.ir.op import Value
from irtest.ir.signatures import entry
from irtest.ir.text.printer import print_bindings
from irtest.ops.control import flatten

# Overflow is the cause if it makes for nine tenths of the noise.
_CAUSE_DB = 10.0


class Unbounded(WideRun):
    """Rounds as the dtypes do, but a number too large for one stays, unless it is `allowed`."""

    def __init__(self, meter: Meter, allowed: Container[Var] = ()) -> None:
        super().__init__(meter)
        self.allowed = allowed
        self.ranges: dict[Var, tuple[float, float]] = {}
        """Those of the values that overflow, in the order of the run."""

    def narrowed(self, var: Var, value: Array, dtype: str) -> Array:
        found = rounded(value, dtype)
        if peak(value) <= float_format(dtype).largest:
            return found
        if not (lost := np.isinf(found) & np.isfinite(value)).any():
            return found
        finite, (low, high) = value[np.isfinite(value)], self.ranges.get(var, (np.inf, -np.inf))
        self.ranges[var] = float(finite.min(initial=low)), float(finite.max(initial=high))
        return found if var in self.allowed else np.where(lost, value, found)

    def outputs(self, body: Body, arrays: Sequence[Array]) -> list[Value]:
        given = [self._given(param, x) for param, x in zip(body.params, arrays, strict=True)]
        return list(flatten([self.run(body, given)]))

    def _given(self, param: Var, array: Array) -> Value:
        """An input that is narrow may overflow before any op has run."""
        if (dtype := dtype_of(param)) in NARROW:
            return self.narrowed(param, cast_floats(array, "float32"), dtype)
        return in_float32(cast_floats(array, dtype))


def worst_sqnr(a: Sequence[Value], b: Sequence[Value]) -> float:
    pairs = [(p, q) for p, q in zip(a, b, strict=True) if is_numeric(p)]
    if any(p.shape != q.shape for p, q in pairs):
        return -MAX_SQNR_DB
    return min((measure("", p, q).sqnr_db for p, q in pairs), default=MAX_SQNR_DB)


def first_harmful(
    b: Body, arrays: Sequence[Array], reference: Sequence[Value], meter: Meter
) -> tuple[Var, float] | None:
    """The first overflow that spoils the outputs, with its peak. A mask's is mostly harmless."""

    def sqnr(run: Unbounded) -> float:
        try:
            return worst_sqnr(reference, run.outputs(b, arrays))
        except RunError:
            return -MAX_SQNR_DB

    spoiled = sqnr(repaired := Unbounded(meter)) - _CAUSE_DB
    found = list(repaired.ranges)

    def spoils(last: int) -> bool:
        return sqnr(Unbounded(meter, set(found[: last + 1]))) < spoiled

    if not found or not spoils(len(found) - 1):
        return None
    var = found[bisect_left(range(len(found) - 1), True, key=spoils)]
    return var, max(map(abs, repaired.ranges[var]))


def with_overflow(problem: Problem, witness: Trial, report: Report, meter: Meter) -> Report:
    """`report`, which blames an overflow of `b` if that explains the gap on `witness`."""
    b = entry(problem.matching.b)
    bindings = {x.var: x for x in walk.all_bindings(b.bindings)}
    if problem.black_box is not None:
        return report
    cause = None
    if any(dtype_of(var) in NARROW for var in (*b.params, *bindings)):
        with suppress(RunError, CannotRun, LimitExceeded):
            arrays = problem.signature.completed(witness.arrays)
            cause = first_harmful(b, arrays, problem.run_a(witness.arrays), meter)
    if cause is None:
        ranks = "`irtest precision A B` ranks the layers of b by the harm that each does alone"
        return evolve(
            report, notes=[*report.notes, *[ranks] * bool(narrower_dtype(problem.miter.pair))]
        )
    var, most = cause
    dtype, names = dtype_of(var), list(var.sources or [var.name])
    text = print_bindings([bindings[var]] if var in bindings else [])
    in_a = {
        name
        for x in walk.all_bindings(entry(problem.matching.a).bindings)
        for name in x.var.sources
    }
    where = f"{names[0]} reaches {most:.3g}, and {dtype} ends at {float_format(dtype).largest:.5g}"
    advice = f"no tolerance mends an overflow; `irtest precision A --to {dtype}` finds what to keep"
    return evolve(
        report,
        reason=f"{report.reason}; overflow: {where}",
        culprit=Culprit([x for x in names if x in in_a], names, [], text),
        notes=[*(x for x in report.notes if "--min-cosine" not in x), f"{advice} in float32"],
        lossy=report.lossy and evolve(report.lossy, passing={}),
        precision_only=False,
    )
