"""Tries a region alone on inputs drawn for it, and then with more of what comes before."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np
from attrs import evolve, field, frozen

from irtest.compare.inputs.constraints import find_constraints
from irtest.compare.inputs.filling import confined
from irtest.compare.inputs.planner import Planner, Setting
from irtest.compare.obligations.base import Lead, Obligation
from irtest.compare.obligations.listing import obligations_of
from irtest.compare.problem import Problem
from irtest.compare.proof.graph import Graph
from irtest.compare.report import OpenObligation
from irtest.compare.rounding.distances import Discrepancy
from irtest.compare.rounding.judge import MeasuredJudge
from irtest.compare.rounding.outcomes import Differs, Outcome
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.edges import safe_magnitude
from irtest.compare.search.exploration import Exploration, Tally, left_open
from irtest.compare.search.folded_weights import folded_ops
from irtest.compare.search.probes import Probe
from irtest.compare.search.regions import Region, points_shape
from irtest.compare.solvers.approach import approach
from irtest.ir import Binding, Call, Constant, Role, Var, walk
from irtest.ir.dtypes import is_float, is_integer
from irtest.ir.signatures import tensor_type
from irtest.ops.bounds import Bounds

_MIXED_TRIALS = 12
_IF_EMPTY = 5
_SPREADS = (10, 300, 30_000)


@frozen(eq=False)
class Explored:
    """What came of trying one scope of a region."""

    tally: Tally
    trial: Trial | None = None
    """Where its two sides differ."""
    discrepancy: Discrepancy | None = None
    open: list[OpenObligation] = field(factory=list)
    is_broad: bool = False
    """Whether they differ on a stretch of their inputs' bounds, and not just at a tie or a zero."""
    is_exhaustive: bool = False
    """Whether the sides agree on all that could reach them: at every size, finite or not."""

    @property
    def is_cleared(self) -> bool:
        untried = not self.tally.valid or self.tally.is_loose
        return self.trial is None and not self.open and not untried


class Scopes:
    def __init__(self, problem: Problem, meter: Meter) -> None:
        self.problem, self.meter = problem, meter
        self.trials = 0
        self._alike: dict[Hashable, Explored] = {}
        self._safe: dict[Hashable, float | None] = {}

    def judge(self, region: Region) -> MeasuredJudge:
        inner = region.in_a not in self.problem.in_a
        return MeasuredJudge(region.pair, self.meter, self.problem.options.nonfinite, inner=inner)

    def is_folded(self, region: Region) -> bool:
        """Whether its sides differ only by constants that are rightly folded into a weight."""
        if self.problem.options.nonfinite:
            return False
        return bool(folded_ops(Graph.of(region.pair), [region.in_a], [region.in_b]))

    def on_reached(self, region: Region, probe: Probe) -> tuple[Trial, Outcome] | None:
        """Judges a region on what reaches it, or on as much of that as can tell anything."""
        if (trial := region.reached_by(probe)) is None:
            return None
        self.trials += 1
        if not trial.given:
            trial = region.thinned(region.shortened(region.cropped(trial)), probe, self.meter)
        return trial, self.judge(region)(trial)

    def of(
        self, region: Region, graph: Graph, probe: Probe, alone: bool = False
    ) -> Iterator[tuple[Region, Explored]]:
        """Each scope takes in all that real inputs can bring, so any one clears the region.

        With `alone`, no scope is wider, and the first also says whether it was exhaustive.
        """
        scope = region.widened(graph, 0)
        if (real := scope.reached_by(probe)) is None:
            yield scope, Explored(Tally())
            return
        # Regions that are alike, as one in every layer is, are tried once.
        own = (None if self._is_inner(param) else param for param in scope.pair.params)
        key = scope.signature(), scope.is_wide_activation(real), *own
        if key not in self._alike:
            self._alike[key] = self._explore(scope, real, {}, False)
        found = self._alike[key]
        if alone and found.is_cleared:
            if key not in self._safe:
                self._safe[key] = self._safe_magnitude(scope, real, found.tally)
            found = evolve(found, is_exhaustive=self._stays_within(scope, self._safe[key]))
        yield scope, found
        if inner := self._bounds(scope):
            yield scope, (found := self._explore(scope, real, inner, found.trial is not None))
        if found.open:
            # What related inputs cannot reach, as the second of two like clips, free ones can.
            narrow = region.narrowed(graph)
            scopes = {x.pair.params: x for x in (narrow.widened(graph, 0), narrow)}
            for params, other in scopes.items():
                if params != scope.pair.params and (real := other.reached_by(probe)):
                    yield other, self._explore(other, real, {}, False)
            return
        trial = found.trial if found.is_broad else None
        known = [] if trial is None else [Lead(propose=partial(approach, trial, scope.pair))]
        for steps in () if alone else self.problem.budgets.widenings:
            wider = region.widened(graph, steps)
            if wider.pair.params == scope.pair.params or (real := wider.reached_by(probe)) is None:
                continue
            if can_hide(wider.pair.prefix.bindings, region, found):
                return
            scope = wider
            yield scope, self._explore(scope, real, self._bounds(scope), True, known)

    def _is_inner(self, param: Var) -> bool:
        """Whether it is drawn in the place of what the ops before it would give."""
        return param not in self.problem.params and _can_be_drawn(param)

    def _bounds(self, scope: Region) -> dict[Var, Bounds]:
        return {p: self.problem.bounds.of(p) for p in scope.pair.params if self._is_inner(p)}

    def _explore(
        self,
        scope: Region,
        real: Trial,
        inner: Mapping[Var, Bounds],
        known_to_differ: bool,
        more: Sequence[Obligation] = (),
    ) -> Explored:
        problem, budgets = self.problem, self.problem.budgets
        setting = self._setting(scope, real, inner)
        planner = Planner(scope.pair, setting, problem.options)
        obligations = [*obligations_of(scope.pair, known_to_differ=known_to_differ), *more]
        exploration = Exploration(self.judge(scope), planner, obligations, self.meter, budgets)
        bounds = partial(problem.bounds_in, scope.pair.graph, inner)
        budget = budgets.region_with_weights if scope.has_weights else budgets.region
        for tried in (exploration.drawn(budget), exploration.aimed(bounds, may_stretch=True)):
            for trial, outcome in tried:
                self.trials += 1
                if isinstance(outcome, Differs):
                    spread = (exploration.judge(x, {}) for x in _spread_out(trial, scope, inner))
                    is_broad = trial.ordinary or any(isinstance(other, Differs) for other in spread)
                    return Explored(exploration.tally, trial, outcome.discrepancy, [], is_broad)
        tally = exploration.tally
        return Explored(tally, open=left_open(obligations) if tally.valid else [])

    def _safe_magnitude(self, scope: Region, real: Trial, tally: Tally) -> float | None:
        """Up to which inner values a cleared scope is cleared at every size, if it is at all."""
        pair, setting = scope.pair, self._setting(scope, real, {})
        if setting.shapes is not None and not scope.is_wide_activation(real):
            shapes = (tensor_type(param).shape or (None,) for param in pair.params)
            is_static = not pair.symbols and all(None not in shape for shape in shapes)
            if setting.held or not (is_static or scope.shortened(real) is not real):
                return None
        inner = set(filter(self._is_inner, pair.params))
        return safe_magnitude(pair, tally.kept[0], inner, self.meter)

    def _stays_within(self, scope: Region, most: float | None) -> bool:
        """A scale that is moved across a product overflows only on what no norm lets through."""
        if most is None or most == np.inf:
            return most is not None
        floats = (x for p, x in self._bounds(scope).items() if is_float(tensor_type(p).dtype))
        return all(max(-x.low.min(), x.high.max()) <= most for x in floats)

    def _setting(self, scope: Region, real: Trial, inner: Mapping[Var, Bounds]) -> Setting:
        problem, params = self.problem, scope.pair.params
        constraints = find_constraints(scope.pair, by_name=False)
        constraints.update((p, problem.constraints[p]) for p in params if p in problem.params)
        setting = evolve(problem.setting, constraints=constraints, bounds=inner)
        setting = evolve(setting, sizes=dict(real.sizes), shapes=None, mixed_trials=_MIXED_TRIALS)
        if scope.is_wide_activation(real):
            return evolve(setting, shapes={params[0]: points_shape(real.arrays[0].ndim)})
        small = scope.shortened(scope.cropped(real))
        arrays = dict(zip(params, small.arrays, strict=True))
        drawn = [p for p in filter(self._is_inner, params) if not constraints[p].structural]
        held = {p: x for p, x in arrays.items() if p not in (*problem.params, *drawn)}
        declared = [tensor_type(param).shape for param in params]
        known = all(shape is not None and None not in shape for shape in declared)
        if known and small is real and not held and not problem.samples:
            return setting
        # A value that the probe left empty, such as the boxes that were found, need not be.
        least = 0 if held or known else _IF_EMPTY
        shapes = {p: tuple(n or least for n in x.shape) for p, x in arrays.items() if p not in held}
        return evolve(setting, shapes=shapes | dict.fromkeys(held, ()), held=held)


def _can_be_drawn(param: Var) -> bool:
    dtype = tensor_type(param).dtype
    return is_float(dtype) or is_integer(dtype) or dtype == "bool"


def _spread_out(trial: Trial, scope: Region, inner: Mapping[Var, Bounds]) -> Iterator[Trial]:
    """`trial` with its inner floats drawn evenly between their bounds, and near each end."""
    rng = np.random.default_rng(0)
    for size, shares in product(_SPREADS if inner else (), ((0, 1), (0, 0.02), (0.98, 1))):
        arrays = list(trial.arrays)
        for at, param in enumerate(scope.pair.params):
            if param in inner and is_float(tensor_type(param).dtype):
                low, high = np.clip([inner[param].low.min(), inner[param].high.max()], -size, size)
                drawn = low + (high - low) * rng.uniform(shares[0], shares[1], arrays[at].shape)
                arrays[at] = confined(np.asarray(drawn, arrays[at].dtype), inner[param])
        yield evolve(trial, arrays=tuple(arrays), ordinary=False, near_float_limits=False)


def can_hide(before: Iterable[Binding], region: Region, found: Explored) -> bool:
    """Whether trials through the ops `before` may all miss the difference that was `found`.

    Draws come out of a dense layer bunched around its mean, and seldom open a closed channel.
    """
    if found.trial is None or found.discrepancy is None:
        return False
    own = set(region.pair.differing)
    a, b = (_calls(own.intersection(side.bindings)) for side in (region.pair.a, region.pair.b))
    in_a, in_b = (
        {call.attrs["label"] for call in x if call.op.role is Role.OPAQUE} for x in (a, b)
    )
    if in_a & in_b:
        # No obligation says what reaches the thresholds of an opaque op.
        return True
    if sum(tensor_type(param).dtype == "bool" for param in region.pair.params) > 1:
        # Each of two conditions may be seen to hold, and never both in one place.
        return True
    weights = (x for x in region.pair.own_constants if is_float(x.type.dtype) and x.data.size > 1)
    if found.discrepancy.problem == "values" and not found.trial.near_float_limits and any(weights):
        return any(map(_can_close, (*_calls(before), *a, *b)))
    return found.is_broad and any(map(_is_dense, _calls(before)))


def _calls(bindings: Iterable[Binding]) -> list[Call]:
    return [x.value for x in walk.all_bindings(bindings) if isinstance(x.value, Call)]


def _can_close(call: Call) -> bool:
    op = call.op
    return bool(op.thresholds) or op.flattens or op.role in (Role.SATURATES, Role.EXACT)


def _is_dense(call: Call) -> bool:
    return call.op.is_product and any(isinstance(atom, Constant) for atom in call.operands)
