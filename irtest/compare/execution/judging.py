"""Judges what a runtime gave for a few ops, under the small noise of those ops alone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from irtest.base.errors import RunError
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.distances import MASK_SIZE, distance, flat, form_mismatch, is_numeric
from irtest.compare.rounding.judge import MeasuredJudge
from irtest.compare.rounding.oracle import Oracle, WeightCache, is_float_array, widened
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Meter, Trial
from irtest.ir import Atom, Call, Var
from irtest.ir.dtypes import Array, to_numpy
from irtest.ir.op import ARITHMETIC, Value

_NARROW = ("float32", "float16", "bfloat16")
# The errors of the last two are 8 times apart.
_SAME_SIZE = 8**0.5


def judged(pair: Pair, trial: Trial, results: Sequence[Array], meter: Meter) -> Outcome:
    return MeasuredJudge(pair, meter, run_b=lambda _: results, inner=True)(trial)


def errors(reference: Array, other: Array | None) -> Array:
    """The signed errors, over the norm of `reference`. One that is no number counts as gross."""
    if other is None or form_mismatch(0, reference, other):
        return np.ones(reference.size)
    p, q = flat(reference), flat(other)
    if not is_numeric(reference) or p.dtype.kind == "c":
        return distance(p, q)
    with np.errstate(all="ignore"):
        p, q = p.astype(np.float64), q.astype(np.float64)
        scale = np.linalg.norm(p[np.abs(p) < MASK_SIZE]) or 1.0
        signed = np.clip(np.nan_to_num((q - p) / scale, nan=1), -1, 1)
    return np.where(distance(p, q) > 0, signed, 0)


def all_errors(references: Iterable[Array], others: Iterable[Array | None]) -> Array:
    return np.concatenate([[], *map(errors, references, others)])


class _Narrow(Oracle):
    """Keeps the operands and results of arithmetic in a narrow dtype, and sums in a wide one."""

    dtype: str

    def _rounded(self, value: Value) -> Value:
        if not is_float_array(value):
            return value
        narrow = widened(value.astype(to_numpy(self.dtype)))
        return np.where(np.isfinite(narrow), narrow, value)

    def moved(self, var: Var, call: Call, atom: Atom, value: Array) -> Array:
        return self._rounded(value) if call.op.role in ARITHMETIC else value

    def result(self, var: Var, call: Call, operands: Sequence[Value], result: Value) -> Value:
        return self._rounded(result)


def rounding_like(pair: Pair, trial: Trial, results: Sequence[Array], meter: Meter) -> str | None:
    """The narrow dtype whose rounding makes errors of this size, both typically and at worst."""

    def sizes(run: Sequence[Value]) -> Array:
        found = np.abs(all_errors(exact, map(widened, run)))
        return np.array([found.mean(), found.max()])

    try:
        with np.errstate(all="ignore"):
            exact = widened(Oracle(meter, WeightCache()).run(pair.a, trial.arrays, trial.sizes))
            if not all(map(is_numeric, exact)) or not any(x.size for x in exact):
                return None
            if not all(map(np.array_equal, map(np.isfinite, exact), map(np.isfinite, results))):
                return None
            is_double = any(x.dtype == np.float64 for x in results)
            for dtype in _NARROW[not is_double :]:
                narrow = _Narrow(meter, WeightCache())
                narrow.dtype = dtype
                ratios = sizes(results) / sizes(narrow.run(pair.a, trial.arrays, trial.sizes))
                if 1 / _SAME_SIZE < ratios[0] < _SAME_SIZE and ratios[1] < 2 * _SAME_SIZE:
                    return dtype
    except RunError:
        pass
    return None
