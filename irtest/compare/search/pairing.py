"""Pairs the values of both sides by what they hold, never by name, as circuit checkers do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from irtest.base.errors import CannotRun, RunError
from irtest.compare.proof.graph import Graph
from irtest.compare.rounding.distances import distance, flat, form_mismatch, is_finite, is_numeric
from irtest.compare.rounding.jitter import rounding_format
from irtest.compare.rounding.runs import Meter, PlainRun, Trial
from irtest.ir.dtypes import Array, holds_floats, name_of
from irtest.ir.expr import Atom, Binding, Var
from irtest.ir.op import Value
from irtest.ops.evaluator import Env

_SKETCH = 24
_MAX_CANDIDATES = 4
# Values far apart in the graph are mostly equal by chance, and each pair takes a long walk.
_NEAR, _MAX_FAR_PAIRS = 128, 256
# Masks are made of numbers like this, which say nothing of the size of the others.
_MASK_SIZE = 1e30


def tolerance(dtype: np.dtype[Any]) -> float:
    """A relative gap that rounding seldom reaches. It only guides; no verdict rests on it."""
    if not holds_floats(dtype):
        return 0.0
    return 2.0 ** -(rounding_format(name_of(dtype)).mantissa_bits * 0.55)


def _scale(values: Array) -> float:
    sizes = np.abs(values)
    return float(np.max(sizes, where=sizes < _MASK_SIZE, initial=0))


def sketch(value: Array, count: int) -> Array:
    """A few elements from all over `value`, the same ones for every value of its size."""
    picked = value.flat[np.arange(count) * 2654435761 % value.size].astype(np.float64)
    return np.where(np.abs(picked) < _MASK_SIZE, picked, 0)


def roughly_equal(p: Value, q: Value) -> bool:
    if p is None or q is None or form_mismatch(0, p, q):
        return False
    if not is_numeric(p) or not holds_floats(p.dtype):
        return not isinstance(p, np.ndarray) or bool(np.array_equal(p, q))
    in_a, in_b = (x.reshape(-1) if x.itemsize >= 4 else flat(x) for x in (p, q))
    with np.errstate(all="ignore"):
        limit = tolerance(p.dtype) * _scale(in_a)
        apart = np.flatnonzero(~(np.abs(in_a - in_b) <= limit))
        in_a, in_b = flat(in_a, apart), flat(in_b, apart)
        relative = np.where(is_finite(in_a), np.abs(in_a), 0) * tolerance(p.dtype)
        return bool((distance(in_a, in_b) <= relative).all())


class Probe:
    """Every value of the graph on one trial. A value whose op failed is missing."""

    def __init__(self, graph: Graph, trial: Trial, meter: Meter) -> None:
        self.trial = trial
        self.values: Env = dict(zip(graph.params, trial.arrays, strict=True))
        self._evaluator = PlainRun(meter)

    def value(self, atom: Atom, values: Env | None = None) -> Value:
        try:
            return self._evaluator.atom(
                atom, self.values if values is None else values, self.trial.sizes
            )
        except KeyError:
            return None

    def compute(self, binding: Binding, values: Env | None = None) -> None:
        values = self.values if values is None else values
        try:
            with np.errstate(all="ignore"):
                values[binding.var] = self._evaluator.evaluate(
                    binding.var, binding.value, values, self.trial.sizes
                )
        except (RunError, CannotRun, KeyError):
            values.pop(binding.var, None)


class _Sketches:
    """The sketches of values of one shape, sorted by the element that varies most among them."""

    def __init__(self, found: Sequence[tuple[Var, Array]]) -> None:
        self._vars = [var for var, _ in found]
        rows = np.stack([row for _, row in found])
        self._column = int(np.argmax(np.ptp(rows, axis=0)))
        self._order = np.argsort(rows[:, self._column], stable=True)
        self._rows = rows[self._order]
        self._keys = self._rows[:, self._column].copy()

    def nearest(self, elements: Array, limit: float) -> list[Var]:
        """The closest few within `limit`; of those that are as close, the latest first."""
        key = elements[self._column]
        start = np.searchsorted(self._keys, key - limit)
        part = slice(start, np.searchsorted(self._keys, key + limit, "right"))
        gaps = np.abs(self._rows[part] - elements).max(axis=1)
        near = gaps <= min(limit, 16 * gaps.min(initial=np.inf) + limit / 1024)
        places = self._order[part][near]
        best = places[np.lexsort((-places, gaps[near]))[:_MAX_CANDIDATES]]
        return [self._vars[at] for at in best]


class Pairing:
    """Walks `b` in order. Each value found equal to one of `a` becomes another name for it.

    What follows is then computed from `a`'s value, so rounding never piles up, and the same op on
    merged operands is merged without being run.
    """

    def __init__(
        self,
        graph: Graph,
        a: Sequence[Atom],
        b: Sequence[Atom],
        trials: Sequence[Trial],
        meter: Meter,
        pairs_integers: bool = False,
        far_pairs: int = _MAX_FAR_PAIRS,
    ) -> None:
        self.graph, self.pairs_integers = graph.copy(), pairs_integers
        self.in_a = graph.cone(a)
        self.a_values = {*graph.params, *(binding.var for binding in self.in_a)}
        both = graph.cone(b)
        self.in_b = [binding for binding in both if binding.var not in self.a_values]
        self.agreeing = {*graph.params, *(x.var for x in both if x.var in self.a_values)}
        """The values of either side that the other is known to have too."""
        self.merges: list[tuple[Var, Var]] = []
        """The values paired by their contents, as (a's, b's)."""
        self.far_pairs_left = far_pairs
        self.probes = [Probe(graph, trial, meter) for trial in trials]
        for probe in self.probes:
            for binding in self.in_a:
                probe.compute(binding)
        self._by_spelling = self.graph.by_spelling(self.in_a)
        by_look: dict[Hashable, list[tuple[Var, Array]]] = defaultdict(list)
        for var in (*graph.params, *(binding.var for binding in self.in_a)):
            if look := self._look(var, [probe.values for probe in self.probes]):
                by_look[look[0]].append((var, look[1]))
        self._sketches = {key: _Sketches(found) for key, found in by_look.items()}

    def run(self, accept: Callable[[Var, Var], bool] = lambda in_a, in_b: True) -> Iterator[int]:
        """Merge what `accept` allows, yielding the number of values done after each."""
        for done, binding in enumerate(self.in_b, 1):
            var = binding.var
            twin = self._by_spelling.get(self.graph.spelling(binding))
            if twin is None:
                for probe in self.probes:
                    probe.compute(binding)
                partners = self.partners(var, [probe.values for probe in self.probes])
                partners = [in_a for in_a in partners if self._is_affordable(in_a, var)]
                if len(partners) > 1:
                    partners.sort(key=lambda in_a: self._extent(in_a, var))
                if partners and accept(partners[0], var):
                    twin = partners[0]
                    self.merges.append((twin, var))
            if twin is not None:
                self.merge(twin, var)
            yield done

    def merge(self, in_a: Var, in_b: Var) -> None:
        self.graph.define(in_b, in_a)
        self.agreeing |= {in_a, in_b}
        for probe in self.probes:
            probe.compute(self.graph.bindings[in_b])

    def _is_affordable(self, in_a: Var, in_b: Var) -> bool:
        if self.graph.meet_within(in_a, in_b, _NEAR):
            return True
        self.far_pairs_left -= 1
        return self.far_pairs_left >= 0

    def _extent(self, in_a: Var, in_b: Var) -> int:
        return len(self.graph.cone([in_a, in_b], self.graph.cut([in_a], [in_b])))

    def _look(self, var: Var, envs: Sequence[Env]) -> tuple[Hashable, Array] | None:
        """The dtype and shapes of a value that is worth pairing, and a few of its elements."""
        values: list[Value] = [env.get(var) for env in envs]
        if var not in self.graph.varying or not all(map(is_numeric, values)):
            return None
        dtype = values[0].dtype
        if values[0].dtype.kind == "c" or not (
            holds_floats(values[0].dtype) or self._is_telling(values)
        ):
            return None
        picked = [sketch(value, _SKETCH) for value in values if value.size]
        key = (dtype, *(value.shape for value in values))
        # Zeros are equal to too many things.
        return (key, np.concatenate(picked)) if any(value.any() for value in values) else None

    def _is_telling(self, integers: Sequence[Array]) -> bool:
        """Masks and counts are often equal by chance, unless they take many values."""
        elements = np.concatenate([value.flat[:_SKETCH] for value in integers])
        return self.pairs_integers and len(np.unique(elements)) > 2

    def partners(self, var: Var, envs: Sequence[Env]) -> list[Var]:
        """The values of `a` that hold what `var` holds in `envs`, one for each probe."""
        look = self._look(var, envs)
        if look is None or look[0] not in self._sketches:
            return []
        key, elements = look
        # A few elements may all be far smaller than the largest, which sets the tolerance.
        limit = 64 * tolerance(envs[0][var].dtype) * np.abs(elements).max()
        found = []
        for in_a in self._sketches[key].nearest(elements, limit):
            if all(
                roughly_equal(p.values[in_a], env[var])
                for p, env in zip(self.probes, envs, strict=True)
            ):
                found.append(in_a)
        return found
