"""Which value of `a` each plotted value of `b` is to be measured against."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from attrs import frozen

from irtest.compare.picture_outline import Outline, Vertex
from irtest.compare.sweep import sketch, tolerance
from irtest.ir.dtypes import Array, holds_floats

MAX_POINTS = 160

_AROUND_CULPRIT = 12
_SKETCH = 96
# Past a fault or a lossy change, values this far apart may still be versions of each other.
_RELATED = 0.3
_STRIDE = 2654435761


@frozen(eq=False)
class Sample:
    """All elements of a value, or of a large one the same few for every value of its size."""

    shape: tuple[int, ...]
    elements: Array

    @classmethod
    def of(cls, value: Array, most: int) -> Sample:
        whole = value.reshape(-1)
        if value.size <= most:
            return cls(value.shape, whole)
        return cls(value.shape, whole[np.arange(most) * _STRIDE % value.size])

    def positions(self, picked: Array) -> Array:
        """Where some of the elements are in the flattened value."""
        size = math.prod(self.shape)
        return picked if size == len(self.elements) else picked * _STRIDE % size


def thinned(vertices: Sequence[Vertex]) -> list[Vertex]:
    """An even spread, with the outputs and all that is near the culprit."""
    if len(vertices) <= MAX_POINTS:
        return list(vertices)
    culprits = [at for at, vertex in enumerate(vertices) if vertex.culprit]
    ends = [*culprits[:1], *culprits[-1:]]
    kept = {at + step for at in ends for step in range(-_AROUND_CULPRIT, _AROUND_CULPRIT)}
    outputs = [at for at, vertex in enumerate(vertices) if vertex.op == "output"]
    kept.update(outputs[: MAX_POINTS // 4])
    kept.update(np.linspace(0, len(vertices) - 1, MAX_POINTS - len(kept)).astype(int).tolist())
    return [vertex for at, vertex in enumerate(vertices) if at in kept]


class _Lookalikes:
    """The float values of one side, to be searched by what they hold."""

    def __init__(self, values: Mapping[Vertex, Sample]) -> None:
        self.values = values
        self._groups: dict[tuple[int, ...], list[Vertex]] = defaultdict(list)
        for vertex, value in values.items():
            if vertex.op != "output" and holds_floats(value.elements.dtype):
                self._groups[value.shape].append(vertex)
        self._sketches: dict[tuple[int, ...], Array] = {}

    def gaps(self, value: Sample) -> tuple[list[Vertex], Array]:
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
    a: Mapping[Vertex, Sample], b: Mapping[Vertex, Sample], outline: Outline, lossy: bool
) -> list[tuple[Vertex, Vertex]]:
    """Pairs by contents, never by name. Only past the culprit does the place in the graph do."""
    mine, theirs = _Lookalikes(a), _Lookalikes(b)
    spoiled = _after_culprit(outline.vertices)

    def counterpart(q: Vertex) -> Vertex | None:
        partner = q.partner if q.partner in a else None
        if q.op in ("input", "output"):
            return partner
        if not holds_floats(b[q].elements.dtype):
            return partner if q.culprit else None
        group, gaps = mine.gaps(b[q])
        near = _RELATED if lossy or q in spoiled else tolerance(b[q].elements.dtype)
        best = float(gaps.min(initial=np.inf))
        if partner in group:
            gap = gaps[group.index(partner)]
            in_place = q in spoiled and (q.state == "same" or q.culprit)
            if gap <= min(near, 4 * best) or (in_place and best > tolerance(b[q].elements.dtype)):
                return partner
        if best > near:
            return None
        p = group[int(gaps.argmin())]
        others, back = theirs.gaps(a[p])
        return p if back[others.index(q)] <= 2 * back.min() else None

    wanted = [
        q
        for q, value in b.items()
        if holds_floats(value.elements.dtype) or q.culprit or q.op == "output"
    ]
    return [(p, q) for q in thinned(wanted) if (p := counterpart(q)) is not None]
