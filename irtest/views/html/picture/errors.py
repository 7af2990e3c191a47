"""Error and rounding noise along the graph, measured on one input. No verdict rests on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import define, field, frozen

from irtest.base.errors import Error, RunError
from irtest.compare.proof.graph import Pair, body_of
from irtest.compare.report import Report
from irtest.compare.rounding.distances import distance, flat, is_numeric, spacing
from irtest.compare.rounding.noise import VALUE_ULPS, AccuracyNoise, RuntimeNoise, ValueNoise
from irtest.compare.rounding.oracle import Oracle, WeightCache
from irtest.compare.rounding.runs import Meter
from irtest.ir.dtypes import Array
from irtest.ir.expr import Var
from irtest.ir.op import Value
from irtest.ops.evaluator import Evaluator
from irtest.views.html.picture.drawn_graph import DrawnGraph, Vertex
from irtest.views.html.picture.pairs import counterparts, worth_plotting
from irtest.views.html.picture.runs import PlottedRun, Subset

_WHOLE_OPS = 128
_KEPT_ELEMENTS = 1 << 24
_LEAST_KEPT = 1 << 12
_WATCHED = 256
_MAX_RUNS, _NOISE_WORK = 24, 600_000
# The fewer the jittered runs, the rougher a guess is the noise of a single element.
_DOUBT, _RUNS_PER_ELEMENT = 8, 4
_MASK_SIZE = 1e30


@frozen
class PlotPoint:
    """One value of `b` against its counterpart in `a`."""

    name: str
    counterpart: str
    size: float
    """The largest magnitude in the value."""
    error: float | None
    """Infinite where one side is not finite, has another shape or fails; `None` if unseen."""
    noise: float | None
    output: bool = False
    problem: str = ""
    """Why the error is infinite."""

    @property
    def beyond(self) -> bool:
        """Whether the error is larger than the noise."""
        return (self.error or 0) > self.noise if self.noise is not None else self.error == np.inf


@frozen
class Profile:
    points: list[PlotPoint]
    """In the order in which they are computed."""
    runs: int
    """How many jittered runs of each side the noise is the largest of."""
    of_a_alone: bool = False
    """Whether the noise is the spread of any sound way to compute `a`, not that of both sides."""
    of_all_ops: bool = True
    culprit: tuple[float, str] | None = None
    """Its place among the points, and its name."""


@define(eq=False)
class _WatchedPair:
    """The elements of one pair of values that err most, and some from all over."""

    in_a: Vertex
    in_b: Vertex
    shape: tuple[int, ...]
    where: Array
    size: float
    errors: Array | None
    noise: Array
    usual: Array
    """Which elements are not those of a mask, whose noise says nothing of the others."""
    problem: str = ""
    spreads: list[Array] = field(factory=list)

    @classmethod
    def of(
        cls, in_a: Vertex, in_b: Vertex, p: Subset, q: Subset | None, nonfinite: bool
    ) -> _WatchedPair:
        x = flat(p.elements)
        sizes = np.abs(x.astype(np.float64))
        size = float(sizes.max(where=sizes < _MASK_SIZE, initial=0))
        size = size or float(sizes.max(where=np.isfinite(sizes), initial=0))
        picked = np.unique(np.linspace(0, len(x) - 1, _WATCHED).astype(np.int64))
        errors, problem = None, ""
        if q is not None and q.shape != p.shape:
            errors, problem = np.full(len(picked), np.inf), f"shape {list(q.shape)} in b"
        elif q is not None:
            # Where `a` is not finite, `b` may be anything.
            errors = np.where(np.isfinite(sizes) | nonfinite, distance(x, flat(q.elements)), 0)
            if len(x) > _WATCHED:
                picked = np.union1d(picked, np.argpartition(errors, -_WATCHED)[-_WATCHED:])
            errors = errors[picked]
            problem = "not finite on one side" if np.isinf(errors).any() else ""
        noise, usual = VALUE_ULPS * spacing(x[picked], p.elements.dtype), sizes[picked] <= size
        return cls(in_a, in_b, p.shape, p.positions(picked), size, errors, noise, usual, problem)

    def point(self, runs: int) -> PlotPoint:
        noise = self.noise + sum(self.spreads)
        error, level = None, float(noise.max(where=self.usual, initial=0))
        if self.errors is not None:
            error = float(self.errors.max())
            beyond = self.errors > noise * (1 + _DOUBT / runs)
            # The largest noise may be that of other elements than those which are wrong.
            if runs >= _RUNS_PER_ELEMENT and error <= level and beyond.any():
                worst = int(np.argmax(np.where(beyond, self.errors, -1)))
                error, level = float(self.errors[worst]), float(noise[worst])
            elif np.inf > error > level:
                level = max(level, float(noise[np.argmax(self.errors)]))
        return PlotPoint(
            self.in_b.name,
            self.in_a.name,
            self.size,
            error,
            level if self.spreads and np.isfinite(level) else None,
            self.in_b.is_output,
            self.problem,
        )


def _watched(
    side: PlottedRun, evaluator: Evaluator, watches: Sequence[_WatchedPair]
) -> list[Array | None]:
    """What a run gives at the watched elements, or `None` where it gives no such value."""
    wanted: dict[Vertex, list[int]] = {}
    for at, watch in enumerate(watches):
        for vertex in {watch.in_a, watch.in_b}:
            wanted.setdefault(vertex, []).append(at)
    found: list[Array | None] = [None] * len(watches)

    def keep(vertex: Vertex, value: Value) -> None:
        for at in wanted.get(vertex, ()):
            if np.shape(value) == watches[at].shape:
                found[at] = flat(np.asarray(value), watches[at].where)

    side.run(evaluator, keep)
    return found


def _add_noise(
    sides: Sequence[PlottedRun],
    watches: Sequence[_WatchedPair],
    kind: type[ValueNoise | AccuracyNoise],
    noisy: frozenset[Var] | None = None,
) -> int:
    """Jitter each side as the judge does, as often as a fixed amount of work allows."""
    in_a, in_b = (body_of((), side.bindings, ()) for side in (sides[0], sides[-1]))
    pair = Pair(body_of((), (), ()), in_a, in_b, noisy)
    runs = _MAX_RUNS
    for number, side in enumerate(sides):
        meter = Meter()
        oracle = Oracle(meter, WeightCache())
        exact = _watched(side, oracle, watches)
        spreads = [np.zeros(len(watch.where)) for watch in watches]
        for run in range(runs):
            moved = _watched(side, kind(meter, oracle, pair, ~run if number else run), watches)
            for spread, p, q in zip(spreads, exact, moved, strict=True):
                if p is not None and q is not None:
                    np.maximum(spread, np.nan_to_num(distance(p, q), posinf=0), out=spread)
            if meter.spent > _NOISE_WORK:
                runs = run + 1
                break
        for watch, spread, p in zip(watches, spreads, exact, strict=True):
            watch.spreads += [] if p is None else [spread]
    return runs


def _differing(
    sides: Sequence[PlottedRun], p: Mapping[Vertex, Subset], q: Mapping[Vertex, Subset]
) -> frozenset[Var] | None:
    """In a large graph, the values that are not the very same on both sides.

    The others add no error, and their noise would drown a small fault.
    """
    alike: set[Vertex | None] = set()
    for vertex in sides[0].outline.vertices:
        other = q.get(vertex.partner) if vertex.partner else None
        if vertex in p and other is not None and p[vertex].equals(other):
            alike |= {vertex, vertex.partner}
    large = max(len(side.bindings) for side in sides) > _WHOLE_OPS
    if not large or alike.issuperset(sides[0].outline.outputs):
        return None
    return frozenset(
        var
        for side in sides
        for var, vertex in side.outline.by_var.items()
        if vertex not in alike and (var in side.varying or vertex.state != "same")
    )


def _reference(a: PlottedRun, most: int) -> dict[Vertex, Subset]:
    found = a.sampled(most)
    if a.failure is not None:
        raise Error(f"a does not run on it: {a.failure[1]}")
    return found


@np.errstate(all="ignore")
def profile(
    a: DrawnGraph, b: DrawnGraph, arrays: Sequence[Array], report: Report, nonfinite: bool
) -> Profile:
    sides = in_a, in_b = PlottedRun(a, arrays), PlottedRun(b, arrays)
    most = max(_KEPT_ELEMENTS // max(1, len(in_a.bindings), len(in_b.bindings)), _LEAST_KEPT)
    p, q = _reference(in_a, most), in_b.sampled(most)
    failure, noisy = in_b.failure, _differing(sides, p, q)
    pairs = counterparts(p, q, b, report.lossy is not None or report.precision_only)
    watches = [_WatchedPair.of(x, y, p[x], q[y], nonfinite) for x, y in pairs]
    del p, q
    # Where `b` is accused of being less accurate, its own noise is no excuse.
    of_a = any(gap.problem == "accuracy" for gap in report.gaps)
    twins = all(v.state == "same" for side in (a, b) for v in side.vertices) and not of_a
    jittered = [in_a] if of_a or twins else sides
    runs = _add_noise(jittered, watches, AccuracyNoise if of_a else ValueNoise, noisy)
    for watch in watches if twins else ():
        watch.spreads *= 2
    found = {watch.in_b: watch.point(runs) for watch in watches}
    if failure is not None and isinstance(failure[1], RunError):
        found[failure[0]] = PlotPoint(failure[0].name, "", 0, np.inf, None, problem="b fails")
    order = sorted(found, key=lambda vertex: vertex.position)
    points = [found[vertex] for vertex in order]
    return Profile(points, runs, of_a, noisy is None, _culprit(b, order, points))


def _culprit(
    b: DrawnGraph, order: Sequence[Vertex], points: Sequence[PlotPoint]
) -> tuple[float, str] | None:
    blamed = [vertex for vertex in b.vertices if vertex.culprit]
    if not blamed:
        return None
    # An output stands for the op that computes it.
    plotted = [
        at
        for at, vertex in enumerate(order)
        if vertex.culprit or (vertex.is_output and any(x.culprit for x in vertex.operands))
    ]
    if plotted:
        at = next((at for at in plotted if points[at].beyond), plotted[-1])
        return at, (order[at] if order[at].culprit else blamed[-1]).name
    before = sum(vertex.position < blamed[-1].position for vertex in order)
    return min(max(before - 0.5, 0), len(order) - 1), blamed[-1].name


@np.errstate(all="ignore")
def black_box_profile(
    a: DrawnGraph, arrays: Sequence[Array], outputs: Mapping[Vertex, Value], nonfinite: bool
) -> Profile:
    """Of a `b` that we cannot see into, only the outputs have an error."""
    side = PlottedRun(a, arrays)
    values = _reference(side, _LEAST_KEPT)
    watches = []
    for vertex in worth_plotting(values):
        seen = outputs.get(vertex)
        q = Subset.of(seen, seen.size) if seen is not None and is_numeric(seen) else None
        watches.append(_WatchedPair.of(vertex, vertex, values[vertex], q, nonfinite))
    runs = _add_noise([side], watches, RuntimeNoise)
    return Profile([watch.point(runs) for watch in watches], runs, of_a_alone=True)
