"""Error and rounding noise along the graph, measured on one input. No verdict rests on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from attrs import define, field, frozen

from irtest.compare.findings import distance, flat, is_numeric, spacing
from irtest.compare.graph import Pair, body_of
from irtest.compare.noise import VALUE_ULPS, RuntimeNoise, ValueNoise
from irtest.compare.oracle import Oracle, WeightCache
from irtest.compare.picture_outline import Outline, Vertex
from irtest.compare.picture_pairs import Sample, counterparts, thinned
from irtest.compare.runs import Declared, Meter
from irtest.compare.search import cast_floats
from irtest.compare.signature import tensor_type
from irtest.ir import walk
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.errors import CannotRun, Error, RunError
from irtest.ir.expr import Var
from irtest.ir.op import Value
from irtest.ops.evaluator import Env, Evaluator, symbol_sizes

_KEPT_ELEMENTS = 1 << 24
_LEAST_KEPT = 1 << 12
_WATCHED = 256
_MAX_RUNS, _NOISE_WORK = 24, 600_000
# With fewer jittered runs, the noise of a single element is too rough a guess to go by.
_RUNS_PER_ELEMENT = 8
_MASK_SIZE = 1e30


@frozen
class Point:
    """One value of `b` against its counterpart in `a`."""

    name: str
    counterpart: str
    size: float
    """The largest magnitude in the value."""
    error: float | None
    """Infinite where one side is not finite, has another shape or fails; `None` if unseen."""
    noise: float | None
    culprit: bool = False
    output: bool = False
    problem: str = ""
    """Why the error is infinite."""


@frozen
class Profile:
    points: list[Point]
    """In the order in which they are computed."""
    runs: int
    """How many jittered runs of each side the noise is the largest of."""


class _Side:
    """Runs one function as written, past any op that fails."""

    def __init__(self, outline: Outline, arrays: Sequence[Array]) -> None:
        self.outline, function = outline, outline.function
        self.bindings = walk.live_bindings(function)
        self.arrays = [
            cast_floats(array, tensor_type(param).dtype)
            for array, param in zip(arrays, function.params, strict=True)
        ]
        self.reads = [walk.free_vars(binding.value) for binding in self.bindings]
        self.last_use = {var: at for at, reads in enumerate(self.reads) for var in reads}
        self.last_use.update(dict.fromkeys(walk.free_vars(function.result), -1))
        self.varying = set(function.params)
        for binding, reads in zip(self.bindings, self.reads, strict=True):
            if not self.varying.isdisjoint(reads):
                self.varying.add(binding.var)
        self.failure: tuple[Vertex, Error] | None = None

    def run(self, evaluator: Evaluator, see: Callable[[Vertex, Value], None]) -> None:
        params = self.outline.function.params
        env: Env = dict(zip(params, self.arrays, strict=True))
        sizes = symbol_sizes(params, self.arrays)
        for vertex, array in zip(self.outline.inputs, self.arrays, strict=True):
            see(vertex, array)
        for at, (binding, reads) in enumerate(zip(self.bindings, self.reads, strict=True)):
            var = binding.var
            try:
                if all(read in env for read in reads):
                    env[var] = evaluator.evaluate(var, binding.value, env, sizes)
                    if var in self.varying and not isinstance(binding.value, Var):
                        see(self.outline.by_var[var], env[var])
            except (RunError, CannotRun) as error:
                self.failure = self.failure or (self.outline.by_var[var], error)
            for read in reads:
                if self.last_use[read] == at:
                    env.pop(read, None)
        for vertex in self.outline.outputs:
            with suppress(KeyError):
                see(vertex, evaluator.atom(vertex.atom, env, sizes))

    def sampled(self, meter: Meter, most: int) -> dict[Vertex, Sample]:
        found = {}

        def keep(vertex: Vertex, value: Value) -> None:
            if is_numeric(value) and value.size and value.dtype.kind != "c":
                found[vertex] = Sample.of(value, value.size if vertex.op == "output" else most)

        self.run(Declared(meter), keep)
        return found

    def watch(self, evaluator: Evaluator, watches: Sequence[_Watch]) -> list[Array | None]:
        """What a run gives at the watched elements, or `None` where it gives no such value."""
        wanted: dict[Vertex, list[int]] = {}
        for at, watch in enumerate(watches):
            for vertex in {watch.mine, watch.theirs}:
                wanted.setdefault(vertex, []).append(at)
        found: list[Array | None] = [None] * len(watches)

        def keep(vertex: Vertex, value: Value) -> None:
            for at in wanted.get(vertex, ()):
                if np.shape(value) == watches[at].shape:
                    found[at] = flat(np.asarray(value), watches[at].where)

        self.run(evaluator, keep)
        return found


@define(eq=False)
class _Watch:
    """The elements of one pair of values that err most, and some from all over."""

    mine: Vertex
    theirs: Vertex
    shape: tuple[int, ...]
    where: Array
    size: float
    errors: Array | None
    noise: Array
    problem: str = ""
    spreads: list[Array] = field(factory=list)

    @classmethod
    def of(cls, mine: Vertex, theirs: Vertex, p: Sample, q: Sample | None) -> _Watch:
        x = flat(p.elements)
        sizes = np.abs(x.astype(np.float64))
        size = float(sizes.max(where=sizes < _MASK_SIZE, initial=0))
        picked = np.unique(np.linspace(0, len(x) - 1, _WATCHED).astype(np.int64))
        errors, problem = None, ""
        if q is not None and q.shape != p.shape:
            errors, problem = np.full(len(picked), np.inf), f"shape {list(q.shape)} in b"
        elif q is not None:
            # Where `a` is not finite, `b` may be anything.
            errors = np.where(np.isfinite(sizes), distance(x, flat(q.elements)), 0)
            if len(x) > _WATCHED:
                picked = np.union1d(picked, np.argpartition(errors, -_WATCHED)[-_WATCHED:])
            errors = errors[picked]
            problem = "not finite in b" if np.isinf(errors).any() else ""
        usual = np.where(sizes[picked] < _MASK_SIZE, x[picked], 0)
        noise = VALUE_ULPS * spacing(usual, p.elements.dtype)
        return cls(mine, theirs, p.shape, p.positions(picked), size, errors, noise, problem)

    def point(self, runs: int) -> Point:
        noise = self.noise + sum(self.spreads)
        error, level = None, float(noise.max(where=noise < _MASK_SIZE * 1e-12, initial=0))
        if self.errors is not None:
            error = float(self.errors.max())
            beyond = self.errors > noise
            # The largest noise may be that of other elements than those which are wrong.
            if runs >= _RUNS_PER_ELEMENT and error <= level and beyond.any():
                worst = int(np.argmax(np.where(beyond, self.errors, -1)))
                error, level = float(self.errors[worst]), float(noise[worst])
            elif error > level:
                level = max(level, float(noise[np.argmax(self.errors)]))
        return Point(
            self.theirs.name,
            self.mine.name,
            self.size,
            error,
            level if self.spreads and np.isfinite(level) else None,
            self.theirs.culprit,
            self.theirs.op == "output",
            self.problem,
        )


def _add_noise(
    sides: Sequence[_Side], watches: Sequence[_Watch], kind: type[ValueNoise | RuntimeNoise]
) -> int:
    """Jitter each side as the judge does, as often as a fixed amount of work allows."""
    bodies = [body_of(s.outline.function.params, s.bindings, ()) for s in (sides[0], sides[-1])]
    pair = Pair(body_of((), (), ()), *bodies)
    runs = _MAX_RUNS
    for number, side in enumerate(sides):
        meter = Meter()
        oracle = Oracle(meter, WeightCache())
        exact = side.watch(oracle, watches)
        spreads = [np.zeros(len(watch.where)) for watch in watches]
        for run in range(runs):
            moved = side.watch(kind(meter, oracle, pair, ~run if number else run), watches)
            for spread, p, q in zip(spreads, exact, moved, strict=True):
                if p is not None and q is not None:
                    np.maximum(spread, np.nan_to_num(distance(p, q), posinf=0), out=spread)
            if meter.spent > _NOISE_WORK:
                runs = run + 1
                break
        for watch, spread, p in zip(watches, spreads, exact, strict=True):
            watch.spreads += [] if p is None else [spread]
    return runs


def _sampled_reference(a: _Side, most: int) -> dict[Vertex, Sample]:
    found = a.sampled(Meter(), most)
    if a.failure is not None:
        raise Error(f"a does not run on it: {a.failure[1]}")
    return found


def _most_kept(*sides: _Side) -> int:
    return max(_KEPT_ELEMENTS // max(1, *(len(side.bindings) for side in sides)), _LEAST_KEPT)


@np.errstate(all="ignore")
def profile(a: Outline, b: Outline, arrays: Sequence[Array], lossy: bool) -> Profile:
    mine, theirs = _Side(a, arrays), _Side(b, arrays)
    most = _most_kept(mine, theirs)
    p, q = _sampled_reference(mine, most), theirs.sampled(Meter(), most)
    failure = theirs.failure
    watches = [_Watch.of(x, y, p[x], q[y]) for x, y in counterparts(p, q, b, lossy)]
    del p, q
    runs = _add_noise([mine, theirs], watches, ValueNoise)
    found = [(watch.theirs.position, watch.point(runs)) for watch in watches]
    if failure is not None and isinstance(failure[1], RunError):
        vertex = failure[0]
        point = Point(vertex.name, "", 0, np.inf, None, vertex.culprit, problem="b fails")
        found.append((vertex.position, point))
    return Profile([point for _, point in sorted(found, key=lambda item: item[0])], runs)


@np.errstate(all="ignore")
def black_box_profile(
    a: Outline, arrays: Sequence[Array], outputs: Mapping[Vertex, Value]
) -> Profile:
    """Of a `b` that we cannot see into, only the outputs have an error."""
    side = _Side(a, arrays)
    values = _sampled_reference(side, _LEAST_KEPT)
    floats = [v for v, p in values.items() if holds_floats(p.elements.dtype) or v in outputs]
    watches = []
    for vertex in thinned(floats):
        seen = outputs.get(vertex)
        q = Sample.of(seen, seen.size) if seen is not None and is_numeric(seen) else None
        watches.append(_Watch.of(vertex, vertex, values[vertex], q))
    runs = _add_noise([side], watches, RuntimeNoise)
    return Profile([watch.point(runs) for watch in watches], runs)
