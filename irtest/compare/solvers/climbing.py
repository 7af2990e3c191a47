"""Climbs a score over the inputs: along its gradient where there is one, and else at random."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from irtest import ops
from irtest.base.errors import Error
from irtest.compare.proof.graph import Graph
from irtest.compare.rounding.runs import Meter, PlainRun, Trial
from irtest.compare.solvers.moves import Moves
from irtest.ir import Atom, Binding, Block, Call, Function, Module, TupleExpr, Var
from irtest.ir.dtypes import Array, is_float
from irtest.ir.signatures import tensor_type

_GRADIENT_STEPS, _RANDOM_STEPS = 60, 600
_PATIENCE = 40
_LEAK = 0.02
_SMALLEST_STEP, _LARGEST_STEP = 1e-4, 8.0
KIND = "values found by climbing"


class Score(NamedTuple):
    value: float
    slopes: Mapping[Var, Array]
    """Its derivative by some float values of the graph."""


Objective = Callable[[Trial], Score | None]


class Climber:
    def __init__(self, graph: Graph, moves: Moves, meter: Meter) -> None:
        self.graph, self.moves, self.meter = graph, moves, meter
        self._backward: dict[tuple[Var, ...], Function | None] = {}

    def climb(
        self, start: Trial, objective: Objective, work: float
    ) -> Iterator[tuple[Trial, float]]:
        """Better and better trials with their scores, for as long as `work` lasts."""
        has_budget = self.meter.allowing(work)
        best, score = start, objective(start)
        if score is None or not self.graph.params:
            return
        step, direction = 0.5, self._direction(best, score)
        for _ in takewhile(has_budget, range(_GRADIENT_STEPS)):
            if not direction or step < _SMALLEST_STEP:
                break
            moved = {
                at: best.arrays[at].astype(float) + step * slope for at, slope in direction.items()
            }
            trial = self.moves.with_values(best, moved, KIND)
            found = objective(trial)
            # Behind a closed relu the score is flat, and only the slope knows the way.
            if found is not None and found.value >= score.value:
                best, score, step = trial, found, min(step * 1.5, _LARGEST_STEP)
                yield best, score.value
                direction = self._direction(best, score)
            else:
                step /= 3
        here, height, stalled, gains = best, score.value, 0, 0
        for _ in takewhile(has_budget, range(_RANDOM_STEPS)):
            # The trips of a loop make many small peaks, so a climb that stalls starts afresh.
            # One that has gained often is on a long slope, and is given longer.
            afresh = stalled >= _PATIENCE + gains**2 // 2 and height < 0 and not direction
            trial = (
                self.moves.fresh(start, KIND)
                if afresh
                else self.moves.nudged(here, abs(height), KIND)
            )
            found, stalled = objective(trial), stalled + 1
            if found is not None and (afresh or found.value >= height):
                gains = 0 if afresh else gains + (found.value > height)
                stalled = stalled if found.value == height else 0
                here, height = trial, found.value
                if height >= score.value:
                    score = found
                    yield trial, height

    def _direction(self, trial: Trial, score: Score) -> dict[int, Array]:
        """The gradient by each free input, scaled to the length of the part of it that it moves."""
        if (backward := self._pullback(tuple(score.slopes))) is None:
            return {}
        arrays = [*trial.arrays, *score.slopes.values()]
        try:
            found = PlainRun(self.meter).run(backward, arrays, trial.sizes)
        except Error:
            return {}
        floats = [at for at, p in enumerate(self.graph.params) if is_float(tensor_type(p).dtype)]
        free, direction = self.moves.free(trial), {}
        for at, gradient in zip(floats, found, strict=True):
            slope = np.nan_to_num(gradient.astype(np.float64), posinf=0, neginf=0)
            if at in free and slope.any():
                slope /= np.abs(slope).max()
                size = np.abs(trial.arrays[at].astype(np.float64)).mean() or 1.0
                direction[at] = slope * 2 * size
        return direction

    def _pullback(self, values: tuple[Var, ...]) -> Function | None:
        from irtest.passes.differentiation import differentiate

        if values not in self._backward:
            block = Block(tuple(map(_leaky, self.graph.cone(values))))
            forward = Function(self.graph.params, (block,), TupleExpr(values))
            try:
                self._backward[values] = differentiate(Module((forward,))).main if values else None
            except Error:
                self._backward[values] = None
        return self._backward[values]


def _leaky(binding: Binding) -> Binding:
    """An op like that of `binding`, through which a slope passes where that one is flat."""
    call = binding.value
    if not isinstance(call, Call) or not is_float(getattr(binding.var.type, "dtype", "")):
        return binding
    if call.op is ops.relu:
        leaky = Call(ops.leaky_relu, call.operands, ops.leaky_relu.complete({"alpha": _LEAK}))
        return Binding(binding.var, leaky)
    return Binding(binding.var, call.operands[0]) if call.op.rounds_to_whole else binding


def at_element(
    atoms: Sequence[Atom], values: Sequence[Array], index: Sequence[int], sign: float
) -> dict[Var, Array]:
    """The slopes of `sign * (first - second)` at one element of their broadcast."""
    slopes = {}
    for atom, value, side in zip(atoms, values, (sign, -sign), strict=False):
        if isinstance(atom, Var) and is_float(tensor_type(atom).dtype):
            own = zip(index[len(index) - value.ndim :], value.shape, strict=True)
            slopes[atom] = np.zeros_like(value)
            slopes[atom][tuple(at % size for at, size in own)] = side
    return slopes
