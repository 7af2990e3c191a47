"""The ways in which a solver may change a trial, within what its inputs allow."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from irtest.compare.inputs.distributions import COIN_MASKS
from irtest.compare.inputs.filling import confined
from irtest.compare.inputs.planner import Planner, is_astronomical
from irtest.compare.rounding.runs import Trial
from irtest.ir.dtypes import Array, float_format, holds_floats, integer_range, name_of

_MOST_COUNTED = 4200
"""For an input that sets a size or a count."""


class Moves:
    def __init__(self, planner: Planner) -> None:
        self.planner, self.params = planner, planner.pair.params
        self.rng = np.random.default_rng(planner.options.seed)

    def free(self, trial: Trial) -> list[int]:
        """The positions of the inputs that may hold any number."""
        setting = self.planner.setting
        return [
            at
            for at, (param, array) in enumerate(zip(self.params, trial.arrays, strict=True))
            if array.size and (holds_floats(array.dtype) or array.dtype.kind in "iu")
            if param not in setting.held and not (limit := setting.constraints[param]).tables
            if not limit.structural and (not limit.mask or holds_floats(array.dtype))
        ]

    def can_hold(self, at: int, kind: str, values: Array) -> bool:
        """Whether the input at `at`, of NumPy's `kind`, may be given such values."""
        setting, param = self.planner.setting, self.params[at]
        limit = setting.constraints[param]
        is_fixed = param in setting.held or limit.mask or limit.structural
        return not is_fixed and (kind == "O") == (values.dtype.kind == "O") and kind != "c"

    def with_values(self, trial: Trial, values: Mapping[int, Array], kind: str) -> Trial:
        arrays, setting = list(trial.arrays), self.planner.setting
        for at, wanted in values.items():
            param, dtype = self.params[at], arrays[at].dtype
            if dtype.kind == "O":
                arrays[at] = wanted
                continue
            most = setting.reach if holds_floats(dtype) else np.inf
            most = _MOST_COUNTED if setting.constraints[param].structural else most
            low, high = setting.ranges.get(param, (-most, most))
            if holds_floats(dtype):
                ends = -float_format(name_of(dtype)).largest, float_format(name_of(dtype)).largest
            else:
                # Well inside the range, so that what `a` adds to it does not wrap.
                least, most = integer_range(name_of(dtype))
                ends = (least // 16, most // 16) if dtype.itemsize >= 4 else (least, most)
                wanted, low, high = np.rint(wanted), np.ceil(low), np.floor(high)
            if setting.constraints[param].positions:
                wanted = np.abs(wanted)
            wanted = np.clip(np.clip(np.nan_to_num(wanted), *ends), low, high)
            arrays[at] = np.asarray(np.broadcast_to(wanted, arrays[at].shape)).astype(dtype)
            if param in setting.bounds:
                arrays[at] = confined(arrays[at], setting.bounds[param])
        extreme = any(is_astronomical(arrays[at]) for at in values)
        return Trial(tuple(arrays), trial.sizes, kind, False, extreme)

    def fresh(self, trial: Trial, kind: str) -> Trial:
        """`trial` with its free floats drawn anew, at a scale of 1 to 10."""
        floats = (at for at in self.free(trial) if holds_floats(trial.arrays[at].dtype))
        scale = 10 ** self.rng.random()
        drawn = {at: scale * self.rng.standard_normal(trial.arrays[at].shape) for at in floats}
        return self.with_values(trial, drawn, kind)

    def nudged(self, trial: Trial, distance: float, kind: str) -> Trial:
        """`trial` with all or some elements of one input scaled, shifted or drawn again."""
        rng = self.rng
        at = int(rng.integers(len(self.params)))
        array = trial.arrays[at]
        chosen = rng.random(array.shape) < rng.choice([1.0, 0.5, 1.5 / max(array.size, 1)])
        if at not in self.free(trial):
            fresh = self.planner.plain(trial.sizes, COIN_MASKS)
            drawn = fresh.arrays[at] if fresh.arrays[at].shape == array.shape else array
            mixed = np.where(chosen, drawn, array)
            return trial.replaced({at: mixed}, kind=kind, ordinary=False, given=False)
        wide, choice = array.astype(np.float64), rng.random()
        if choice < 0.25:
            moved = wide * 2 ** rng.normal(0, 2)
        elif choice < 0.6:
            size = np.abs(wide).mean() or 1.0
            moved = wide + rng.standard_normal(wide.shape) * size * 10 ** rng.uniform(-2, 0.5)
        else:
            steps = [
                distance,
                distance / max(chosen.sum(), 1),
                distance * 10 ** rng.uniform(-3, 3),
                1,
            ]
            moved = wide + rng.choice([-1, 1]) * rng.choice(steps)
        return self.with_values(trial, {at: np.where(chosen, moved, wide)}, kind)
