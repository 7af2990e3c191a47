"""Estimates what an error in any inner value does to the outputs, from one backward pass.

For a random cotangent at the outputs, let g be the cotangent of a value. The mean of (g . e)**2
is then the energy that the error e of that value has at the outputs, to first order.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from irtest.base.errors import Error
from irtest.compare.rounding.distances import MASK_SIZE
from irtest.compare.rounding.narrow import dtype_of
from irtest.ir import Module, Var
from irtest.ir.dtypes import Array, is_float
from irtest.lossy.program import Program, Run
from irtest.ops.evaluator import Env
from irtest.passes.differentiation.sweep import BackwardSweep


def energy(x: Array) -> float:
    """The sum of the squares, less what masks and infinities would add."""
    flat = x.reshape(-1)
    with np.errstate(all="ignore"):
        if flat.dtype == np.float32 and 1e-20 < (quick := float(flat @ flat)) < MASK_SIZE:
            return quick
        wide = flat.astype(np.complex128 if flat.dtype.kind == "c" else np.float64)
        return float((np.abs(wide[np.abs(wide) < MASK_SIZE]) ** 2).sum())


class Sensitivity:
    """The cotangents of some values. One behind an op without a gradient has none."""

    def __init__(self, program: Program, targets: Collection[Var], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.seeds: dict[int, Var] = {}
        self.cotangents: dict[Var, Var] = {}
        try:
            self.backward = self._derived(program, targets)
        except Error:
            # Without estimates every site is measured, which only takes longer.
            self.cotangents = {}

    def _derived(self, program: Program, targets: Collection[Var]) -> Program:
        function = program.body
        sweep = BackwardSweep(Module((function,)), targets)
        params = [sweep.builder.adopt(param) for param in program.params]
        for at, output in enumerate(program.outputs):
            if is_float(dtype_of(output)):
                self.seeds[at] = sweep.builder.param(f"cotangent_{at}", output.type)
        seeds = (self.seeds.get(at) for at in range(len(program.outputs)))
        found = sweep.through(function, params, tuple(x and sweep.term(x) for x in seeds))
        terms = {**found, **sweep.passed}
        known = {var: terms[var].atom for var in targets if hasattr(terms.get(var), "atom")}
        backward = Program.of(sweep.builder.function(tuple(known.values())))
        self.cotangents = dict(zip(known, backward.outputs, strict=True))
        return backward

    def passes(self, run: Run, count: int) -> Iterator[Env]:
        """The cotangents for `count` random ones of the outputs, each scaled to its signal."""
        if not self.cotangents:
            return
        backward = self.backward
        env = backward.constants | {param: run.env[param] for param in run.program.params}
        steps, seeded = backward.steps, set(self.seeds.values())
        for step in steps:
            seeded.update([] if seeded.isdisjoint(backward.reads[step]) else [step])
        for _ in range(count):
            for at, param in self.seeds.items():
                output = run.outputs[at]
                signs = self.rng.choice([-1.0, 1.0], output.shape) * np.isfinite(output)
                env[param] = np.asarray(signs / (np.sqrt(energy(output)) or 1), output.dtype)
            try:
                backward.compute(steps, env, run.sizes)
            except Error:
                return
            yield {var: env[cotangent] for var, cotangent in self.cotangents.items()}
            steps = [step for step in steps if step in seeded]


def first_order_noise(g: Array, error: Array) -> float:
    """The noise at the outputs, as a share of their signal.

    One product is a poor estimate of its own mean. But rounding errors are independent between
    channels, so the products of the channels are squared apart. An error that they all share,
    such as a wrong scale, shows only in the whole.
    """
    with np.errstate(all="ignore"):
        terms = np.atleast_2d(g * error)
        by_row = terms.reshape(-1, terms.shape[-1]).sum(0) if terms.size else terms
        by_plane = (
            terms.reshape(*terms.shape[:2], -1).sum(2) if terms.ndim > 3 and terms.size else by_row
        )
        parts = (float((x.astype(np.float64) ** 2).sum()) for x in (by_row, by_plane))
        noise = max(*parts, float(terms.sum()) ** 2 / 2)
    return noise if np.isfinite(noise) else np.inf
