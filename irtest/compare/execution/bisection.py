"""Finds the smallest part of a graph on which a runtime disagrees with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from irtest.compare.execution.judging import all_errors
from irtest.compare.execution.parts import Bench, Tried
from irtest.compare.execution.source_graph import SourceGraph, Values
from irtest.compare.rounding.outcomes import Agrees

# In nodes. Most fusions fit in the overlap of two windows, and longer ones in a larger window.
_WINDOW, _GROWTH = 24, 4
_NEGLIGIBLE, _SHOWN = 0.01, 0.75


def windows(nodes: Sequence[int], size: int) -> list[Sequence[int]]:
    """Runs of nodes in their order, each of which shares a third with the one before it."""
    overlap = size // 3
    return [nodes[at : at + size] for at in range(0, max(len(nodes) - overlap, 1), size - overlap)]


class Sweep:
    """Yields the parts that differ, earlier and smaller ones first."""

    def __init__(self, bench: Bench, progress: Callable[[str, int, int], None]) -> None:
        self._bench, self._progress = bench, progress
        self._cleared: set[int] = set()

    @property
    def is_clear(self) -> bool:
        return self._cleared.issuperset(self._bench.graph.varying)

    def __iter__(self) -> Iterator[Tried]:
        first = windows(self._bench.graph.varying, _WINDOW)
        for done, window in enumerate(first):
            self._progress("parts", done, len(first))
            yield from self._within(window)

    def wider(self) -> Iterator[Tried]:
        """For a fault that no window has shown. The last part is the whole graph."""
        nodes, size = self._bench.graph.varying, _WINDOW
        while size < len(nodes):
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
        elif isinstance(outcome, Agrees) and (outcome.standout or not is_clear) and len(window) > 1:
            for half in windows(window, max(3 * len(window) // 5, 1)):
                yield from self._within(half)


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


def is_behind(graph: SourceGraph, tried: Tried, observed: Values, differs: bool) -> bool:
    """Whether a part's error is that of the whole. A cut can bring on a fusion of its own.

    The part's results go through the rest of the reference. If the whole is known to differ, they
    only have to matter. If not, the runtime's outputs have to show the very same error.
    """
    spliced = graph.run(dict(zip(tried.part.outputs, tried.results, strict=True)))
    outputs = [key for key in observed if key in graph.values]
    expected = [graph.values[key] for key in outputs]
    caused = all_errors(expected, map(spliced.get, outputs))
    seen = all_errors(expected, map(observed.get, outputs))
    if differs:
        return bool(np.linalg.norm(caused) >= _NEGLIGIBLE * np.linalg.norm(seen))
    # Both share the rounding of the reference, which alone brings this share to a half.
    return bool(seen @ caused > _SHOWN * (caused @ caused))
