"""Proposes trials on which a gate has one outcome, by values first or by sizes first."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice, takewhile

import numpy as np
from attrs import evolve, frozen

from irtest.analysis.links import Links
from irtest.analysis.size_equations import LARGEST_SIZE, Sizes, boundary
from irtest.compare.budgets import Budgets
from irtest.compare.inputs.planner import Planner
from irtest.compare.inputs.sizes import PLAIN_SIZE
from irtest.compare.proof.graph import Graph, body_of, results_of
from irtest.compare.rounding.runs import Meter, Trial, results
from irtest.compare.solvers import lines
from irtest.compare.solvers.climbing import Climber, Score, at_element
from irtest.compare.solvers.gauge import Gate, Gauge
from irtest.compare.solvers.moves import Moves
from irtest.ir import Atom, Call, Constant, Var
from irtest.ir.dtypes import Array

Along = Callable[[int], Sizes | None]
"""Gives valid, affordable sizes with some symbols at a given one, if there are any."""

LESS_WORK = 0.002
"""A share of the largest trial."""
_FURTHER = 6
"""How many steps a climb goes on once it is past its threshold, for a clearer gap."""


def has_outcome(margins: Array, side: int) -> bool:
    """`side` is -1 for below the threshold, 0 for the tie and 1 for above."""
    return bool((np.sign(margins) == side).any())


@frozen(eq=False)
class Solver:
    """Works on the inputs of one pair, starting from a valid trial."""

    planner: Planner
    start: Trial
    meter: Meter
    budgets: Budgets
    may_stretch: bool = False
    """Whether a trial need not be one that the models accept, as that of a region need not."""

    @property
    def graph(self) -> Graph:
        return self.planner.pair.graph

    @cached_property
    def moves(self) -> Moves:
        return Moves(self.planner)

    @cached_property
    def climber(self) -> Climber:
        return Climber(self.graph, self.moves, self.meter)

    @cached_property
    def links(self) -> Links:
        return Links(self.graph.params, self.graph.bindings.values())

    def values(self, atoms: Sequence[Atom], trial: Trial) -> Sequence[Array] | None:
        """`None` if one cannot be computed, or lies inside a branch or a loop."""
        graph = self.graph
        if any(isinstance(atom, Var) and atom not in graph.reads for atom in atoms):
            return None
        return results(body_of(graph.params, graph.cone(atoms), atoms), trial, self.meter)

    def outcome(
        self, gate: Gate, side: int, within: Callable[[Trial], Array] | None = None
    ) -> Iterator[Trial]:
        """For the tie, these are trials on the threshold or as near on both sides as can be."""
        gauge = Gauge(self.graph, gate, self.meter, within)
        if not self.graph.varying.isdisjoint(gauge.read):
            yield from self._at_constants(gate) if side == 0 else ()
            yield from self._along_lines(gauge, side)
            yield from self._by_climbing(gauge, side)
        yield from self._by_sizes(gauge, side) if within is None else ()

    def bringing(self, atom: Atom, wanted: Array) -> Iterator[Trial]:
        """Trials on which `atom` holds `wanted`, where it is only an input scaled and shifted."""
        for link in self.links.to_inputs(atom):
            at = self.graph.params.index(link.param)
            shape = self.start.arrays[at].shape
            if at in self.moves.free(self.start) and _fits(wanted.shape, shape):
                yield self.moves.with_values(self.start, {at: link.input_for(wanted)}, lines.KIND)

    def _at_constants(self, gate: Gate) -> Iterator[Trial]:
        """Thresholds by channel are all met at once, where an input is only scaled on its way."""
        for atom, other in ((gate.left, gate.right), (gate.right, gate.left)):
            if atom is not None and isinstance(other, Constant) and other.data.size > 1:
                for scale in (1, 1 + 2**-14, 1 - 2**-14):
                    yield from self.bringing(atom, other.data.astype(np.float64) * scale)

    def _along_lines(self, gauge: Gauge, side: int) -> Iterator[Trial]:
        stop = self.meter.spent + self.budgets.solving
        for line in lines.lines_from(self.start, self.moves, gauge):
            before = self.meter.spent
            if gauge(line(1.0)) is None:
                continue
            if self.meter.spent + (self.meter.spent - before) * 2 * len(lines.DISTANCES) > stop:
                return
            # Along an input that sets a count, the work grows with the distance.
            has_budget = self.meter.allowing(stop - self.meter.spent)
            scanned = lines.scan(gauge, line, takewhile(has_budget, lines.DISTANCES))
            reached = sorted((t for t, found in scanned if has_outcome(found, side)), key=_oddness)
            yield from map(line, reached[:2])
            if (found := lines.crossing(gauge, line, scanned)) and (side == 0 or reached):
                yield from found.trials(line)

    def _by_climbing(self, gauge: Gauge, side: int) -> Iterator[Trial]:
        if (first := gauge(self.start)) is None:
            return
        # A tie lies between the start and a trial on which the nearest margin has changed sides.
        nearest = np.nanargmin(np.append(np.abs(first.margins), np.inf))
        towards = side or -np.sign(np.append(first.margins, 0)[nearest]) or 1
        chosen = slice(None) if side else slice(nearest, nearest + 1)

        def objective(trial: Trial) -> Score | None:
            found = gauge(trial)
            if found is None or not len(scores := towards * found.margins[chosen]):
                return None
            best = float(np.fmax.reduce(scores))
            for atoms, values, margins in found.comparisons:
                if (places := np.argwhere(np.abs(margins) == abs(best))).shape[0]:
                    index = tuple(places[0])
                    sign = np.sign(margins[index]) * np.sign(best) or towards
                    known = all(x in self.graph.reads for x in atoms if not isinstance(x, Constant))
                    return Score(best, at_element(atoms, values, index, sign) if known else {})
            return None if np.isnan(best) else Score(best, {})

        climbed = self.climber.climb(self.start, objective, self.budgets.climbing)
        past = (trial for trial, score in climbed if score > 0 or (score == 0 and not side))
        if reached := list(islice(past, _FURTHER)):
            yield from dict.fromkeys((reached[-1], reached[0]))
            line = lines.segment(self.start, reached[0], self.moves)
            if found := lines.crossing(gauge, line, lines.scan(gauge, line, (0.0, 1.0))):
                yield from found.trials(line)

    def _by_sizes(self, gauge: Gauge, side: int) -> Iterator[Trial]:
        by_values = not self.graph.varying.isdisjoint(gauge.read)
        draw = self.planner.plain if by_values else self.planner.blank
        hints = _size_hints(gauge)
        has_budget = self.meter.allowing(
            self.budgets.climbing if by_values else self.budgets.aiming
        )

        def signs(sizes: Sizes | None) -> set[int]:
            found = gauge(draw(sizes)) if sizes is not None and has_budget() else None
            return {s for s in (-1, 0, 1) if found and has_outcome(found.margins, s)}

        # Where values decide, a larger size seldom does, and so it is worth less work.
        # Nor is it worth much once the gate's own number is known to be out of reach.
        reaches = [*zip(self.along_each_symbol(), self.along_each_symbol(LESS_WORK), strict=True)]
        # The smaller of two sizes, or a place in a grid, grows only if both do.
        if len(names := self.graph.symbols_behind(results_of(gauge.body))) > 1:
            reaches.append((self.along(names), self.along(names, LESS_WORK)))
        for far, near in reaches:
            along = near if by_values or (hints and not far(max(hints))) else far
            if by_values and hints and max(hints) > PLAIN_SIZE and (sizes := along(max(hints))):
                # A counter needs both: enough elements, and that they all count.
                yield from evolve(self, start=draw(sizes))._along_lines(gauge, side)
            found = map(along, _sizes_reaching(side, signs, along, hints))
            yield from map(self.planner.plain, filter(None, found))

    def along_each_symbol(self, share: float = 1) -> list[Along]:
        """One for each symbol, the cheapest first."""
        small = dict.fromkeys(self.planner.setting.space.symbols, 1)
        names = [] if self.planner.setting.shapes is not None else self.planner.pair.symbols[::-1]
        costs = {name: self.planner.elements({**small, name: 4096}) for name in names}
        return [self.along([name], share) for name in sorted(names, key=costs.__getitem__)]

    def along(self, names: Sequence[str], share: float = 1, others: Sizes | None = None) -> Along:
        """`names` grow together. The rest stay as small as they can, or near to `others`."""
        setting = self.planner.setting
        base = {**dict.fromkeys(setting.space.symbols, 1), **(others or {})}

        def at(size: int) -> Sizes | None:
            if setting.shapes is not None:
                return None
            wanted = {**base, **dict.fromkeys(names, size)}
            return self.affordable(setting.space.with_size(wanted, names[0], size), share)

        return at

    def affordable(self, sizes: Sizes | None, share: float = 1) -> Sizes | None:
        most = min(share, share**0.5) * self.budgets.largest_inputs
        if sizes is None or self.planner.input_elements(sizes) > most:
            return None
        # A computed value costs less than a drawn one, so a small share leaves more room for those.
        room = share**0.5 * self.budgets.largest_trial
        return sizes if self.planner.elements(sizes) <= room else None


def _sizes_reaching(
    side: int, signs: Callable[[Sizes | None], set[int]], along: Along, hints: Sequence[int]
) -> list[int]:
    """A hint at which the margins have this sign, or else the sizes around the first that does."""
    least = signs(along(1))
    if size := side in least or next((n for n in hints if n and side in signs(along(n))), 0):
        return [int(size)]

    def reached(size: int) -> bool:
        found = signs(along(size))
        return side in found or (side == 0 and bool(found - least))

    growing = takewhile(along, (4**power for power in range(1, 15)))
    if not (size := next(filter(reached, growing), 0)):
        size, _ = boundary(lambda n: along(n) is None, 1, LARGEST_SIZE)
        if not reached(size):
            return []
    last, first = boundary(reached, max(size // 4, 1), size)
    return [first + 1 + first // 32, first, last]


def _size_hints(gauge: Gauge) -> list[int]:
    """Sizes just past and at the gate's threshold, or those of the comparisons in its condition."""
    atoms = gauge.gate.ends
    for call in (x.value for x in gauge.body.bindings) if gauge.gate.right is None else ():
        atoms += call.operands if isinstance(call, Call) and call.op.thresholds else ()
    constants = (x.data for x in atoms if isinstance(x, Constant) and x.data.size == 1)
    numbers = (abs(float(x.item())) for x in constants if x.dtype.kind not in "OUS")
    whole = dict.fromkeys(int(n) for n in numbers if n < LARGEST_SIZE)
    return [n + more for n in whole for more in (2 + n // 32, 1, 0)]


def _oddness(distance: float) -> float:
    return abs(np.log(abs(distance) + 1e-9))


def _fits(shape: tuple[int, ...], into: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], into[::-1], strict=False)
    return len(shape) <= len(into) and all(size in (1, other) for size, other in pairs)
