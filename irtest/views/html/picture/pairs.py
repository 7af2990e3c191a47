"""Which value of `a` each plotted value of `b` is to be measured against."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from irtest.compare.rounding.distances import gross_gap
from irtest.compare.search.pairing import sketch
from irtest.ir.dtypes import Array, holds_floats
from irtest.views.html.picture.drawn_graph import DrawnGraph, Vertex
from irtest.views.html.picture.runs import Subset

_MAX_POINTS = 160
_AROUND_CULPRIT = 12
_SKETCH = 96
# Past a fault or a lossy change, values this far apart may still be versions of each other.
_RELATED = 0.3


def worth_plotting(values: Mapping[Vertex, Subset]) -> list[Vertex]:
    """An even spread of the float values, with the outputs and all that is near the culprit."""
    vertices = [
        vertex
        for vertex, value in values.items()
        if holds_floats(value.elements.dtype) or vertex.culprit or vertex.is_output
        if vertex.expr is None or not all(user.is_output for user in vertex.users)
    ]
    if len(vertices) <= _MAX_POINTS:
        return vertices
    culprits = [at for at, vertex in enumerate(vertices) if vertex.culprit]
    ends = [*culprits[:1], *culprits[-1:]]
    kept = {at + step for at in ends for step in range(-_AROUND_CULPRIT, _AROUND_CULPRIT)}
    outputs = [at for at, vertex in enumerate(vertices) if vertex.is_output]
    kept.update(outputs[: _MAX_POINTS // 4])
    kept.update(np.linspace(0, len(vertices) - 1, _MAX_POINTS - len(kept)).astype(int).tolist())
    return [vertex for at, vertex in enumerate(vertices) if at in kept]


class _Lookalikes:
    """The float values of one side, to be searched by what they hold."""

    def __init__(self, values: Mapping[Vertex, Subset]) -> None:
        self.values = values
        self._groups: dict[tuple[int, ...], list[Vertex]] = defaultdict(list)
        for vertex, value in values.items():
            if not vertex.is_output and holds_floats(value.elements.dtype):
                self._groups[value.shape].append(vertex)
        self._sketches: dict[tuple[int, ...], Array] = {}

    def gaps(self, value: Subset) -> tuple[list[Vertex], Array]:
        """Those of the shape of `value`, and how far each is from it, relative to its size."""
        group = self._groups.get(value.shape)
        if not group:
            return [], np.zeros(0)
        if value.shape not in self._sketches:
            rows = [sketch(self.values[vertex].elements, _SKETCH) for vertex in group]
            self._sketches[value.shape] = np.stack(rows)
        wanted = sketch(value.elements, _SKETCH)
        gaps = np.abs(self._sketches[value.shape] - wanted).max(axis=1)
        return group, gaps / max(np.abs(wanted).max(), np.finfo(np.float64).tiny)


def _after_culprit(vertices: Iterable[Vertex]) -> set[Vertex]:
    """The ops that the fault can reach: the culprit's own, or their partners, and all below."""
    found: set[Vertex] = set()
    for vertex in vertices:
        blamed = vertex.culprit or (vertex.partner is not None and vertex.partner.culprit)
        if blamed or not found.isdisjoint(vertex.operands):
            found.add(vertex)
    return found


def counterparts(
    a: Mapping[Vertex, Subset], b: Mapping[Vertex, Subset], outline: DrawnGraph, lossy: bool
) -> list[tuple[Vertex, Vertex]]:
    """Pairs by contents, never by name. Only past the culprit does the place in the graph do."""
    in_a, in_b = _Lookalikes(a), _Lookalikes(b)
    spoiled = _after_culprit(outline.vertices)
    ends = [next((v for v in reversed(list(side)) if v.culprit), None) for side in (a, b)]

    def counterpart(q: Vertex) -> Vertex | None:
        partner = q.partner if q.partner in a else None
        if q.expr is None:
            return partner
        if not holds_floats(b[q].elements.dtype):
            return partner if q.culprit else None
        # The culprit may well hold what some other value of `a` does: that is its fault.
        if q is ends[1] and ends[0] is not None and a[ends[0]].shape == b[q].shape:
            return partner if partner is not None and partner.culprit else ends[0]
        group, gaps = in_a.gaps(b[q])
        near = _RELATED if lossy or q in spoiled else gross_gap(b[q].elements.dtype)
        best = float(gaps.min(initial=np.inf))
        if partner in group:
            gap = gaps[group.index(partner)]
            in_place = q in spoiled and (q.state == "same" or q.culprit)
            outdone = gap > _RELATED and best <= gross_gap(b[q].elements.dtype)
            if gap <= min(near, 4 * best) or (in_place and not outdone):
                return partner
        if best > near:
            return None
        p = group[int(gaps.argmin())]
        others, back = in_b.gaps(a[p])
        return p if back[others.index(q)] <= 2 * back.min() else None

    return [(p, q) for q in worth_plotting(b) if (p := counterpart(q)) is not None]
