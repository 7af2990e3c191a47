"""The range of every float32 value, from one run on each sample."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from attrs import define, field

from irtest.compare.rounding.narrow import peak, rounded
from irtest.compare.rounding.runs import Metered, Trial
from irtest.ir import Expr, Var
from irtest.ir.dtypes import Array, float_format
from irtest.ir.op import Value
from irtest.lossy.narrowing.simulation import Outputs
from irtest.lossy.narrowing.units import Units
from irtest.lossy.samples import is_probe
from irtest.lossy.sensitivity import energy
from irtest.ops.evaluator import Env, Sizes

# A tensor vanishes if rounding changes it by a tenth.
_VANISHED = 0.1**2


def vanishes(x: Array, dtype: str) -> bool:
    if not 0 < peak(x) < float_format(dtype).smallest_normal:
        return False
    with np.errstate(all="ignore"):
        return energy(rounded(x, dtype) - x) > _VANISHED * energy(x)


@define
class Extent:
    """What one value held. Infinities that float32 has too do not count."""

    low: float = np.inf
    high: float = -np.inf
    peaks: dict[Trial, float] = field(factory=dict)
    """On each sample, without what masks put there."""
    probed: float = 0.0
    """Its peak on probes, which count for nothing else."""
    vanishes: bool = False

    @classmethod
    def of(cls, x: Array) -> Extent:
        low, high = float(x.min(initial=np.inf)), float(x.max(initial=-np.inf))
        return (
            cls(low, high)
            if np.isfinite([low, high]).all() or not x.size
            else cls.of(x[np.isfinite(x)])
        )

    @property
    def peak(self) -> float:
        return max(-self.low, self.high, 0)

    @property
    def unmasked_peak(self) -> float:
        return max(self.peaks.values(), default=0)


class Profile(Metered):
    """`masks` has, for each value that may hold a mask, the size from which an element is one."""

    def __init__(self, units: Units, masks: Mapping[Var, float]) -> None:
        super().__init__(units.program.meter)
        self.units, self.masks = units, masks
        self.extents: dict[Var, Extent] = defaultdict(Extent)

    def __call__(self, trial: Trial) -> Outputs:
        self._trial, program = trial, self.units.program
        self._note(zip(program.params, trial.arrays, strict=True))
        return self.run(program.body, trial.arrays)

    def evaluate(self, var: Var, expr: Expr, env: Env, sizes: Sizes) -> Value:
        value = super().evaluate(var, expr, env, sizes)
        self._note([(var, value)])
        return value

    def _note(self, values: Iterable[tuple[Var, Value]]) -> None:
        for var, x in values:
            if var not in self.units.results or var in self.units.program.outputs:
                continue
            whole, now = self.extents[var], Extent.of(x)
            most = peak(x[np.abs(x) < self.masks[var]]) if var in self.masks else now.peak
            if is_probe(self._trial):
                whole.probed = max(most, whole.probed)
                continue
            whole.low, whole.high = min(whole.low, now.low), max(whole.high, now.high)
            whole.peaks[self._trial] = max(most, whole.peaks.get(self._trial, 0))
            if now.peak < float_format(self.units.to).smallest_normal and self._trial.ordinary:
                whole.vanishes |= vanishes(x, self.units.to)
