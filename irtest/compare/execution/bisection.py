"""Finds the smallest part of a graph on which a runtime disagrees with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from irtest.compare.execution.inspection import Question
from irtest.compare.execution.parts import Bench, Tried
from irtest.compare.execution.source_graph import SourceGraph, Values
from irtest.compare.rounding.distances import is_close
from irtest.compare.rounding.outcomes import Agrees

# In nodes. Most fusions fit in the overlap of two windows, and longer ones in a larger window.
_WINDOW, _GROWTH = 24, 4
_SEEN = 0.75


def windows(nodes: Sequence[int], size: int) -> list[Sequence[int]]:
    """Runs of nodes in their order, each of which shares a third with the one before it."""
    overlap = size // 3
    return [nodes[at : at + size] for at in range(0, max(len(nodes) - overlap, 1), size - overlap)]


class Sweep:
    """Yields the parts that differ, earlier and smaller ones first."""

    def __init__(self, bench: Bench, question: Question) -> None:
        self._bench, self._progress = bench, question.options.report_progress
        self._may_hide = question.may_hide
        self._cleared: set[int] = set()

    @property
    def is_clear(self) -> bool:
        return self._cleared.issuperset(self._bench.graph.varying)

    def __iter__(self) -> Iterator[Tried]:
        first = windows(self._bench.graph.varying, _WINDOW)
        for done, window in enumerate(first):
            self._progress("parts", done, len(first))
            yield from self._within(window)

    def wider(self, is_wanted: Callable[[], bool]) -> Iterator[Tried]:
        """For a fault that no window has shown. The last part is the whole graph."""
        nodes, size = self._bench.graph.varying, _WINDOW
        while size < len(nodes) and is_wanted():
            size *= _GROWTH
            yield from (x for x in map(self._bench, windows(nodes, size)) if x.found)

    def _within(self, window: Sequence[int]) -> Iterator[Tried]:
        """Where a part leaves a doubt, its halves are judged, under their smaller noise."""
        tried = self._bench(window)
        outcome = tried.outcome
        is_clear = isinstance(outcome, Agrees) and outcome.clears
        self._cleared.update(window if is_clear else ())
        if tried.found:
            yield tried
        elif isinstance(outcome, Agrees) and len(window) > 1:
            if is_clear and not outcome.standout and not self._hides(tried):
                return
            for half in windows(window, max(3 * len(window) // 5, 1)):
                yield from self._within(half)

    def _hides(self, tried: Tried) -> bool:
        return self._may_hide and self._bench.reference(tried.part)[0].has_hidden_arithmetic


def smallest(bench: Bench, tried: Tried, counts: Callable[[Tried], bool] = bool) -> Tried:
    """Drops nodes, many at a time and then single ones, for as long as the symptom stays."""
    graph = bench.graph

    def reduced(core: Sequence[int]) -> Tried | None:
        other = bench(core) if 0 < len(core) < len(best.part.core) else None
        return other if other and other.symptom == tried.symptom and counts(other) else None

    best, step = tried, len(tried.part.core)
    while step:
        core, found = best.part.core, best.found
        assert found is not None
        step = min(step, len(core) // 2)
        # What follows a fault goes first, so that of two faults the earlier one stays.
        rests = [[*core[:at], *core[at + step :]] for at in range(0, len(core), step or 1)][::-1]
        if best.symptom == "values":
            rests.insert(0, graph.upstream(best.part, best.part.outputs[found.output]))
        smaller = next(filter(None, map(reduced, rests)), None)
        best, step = (smaller, step) if smaller else (best, step // 2)
    # The fault may be in how a constant or a mask is made.
    helpers = [at for at in best.part.nodes if at not in best.part.core and graph.nodes[at].reads]
    if helpers and (alone := bench(helpers)).symptom == tried.symptom and counts(alone):
        return smallest(bench, alone, counts)
    return best


class Effect(NamedTuple):
    """What a part's error does to the outputs, beside the error that the runtime has there."""

    share: float
    """Its size, over that of the runtime's."""
    is_seen: bool
    """Whether the runtime's outputs have this very error. A cut can bring on its own fusion."""


def effect(graph: SourceGraph, tried: Tried, observed: Values) -> Effect:
    """The part's results go through the rest of the reference."""
    results = zip(tried.part.outputs, tried.results, strict=True)
    spliced = graph.run({key: x for key, x in results if not is_close(graph.values[key], x)})
    caused = graph.errors_in({key: spliced.get(key) for key in observed})
    seen = graph.errors_in(observed)
    share = np.linalg.norm(caused) / (np.linalg.norm(seen) or np.inf)
    # Both have the rounding of the reference in them, which alone gives half of `caused`.
    return Effect(float(share), bool(seen @ caused > _SEEN * (caused @ caused)))
