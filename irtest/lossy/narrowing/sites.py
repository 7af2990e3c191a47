"""The roundings that narrowing brings, as sites to rank: each value, and each use of weights."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from irtest.compare.rounding.narrow import dtype_of, rounded
from irtest.compare.rounding.runs import Trial
from irtest.ir import Atom, Constant, Var
from irtest.lossy.narrowing.misfits import Misfits
from irtest.lossy.narrowing.simulation import NarrowWeights
from irtest.lossy.program import Run, label
from irtest.lossy.ranking import Loss, Site


class Roundings:
    def __init__(self, misfits: Misfits, weights: NarrowWeights) -> None:
        self.misfits, self.weights = misfits, weights
        units, self.program = misfits.units, misfits.units.program
        self.cures: dict[Site, set[str]] = {}
        """For each site, the units that make it exact."""
        for var in self.program.steps:
            if var not in units.of or dtype_of(var) != "float32":
                continue
            call = self.program.call(var)
            if tensors := [x for x in (call.operands if call else ()) if self._is_weight(x)]:
                cone = [binding.var for binding in self.program.cone(tensors)]
                names = (*self.program.weight_names(tensors), label(var))
                self.cures[Site(var, "weight", names)] = {
                    units.of[x] for x in (*cone, var) if x in units.of
                }
            if var in units.results:
                self.cures[Site(var, "activation", (label(var),))] = units.around(var)
        inputs = {
            Site(x, "activation", (label(x),)): units.around(x)
            for x in self.program.params
            if x in units.results
        }
        self.cures = {
            site: cure for site, cure in (inputs | self.cures).items() if cure - units.fixed
        }

    def _is_weight(self, atom: Atom) -> bool:
        data = (
            atom.data
            if isinstance(atom, Constant)
            else self.program.constants.get(atom)
            if isinstance(atom, Var)
            else None
        )
        return dtype_of(atom) == "float32" and data is not None and data.size > 1

    def __call__(self, run: Run, trial: Trial) -> Mapping[Site, Loss]:
        found = {}
        with np.errstate(all="ignore"):
            for site in self.cures:
                exact, call = run.env[site.var], self.program.call(site.var)
                if call and site.kind == "weight":
                    given = ((self._is_weight(x), run.value(x)) for x in call.operands)
                    lossy = call.op(
                        *(self.weights(x) if is_weight else x for is_weight, x in given),
                        **call.attrs,
                    )
                else:
                    lossy = rounded(exact, self.misfits.units.to)
                counts = np.abs(exact) < self.misfits.mask_sizes.get(site.var, np.inf)
                found[site] = Loss(np.where(counts, lossy - exact, np.float32(0)))
        return found
