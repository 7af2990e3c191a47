"""One comparison, set up: all that the proof, the search, gradients and the page start from."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from attrs import evolve, frozen

from irtest.analysis.extents import index_conditions
from irtest.analysis.size_equations import Span
from irtest.analysis.size_space import SizeSpace
from irtest.analysis.value_bounds import ValueBounds
from irtest.arrays.samples import read_samples
from irtest.base import gc_pause
from irtest.compare import budgets
from irtest.compare.budgets import Budgets
from irtest.compare.inputs.constraints import Constraint, find_constraints
from irtest.compare.inputs.planner import Planner, Setting
from irtest.compare.options import Options
from irtest.compare.proof.graph import Graph, Pair, results_of
from irtest.compare.proof.interface import Matching
from irtest.compare.proof.miter import Miter, build_miter, inlined, unfolded
from irtest.compare.proof.random_streams import align_streams
from irtest.compare.proof.signature import Signature, joint_signature
from irtest.compare.rounding.judge import Runner
from irtest.compare.rounding.runs import Trial
from irtest.compare.runners import as_written
from irtest.ir import Atom, Var
from irtest.ir.dtypes import Array
from irtest.ir.operand import Condition
from irtest.ir.signatures import entry, symbols_in
from irtest.ops.bounds import Bounds
from irtest.ops.evaluator import symbol_sizes
from irtest.passes.needs import implies

Arrays = tuple[Array, ...]

_ORDINARY = 10.0
"""The size of the largest ordinary input, past which the user's tolerance says nothing."""


@frozen(eq=False)
class Problem:
    """Its parts are worked out on first use, since a structural answer needs none of them."""

    matching: Matching
    """With calls inlined and random streams aligned."""
    signature: Signature
    options: Options
    samples: tuple[Trial, ...]
    notes: tuple[str, ...]
    budgets: Budgets
    black_box: Runner | None = None
    """Runs a `b` that we cannot see into."""
    alibi: Callable[[Sequence[Array]], bool] | None = None
    """Whether that black box is right on some inputs, whatever our own run gives."""
    a_alone: Problem | None = None
    """`a` against itself on all that it declares, where `b` declares less."""
    domain: Runner | None = None
    """Refuses the inputs that do not count, beside those that `a` refuses."""

    @property
    def params(self) -> tuple[Var, ...]:
        return self.graph.params

    @property
    def generates(self) -> bool:
        """Whether inputs of our own making may be tried."""
        return self.options.trials != 0 and (not self.samples or self.options.trials is not None)

    @property
    def can_be_cut(self) -> bool:
        """A black box has no inner values, and the user's tolerance is about the outputs."""
        return self.black_box is None and not self.options.lossy

    @cached_property
    def proof(self) -> Miter:
        with gc_pause.paused():
            return build_miter(self.matching.a, self.matching.b, self.signature)

    @cached_property
    def miter(self) -> Miter:
        """The one that is tested."""
        return unfolded(self.proof)

    @property
    def graph(self) -> Graph:
        return self.miter.graph

    @cached_property
    def compared(self) -> list[int]:
        """The outputs that trials look at. One that is the same value on both sides is proved."""
        same = self.miter.same
        return [
            at for at, is_same in enumerate(same) if not is_same or all(same) or not self.can_be_cut
        ]

    @property
    def outputs(self) -> list[str]:
        return [self.matching.outputs[at] for at in self.compared]

    @cached_property
    def pair(self) -> Pair:
        """The whole graphs. What both compute alike runs once, and is not jittered."""
        a, b = ([side.outputs[at] for at in self.compared] for side in (self.miter.a, self.miter.b))
        graph = self.graph
        return graph.pair(a, b, graph.unrelated(graph.cut(a, b)) if self.can_be_cut else None)

    @property
    def in_a(self) -> Sequence[Atom]:
        return results_of(self.pair.a)

    @property
    def in_b(self) -> Sequence[Atom]:
        return results_of(self.pair.b)

    @cached_property
    def run_a(self) -> Runner:
        run, domain = as_written(self.matching.a, self.signature.completed), self.domain
        return run if domain is None else lambda arrays: (domain(arrays), run(arrays))[1]

    @cached_property
    def run_b(self) -> Runner:
        if (black_box := self.black_box) is None:
            return as_written(self.matching.b, self.signature.completed)
        return lambda arrays: black_box(self.signature.completed(arrays))

    def of_b_alone(self) -> Problem:
        """`b` on both sides, on the inputs that `a` accepts."""
        matching = evolve(self.matching, a=self.matching.b)
        signature = evolve(self.signature, a_symbols=self.signature.b_symbols)
        return evolve(self, matching=matching, signature=signature, a_alone=None, domain=self.run_a)

    def named(self, trial: Trial) -> dict[str, Array]:
        """The inputs of a trial as the models take them."""
        arrays = self.signature.completed(trial.arrays)
        return {param.name: array for param, array in zip(self.params, arrays, strict=True)}

    @cached_property
    def space(self) -> SizeSpace:
        """The sizes at which `a` can run."""
        indexed = index_conditions(self.graph, self.miter.pair.a.bindings)
        conditions = dict.fromkeys((*self.miter.a.conditions, *self.signature.bounds, *indexed))
        return SizeSpace(symbols_in(self.params), conditions, self.signature.may_be_empty)

    @cached_property
    def extra_size_conditions(self) -> list[Condition]:
        """What `b` needs of the sizes, and `a` may not."""
        indexed = index_conditions(self.graph, self.miter.pair.b.bindings)
        known = set(self.space.conditions)
        own = (c for c in dict.fromkeys((*self.miter.b.conditions, *indexed)) if c not in known)
        return [c for c in own if not any(implies(given, c) for given in known)]

    def refused_sizes(self, trial: Trial) -> list[Condition]:
        """Those of `b`'s own conditions that a trial breaks."""
        return [c for c in self.extra_size_conditions if not c.holds(trial.sizes)]

    @cached_property
    def constraints(self) -> Mapping[Var, Constraint]:
        return find_constraints(self.miter.pair)

    @cached_property
    def setting(self) -> Setting:
        """What drawn inputs keep to. Beside given ones, they have the first one's shapes."""
        given = self.options.ranges
        ranges = {param: given[param.name] for param in self.params if param.name in given}
        inner = {c for path, c in self.miter.a.needs if path and isinstance(c, Condition)}
        reach = _ORDINARY if self.options.lossy else math.inf
        setting = Setting(self.space, self.constraints, ranges, reach=reach)
        stored = self.matching.defaults
        defaults = {param: stored[param.name] for param in self.params if param.name in stored}
        setting = evolve(setting, branch_conditions=sorted(inner, key=str), defaults=defaults)
        if not self.samples:
            return setting
        first = self.samples[0]
        shapes = {p: array.shape for p, array in zip(self.params, first.arrays, strict=True)}
        return evolve(setting, sizes=dict(first.sizes), shapes=shapes)

    def planner(self) -> Planner:
        return Planner(self.pair, self.setting, self.options, self.miter.hidden_checks)

    @cached_property
    def _spans(self) -> Mapping[str, Span]:
        if self.samples:
            return {name: (size, size) for name, size in self.samples[0].sizes.items()}
        space = self.space
        least = {x: max(space.spans[x][0], int(x not in space.may_be_empty)) for x in space.symbols}
        return {x: (least[x], max(least[x], space.largest(x))) for x in space.symbols}

    def bounds_in(self, graph: Graph, inner: Mapping[Var, Bounds]) -> ValueBounds:
        """For a graph whose parameters are inputs, or inner values with these bounds or none."""
        setting, spans = self.setting, self._spans
        longest = {name: int(span[1]) for name, span in spans.items()}
        inputs = {param: setting.bounds_of(param, longest) for param in self.params}
        return ValueBounds(graph, {**inputs, **inner}, spans, self.options.nonfinite)

    @cached_property
    def bounds(self) -> ValueBounds:
        return self.bounds_in(self.graph, {})


def prepare(matching: Matching, options: Options, align: bool = True) -> Problem:
    """Raises `InterfaceMismatch` if no input suits both sides."""
    a = inlined(matching.a)
    b = a if matching.b is matching.a else inlined(matching.b)
    matching = evolve(matching, a=a, b=align_streams(a, b) if align else b)
    fa, fb = entry(matching.a), entry(matching.b)
    notes: list[str] = []
    given = []
    if options.inputs is not None:
        widest = joint_signature(fa, fb, options, least=0)
        params = (widest.of_a if widest.of_a and matching.b_owes_all_sizes else widest).params
        samples = read_samples(options.inputs, evolve(fa, params=params), notes, matching.defaults)
        given = [tuple(sample.values()) for sample in samples]
    has_empty = any(0 in array.shape for arrays in given for array in arrays)
    signature = joint_signature(fa, fb, options, least=0 if has_empty else 1, drawn=not given)
    notes += signature.notes

    def problem(matching: Matching, signature: Signature, given: list[Arrays]) -> Problem:
        params = signature.params
        samples = (Trial(x, symbol_sizes(params, x), "the given input", given=True) for x in given)
        return Problem(matching, signature, options, tuple(samples), tuple(notes), budgets.DEFAULT)

    if signature.of_a is None or not matching.b_owes_all_sizes:
        return problem(matching, signature, given)
    a_alone = problem(evolve(matching, b=matching.a), signature.of_a, given)
    both = problem(matching, signature, [arrays for arrays in given if signature.admits(arrays)])
    return evolve(both, a_alone=a_alone)
