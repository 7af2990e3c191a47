"""What each site adds to a value of `a`, from one run of `b` on the values of `a`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from irtest import ops
from irtest.compare.rounding.distances import MASK_SIZE
from irtest.compare.rounding.narrow import NARROW, dtype_of, peak, rounded
from irtest.compare.rounding.runs import Trial
from irtest.ir import Call, Constant, Var
from irtest.ir.dtypes import Array, float_format
from irtest.lossy.harm.pairing import Placed
from irtest.lossy.harm.quantisers import Grid, Lifted, Quantiser, clipping_error
from irtest.lossy.harm.sites import Sites
from irtest.lossy.harm.weights import clipped_weights, weight_in
from irtest.lossy.judging import LEAST_MASK
from irtest.lossy.program import Run
from irtest.lossy.ranking import Loss, Site
from irtest.lossy.report import Range
from irtest.lossy.sensitivity import energy

# Two spellings in float32 differ by less than this share of a value's energy.
_ROUNDING = 1e-10
_NOTHING = Loss(np.zeros((), np.float32))


def _error(exact: Array, lossy: Array) -> Array:
    """A mask that has shrunk, or become infinite, is still a mask."""
    error = np.asarray(lossy.reshape(exact.shape) - exact)
    if not peak(error) < MASK_SIZE or not np.isfinite(error).all():
        is_mask = (np.abs(exact) >= MASK_SIZE) & (
            lossy.reshape(exact.shape) * np.sign(exact) >= LEAST_MASK
        )
        error = np.where(is_mask | np.isnan(exact), 0, error)
    return error


class Losses:
    def __init__(self, sites: Sites) -> None:
        self.sites, self.b = sites, sites.b
        self.ranges: dict[Site, Range] = {}
        """What each quantiser or narrow value has been given so far."""
        self._clipped: dict[Var | Quantiser, tuple[Var, Call, float] | None] = {}

    def __call__(self, run: Run, trial: Trial) -> Mapping[Site, Loss]:
        sites, b, found = self.sites, self.b, dict[Site, Loss]()
        (env, sizes), run_b = b.start(trial), Lifted(b.meter, set(sites.narrow))
        with np.errstate(all="ignore"):
            for param in filter(sites.narrow.__contains__, b.params):
                env[param] = run.env[sites.narrow[param].var]
                found |= self._of_narrow(param, env[param])
            for var in b.steps:
                if placed := sites.pairs.placed.get(var):
                    found |= self._of_quantiser(run, placed, placed.quantiser.on(env, sizes))
                elif var not in env:
                    b.compute([var], env, sizes, run_b)
                if site := sites.regions.get(var):
                    exact = run.env[site.var]
                    found[site] = self._of_region(run, var, env[var])
                    env[var] = exact if exact.shape == env[var].shape else env[var]
                if var in sites.narrow:
                    found |= self._of_narrow(var, exact)
                b.release(var, env)
        return found

    def _of_narrow(self, var: Var, exact: Array) -> dict[Site, Loss]:
        site, largest = self.sites.narrow[var], float_format(dtype_of(var)).largest
        self._note(site, exact, -largest, largest)
        return {site: Loss(_error(exact, rounded(exact, dtype_of(var))))}

    def _of_quantiser(self, run: Run, placed: Placed, grid: Grid) -> dict[Site, Loss]:
        quantiser, site, found = placed.quantiser, self.sites.quantisers[placed], {}
        if region := self.sites.regions.get(quantiser):
            found[region] = self._of_region(run, quantiser, grid.value())
        exact, (low, high) = run.env[placed.target], grid.ends()
        shape = grid.env[quantiser.steps].shape
        clipping = partial(clipping_error, exact, (low, high, grid.scale), shape)
        found[site] = Loss(_error(exact, grid.rounded(exact)), clipping)
        grid.bypass(exact)
        if (dtype := dtype_of(quantiser.chain[-1])) in NARROW:
            low = -(high := np.array(float_format(dtype).largest))
        self._note(site, exact, float(low.min()), float(high.max()))
        return found

    def _note(self, site: Site, value: Array, least: float, most: float) -> None:
        finite = value if peak(value) < MASK_SIZE else value[np.abs(value) < MASK_SIZE]
        low, high = float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))
        room = min(most / high if high > 0 else math.inf, least / low if low < 0 else math.inf)
        old = self.ranges.get(site, Range("", low, high, room))
        self.ranges[site] = Range(
            site.names[0], min(low, old.low), max(high, old.high), min(abs(room), old.headroom)
        )

    def _of_region(self, run: Run, in_b: Var | Quantiser, value: Array) -> Loss:
        exact = run.env[self.sites.regions[in_b].var]
        if exact.size != value.size:
            return _NOTHING
        error = _error(exact, value)
        if np.isfinite(error).all() and energy(error) <= _ROUNDING * energy(exact):
            return _NOTHING
        return Loss(error, partial(self._weight_clipping, run, in_b))

    def _weight_clipping(self, run: Run, in_b: Var | Quantiser) -> tuple[Array, float] | None:
        """The region of `a` runs again, with just the clipped weights changed."""
        region, in_other = self.sites.sides(in_b)
        if in_b not in self._clipped:
            self._clipped[in_b] = None
            exact, lossy = weight_in(run.program, region), weight_in(self.b, in_other)
            if exact and lossy and isinstance(call := exact[0].value, Call):
                weights = clipped_weights(exact[1], lossy[1], 0 if call.op is ops.conv else -1)
                if weights is not None:
                    changed = Call(call.op, (call.operands[0], Constant(weights)), call.attrs)
                    self._clipped[in_b] = exact[0].var, changed, float(np.mean(weights != exact[1]))
        if (clipped := self._clipped[in_b]) is None:
            return None
        (product, changed, share), env, last = clipped, dict(run.env), region[-1].var
        for binding in region:
            expr = changed if binding.var is product else binding.value
            env[binding.var] = run.program.plain.evaluate(binding.var, expr, env, run.sizes)
        return env[last] - run.env[last], share
