"""One side of a comparison of gradients: a graph with the gradient that its ops' rules give."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from irtest.compare.graph import Pair, body_of
from irtest.compare.interface import entry
from irtest.compare.noise import AccuracyNoise
from irtest.compare.oracle import Oracle, WeightCache, is_float_array
from irtest.compare.runs import Declared, Meter
from irtest.compare.search import cast_floats
from irtest.compare.signature import tensor_type
from irtest.ir.dtypes import Array
from irtest.ir.expr import Call, Function, Module, Var
from irtest.ir.op import Value
from irtest.ops.evaluator import Evaluator
from irtest.passes.differentiation import NotDifferentiable, differentiate


def tensors_of(value: Value) -> list[Array]:
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in tensors_of(item)]
    return [value]


def _run(evaluator: Evaluator, function: Function, arrays: Sequence[Array]) -> list[Array]:
    dtypes = [tensor_type(param).dtype for param in function.params]
    return tensors_of(evaluator.run(function, list(map(cast_floats, arrays, dtypes))))


class Side:
    """`module` has one function and no calls. Gradients come one for each float input."""

    by_autograd = False

    def __init__(self, module: Module, meter: Meter) -> None:
        self.module, self.meter = module, meter
        self._cache = WeightCache()
        self.backward: Module | None = None
        self.obstacle: NotDifferentiable | None = None
        try:
            self.backward = differentiate(module)
        except NotDifferentiable as error:
            self.obstacle = error

    def outputs(self, arrays: Sequence[Array]) -> list[Array]:
        return _run(Declared(self.meter, strict=True), entry(self.module), arrays)

    def gradients(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        """At the declared precision."""
        return self._by_rules(Declared(self.meter), arrays, cotangents)

    def exact(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        return self._by_rules(Oracle(self.meter, self._cache), arrays, cotangents)

    def jittered(
        self, arrays: Sequence[Array], cotangents: Sequence[Array], run: int
    ) -> list[Array]:
        noisy = AccuracyNoise(self.meter, Oracle(self.meter, self._cache), self._pair, run)
        return self._by_rules(noisy, arrays, cotangents)

    def first_nonfinite(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[str]:
        """The source names of the op whose gradient is the first not to be finite."""
        watch = _Watch(self.meter)
        self._by_rules(watch, arrays, cotangents)
        return watch.found

    @cached_property
    def _pair(self) -> Pair:
        nothing = body_of((), (), ())
        return Pair(nothing, nothing, nothing)

    def _by_rules(
        self, evaluator: Evaluator, arrays: Sequence[Array], cotangents: Sequence[Array]
    ) -> list[Array]:
        assert self.backward is not None
        return _run(evaluator, entry(self.backward), [*arrays, *cotangents])


class _Watch(Declared):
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
