"""The part between cut points in which the two sides differ, as a small pair of its own."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Iterable
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from irtest import ops
from irtest.analysis.extents import reach_of
from irtest.analysis.free_axes import Axis, free_axes
from irtest.compare.proof.graph import Graph, Pair, results_of
from irtest.compare.rounding.distances import form_mismatch
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.runs import Meter, Trial, results_of_sides
from irtest.compare.search.probes import Probe
from irtest.ir import Atom, Binding, Call, Constant, Dim, Expr, Var, dims, keys, walk
from irtest.ir.dtypes import Array
from irtest.ir.signatures import tensor_type
from irtest.ir.walk import constants_in

POINTS = 1 << 14
"""How many numbers of an activation are judged in one trial."""

_SHORT, _ROWS = 1 << 16, 24
_CHUNK = 1 << 16
_WEIGHT_SIZE = 1024
_INTEGER_OPS = 128


@frozen(eq=False)
class Region:
    in_a: Atom
    in_b: Atom
    pair: Pair
    """Its parameters are the cut points before it."""

    @classmethod
    def between(cls, graph: Graph, in_a: Atom, in_b: Atom, shared: Container[Var] = ()) -> Region:
        """`shared` are the values that both graphs are known to have."""
        frontier = graph.moved_on(graph.clean_cut(in_a, in_b), in_a, in_b, shared)
        return cls(in_a, in_b, graph.pair([in_a], [in_b], frontier, frontier))

    def narrowed(self, graph: Graph) -> Region:
        """The same region from its latest cut points, however closely those are related."""
        frontier = graph.cut([self.in_a], [self.in_b])
        return evolve(self, pair=graph.pair([self.in_a], [self.in_b], frontier, frontier))

    def widened(self, graph: Graph, steps: int) -> Region:
        """The same region, fed by the ops that come up to `steps` before it.

        Few indices are valid, and sizes decide what a causal mask holds, so such ops come along.
        """
        frontier = self.pair.a.params
        earlier = graph.widen(frontier, steps)
        before_integers = graph.moved_back(
            earlier, lambda x: x in graph.sized or _is_wide_integer(x)
        )
        if len(graph.cone(earlier, before_integers)) <= _INTEGER_OPS:
            earlier = before_integers
        # A value that a side computes cannot be an input too.
        earlier = graph.moved_back(earlier, self.pair.graph.bindings.__contains__)
        return evolve(self, pair=graph.pair([self.in_a], [self.in_b], frontier, earlier))

    @property
    def has_weights(self) -> bool:
        """Whether it computes with large constants, and does not just pick rows from them."""
        computing = (x for x in self.pair.differing if not _picks_rows(x.value))
        return any(constant.data.size > _WEIGHT_SIZE for constant in constants_in(computing))

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether it does the same to each element of its one input, whatever the shape."""
        exprs = (x.value for x in self.pair.bindings if not isinstance(x.value, Var))
        has_one_input = len(self.pair.params) == 1 and not self.pair.graph.sized
        return has_one_input and all(map(_is_pointwise, exprs))

    def contains(self, other: Region) -> bool:
        return any(binding.var is other.in_b for binding in self.pair.b.bindings)

    def signature(self) -> Hashable:
        """Equal for regions that compute the same from their inputs, such as one in every layer."""
        pair = self.pair
        inputs = (tensor_type(p).dtype if self.is_pointwise else p.type for p in pair.params)
        results = (x for body in (pair.prefix, pair.a, pair.b) for x in results_of(body))
        return *inputs, keys.bindings_key(pair.params, pair.bindings, results, lambda atom: atom)

    def reached_by(self, probe: Probe) -> Trial | None:
        """What arrives at the region in a whole-graph run."""
        if any(param not in probe.values for param in self.pair.params):
            return None
        return evolve(probe.trial, arrays=tuple(probe.values[p] for p in self.pair.params))

    def is_wide_activation(self, trial: Trial) -> bool:
        return self.is_pointwise and is_float_array(x := trial.arrays[0]) and x.size > POINTS

    def thinned(self, trial: Trial, probe: Probe, meter: Meter) -> Trial:
        """Of a wide activation's input: where the sides are furthest apart, and some all over."""
        if not self.is_wide_activation(trial):
            return trial
        p, q = probe.value(self.in_a), probe.value(self.in_b)
        if p is None or q is None:
            if (found := results_of_sides(self.pair, trial, meter)) is None:
                return trial
            (p,), (q,) = found
        (array,) = trial.arrays
        if form_mismatch(0, p, q) or p.shape != array.shape:
            return trial
        spread = np.linspace(0, array.size - 1, POINTS // 2, dtype=np.int64)
        picked = array.reshape(-1)[np.concatenate([*_furthest_apart(p, q, POINTS // 4), spread])]
        return evolve(trial, arrays=(picked.reshape(points_shape(array.ndim)),))

    @cached_property
    def _free_axes(self) -> list[list[Axis]] | None:
        pair = self.pair
        if pair.graph.sized or pair.params != pair.a.params:
            return None
        return free_axes(pair.params, pair.bindings, (self.in_a, self.in_b))

    def shortened(self, trial: Trial) -> Trial:
        """A large `trial` with just a few of the rows, heads or images that it treats alike."""
        size = sum(array.size for array in trial.arrays)
        if size <= _SHORT or self.is_pointwise or not (groups := self._free_axes):
            return trial
        arrays = dict(zip(self.pair.params, trial.arrays, strict=True))
        for group in groups:
            length = max(arrays[param].shape[at] for param, at in group)
            rows = np.linspace(
                0, length - 1, min(length, _ROWS if length > _ROWS else 2), dtype=int
            )
            # One row would hide a mix-up between two axes whose size may be larger.
            may_grow = [x for x in group if not isinstance(_declared(*x), int)]
            if length == 1 and may_grow:
                group, rows = may_grow, rows.repeat(2)
            for param, at in group:
                if arrays[param].shape[at] == length:
                    arrays[param] = arrays[param].take(rows, at)
        is_smaller = sum(array.size for array in arrays.values()) < size
        return evolve(trial, arrays=tuple(arrays.values())) if is_smaller else trial

    def cropped(self, trial: Trial) -> Trial:
        """`trial` cut down to a few pixels, if the region treats all pixels alike."""
        pair = self.pair
        varying = [x for x in pair.bindings if x.var not in pair.computed_constants]
        exprs, convs = [x.value for x in varying], _convolutions(varying)
        if not convs or any(call.operands[1] in pair.params for call in convs):
            return trial
        sizes = (size for param in pair.params for size in (tensor_type(param).shape or ())[2:])
        spaces = {array.shape[2:] for array in trial.arrays}
        if len(spaces) != 1 or dims.symbols_of(sizes) or not all(map(_is_local, exprs)):
            return trial
        # A side's convolutions are taken to stand in a row, which errs on the large side.
        sides = [_convolutions((*pair.prefix.bindings, *x.bindings)) for x in (pair.a, pair.b)]
        period = math.lcm(*(math.prod(set(call.attrs["strides"])) for call in convs))
        period **= max(map(len, sides))
        least = 2 + max(sum(reach_of(call) - 1 for call in side) for side in sides) * period
        return evolve(trial, arrays=tuple(_crop(array, least, period) for array in trial.arrays))


def _convolutions(bindings: Iterable[Binding]) -> list[Call]:
    return [x.value for x in bindings if isinstance(x.value, Call) and x.value.op is ops.conv]


def _declared(param: Var, axis: int) -> Dim:
    return (tensor_type(param).shape or ())[axis]


def _furthest_apart(p: Array, q: Array, count: int) -> list[Array]:
    """In each of `count` stretches, where the gap is largest, and the relative gap."""
    width = p.size // count
    p, q = (x.reshape(-1)[: count * width].reshape(count, width) for x in (p, q))
    found: list[list[Array]] = [[], []]
    step = max(_CHUNK // width, 1)
    for start in range(0, count, step):
        x, y = (v[start : start + step] for v in (p, q))
        x, y = (v if v.dtype == np.float32 else v.astype(np.float64) for v in (x, y))
        with np.errstate(all="ignore"):
            gaps = np.abs(x - y)
            relative = gaps / (np.abs(x) + np.float32(1e-37))
        # NumPy takes a NaN for the largest, which suits us.
        for places, measure in zip(found, (gaps, relative), strict=True):
            places.append(measure.argmax(axis=1))
    return [np.concatenate(places) + width * np.arange(count) for places in found]


def _is_wide_integer(var: Var) -> bool:
    return tensor_type(var).dtype in ("int32", "int64")


def points_shape(rank: int) -> tuple[int, ...]:
    return (*[1] * (rank - 1), POINTS)


def _picks_rows(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.op.picks_rows


def _is_pointwise(expr: Expr) -> bool:
    fixed = (x for x in walk.operands_of(expr) if not isinstance(x, Var))
    has_scalars = all(isinstance(x, Constant) and not x.data.ndim for x in fixed)
    return isinstance(expr, Call) and expr.op.elementwise and has_scalars


def _is_local(expr: Expr) -> bool:
    if isinstance(expr, Call) and not expr.op.elementwise:
        return expr.op is ops.conv or (expr.op is ops.batch_norm and expr.attrs["axis"] == 1)
    shapes = (x.data.shape for x in walk.operands_of(expr) if isinstance(x, Constant))
    return isinstance(expr, Call | Var) and all(shape[-1:] in ((), (1,)) for shape in shapes)


def _crop(array: Array, least: int, period: int) -> Array:
    """Sizes shrink by whole strides, so that the last window meets the edge as it did."""
    sizes = (size - max(size - least, 0) // period * period for size in array.shape[2:])
    return array[(slice(1), slice(None), *map(slice, sizes))].copy()
