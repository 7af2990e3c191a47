"""Runs a function as written, and shows each of its values to whoever is plotting them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from attrs import frozen

from irtest.base.errors import CannotRun, Error, RunError
from irtest.compare.rounding.distances import is_numeric
from irtest.compare.rounding.runs import Meter, PlainRun
from irtest.ir import walk
from irtest.ir.dtypes import Array, cast_floats
from irtest.ir.expr import Var
from irtest.ir.op import Value
from irtest.ir.signatures import tensor_type
from irtest.ops.evaluator import Env, Evaluator, symbol_sizes
from irtest.views.html.picture.drawn_graph import DrawnGraph, Vertex

# A prime, so that its multiples visit elements from all over an array.
_STRIDE = 2654435761


@frozen(eq=False)
class Subset:
    """All elements of a value, or of a large one the same few for every value of its size."""

    shape: tuple[int, ...]
    elements: Array

    @classmethod
    def of(cls, value: Array, most: int) -> Subset:
        whole = value.reshape(-1)
        if value.size <= most:
            return cls(value.shape, whole)
        return cls(value.shape, whole[np.arange(most) * _STRIDE % value.size])

    def equals(self, other: Subset) -> bool:
        return self.shape == other.shape and bool(np.array_equal(self.elements, other.elements))

    def positions(self, picked: Array) -> Array:
        """Where some of the elements are in the flattened value."""
        size = math.prod(self.shape)
        return picked if size == len(self.elements) else picked * _STRIDE % size


class PlottedRun:
    """Runs one function as written, past any op that fails."""

    def __init__(self, outline: DrawnGraph, arrays: Sequence[Array]) -> None:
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

    def sampled(self, most: int) -> dict[Vertex, Subset]:
        found = {}

        def keep(vertex: Vertex, value: Value) -> None:
            if is_numeric(value) and value.size and value.dtype.kind != "c":
                found[vertex] = Subset.of(value, value.size if vertex.is_output else most)

        self.run(PlainRun(Meter()), keep)
        return found
