"""A model, with the gradient that the ops' own rules give."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import xxhash

from irtest.arrays.samples import read_samples
from irtest.base.errors import Error
from irtest.compare.default_inputs import ordinary_inputs
from irtest.compare.inputs.constraints import find_constraints
from irtest.compare.options import Options
from irtest.compare.proof.graph import Graph
from irtest.compare.proof.interface import with_itself
from irtest.compare.proof.miter import inlined
from irtest.gradients.retyping import in_dtype
from irtest.gradients.subject import NoGradientHere, Subject
from irtest.ir import Call, Function, Module, Var, walk
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.op import Role, Value
from irtest.ir.signatures import entry
from irtest.ops.control import flatten
from irtest.ops.evaluator import Evaluator
from irtest.passes.differentiation import NotDifferentiable, differentiate

_BENDS_AT_ZERO = ("relu", "leaky_relu", "absolute")
_PICKS = ("maximum", "minimum", "clip", "reduce_max", "reduce_min", "max_pool")


def model_subjects(module: Module, function: Function, options: Options) -> list[ModelSubject]:
    """One for each sample of the inputs."""
    alone = inlined(with_itself(module, function, options).a)
    notes = list(module.notes)
    if options.inputs is None:
        only = Module((entry(alone),))
        samples = [ordinary_inputs(only, options.dims, options.seed, options.ranges)]
    elif options.dims or options.ranges:
        raise Error("`dims` and `ranges` are for generated inputs, and not for given ones")
    else:
        samples = read_samples(options.inputs, function, notes)
    wide = in_dtype(alone, "float64")
    return [ModelSubject(alone, wide, list(sample.values()), notes) for sample in samples]


class ModelSubject(Subject):
    always_widens = True

    def __init__(
        self, declared: Module, wide: Module, arrays: Sequence[Array], notes: Sequence[str]
    ) -> None:
        self.declared, self.wide = declared, wide
        function = entry(declared)
        super().__init__([param.name for param in function.params], arrays)
        self.output_names = function.outputs
        self.notes += notes
        results = list(walk.flatten([function.result]))
        graph = Graph(function.params, function.bindings)
        constraints = find_constraints(graph.pair(results, results))
        if sizes := [at for at in self.wrt if constraints[function.params[at]].structural]:
            self.wrt = [at for at in self.wrt if at not in sizes]
            names = ", ".join(self.names[at] for at in sizes)
            self.notes.append(f"left out, as they set a size or a count: {names}")

    @cached_property
    def backward(self) -> Module:
        try:
            return differentiate(self.wide, [self.names[at] for at in self.wrt])
        except NotDifferentiable as error:
            raise NoGradientHere(str(error)) from None

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        is_wide = all(x.dtype == np.float64 for x in arrays if holds_floats(x.dtype))
        return _run(self.wide if is_wide else self._single, arrays)

    def as_declared(self) -> list[Array]:
        return _run(self.declared, self.arrays)

    @cached_property
    def _single(self) -> Module:
        return in_dtype(self.declared, "float32")

    def gradient(self, arrays: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        return _run(self.backward, [*arrays, *cotangents])

    def switches(self, below: Sequence[Array], above: Sequence[Array]) -> bool:
        sides = _Choices(), _Choices()
        for evaluator, arrays in zip(sides, (below, above), strict=True):
            evaluator.run(entry(self.wide), arrays)
        return sides[0].fingerprint.digest() != sides[1].fingerprint.digest()


def _run(module: Module, arrays: Sequence[Array]) -> list[Array]:
    return list(flatten([Evaluator().run(entry(module), arrays)]))


class _Choices(Evaluator):
    """Takes a fingerprint of the side of its kink that each op is on."""

    def __init__(self) -> None:
        super().__init__()
        self.fingerprint = xxhash.xxh3_128()

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        op, result = call.op, super().apply(var, call, operands)
        sides: list[Array] = []
        if op.name in _BENDS_AT_ZERO:
            sides = [np.sign(operands[0])]
        elif op.name in _PICKS and op.elementwise:
            sides = [operand == result for operand in operands]
        elif op.name in _PICKS:
            sides = [np.isin(operands[0], result)]
        elif op.role is Role.EXACT:
            sides = [x for x in flatten([result]) if not holds_floats(x.dtype)]
        for side in sides:
            self.fingerprint.update(np.asarray(side).tobytes())
        return result
