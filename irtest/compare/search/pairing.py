"""Pairs the values of both sides by what they hold, never by name, as circuit checkers do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from irtest.compare.proof.graph import Graph
from irtest.compare.rounding.distances import MASK_SIZE, gross_gap, is_numeric, roughly_equal
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.probes import Probe
from irtest.ir import Atom, Binding, Var
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.op import Value
from irtest.ops.evaluator import Env

_SKETCH = 24
_MAX_CANDIDATES = 3
# Values far apart in the graph are mostly equal by chance, and each pair takes a long walk.
_NEAR, _MAX_FAR_PAIRS = 128, 256


def sketch(value: Array, count: int) -> Array:
    """A few elements from all over `value`, the same ones for every value of its size."""
    picked = value.flat[np.arange(count) * 2654435761 % value.size].astype(np.float64)
    return np.where(np.abs(picked) < MASK_SIZE, picked, 0)


Choose = Callable[[list[Var], Var], Var | None]
"""Is given the partners of a value of `b`, the nearest in the graph first."""


class _Sketches:
    """The sketches of values of one shape, sorted by the element that varies most among them."""

    def __init__(self, found: Sequence[tuple[Var, Array]], order: Mapping[Var, int]) -> None:
        self._places = np.array([order[var] for var, _ in found])
        self._vars = [var for var, _ in found]
        rows = np.stack([row for _, row in found])
        self._column = int(np.argmax(np.ptp(rows, axis=0)))
        self._order = np.argsort(rows[:, self._column], stable=True)
        self._rows = rows[self._order]
        self._keys = self._rows[:, self._column].copy()

    def nearest(self, elements: Array, limit: float, after: int) -> list[Var]:
        """The closest few within `limit`, and of those nearly as close the first from `after` on.

        In an iteration that converges, many values are as close as the right one.
        """
        key = elements[self._column]
        start = np.searchsorted(self._keys, key - limit)
        part = slice(start, np.searchsorted(self._keys, key + limit, "right"))
        gaps = np.abs(self._rows[part] - elements).max(axis=1)
        near = gaps <= min(limit, 16 * gaps.min(initial=np.inf) + limit / 1024)
        found = self._order[part][near]
        steps = self._places[found] - after
        closest = found[np.lexsort((np.abs(steps), gaps[near]))[:_MAX_CANDIDATES]]
        following = found[steps >= 0][np.argsort(steps[steps >= 0])[:_MAX_CANDIDATES]]
        # Idle ops hand a value on unchanged, and then the right one is the first.
        first = found[np.argsort(steps)[:1]]
        return [self._vars[at] for at in dict.fromkeys((*closest, *following, *first))]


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
        trials: Sequence[Trial | Probe],
        meter: Meter,
        far_pairs: int = _MAX_FAR_PAIRS,
        are_alike: Callable[[Value, Value], bool] = roughly_equal,
    ) -> None:
        self._are_alike = are_alike
        self.graph = graph.copy()
        self.in_a = graph.cone(a)
        self.a_values = {*graph.params, *(binding.var for binding in self.in_a)}
        both = graph.cone(b)
        self.in_b = [binding for binding in both if binding.var not in self.a_values]
        self.agreeing = {*graph.params, *(x.var for x in both if x.var in self.a_values)}
        """The values of either side that the other is known to have too."""
        self.merges: list[tuple[Var, Var]] = []
        """The values paired by their contents, as (a's, b's)."""
        self.far_pairs_left = far_pairs
        self._latest_source: dict[Var, int] = {}
        """For a value of `b`, the place of the last value of `a` that it is computed from."""
        self.probes = [
            x if isinstance(x, Probe) else Probe(graph, x, meter, self.in_a) for x in trials
        ]
        self._by_key = self.graph.by_key(self.in_a)
        self._looks: dict[Var, tuple[Hashable, Array] | None] = {}
        self._sketch_a()

    def _sketch_a(self) -> None:
        """Those of its values that the probes hold now."""
        envs = [probe.values for probe in self.probes]
        by_look: dict[Hashable, list[tuple[Var, Array]]] = defaultdict(list)
        held = (*self.graph.params, *(x.var for x in self.in_a if x.var in envs[0]))
        for var in held:
            if var not in self._looks:
                self._looks[var] = self._look(var, envs)
            if look := self._looks[var]:
                by_look[look[0]].append((var, look[1]))
        order = self.graph.order
        self._sketches = {key: _Sketches(found, order) for key, found in by_look.items()}

    def run(self, choose: Choose = lambda partners, var: partners[0]) -> Iterator[int]:
        """Merge each value with the partner that is chosen, yielding the number of values done."""
        for done, binding in enumerate(self.in_b, 1):
            var, order = binding.var, self.graph.order
            sources = (self._latest_source.get(x, order[x]) for x in self.graph.reads[var])
            self._latest_source[var] = max(sources, default=0)
            twin = self._by_key.get(self.graph.key(binding))
            if twin is None:
                self._compute(binding)
                partners = self.partners(var, [probe.values for probe in self.probes])
                partners = [in_a for in_a in partners if self._is_affordable(in_a, var)]
                if len(partners) > 1:
                    partners.sort(key=lambda in_a: self._extent(in_a, var))
                if partners and (twin := choose(partners, var)) is not None:
                    self.merges.append((twin, var))
            if twin is not None:
                self.merge(twin, var)
            yield done

    def _compute(self, binding: Binding) -> None:
        reads = map(self.graph.resolve, self.graph.reads[binding.var])
        of_a = [x for x in reads if isinstance(x, Var) and x in self.a_values]
        if [probe for probe in self.probes if probe.reach(of_a)]:
            self._sketch_a()
        for probe in self.probes:
            probe.compute(binding)
            probe.leave(binding.var)

    def merge(self, in_a: Var, in_b: Var) -> None:
        self.graph.define(in_b, in_a)
        self.agreeing |= {in_a, in_b}
        self._latest_source[in_b] = self.graph.order[in_a]
        for probe in self.probes:
            probe.alias(in_b, in_a)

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
        if not self.graph.can_cut(var) or not all(map(is_numeric, values)):
            return None
        dtype = values[0].dtype
        is_mask = var in self.graph.sized and any(x.ndim > 1 and not x.all() for x in values)
        if dtype.kind == "c" or not (holds_floats(dtype) or is_mask or self._is_telling(values)):
            return None
        picked = [sketch(value, _SKETCH) for value in values if value.size]
        key = (dtype, *(value.shape for value in values))
        # Zeros are equal to too many things.
        return (key, np.concatenate(picked)) if any(value.any() for value in values) else None

    def _is_telling(self, integers: Sequence[Array]) -> bool:
        """Masks and counts are often equal by chance, unless they take many values."""
        elements = np.concatenate([value.flat[:_SKETCH] for value in integers])
        return len(np.unique(elements)) > 2

    def partners(self, var: Var, envs: Sequence[Env]) -> list[Var]:
        """The values of `a` that hold what `var` holds in `envs`, one for each probe."""
        look = self._look(var, envs)
        if look is None or look[0] not in self._sketches:
            return []
        key, elements = look
        # A few elements may all be far smaller than the largest, which sets the tolerance.
        limit = 64 * gross_gap(envs[0][var].dtype) * np.abs(elements).max()
        near = self._sketches[key].nearest(elements, limit, self._latest_source.get(var, 0))
        pairs = list(zip(self.probes, envs, strict=True))
        alike = self._are_alike
        return [x for x in near if all(alike(p.values.get(x), env[var]) for p, env in pairs)]
