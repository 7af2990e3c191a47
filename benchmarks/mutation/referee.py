"""Whether two graphs differ, by onnxruntime's account and without irtest.

A difference must stand clear of rounding, which is measured by running graphs that are known to
be right: the fault's host, and copies of `a` with their weights and inputs moved by a few ulps.
"""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.editor import Array
from benchmarks.mutation import inputs
from benchmarks.mutation.cases import Case
from benchmarks.mutation.runtime import Feed, Session

TRIALS = 105
NUDGED_COPIES = 6
ULP = float(np.finfo(np.float32).eps)


class Referee:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._rng = case.rng()
        self._a, self._b = Session(case.a), Session(case.b)

    def finds_difference(self, trials: int = TRIALS) -> bool:
        """Whether a hint, or one of many varied inputs, shows a gap far above the rounding."""
        feeds = itertools.chain(inputs.hinted(self._case), inputs.varied(self._case, trials))
        return any(self._differs(feed, strict=True) for feed in feeds)

    def confirms(self, witness: Feed) -> bool:
        """Whether this input shows a gap above the rounding in the same element."""
        return self._differs(witness, strict=False)

    def plain_check_fails(self) -> bool:
        """The usual check: `allclose` on one random input, with `rtol=1e-4` and `atol=1e-5`."""
        feed = inputs.plain(self._case)
        expected, found = self._a.run(feed), self._b.run(feed)
        if expected is None or found is None:
            return expected is not None
        return not all(
            a.shape == b.shape and np.allclose(b, a, rtol=1e-4, atol=1e-5, equal_nan=True)
            for a, b in zip(expected, found, strict=True)
        )

    def _differs(self, feed: Feed, *, strict: bool) -> bool:
        expected, found = self._a.run(feed), self._b.run(feed)
        if expected is None or found is None:
            return expected is not None
        if all(map(np.array_equal, expected, found)):
            return False
        right_runs = [run for run in self._right_runs(feed) if run is not None]
        # Where rounding alone changes a shape, as by a tie in a selection, nothing can be judged.
        if any(_shapes(run) != _shapes(expected) for run in right_runs):
            return False
        return _shapes(found) != _shapes(expected) or any(
            _stands_clear(a, b, others, strict=strict)
            for a, b, *others in zip(expected, found, *right_runs, strict=True)
        )

    @cached_property
    def _hosts(self) -> list[Session]:
        return [Session(self._case.host)] if self._case.is_fault else []

    @cached_property
    def _nudged(self) -> list[Session]:
        return [Session(self._nudge_weights(self._case.a)) for _ in range(NUDGED_COPIES)]

    def _right_runs(self, feed: Feed) -> Iterator[list[Array] | None]:
        for host in self._hosts:
            yield host.run(feed)
        for copy in self._nudged:
            yield copy.run({name: self._nudge(array) for name, array in feed.items()})

    def _nudge_weights(self, model: onnx.ModelProto) -> onnx.ModelProto:
        nudged = onnx.ModelProto.FromString(model.SerializeToString())
        for tensor in nudged.graph.initializer:
            weight = self._nudge(numpy_helper.to_array(tensor))
            tensor.CopyFrom(numpy_helper.from_array(weight, tensor.name))
        return nudged

    def _nudge(self, array: Array) -> Array:
        if array.dtype != np.float32:
            return array
        # Numbers such as 0.5 and 3 carry no rounding, and moving them would hide boundary faults.
        exact = (array.view(np.uint32) & 0xFFFF) == 0
        with np.errstate(over="ignore"):
            moved = array * (1 + ULP * self._rng.uniform(-2, 2, array.shape))
            return np.where(exact, array, moved).astype(np.float32)


def _shapes(run: list[Array]) -> list[tuple[int, ...]]:
    return [output.shape for output in run]


def _stands_clear(a: Array, b: Array, right: list[Array], *, strict: bool) -> bool:
    """Whether `b` is further from `a` than the `right` answers are, where `a` is finite."""
    finite = np.isfinite(a)
    if not finite.any():
        return False
    gap = _distance(a, b)[finite]
    noise = np.max([np.zeros_like(gap), *(_distance(a, other)[finite] for other in right)], axis=0)
    if a.dtype.kind == "f":
        noise += ULP * np.abs(a[finite])
    return bool(np.any(gap > (32 * noise.max() if strict else 2 * noise)))


def _distance(a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore"):
        distance = np.abs(a.astype(np.float64) - b)
    if a.dtype.kind != "f":
        # Float64 cannot tell neighbouring integers apart past 2^53.
        return np.maximum(distance, a != b)
    return np.where(np.isnan(distance), np.inf, distance)
