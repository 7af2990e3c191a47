"""The obligations of thresholds, conditions, branches and loops: each outcome, and the tie."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from irtest import ops
from irtest.compare.inputs.hints import NARROW_LIMITS
from irtest.compare.inputs.sizes import MAX_HINT
from irtest.compare.obligations.base import BY_SIZE, GateOutcome, Lead, Obligation, Tie
from irtest.compare.obligations.leads import at_multiples, long_repeats
from irtest.compare.obligations.rankings import ranking_behind, winning
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.proof.graph import is_infinite
from irtest.compare.rounding.outcomes import Invalid
from irtest.compare.solvers.gauge import Gate
from irtest.compare.solvers.sweeps import sweeping
from irtest.ir import Atom, Body, Call, Constant, If, Loop, Var, walk
from irtest.ir.dtypes import is_float, is_integer
from irtest.ir.op import Op, Role, Threshold

_SIDES = {-1: "below", 1: "above"}
_FEW = 8
_JOINS = {ops.logical_and: 2, ops.logical_or: 2, ops.reduce_min: 1, ops.reduce_max: 1}
"""The ops that join truths, with the number of operands that hold those."""


class Gates:
    """The gates of one value. `top` is the branch or loop that holds it, or else the value."""

    def __init__(self, sides: Sides, var: Var, top: Var) -> None:
        self.sides, self.graph, self.var = sides, sides.pair.graph, var
        self.gate, self.by_size = partial(Gate, var, top), top in self.graph.sized
        common: dict[str, Any] = {"watched": [var], **({"flag": BY_SIZE} if self.by_size else {})}
        self.outcome: Callable[..., Obligation] = partial(GateOutcome, sides.name(var), **common)
        self.tie: Callable[..., Obligation] = partial(Tie, sides.name(var), **common)

    def of_branch(self, branch: If) -> Iterator[Obligation]:
        gate = self.gate(branch.condition)
        yield self.outcome("no trial took the then branch", gate, 1, _fails_in(branch.then))
        yield self.outcome("no trial took the else branch", gate, -1, _fails_in(branch.otherwise))

    def of_loop(self, loop: Loop) -> Iterator[Obligation]:
        for start in (self.gate(loop.trips, Constant(np.array(0))), self.gate(loop.condition)):
            yield self.outcome("no trial entered the loop", start, 1, _fails_in(loop.body))
        limits = [x.trips for _, x in self.sides.others(self.var, Loop)]
        first = next(iter(loop.body.bindings), None)
        if isinstance(loop.trips, Constant) and limits and first:
            most = loop.trips.data.item()
            if all(isinstance(x, Constant) and x.data.item() > most for x in limits):
                gate = Gate(first.var, start.top, loop.body.params[0], Constant(np.array(most - 2)))
                yield self.outcome(f"no trial took all {most} trips", gate, 1, watched=[gate.at])
        goes_on = next(walk.flatten([loop.body.result]))
        if isinstance(goes_on, Var) and isinstance(self.sides.exprs.get(goes_on), Call):
            gate = Gate(goes_on, start.top, goes_on)
            yield self.outcome("no trial left the loop early", gate, -1, watched=[goes_on])
            yield self.outcome("no trial took a second trip", gate, 1, watched=[goes_on])

    def of_call(self, call: Call, known_to_differ: bool) -> Iterator[Obligation]:
        op, first, dtype = call.op, call.operands[0], dtype_of(self.var)
        thresholds = list(op.thresholds)
        if op.role is Role.CONVERTS and is_float(dtype_of(first)) and is_integer(dtype):
            thresholds.append(Threshold(number=1, jumps=True, repeats=True))
        for threshold in thresholds:
            yield from self._of_threshold(call, threshold)
        if op is ops.where and isinstance(first, Var):
            yield from self._of_condition(first, known_to_differ)
        elif op in _JOINS and all(map(self._is_truth, call.operands[: _JOINS[op]])):
            # Each part may have held on some trial, and the whole on none.
            yield from self._of_condition(self.var, known_to_differ)
            # One part alone must also decide the whole, unless it implies the other.
            if _JOINS[op] == 2 and self.sides.is_own(self.var) and not self.by_size:
                for p, q in (call.operands, call.operands[::-1]):
                    yield self.outcome("", self.gate(p, None, q), 1, required=False)
        if (op is ops.arange or op is ops.cast) and dtype in NARROW_LIMITS:
            yield from self._of_narrowing(call, NARROW_LIMITS[dtype])

    def _of_narrowing(self, call: Call, limit: int) -> Iterator[Obligation]:
        """A narrow dtype stops counting at `limit`: a position, a class or a tally may pass it."""
        first, dtype = call.operands[0], dtype_of(self.var)
        words = f"no number passed {limit}, where {dtype} stops counting"
        are_positions = self.by_size or self._operand_of(ops.arange, first) is not None
        if call.op is ops.arange or (are_positions and dtype_of(first) != "bool"):
            gate = self.gate(call.operands[call.op is ops.arange], Constant(np.array(limit + 1)))
            yield self.outcome(words, gate, 1)
        elif is_integer(dtype_of(first)) and self.sides.is_own(self.var):
            yield self.outcome(words, self.gate(first, Constant(np.array(limit))), 1)
            yield Lead(propose=long_repeats)
            if ranking := ranking_behind(self.sides, first):
                yield Lead(propose=partial(winning, ranking, limit + 1))

    def _of_condition(self, condition: Var, known_to_differ: bool) -> Iterator[Obligation]:
        # A guard against NaN may be idle, since free inputs are finite.
        required = known_to_differ or not self._asks_for_nonfinite(condition)
        gate, excuse = self.gate(condition), self._fails_by(condition)
        yield self.outcome("its condition never held", gate, 1, excuse, required=required)
        yield self.outcome("its condition never failed", gate, -1, excuse, required=required)

    def _of_threshold(self, call: Call, threshold: Threshold) -> Iterator[Obligation]:
        left, at = call.operands[0], threshold.operand
        right = Constant(np.array(threshold.number)) if at is None else call.operands[at]
        exact = not is_float(dtype_of(left))
        if ("i" if exact else "f") not in threshold.kinds or dtype_of(left) == "bool":
            return
        gate, number, excuse = self.gate(left, right), _number(right), self._fails_by(self.var)
        sides = [] if call.op is ops.equal else [-1, 1]
        if threshold.repeats:
            # Drawn values cross many steps, but positions may not reach even the first.
            sides = [1] if self.by_size and threshold.number >= 0 else []
        for side in sides:
            yield self.outcome(f"no operand was {_SIDES[side]} {number}", gate, side, excuse)
        if call.op is ops.equal and any(ranking_behind(self.sides, x) for x in call.operands):
            # As a condition, it is climbed by the scores, and not by the distance between classes.
            yield self.outcome(f"class {number} never won", self.gate(self.var), 1, excuse)
        elif self._is_drawn(left) or self._is_drawn(right):
            # No input steers a random number onto a threshold.
            pass
        elif threshold.jumps and not (threshold.repeats and at is not None):
            words, required = f"no operand was at {number}", exact or call.op is ops.equal
            yield self.tie(words, gate, 0, excuse, exact=exact, required=required)
        elif not threshold.repeats and self.sides.is_own(self.var) and not self.by_size:
            yield self.tie("", gate, 0, jumps=False, required=False)
        elif exact and isinstance(right, Constant) and self.sides.is_own(self.var):
            yield Lead(propose=partial(at_multiples, left, right.data))
        if self.sides.is_own(self.var) or self.sides.is_black_box:
            yield from self._of_many(left, right, exact)
            yield from self._of_many(right, left, exact)

    def _of_many(self, computed: Atom, constant: Atom, exact: bool) -> Iterator[Obligation]:
        """Of a list of keys or thresholds, those that the other side lacks count most."""
        if not isinstance(constant, Constant) or not 1 < constant.data.size <= MAX_HINT:
            return
        data, own = constant.data, self.sides.pair.own_constants
        others = (x.data for x in own if x.data.dtype == data.dtype and 1 < x.data.size <= MAX_HINT)
        can_lack = constant in own and data.dtype.kind in "fiu"
        odd = [found for x in others if can_lack and len(found := np.setdiff1d(data, x))]
        for number in (number for found in odd if len(found) <= _FEW for number in found):
            gate = self.gate(computed, Constant(np.where(data == number, data, np.nan)))
            yield self.tie(f"no operand was at {number:g}", gate, 0, exact=exact)
        if dtype_of(self.var) == "bool" and not self.by_size:
            keys = np.concatenate([min(odd, key=len, default=data.flat[:0]), np.unique(data)])
            yield Lead(propose=lambda solver: sweeping(solver, computed, keys))

    def _operand_of(self, op: Op, atom: Atom) -> Atom | None:
        """The first operand of `op`, if that is what computes `atom`."""
        expr = self.sides.exprs.get(atom)
        return expr.operands[0] if isinstance(expr, Call) and expr.op is op else None

    def _is_drawn(self, atom: Atom) -> bool:
        expr = self.sides.exprs.get(atom)
        return isinstance(expr, Call) and expr.op.role is Role.DRAWS

    def _is_truth(self, atom: Atom) -> bool:
        """Whether it is a boolean, or a number that was cast from one."""
        return (
            dtype_of(self._operand_of(ops.cast, atom) or atom) == "bool" or dtype_of(atom) == "bool"
        )

    def _fails_by(self, condition: Var) -> Callable[[Invalid], bool]:
        """An assertion: `a` fails at an op whose operands follow from this condition alone."""

        def excused(outcome: Invalid) -> bool:
            graph, at = self.graph, outcome.refused_at
            if outcome.finite or dtype_of(condition) != "bool" or not isinstance(at, Var):
                return bool(outcome.finite)
            cone = graph.cone([at], [condition])
            leaves = {read for x in cone for read in graph.reads[x.var]} - {x.var for x in cone}
            return leaves == {condition}

        return excused

    def _asks_for_nonfinite(self, condition: Var) -> bool:
        cone = self.graph.cone([condition]) if condition in self.graph.reads else ()
        tests = (x.value for x in cone if isinstance(x.value, Call) and dtype_of(x.var) == "bool")
        return any(
            x.op in (ops.isnan, ops.isinf) or any(map(is_infinite, x.operands)) for x in tests
        )


def _number(atom: Atom) -> str:
    if isinstance(atom, Constant) and atom.data.size == 1 and atom.data.dtype.kind not in "OUS":
        return f"{float(atom.data.item()):g}"
    return "its threshold"


def _fails_in(body: Body) -> Callable[[Invalid], bool]:
    inner = {binding.var for binding in walk.all_bindings(body.bindings)}
    return lambda outcome: bool(outcome.finite) or outcome.refused_at in inner
