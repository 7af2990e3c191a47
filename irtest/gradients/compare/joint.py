"""Both models and their gradients in one graph, and what trials must reach in it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from irtest.base.errors import CannotRun, RunError, TypeMismatch
from irtest.compare.obligations.base import GateOutcome, Obligation, SizeCase
from irtest.compare.obligations.listing import obligations_of
from irtest.compare.obligations.sides import dtype_of
from irtest.compare.problem import Problem
from irtest.compare.proof.graph import Graph, Pair, body_of, results_of
from irtest.compare.proof.miter import barely_rewritten
from irtest.compare.rounding.runs import PlainRun, Trial
from irtest.gradients.compare.sides import GradientSide
from irtest.ir import Atom, Binding, Body, Call, Module, Var, walk
from irtest.ir.dtypes import Array, is_float
from irtest.ir.signatures import entry, result_leaves
from irtest.passes.canonical import Canonicalizer, folding


class JointGraph:
    """All its parts share the inputs, and one cotangent for each float output."""

    def __init__(self, problem: Problem, sides: Sequence[GradientSide]) -> None:
        self._problem, self._sides = problem, sides
        # Canonical rules drop what matters only backwards, as in `where(c, x, x.detach())`.
        self.forward = barely_rewritten(problem.miter).pair
        floats = (y for y in results_of(self.forward.a) if is_float(dtype_of(y)))
        self.cotangents = {Var(f"cotangent_{at}", y.type): y for at, y in enumerate(floats)}
        self._params = (*problem.params, *self.cotangents)

    @cached_property
    def backward(self) -> Pair:
        """The gradients of both sides. One that is not known has no results."""
        builder = Canonicalizer(folding.RULES)
        params = list(map(builder.adopt, self._params))

        def results(module: Module) -> list[Atom]:
            dtypes = [dtype_of(param) for param in entry(module).params]
            given = [
                x if dtype_of(x) == dtype else builder.op.cast(x, dtype=dtype)
                for x, dtype in zip(params, dtypes, strict=True)
            ]
            return result_leaves(builder, builder.inline_call(entry(module), given, module))

        try:
            a, b = (results(side.as_run) if side.as_run else [] for side in self._sides)
        except TypeMismatch as error:
            raise CannotRun(f"a gradient fails at the sizes that both accept: {error}") from error
        return Graph(params, builder.function(()).bindings).pair(a, b)

    @cached_property
    def _traced(self) -> list[Body]:
        """The ops' rules have no threshold that the ops have not, but autograd may."""
        nothing = body_of((), (), ())
        sides = zip("ab", self._sides, strict=True)
        return [getattr(self.backward, name) if x.autograd else nothing for name, x in sides]

    @cached_property
    def graph(self) -> Graph:
        """All that has thresholds. The cotangents are free, as bounds have to take them."""
        traced = (x for body in self._traced for x in body.bindings)
        return Graph(self._params, dict.fromkeys((*self.forward.bindings, *traced)))

    @cached_property
    def pair(self) -> Pair:
        """What trials are planned for. They hold only inputs, so outputs stand for cotangents."""
        stand_ins = (Binding(var, y) for var, y in self.cotangents.items())
        bindings = [*self.forward.bindings, *stand_ins, *self.graph.bindings.values()]
        a, b = (
            [*results_of(forward), *results_of(traced)]
            for forward, traced in zip((self.forward.a, self.forward.b), self._traced, strict=True)
        )
        return Graph(self._problem.params, dict.fromkeys(bindings)).pair(a, b)

    @cached_property
    def near(self) -> set[Var]:
        """The values of the forward graphs that differ, and those that these read."""
        return {var for x in self.forward.differing for var in (x.var, *walk.free_vars(x.value))}

    def obligations(self) -> list[Obligation]:
        """Both sides of each threshold. A tie of floats is a kink, where any convention is right.

        There are none if autograd computes both gradients by the very same ops.
        """
        by_size = any(side.autograd for side in self._sides)
        if by_size and results_of(self.backward.a) == results_of(self.backward.b):
            return []
        comparisons = {
            x.var
            for x in walk.all_bindings(self.pair.bindings)
            if isinstance(x.value, Call) and x.value.op.thresholds
            if is_float(dtype_of(x.value.operands[0]))
        }

        def counts(x: Obligation) -> bool:
            # The outputs have been compared at all sizes, and the ops' rules follow from those.
            if not isinstance(x, GateOutcome):
                return by_size and isinstance(x, SizeCase)
            # A select adds only the tie to what its comparison asks for.
            if x.gate.right is None and x.gate.left in comparisons and x.gate.top not in self.near:
                return False
            is_kink = x.side == 0 and is_float(dtype_of(x.gate.left))
            return not is_kink and (by_size or x.gate.top in self.graph.varying)

        return list(filter(counts, obligations_of(self.pair)))

    def show(self, run: PlainRun, trial: Trial, cotangents: Sequence[Array]) -> None:
        """Computes what `run` watches, as far as that goes."""
        tops = (
            top.var
            for top in self.graph.bindings.values()
            if any(x.var in run.watch for x in walk.all_bindings([top]))
        )
        body = body_of(self._params, self.graph.cone(tops), ())
        with suppress(RunError, CannotRun):
            run.run(body, [*trial.arrays, *cotangents], trial.sizes)
