"""The values of a converted `b` that overflow their narrow dtype."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from irtest.compare.explain.overflow import Unbounded, first_harmful
from irtest.compare.rounding.distances import MASK_SIZE
from irtest.compare.rounding.narrow import NARROW, dtype_of
from irtest.compare.rounding.runs import Trial
from irtest.ir import Var, walk
from irtest.ir.dtypes import float_format
from irtest.ir.op import Value
from irtest.lossy.program import Program, label
from irtest.lossy.report import Finding, Misfit


def overflows_of(b: Program, references: Mapping[Trial, Sequence[Value]]) -> list[Finding]:
    """No overflow is let through, so that the first does not hide the others behind its NaNs."""
    order = [*b.params, *(binding.var for binding in walk.all_bindings(b.bindings.values()))]
    if not any(dtype_of(var) in NARROW for var in order):
        return []
    seen, harmful = Unbounded(b.meter), set[Var]()
    for trial, reference in references.items():
        seen.outputs(b.body, trial.arrays)
        if (
            seen.ranges
            and not harmful
            and (cause := first_harmful(b.body, trial.arrays, reference, b.meter))
        ):
            harmful.add(cause[0])
    found, harmless = {}, True
    for var in filter(seen.ranges.__contains__, order):
        (low, high), harmless = seen.ranges[var], harmless and var not in harmful
        most = max(-low, high)
        kind: Misfit = "mask" if most >= MASK_SIZE and low < -high else "overflow"
        headroom = float_format(dtype_of(var)).largest / most
        found[label(var)] = Finding(label(var), low, high, headroom, kind, "none", harmless)
    return list(found.values())
