"""Tests a region alone, on inputs drawn for it, once for all regions that are alike."""

from __future__ import annotations

from collections.abc import Hashable

from irtest.compare.inputs.constraints import find_constraints
from irtest.compare.inputs.planner import Planner, Setting
from irtest.compare.rounding.judge import Judge
from irtest.compare.rounding.runs import Trial
from irtest.compare.search.pairing import Probe
from irtest.compare.search.regions import Region, points_shape
from irtest.compare.search.trials import Budget, Search
from irtest.ir.dtypes import is_float
from irtest.ir.expr import Var
from irtest.ir.signatures import tensor_type

_REGION = Budget(400_000, 16)
_REGION_WITH_WEIGHTS = Budget(40_000, 8)


class FreeTrials:
    def __init__(self, search: Search) -> None:
        self.search = search
        self.made = 0
        self._verdicts: dict[Hashable, tuple[bool, Trial | None]] = {}

    def test(self, region: Region, judge: Judge, probe: Probe) -> tuple[bool, Trial | None]:
        """Whether the region agrees on free inputs, and if not, on which it does not."""
        # An input of the graph is drawn within its own limits, and a held one is its own value.
        search = self.search
        limited = (
            p if p in search.params or not _can_be_free(p) else None for p in region.pair.params
        )
        if (real := region.reached_by(probe)) is None:
            return False, None
        signature = region.signature(), region.is_wide_activation(real), *limited
        if signature not in self._verdicts:
            self._verdicts[signature] = self._try(region, judge, real)
        return self._verdicts[signature]

    def _try(self, region: Region, judge: Judge, real: Trial) -> tuple[bool, Trial | None]:
        search = self.search
        planner = Planner(region.pair, self._setting(region, real), search.options)
        budget = _REGION_WITH_WEIGHTS if region.has_weights else _REGION
        valid = False
        for trial, outcome in search.limited(planner.trials(judge), planner, budget):
            self.made += 1
            valid |= outcome.valid
            if outcome.finding is not None:
                return False, trial
        return valid, None

    def _setting(self, region: Region, real: Trial) -> Setting:
        search, params = self.search, region.pair.params
        if region.is_wide_activation(real):
            points = {params[0]: points_shape(real.arrays[0].ndim)}
            return Setting(search.space, search.ranges, (), dict(real.sizes), points)
        small = region.cropped(real)
        # A computed integer may be a size, of which few values but its real one are valid.
        needs = find_constraints(region.pair)
        indices = [param for param in params if needs[param].tables and not needs[param].structural]
        held = {
            param: array
            for param, array in zip(params, small.arrays, strict=True)
            if param not in (*search.params, *indices) and not _can_be_free(param)
        }
        shapes = [tensor_type(param).shape for param in params]
        varies = small is real and not held and not search.samples
        varies &= all(shape is not None and None not in shape for shape in shapes)
        fixed = {
            param: getattr(array, "shape", ())
            for param, array in zip(params, small.arrays, strict=True)
        }
        return Setting(
            search.space, search.ranges, (), dict(real.sizes), None if varies else fixed, held
        )


def _can_be_free(param: Var) -> bool:
    dtype = tensor_type(param).dtype
    return is_float(dtype) or dtype == "bool"
