"""Deep networks have many thresholds that no input reaches and no bound rules out.

Such a threshold is brought within reach by altering the graphs of both gradients in the same way.
If those still agree, both sides treat it alike, and it needs no real trial.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import partial

import numpy as np

from irtest.base.errors import CannotRun, RunError
from irtest.compare.obligations.base import GateOutcome, clears
from irtest.compare.obligations.sides import dtype_of
from irtest.compare.proof.graph import Graph
from irtest.compare.rounding.outcomes import Agrees, Outcome
from irtest.compare.rounding.runs import Meter, PlainRun, Trial, Watch
from irtest.compare.search.exploration import Exploration
from irtest.gradients.compare.joint import JointGraph
from irtest.gradients.compare.judge import GradientJudge, Projection
from irtest.gradients.vectors import joined
from irtest.ir import Atom, Call, Constant, Var
from irtest.ir.dtypes import Array, holds_floats, is_float
from irtest.ir.op import Value

_GAINS = (4, -4, 32, -32)
# A moved threshold cuts off only this share of its operand, so the rest of the model stays alive.
_CUT = 0.1
_FADED = 2.0**-7


def clear_unreached(search: Exploration, judge: GradientJudge) -> None:
    """Lets go of the obligations that altered graphs can meet."""
    joint = judge.joint

    def pending() -> list[GateOutcome]:
        gates = (x for x in search.obligations if isinstance(x, GateOutcome))
        return [x for x in gates if x.required and not x.settled]

    def agrees(alter: Callable[[Watch], PlainRun], gates: list[GateOutcome]) -> bool:
        def judged(trial: Trial, watch: Watch) -> Outcome:
            return Agrees(_agree_in(alter(watch), judge, trial))

        altered = Exploration(judged, search.planner, gates, search.meter, search.budgets)
        return clears(altered.attempt(search.tally.kept[0]))

    if not (gates := pending()) or not search.tally.kept or not all(x.as_run for x in judge.sides):
        return
    layers = _layers(joint)
    for gain in _GAINS if layers else ():
        # A larger gain could only hide the gap that a smaller one has shown.
        if not pending() or not agrees(partial(_Amplified, search.meter, layers, gain), pending()):
            break
    numbers = {x: _movable(x, joint) for x in pending()}
    for number in dict.fromkeys(x for x in numbers.values() if x is not None):
        moved: set[Var] = set()
        joins = [x for x in pending() if x.gate.right is None and x.gate.top not in joint.near]
        if agrees(partial(_MovedThreshold, search.meter, number, moved), joins):
            for x in numbers:
                x.required &= numbers[x] != number or x.gate.at not in moved
    # The first is the easiest to reach, and a real trial may still show an overflow there.
    for x in [x for x in gates if not x.required][1:]:
        x.settled = True


def _agree_in(run: PlainRun, judge: GradientJudge, trial: Trial) -> bool:
    forward, backward = judge.joint.forward, judge.joint.backward
    try:
        real = Projection(judge, trial, judge.outputs(trial), 1.0)
        for body in (forward.a, forward.b):
            run.run(body, trial.arrays, trial.sizes)
        given = [*trial.arrays, *real.cotangents]
        a, b = (run.run(body, given, trial.sizes) for body in (backward.a, backward.b))
    except (RunError, CannotRun):
        return False
    point = real.paired(trial.arrays, a, b)
    # Where the change has saturated a layer, the gradients before it agree by vanishing.
    usual, now = real.largest(joined(real.like)), real.largest(point.a)
    faded = (usual > _FADED * usual.max()) & (now <= _FADED**2 * now.max())
    is_alive = now.any() and not faded.any() and np.isfinite(point.a).all()
    return bool(is_alive) and not point.b_is_less_finite and real.is_slight(point)


def _layers(joint: JointGraph) -> set[Var]:
    """The products with a weight that the forward passes compute."""
    bindings = [*joint.forward.bindings, *joint.backward.bindings]
    backwards = Graph(list(joint.cotangents), bindings).varying
    return {
        x.var
        for x in bindings
        if isinstance(x.value, Call) and x.value.op.is_product and x.var not in backwards
        if any(isinstance(operand, Constant) for operand in x.value.operands[:2])
    }


class _Amplified(PlainRun):
    """Runs the models as if their weights were larger, as training can make them."""

    def __init__(self, meter: Meter, layers: Container[Var], gain: int, watch: Watch) -> None:
        super().__init__(meter, watch)
        self.layers, self.gain = layers, gain

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        result = self.compute(call, operands)
        return (result * self.gain).astype(result.dtype) if var in self.layers else result


def _movable(obligation: GateOutcome, joint: JointGraph) -> float | None:
    """Its threshold. A condition in a differing op may guard against overflow, so it stays."""
    gate = obligation.gate
    if gate.right is None or (gate.top in joint.near and not is_float(dtype_of(gate.at))):
        return None
    return next((x for x in map(_number, (gate.right, gate.left)) if x is not None), None)


def _number(atom: Atom) -> float | None:
    if isinstance(atom, Constant) and atom.data.size == 1 and is_float(dtype_of(atom)):
        return float(atom.data.item())
    return None


class _MovedThreshold(PlainRun):
    """Brings one threshold among the values of each operand that stays on one side of it."""

    def __init__(self, meter: Meter, number: float, moved: set[Var], watch: Watch) -> None:
        super().__init__(meter, watch)
        self.number, self.moved = number, moved

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        values = list(operands)
        for threshold in (x for x in call.op.thresholds if not x.repeats):
            at = threshold.operand
            for tested, fixed in [(0, None)] if at is None else [(0, at), (at, 0)]:
                number = threshold.number if fixed is None else _number(call.operands[fixed])
                if number != self.number or (place := self._place(values[tested])) is None:
                    continue
                self.moved.add(var)
                if fixed is None or not number:
                    # `relu` has no operand for its threshold, and `maximum(x, 0)` must match it.
                    values[tested] = (values[tested] - place).astype(values[tested].dtype)
                else:
                    values[fixed] = np.full_like(values[fixed], place)
        return self.compute(call, values)

    def _place(self, operand: Array) -> float | None:
        """`None` if the operand reaches the threshold where it is."""
        x = operand.astype(np.float64)
        side = np.sign(x - self.number)
        if not holds_floats(operand.dtype) or not x.size or abs(side.mean()) != 1:
            return None
        # A little past that share, so that equal values cross too, and none lies at the tie.
        nearest = np.quantile(x * side, _CUT)
        return float(side.flat[0] * (nearest + (abs(nearest) or 1) / 64))
