"""Error and rounding noise along the graph, measured on one input. No verdict rests on them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from attrs import frozen

from irtest.compare.problem import Problem
from irtest.compare.proof.graph import Pair
from irtest.compare.proof.interface import InterfaceMismatch
from irtest.compare.proof.miter import Miter, build_miter
from irtest.compare.report import Report
from irtest.compare.rounding.distances import (
    distance,
    finite_share,
    flat,
    is_finite,
    is_numeric,
    largest,
)
from irtest.compare.rounding.measurement import Measurement, Noise
from irtest.compare.rounding.mismatches import Mismatch, Outputs
from irtest.compare.rounding.noise import VALUE_ULPS, AccuracyNoise, ValueNoise
from irtest.compare.rounding.oracle import Oracle, WeightCache
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.rounding.runtime_noise import RuntimeNoise
from irtest.compare.rounding.spread import Spread, widen_until
from irtest.compare.search.probes import Probe
from irtest.ir import Body, Error, RunError
from irtest.ir.dtypes import Array
from irtest.ir.op import Value
from irtest.passes.canonical import folding
from irtest.views.html.picture import pairs
from irtest.views.html.picture.drawn_graph import DrawnGraph, Vertex

_WATCHED = 256
_MAX_RUNS, _NOISE_WORK = 24, 1_200_000
# One element's noise is only a rough guess after a few runs. So it is not used before
# _RUNS_PER_ELEMENT runs, and the element must then exceed it by the share _DOUBT / runs.
_DOUBT, _RUNS_PER_ELEMENT = 8, 4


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
    of_all_ops: bool = False
    """Whether the ops that both sides compute alike were jittered too."""
    culprit: tuple[float, str] | None = None
    """Its place among the points, and its name."""


@np.errstate(all="ignore")
def profile(
    problem: Problem, trial: Trial, report: Report, a: DrawnGraph, b: DrawnGraph | None
) -> Profile:
    """Of a `b` that is run elsewhere, only the outputs have an error."""
    # The other canonical rules would merge and move the very ops that the page draws.
    miter = build_miter(
        problem.matching.a, problem.matching.b, problem.signature, {}, folding.RULES
    )
    if b is None or problem.black_box is not None:
        return _black_box_profile(problem, miter, trial, a)
    chosen = pairs.value_pairs(a, b, miter, trial, bool(report.lossy) or report.precision_only)
    probe = _probe(miter, trial, problem.options.nonfinite)
    found: dict[Vertex, PlotPoint] = {}
    if any(gap.problem == "fails" for gap in report.gaps):
        in_b = pairs.vertices_by_value(b, miter.b, miter)
        for vertex in [in_b[var] for var in in_b if var not in probe.values][:1]:
            found[vertex] = PlotPoint(vertex.name, "", 0, np.inf, None, problem="b fails")
    chosen = [x for x in chosen if _are_numbers(probe.value(x.in_a), probe.value(x.in_b))]
    graph, of_a, of_b = miter.graph, [x.in_a for x in chosen], [x.in_b for x in chosen]
    pair = graph.pair(of_a, of_b, graph.cut(of_a, of_b))
    # Where `b` is accused of being less accurate, its own noise is no excuse.
    inaccurate = any(gap.problem == "accuracy" for gap in report.gaps)
    noise = AccuracyNoise if inaccurate else ValueNoise
    values = list(map(probe.value, of_b))
    measured, runs = _measure(chosen, values, probe, pair, noise, problem.options.nonfinite)
    found.update(zip((x.vertex for x in chosen), measured, strict=True))
    order = sorted(found, key=lambda vertex: vertex.position)
    points = [found[vertex] for vertex in order]
    return Profile(points, runs, inaccurate, culprit=_culprit(b, order, points))


def _black_box_profile(problem: Problem, miter: Miter, trial: Trial, a: DrawnGraph) -> Profile:
    probe, outputs = _probe(miter, trial, problem.options.nonfinite), {}
    with suppress(RunError, InterfaceMismatch):
        outputs = dict(zip(a.outputs, problem.run_b(trial.arrays), strict=False))
    chosen = [x for x in pairs.pairs_with_itself(a, miter) if _are_numbers(probe.value(x.in_a))]
    of_a, values = [x.in_a for x in chosen], [outputs.get(x.vertex) for x in chosen]
    pair = miter.graph.pair(of_a, of_a)
    points, runs = _measure(chosen, values, probe, pair, RuntimeNoise, problem.options.nonfinite)
    return Profile(points, runs, of_a_alone=True, of_all_ops=True)


def _probe(miter: Miter, trial: Trial, nonfinite: bool) -> Probe:
    probe = Probe(miter.graph, trial, Meter())
    for binding in miter.graph.bindings.values():
        probe.compute(binding)
    outputs = list(map(probe.value, miter.a.outputs))
    if any(value is None for value in outputs):
        raise Error("a does not run on the input")
    if not any(finite_share(value, nonfinite) for value in outputs):
        raise Error("a gives nothing but NaN and infinities")
    return probe


def _are_numbers(*values: Value) -> bool:
    return all(is_numeric(value) and value.size and value.dtype.kind != "c" for value in values)


def _measure(
    chosen: Sequence[pairs.ValuePair],
    in_b: Sequence[Value],
    probe: Probe,
    pair: Pair,
    noise: Noise,
    nonfinite: bool,
) -> tuple[list[PlotPoint], int]:
    """A point for each of `chosen`, which are the results of `pair`; and how many runs it took.

    `ValueNoise` jitters both sides. The other kinds span the sound ways to compute `a` alone.
    """
    in_a = [probe.value(x.in_a) for x in chosen]
    items = [
        _watched(at, p, q, nonfinite) for at, (p, q) in enumerate(zip(in_a, in_b, strict=True))
    ]
    inputs, meter = [probe.values[var] for var in pair.a.params], Meter()
    judged = Measurement(pair, meter, WeightCache(), probe.trial, inputs, in_a)
    sides: list[tuple[Outputs | None, Oracle, Body]] = [(judged.exact_a, judged.oracle_a, pair.a)]
    if noise is ValueNoise:
        sides.append((judged.exact_b, judged.oracle_b, pair.b))
    spreads = [
        Spread(item.a if (centre := item.pick(exact)) is None else centre)
        for exact, _, _ in sides
        for item in items
    ]

    def run(number: int) -> list[Array | None]:
        moved = (
            judged.run(noise(meter, oracle, pair, seed), body)
            for (_, oracle, body), seed in zip(sides, (number, ~number), strict=False)
        )
        return [item.pick(outputs) for outputs in moved for item in items]

    runs = widen_until(spreads, run, lambda made: made > 0 and meter.spent > _NOISE_WORK, _MAX_RUNS)
    points = [
        _point(x, in_a[at], in_b[at], items[at], spreads[at :: len(items)])
        for at, x in enumerate(chosen)
    ]
    return points, runs


def _watched(number: int, p: Array, q: Value, nonfinite: bool) -> Mismatch:
    """The elements of a pair of values that err most, and some from all over."""
    if not _are_numbers(q) or q.shape != p.shape:
        q = p
    elif not nonfinite:
        # Where `a` is not finite, `b` may be anything.
        q = np.where(is_finite(flat(p)), flat(q), flat(p))
    where = np.unique(np.linspace(0, p.size - 1, _WATCHED).astype(np.int64))
    if p.size > _WATCHED:
        errors = distance(flat(p), flat(q))
        where = np.union1d(where, np.argpartition(errors, -_WATCHED)[-_WATCHED:])
    return Mismatch(number, p, q, where)


def _point(
    values: pairs.ValuePair, p: Array, q: Value, item: Mismatch, spreads: Sequence[Spread]
) -> PlotPoint:
    sizes = np.abs(flat(p).astype(np.float64))
    size = largest(sizes) or float(sizes.max(where=np.isfinite(sizes), initial=0))
    noise = VALUE_ULPS * item.ulp + sum(spread.largest for spread in spreads)
    # The noise of a mask's huge numbers says nothing of the other elements.
    level = float(noise.max(where=(sizes[item.where] <= size) & np.isfinite(noise), initial=0))
    runs, problem = max(spread.runs for spread in spreads), ""
    if not _are_numbers(q):
        error = None
    elif q.shape != p.shape:
        error, problem = np.inf, f"shape {list(q.shape)} in b"
    else:
        error, level = _worst(item.gap, noise, level, runs)
        problem = "not finite on one side" if error == np.inf else ""
    vertex, known = values.vertex, runs > 0 and np.isfinite(level)
    return PlotPoint(
        vertex.name,
        values.counterpart.name,
        size,
        error,
        level if known else None,
        vertex.is_output,
        problem,
    )


def _worst(errors: Array, noise: Array, level: float, runs: int) -> tuple[float, float]:
    """The error to show, and the noise to show beside it. `level` is the largest noise."""
    error = float(errors.max())
    if error > level:
        return error, max(level, float(noise[np.argmax(errors)])) if error < np.inf else level
    # Small elements can be wrong by less than the noise of the large ones.
    if runs >= _RUNS_PER_ELEMENT and (beyond := errors > noise * (1 + _DOUBT / runs)).any():
        worst = int(np.argmax(np.where(beyond, errors, -1)))
        return float(errors[worst]), float(noise[worst])
    return error, level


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
