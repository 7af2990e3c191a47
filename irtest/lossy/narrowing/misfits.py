"""What does not fit the narrow dtype, and what is therefore kept or clamped with no search."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from irtest import ops
from irtest.base.errors import Error, RunError
from irtest.compare.explain.overflow import worst_sqnr
from irtest.compare.problem import Problem
from irtest.compare.rounding.distances import finite_share
from irtest.compare.rounding.narrow import dtype_of, peak, rounded
from irtest.compare.rounding.runs import Trial
from irtest.ir import Call, Expr, Var
from irtest.ir.dtypes import Array, float_format
from irtest.lossy.narrowing.constants import Flow, least_positive, mask_size, within
from irtest.lossy.narrowing.positions import position_arithmetic
from irtest.lossy.narrowing.ranges import Extent, Profile, vanishes
from irtest.lossy.narrowing.simulation import NarrowWeights, Outputs, Simulation
from irtest.lossy.narrowing.units import Stored, Units
from irtest.lossy.program import label
from irtest.lossy.report import Finding, Misfit, Range, Reason, Remedy
from irtest.lossy.samples import is_probe

# Another size of mask makes no difference if the outputs stay this close.
_UNCHANGED_DB = 80.0
# How much a value varies matters only within this factor of the end of the range.
_NEAR = 16


def _has_narrow_partials(var: Var, expr: Expr) -> bool:
    """Whether runtimes round on the way to its result, in an order that is their own."""
    if not isinstance(expr, Call) or dtype_of(var) != "float32":
        return False
    return expr.op in (ops.cumsum, ops.cumprod) or (
        expr.op is ops.einsum and len(expr.operands) > 2
    )


class Misfits:
    def __init__(
        self, problem: Problem, units: Units, trials: Sequence[Trial], headroom: float
    ) -> None:
        self.problem, self.units, self.flow = problem, units, Flow(units)
        self.largest = float_format(units.to).largest
        self.limit = self.largest / headroom
        self.large = {x: most for x in units.stored.values() if (most := peak(x.data)) > self.limit}
        self.bounds = set(filter(self.flow.is_bound, self.large))
        cones = {x: self.flow.masked(x) for x in self.large if x not in self.bounds}
        # The model is edited by name, and two branches may give one name to different constants.
        others = {x.name for x in self.large if cones.get(x) is None}
        self.masks = {x: y for x, y in cones.items() if y is not None and x.name not in others}
        by_size = sorted(self.masks, key=self.large.__getitem__, reverse=True)
        self.mask_sizes = {var: self.large[x] / 2 for x in by_size for var in self.masks[x]}
        profile = Profile(units, self.mask_sizes)
        self.references = dict(self._references(profile, trials))
        """The outputs of float32 on each trial that counts."""
        self.extents = dict(sorted(profile.extents.items(), key=lambda item: units.order[item[0]]))
        self.clamped = self._clamped()
        held = set().union(*(cone for x, cone in self.masks.items() if x not in self.clamped))
        self.masked = self.mask_sizes.keys() - held
        """The values whose masks are all clamped."""
        self.forced: dict[str, tuple[Reason, str]] = {}
        """The units that are kept in any case, each with the reason and the value."""
        for reason, name, around in self._demands():
            self.forced |= {unit: (reason, name) for unit in around if unit not in self.forced}

    def _references(
        self, profile: Profile, trials: Sequence[Trial]
    ) -> Iterator[tuple[Trial, Outputs]]:
        for done, trial in enumerate(trials):
            self.problem.options.report_progress("measuring ranges", done, len(trials))
            try:
                outputs = profile(trial)
                if not any(finite_share(value, False) for value in outputs):
                    raise RunError("it gives nothing but NaN and infinities")
            except RunError as error:
                if trial.given:
                    raise Error(
                        f"in float32 the model fails on input {done + 1}: {error}"
                    ) from None
            else:
                yield trial, outputs

    def _changes_nothing(self, replaced: Mapping[Stored, Array]) -> bool:
        run = Simulation(self.units, NarrowWeights(self.units.to), self.units.names, replaced)
        try:
            # The padded copies come last, and are the most telling.
            pairs = (x for x in reversed(self.references.items()) if not is_probe(x[0]))
            return all(worst_sqnr(outputs, run(trial)) > _UNCHANGED_DB for trial, outputs in pairs)
        except RunError:
            return False

    def _clamped(self) -> dict[Stored, Array]:
        """A row that is all masked comes out otherwise under a smaller mask, which is then kept."""
        smaller = {x: within(x.data, mask_size(self.units.to)) for x in self.masks}
        if not smaller or self._changes_nothing(smaller):
            return smaller
        found: dict[Stored, Array] = {}
        for size in sorted({self.large[x] for x in smaller}):
            tried = found | {x: data for x, data in smaller.items() if self.large[x] == size}
            found = tried if len(tried) < len(smaller) and self._changes_nothing(tried) else found
        return found

    def peak(self, var: Var) -> float:
        extent = self.extents[var]
        return max(extent.unmasked_peak if var in self.masked else extent.peak, extent.probed)

    def _demands(self) -> Iterator[tuple[Reason, str, set[str]]]:
        units = self.units
        for constant, most in self.large.items():
            if most > self.largest and constant not in self.clamped and constant not in self.bounds:
                holders: list[Var | Stored] = [constant, *self.flow.copies(constant)]
                yield "overflow", constant.name, set().union(*map(units.around, holders))
        limits: dict[Reason, float] = {"overflow": self.largest, "headroom": self.limit}
        for reason, limit in limits.items():
            large = (var for var in self.extents if self.peak(var) > limit)
            yield from ((reason, label(var), units.around(var)) for var in large)
        yield from (("positions", label(x), units.around(x)) for x in position_arithmetic(units))
        hidden = (var for var in units.of if _has_narrow_partials(var, units.exprs[var]))
        yield from (("partials", label(var), {units.of[var]}) for var in hidden)
        unseen = (var for var in units.of if var in units.results and var not in self.extents)
        yield from (("unreached", label(var), units.around(var)) for var in unseen)
        yield from (("unsupported", unit, {unit}) for unit in units.names if unit in units.fixed)

    def _headroom(self, most: float) -> float:
        return self.largest / most if most else math.inf

    def ranges(self) -> list[Range]:
        """Of the computed values. A mask that is clamped takes no headroom."""
        seen = ((var, x) for var, x in self.extents.items() if x.low <= x.high)
        return [Range(label(var), x.low, x.high, self._headroom(self.peak(var))) for var, x in seen]

    def growth(self, kept: Collection[str]) -> float | None:
        """The most by which one ordinary input took a large narrow value past all the others."""
        factors = []
        for var, extent in self.extents.items():
            peaks = sorted(most for trial, most in extent.peaks.items() if trial.ordinary)
            if (
                len(peaks) > 1
                and peaks[-2] >= self.largest / _NEAR
                and not self.units.around(var) <= set(kept)
            ):
                factors.append(peaks[-1] / peaks[-2])
        return max(factors, default=None)

    def findings(self, kept: set[str], inner: Mapping[str, Extent]) -> list[Finding]:
        """In graph order, where a constant stands before its first reader.

        `inner` has the overflows inside nodes, by the names of their results.
        """
        infinite = {
            x: rounded(x.data, self.units.to) for x in self.masks if self.large[x] > self.largest
        }
        bears_masks = not infinite or self._changes_nothing(infinite)
        found: list[tuple[float, Finding]] = []

        def add(place: float, name: str, x: Extent, kind: Misfit, remedy: Remedy) -> None:
            harmless = bears_masks if kind == "mask" else remedy != "kept"
            headroom = self._headroom(max(x.peak, x.probed))
            found.append((place, Finding(name, x.low, x.high, headroom, kind, remedy, harmless)))

        for constant in self.units.stored.values():
            if misfit := self._of_constant(constant, self.units.around(constant) <= kept):
                place = min(map(self.units.order.__getitem__, constant.readers)) - 0.5
                add(place, constant.name, Extent.of(constant.data), *misfit)
        for var, extent in self.extents.items():
            if misfit := self._of_value(var, extent, self.units.around(var) <= kept):
                add(self.units.order[var], label(var), extent, *misfit)
        places = {label(var): self.units.order[var] for var in self.units.of}
        for name, extent in inner.items():
            add(places[name], name, extent, "overflow", "kept")
        return [finding for _, finding in sorted(found, key=lambda item: item[0])]

    def _of_constant(self, constant: Stored, is_kept: bool) -> tuple[Misfit, Remedy] | None:
        if self.large.get(constant, 0) > self.largest:
            is_clamped = constant in self.clamped or (constant in self.bounds and not is_kept)
            return (
                "mask" if constant in self.masks else "constant",
                "clamped" if is_clamped else "kept",
            )
        if not vanishes(constant.data, self.units.to):
            return None
        is_lifted = constant.data.size == 1 and np.abs(constant.data).max() < least_positive(
            self.units.to
        )
        return "vanishes", "kept" if is_kept else "clamped" if is_lifted else "none"

    def _of_value(self, var: Var, extent: Extent, is_kept: bool) -> tuple[Misfit, Remedy] | None:
        if extent.unmasked_peak > self.largest:
            return "overflow", "kept"
        if extent.peak > self.largest:
            return "mask", "clamped" if var in self.masked else "kept"
        if self.peak(var) > self.limit:
            return "headroom", "kept"
        return ("vanishes", "kept" if is_kept else "none") if extent.vanishes else None
