"""Runs `b` with some of its sites made exact."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from irtest.compare.rounding.narrow import dtype_of, rounded
from irtest.compare.rounding.runs import Trial
from irtest.ir.dtypes import Array
from irtest.ir.op import Value
from irtest.lossy.harm.quantisers import Lifted
from irtest.lossy.harm.sites import Sites
from irtest.lossy.ranking import Site


def without(sites: Sites, left_out: Collection[Site], trial: Trial) -> list[Value]:
    """A quantiser that is left out hands its value on, and a region is computed as `a` does it."""
    a, b = sites.a, sites.b
    (env, sizes), run_b = b.start(trial), Lifted(b.meter, set(sites.narrow))
    # What `b` has for the values of `a`.
    held, sizes_of_a = a.start(trial)
    for param in filter(sites.narrow.__contains__, b.params):
        given = sites.narrow[param]
        env[param] = held[given.var] = held[given.var] if given in left_out else env[param]

    def passed(region: Site, value: Array) -> Array:
        if region in left_out:
            cone = a.cone([region.var], held.keys() - {region.var})
            a.compute((binding.var for binding in cone), held, sizes_of_a)
            return held[region.var].reshape(value.shape)
        held[region.var] = value
        return value

    with np.errstate(all="ignore"):
        for var in b.steps:
            if placed := sites.pairs.placed.get(var):
                grid, site = placed.quantiser.on(env, sizes), sites.quantisers[placed]
                value, region = grid.value(), sites.regions.get(placed.quantiser)
                value = passed(region, value) if region else value
                if placed.activation_of is not None:
                    own = held | {placed.activation_of: value}
                    a.compute([placed.target], own, sizes_of_a)
                    value = held[placed.target] = own[placed.target]
                if site in left_out:
                    grid.bypass(value)
                else:
                    value = grid.rounded(value)
                held[site.var] = value.reshape(held.get(placed.target, value).shape)
            elif var not in env:
                b.compute([var], env, sizes, run_b)
            if region := sites.regions.get(var):
                env[var] = passed(region, env[var])
                if var in sites.narrow and sites.narrow[var] not in left_out:
                    env[var] = held[region.var] = rounded(env[var], dtype_of(var))
            b.release(var, env)
    return [env[output] for output in b.outputs]
