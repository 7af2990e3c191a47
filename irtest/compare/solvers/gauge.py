"""Measures how far a trial is from the threshold of a gate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from attrs import frozen

from irtest import ops
from irtest.base.errors import CannotRun, RunError
from irtest.compare.proof.graph import Graph, body_of
from irtest.compare.rounding.runs import Meter, PlainRun, Trial, Watch
from irtest.ir import Atom, Call, Var
from irtest.ir.dtypes import Array
from irtest.ir.inference import KERNEL_FAILURES
from irtest.ir.op import Role, Value

_TIE = 1e-300
_PLAIN = "biuf"
_SIDES = {-1: np.less, 0: np.equal, 1: np.greater}
_LOGIC = {
    ops.logical_and: np.minimum,
    ops.logical_or: np.maximum,
    ops.logical_not: np.negative,
}


@frozen(eq=False)
class Gate:
    """An op that behaves one way below a threshold and another way above it."""

    at: Var
    top: Var
    """The branch or loop that holds the op; `at` itself if none does."""
    left: Atom
    right: Atom | None = None
    """The threshold. Without one, `left` is a condition, and "above" means that it holds."""
    unless: Atom | None = None
    """Another condition, which has to fail where `left` holds."""

    @property
    def ends(self) -> list[Atom]:
        return [x for x in (self.left, self.right, self.unless) if x is not None]

    def places(self, side: int, values: Sequence[Value]) -> Array:
        """Where the `values` of its ends are below it (-1), at it (0) or above it (1)."""
        if self.right is not None:
            p, q = values
            if p.dtype.kind in _PLAIN and q.dtype.kind in _PLAIN:
                return np.asarray(_SIDES[side](p, q))
            return np.asarray(np.sign(margin(p, q)) == side)
        holds = values[0] if self.unless is None else values[0] & ~values[1]
        return np.asarray(np.where(holds, 1, -1) == side)


def aligned(places: Array, other: Array) -> Array:
    """`places`, to be broadcast with `other`. If they cannot be, any one place counts for all."""
    pairs = zip(places.shape[::-1], other.shape[::-1], strict=False)
    return places if all(p == q or 1 in (p, q) for p, q in pairs) else np.asarray(places.any())


def margin(p: Value, q: Value) -> Array:
    """p - q, in which equal infinities and equal texts are tied."""
    if p.dtype.kind in "OUS":
        return np.asarray(p != q, np.float64)
    with np.errstate(all="ignore"):
        gap = np.asarray(p, np.float64) - np.asarray(q, np.float64)
    if p.dtype.kind == q.dtype.kind == "f":
        return np.where(p == q, 0, gap)
    # Large integers that differ may be equal as floats.
    return np.where(p == q, 0, np.where(gap == 0, np.where(p > q, 1.0, -1.0), gap))


class Comparison(NamedTuple):
    atoms: Sequence[Atom]
    values: Sequence[Array]
    margins: Array


class Reading(NamedTuple):
    margins: Array
    """One for each element, on each visit."""
    comparisons: Sequence[Comparison]
    """Those that the margins come from."""


class Gauge:
    """With `within`, margins count only at the places that it gives for a trial."""

    def __init__(
        self, graph: Graph, gate: Gate, meter: Meter, within: Callable[[Trial], Array] | None = None
    ) -> None:
        self.gate, self.meter, self.within = gate, meter, within
        self._is_nested = not all(x in graph.reads for x in gate.ends if isinstance(x, Var))
        roots = [gate.top] if self._is_nested else gate.ends
        self.body = body_of(graph.params, graph.cone(roots), roots)
        self.read = graph.sources(roots)

    def __call__(self, trial: Trial) -> Reading | None:
        gate, found = self.gate, list[Array]()

        def note(read: Callable[[Atom], Value]) -> None:
            if gate.right is None:
                holds, *fails = (run.distances(atom, read(atom)) for atom in gate.ends)
                found.append(np.minimum(holds, -fails[0]) if fails else holds)
            else:
                found.append(margin(*(values := list(map(read, gate.ends)))))
                run.comparisons[:] = [Comparison(gate.ends, values, found[-1])]

        watch = {gate.at: [note]} if self._is_nested else {}
        run = _Distances(self.meter, watch, gate.right is None)
        with suppress(RunError, CannotRun), np.errstate(all="ignore"):
            results = run.run(self.body, trial.arrays, trial.sizes)
            if not self._is_nested:
                note(dict(zip(gate.ends, results, strict=True)).__getitem__)
        if self.within is not None:
            found[:] = (np.where(aligned(self.within(trial), x), x, np.nan) for x in found[:1])
        margins = np.concatenate([np.zeros(0), *(x.reshape(-1) for x in found)])
        return Reading(margins, run.comparisons) if margins.size else None


class _Distances(PlainRun):
    """Keeps for each condition how far it is from failing, or, as a negative, from holding."""

    def __init__(self, meter: Meter, watch: Watch, follows: bool) -> None:
        super().__init__(meter, watch)
        self.follows = follows
        self.comparisons: list[Comparison] = []
        self._distances: dict[Atom, Array] = {}
        self._scores: dict[Atom, Array] = {}

    def distances(self, atom: Atom, value: Array) -> Array:
        known = self._distances.get(atom) if isinstance(atom, Var) else None
        return np.where(value, 1.0, -1.0) if known is None else known

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        result, op = self.compute(call, operands), call.op
        if not self.follows or not isinstance(result, np.ndarray):
            return result
        if op is ops.argmax:
            self._scores[var] = np.moveaxis(operands[0], call.attrs["axis"], -1)
        elif op in (ops.reshape, ops.cast) and call.operands[0] in self._scores:
            self._scores[var] = self._scores[call.operands[0]]
        elif result.dtype == bool and op.thresholds:
            gaps = self._gaps(call, operands)
            self.comparisons.append(Comparison(call.operands, operands, gaps))
            self._distances[var] = np.where(result, 1, -1) * np.maximum(np.abs(gaps), _TIE)
        elif any(isinstance(atom, Var) and atom in self._distances for atom in call.operands):
            with suppress(*KERNEL_FAILURES):
                self._follow(var, call, operands, result)
        return result

    def _gaps(self, call: Call, operands: Sequence[Value]) -> Array:
        """An index is as near to a number as that class's score is to the best."""
        gaps = margin(*operands)
        for atom, other in zip(call.operands, operands[::-1], strict=True):
            scores = self._scores.get(atom) if isinstance(atom, Var) else None
            fits = scores is not None and other.size == 1 and 0 <= other.item() < scores.shape[-1]
            if scores is not None and fits and call.op is ops.equal:
                return margin(scores.max(-1), scores[..., other.item()]).reshape(gaps.shape)
        return gaps

    def _follow(self, var: Var, call: Call, operands: Sequence[Value], result: Array) -> None:
        op = call.op
        if op in _LOGIC:
            self._distances[var] = _LOGIC[op](*map(self.distances, call.operands, operands))
        elif op is ops.cast:
            self._distances[var] = self._distances[call.operands[0]]
        elif op in (ops.reduce_max, ops.reduce_min) or (op.role is Role.MOVES and op.domains):
            moved = self._distances.get(call.operands[0])
            if moved is not None and len(operands) == 2:
                self._distances[var] = op(moved, operands[1], **call.attrs)
