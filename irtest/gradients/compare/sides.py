"""One side of a comparison of gradients: a graph with the gradient that its ops' rules give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from irtest.base.errors import CannotRun, RunError
from irtest.compare.proof.graph import Pair, body_of
from irtest.compare.rounding.noise import AccuracyNoise
from irtest.compare.rounding.oracle import Oracle, WeightCache, grid_of, is_float_array
from irtest.compare.rounding.runs import Meter, PlainRun
from irtest.gradients.compare.weights import Weight
from irtest.gradients.vectors import joined
from irtest.ir import Atom, Call, Constant, Module, Var, types, walk
from irtest.ir.dtypes import Array, FloatFormat, cast_floats, is_float
from irtest.ir.op import ARITHMETIC, Value
from irtest.ir.signatures import entry, tensor_type
from irtest.ops.evaluator import Evaluator
from irtest.passes.differentiation import NotDifferentiable, differentiate
from irtest.passes.rewriter import Rewriter, Scope

if TYPE_CHECKING:
    from irtest.gradients.compare.autograd import TorchSource

# In the units of `Meter`, which cannot see into PyTorch.
_PER_AUTOGRAD_RUN, _PER_AUTOGRAD_OP, _PER_ELEMENT = 2_000, 50, 0.05


class GradientSide:
    """`module` has one function and no calls. Gradients are those of float inputs, then weights.

    With `autograd`, the graph `backward` only measures how far rounding can move its gradients.
    """

    def __init__(
        self, module: Module, meter: Meter, weights: Sequence[Weight], autograd: TorchSource | None
    ) -> None:
        self.module, self.meter, self.weights, self.autograd = module, meter, weights, autograd
        self._cache = WeightCache()
        self._per_run = _PER_AUTOGRAD_RUN + _PER_AUTOGRAD_OP * len([*entry(module).bindings])
        self.rules: Module | None = None
        self.obstacle: NotDifferentiable | None = None
        try:
            # The graph will be trained elsewhere, where NaN does come back from an unused branch.
            whole = _WeightsAsInputs(module, weights).module() if weights else module
            self.rules = differentiate(whole, guarded=False)
        except NotDifferentiable as error:
            self.obstacle = error
        self.as_run = None if autograd else self.rules
        """The graph of what `gradients` computes. That of autograd has to be traced."""

    @property
    def backward(self) -> Module | None:
        return self.as_run or self.rules

    def gradients(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        """At the declared precision."""
        if self.autograd is None:
            return self._run(self.rules, PlainRun(self.meter), arrays, cotangents)
        found = self.autograd.gradients(arrays, cotangents, self.weights)
        self.meter.spent += self._per_run + _PER_ELEMENT * sum(x.size for x in found)
        return found

    def exact(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> Array:
        oracle = Oracle(self.meter, self._cache)
        try:
            return joined(self._run(self.backward, oracle, arrays, cotangents))
        except RunError as error:
            if self.autograd is None:
                raise
            raise CannotRun(f"autograd runs where the graph of it does not: {error}") from error

    def jittered(
        self, arrays: Sequence[Array], cotangents: Sequence[Array], run: int
    ) -> Array | None:
        noisy = _Noise(self.meter, Oracle(self.meter, self._cache), self._pair, run)
        noisy.narrowest = self.grid
        try:
            return joined(self._run(self.backward, noisy, arrays, cotangents))
        except RunError:
            return None

    def first_nonfinite(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[str]:
        """The source names of the op whose gradient is the first not to be finite."""
        watch = _Watch(self.meter)
        if self.rules is not None:
            self._run(self.rules, watch, arrays, cotangents)
        return watch.found

    @cached_property
    def _pair(self) -> Pair:
        assert self.backward is not None
        function = entry(self.backward)
        body = body_of(function.params, function.bindings, ())
        return Pair(body_of((), (), ()), body, body)

    @cached_property
    def grid(self) -> FloatFormat:
        """That of the narrowest arithmetic in the graph."""
        dtypes = {
            leaf.dtype
            for x in walk.all_bindings(entry(self.module).bindings)
            if isinstance(x.value, Call) and x.value.op.role in ARITHMETIC
            for leaf in types.leaves(x.var.type)
        }
        return min(map(grid_of, ["float64", *filter(is_float, dtypes)]), key=_bits)

    def _run(
        self,
        backward: Module | None,
        evaluator: Evaluator,
        arrays: Sequence[Array],
        cotangents: Sequence[Array],
    ) -> list[Array]:
        assert backward is not None
        function = entry(backward)
        weights = [weight.values for weight in self.weights] if backward is self.rules else []
        dtypes = [tensor_type(param).dtype for param in function.params]
        given = list(map(cast_floats, [*arrays, *weights, *cotangents], dtypes))
        return list(evaluator.run(function, given))


class _WeightsAsInputs(Rewriter):
    """Copies a module with an input for each weight, which the rules can then differentiate by."""

    def __init__(self, module: Module, weights: Sequence[Weight]) -> None:
        super().__init__()
        function = entry(module)
        params = [self.adopt(param) for param in function.params]
        self._inputs: dict[Constant, dict[str, Var]] = defaultdict(dict)
        for weight in weights:
            constant = Constant(weight.values)
            self._inputs[constant][weight.name] = self.param(f"self.{weight.name}", constant.type)
        self.function(self.copy_body(function, params, Scope(module)), outputs=function.outputs)

    def copy_atom(self, atom: Atom, scope: Scope) -> Atom:
        if isinstance(atom, Constant) and atom.name and (alike := self._inputs.get(atom)):
            return alike.get(atom.name) or (next(iter(alike.values())) if len(alike) == 1 else atom)
        return super().copy_atom(atom, scope)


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
