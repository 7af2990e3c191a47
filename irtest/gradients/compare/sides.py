"""One side of a comparison of gradients: a graph with the gradient that its ops' rules give."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from irtest.compare.proof.graph import Pair, body_of
from irtest.compare.rounding.noise import AccuracyNoise
from irtest.compare.rounding.oracle import Oracle, WeightCache, grid_of, is_float_array
from irtest.compare.rounding.runs import Meter, PlainRun
from irtest.ir import types, walk
from irtest.ir.dtypes import Array, FloatFormat, cast_floats, is_float
from irtest.ir.expr import Call, Function, Module, Var
from irtest.ir.op import ARITHMETIC, Value
from irtest.ir.signatures import entry, tensor_type
from irtest.ops.evaluator import Evaluator
from irtest.passes.differentiation import NotDifferentiable, differentiate


def tensors_of(value: Value) -> list[Array]:
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in tensors_of(item)]
    return [value]


def _run(evaluator: Evaluator, function: Function, arrays: Sequence[Array]) -> list[Array]:
    dtypes = [tensor_type(param).dtype for param in function.params]
    return tensors_of(evaluator.run(function, list(map(cast_floats, arrays, dtypes))))


class GradientSide:
    """`module` has one function and no calls. Gradients come one for each float input."""

    by_autograd = False

    def __init__(self, module: Module, meter: Meter) -> None:
        self.module, self.meter = module, meter
        self._cache = WeightCache()
        self.backward: Module | None = None
        self.obstacle: NotDifferentiable | None = None
        try:
            # The graph will be trained elsewhere, where NaN does come back from an unused branch.
            self.backward = differentiate(module, guarded=False)
        except NotDifferentiable as error:
            self.obstacle = error

    def outputs(self, arrays: Sequence[Array]) -> list[Array]:
        return _run(PlainRun(self.meter), entry(self.module), arrays)

    def gradients(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        """At the declared precision."""
        return self._by_rules(PlainRun(self.meter), arrays, cotangents)

    def exact(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        return self._by_rules(Oracle(self.meter, self._cache), arrays, cotangents)

    def jittered(
        self, arrays: Sequence[Array], cotangents: Sequence[Array], run: int
    ) -> list[Array]:
        noisy = _Noise(self.meter, Oracle(self.meter, self._cache), self._pair, run)
        noisy.narrowest = self._grid
        return self._by_rules(noisy, arrays, cotangents)

    def first_nonfinite(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[str]:
        """The source names of the op whose gradient is the first not to be finite."""
        watch = _Watch(self.meter)
        self._by_rules(watch, arrays, cotangents)
        return watch.found

    @cached_property
    def _pair(self) -> Pair:
        assert self.backward is not None
        function = entry(self.backward)
        body = body_of(function.params, function.bindings, ())
        return Pair(body_of((), (), ()), body, body)

    @cached_property
    def _grid(self) -> FloatFormat:
        """That of the narrowest arithmetic in the graph."""
        dtypes = {
            leaf.dtype
            for x in walk.all_bindings(entry(self.module).bindings)
            if isinstance(x.value, Call) and x.value.op.role in ARITHMETIC
            for leaf in types.leaves(x.var.type)
        }
        return min(map(grid_of, ["float64", *filter(is_float, dtypes)]), key=_bits)

    def _by_rules(
        self, evaluator: Evaluator, arrays: Sequence[Array], cotangents: Sequence[Array]
    ) -> list[Array]:
        assert self.backward is not None
        return _run(evaluator, entry(self.backward), [*arrays, *cotangents])


def _bits(grid: FloatFormat) -> int:
    return grid.mantissa_bits


class _Noise(AccuracyNoise):
    """The rules for narrow floats compute in float32, on operands that have been rounded."""

    narrowest: FloatFormat

    def grid(self, dtype: str) -> FloatFormat:
        return min(grid_of(dtype), self.narrowest, key=_bits)


class _Watch(PlainRun):
    """Follows NaN and infinities from where they arise, to the last value that holds any."""

    def __init__(self, meter: Meter) -> None:
        super().__init__(meter)
        self._origins: dict[object, list[str]] = {}
        self.found: list[str] = []

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        result = super().apply(var, call, operands)
        if is_float_array(result) and not np.isfinite(result.astype(np.float64)).all():
            inherited = (self._origins[atom] for atom in call.operands if atom in self._origins)
            self.found = self._origins[var] = next(inherited, list(var.sources) or [var.name])
        return result
