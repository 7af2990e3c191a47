"""Decides which trials to make, and in which order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from attrs import evolve, field, frozen

from irtest.analysis.size_equations import Sizes
from irtest.analysis.size_space import SizeSpace
from irtest.compare.inputs import distributions
from irtest.compare.inputs.constraints import Constraint
from irtest.compare.inputs.distributions import AT_NUMBERS, NORMAL, UNMASKED, Distribution, Draw
from irtest.compare.inputs.filling import Filling, Validity, confined, echoed, near_default
from irtest.compare.inputs.hints import find_hints, size_hints
from irtest.compare.inputs.sizes import (
    MAX_HINT,
    around,
    element_count,
    plain_variations,
    second_start,
    starts,
)
from irtest.compare.options import Options
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.outcomes import Blocked, Outcome
from irtest.compare.rounding.runs import WORKING_BYTES, Trial
from irtest.ir import Body, Var, dims, limits
from irtest.ir.dtypes import Array, holds_floats, is_float, is_integer
from irtest.ir.operand import Condition
from irtest.ir.signatures import tensor_type
from irtest.ops.bounds import Bounds

_AIMED_NUMBERS = 8
_EDGE_TRIALS = 8
_MOST_ORDINARY = 64
# A larger number is less likely to be a size, and so is worth less work.
_LONG = 1024
# Element counts of a whole run: above the first a trial is heavy, and the others cap larger sizes.
_HEAVY, _ROOM_IF_SHARED, _ROOM_IF_OWN = 4_000_000, 1_000_000, 40_000_000

Attempt = Callable[[Trial], Outcome]


@frozen(eq=False)
class TrialPlan:
    """A trial to be drawn. With several `kinds`, each input takes one of them."""

    kinds: Sequence[Distribution]
    sizes: Sizes
    numbers: Sequence[float] | None = None
    """The constants to aim at, if not all."""
    at_rows: bool = False
    at_edges: bool = False
    unconstrained: bool = False
    only: Var | None = None
    """The one input that takes the distribution. The others get normal values."""
    channel: tuple[int, int] | None = None
    """The number of channels, and the only one that is not zero."""


@frozen(eq=False)
class Setting:
    """What a planner has to keep to, beyond the graph itself."""

    space: SizeSpace
    constraints: Mapping[Var, Constraint]
    ranges: Mapping[Var, tuple[float, float]] = field(factory=dict)
    """The user's own."""
    bounds: Mapping[Var, Bounds] = field(factory=dict)
    """For inner values that are drawn: what the ops before them can give."""
    branch_conditions: Sequence[Condition] = ()
    """What `a` needs of the sizes only in some of its branches."""
    sizes: Sizes | None = None
    """Sizes known to be valid, to start from."""
    shapes: Mapping[Var, tuple[int, ...]] | None = None
    """The shapes of all inputs, when they must not vary."""
    held: Mapping[Var, Array] = field(factory=dict)
    """Inputs whose values must not vary."""
    defaults: Mapping[Var, Array] = field(factory=dict)
    """What the models store for some inputs, which are drawn around that."""
    reach: float = math.inf
    """How large the floats that a solver brings may be."""
    mixed_trials: int = 48

    def bounds_of(self, param: Var, sizes: Mapping[str, int]) -> Bounds:
        """What the user's range, or else our assumptions, leave of an input at these sizes."""
        constraint, floats = self.constraints[param], is_float(tensor_type(param).dtype)
        if param in self.ranges:
            return Bounds(*self.ranges[param])
        if constraint.mask and not floats:
            return Bounds(0, 1)
        high = self.reach if floats else math.inf
        low = 0 if constraint.positions else -high
        for table, link in constraint.tables:
            if len(table) == 1 and isinstance(length := dims.substitute(table[0], sizes), int):
                ends = sorted((link.input_for(-length), link.input_for(length - 1)))
                low, high = max(low, ends[0]), min(high, ends[1])
        return Bounds(low, high) if low <= high else Bounds()


class Planner:
    def __init__(
        self, pair: Pair, setting: Setting, options: Options, checks: Body | None = None
    ) -> None:
        self.pair, self.setting, self.options = pair, setting, options
        self.constraints = setting.constraints
        self.hints = find_hints(pair, checks)
        self.base: Sizes | None = None
        """The first sizes at which `a` ran."""
        self.planned = 0
        """How many trials the plan has before it only mixes what it has tried."""
        self.elements = element_count(pair)
        self._drawn = 0
        self.validity = Validity.NONE
        self._only_blocked = False
        """Whether even harmless inputs have all met a limit, which takes long to find out."""

    def trials(
        self, attempt: Attempt, ordinary_only: bool = False
    ) -> Iterator[tuple[Trial, Outcome]]:
        """Attempts trials without end, more carefully where `a` does not accept them."""
        yield from self._find_base(attempt)
        sizes = self.base if self.base is not None else self.first_sizes
        if sizes is None or self._only_blocked:
            return
        for at, step in enumerate(self._steps(sizes, ordinary_only)):
            # Every fourth trial ignores the ops' domains, as keeping to them may hide a fault.
            first = self.validity if at % 4 != 3 else Validity.NONE
            for validity in Validity:
                if validity < first or (validity is Validity.DOMAINS and not self._has_domains):
                    continue
                trial = self.draw(step, validity)
                outcome = attempt(trial)
                yield trial, outcome
                good_enough = min(outcome.finite, default=0) > (0 if validity else 0.5)
                if good_enough or isinstance(outcome, Blocked) or step.unconstrained:
                    break

    @property
    def _has_domains(self) -> bool:
        return any(c.has_domain or c.tables for c in self.constraints.values())

    @cached_property
    def first_sizes(self) -> Sizes | None:
        return next(self._starts(), None)

    def _starts(self) -> Iterator[Sizes]:
        if self.setting.sizes is not None:
            yield self.setting.sizes
        if self.setting.shapes is None:
            for space in dict.fromkeys((self._for_all_branches, self.setting.space)):
                yield from map(self._lean, starts(space))

    @cached_property
    def _for_all_branches(self) -> SizeSpace:
        space, wanted = self.setting.space, self.setting.branch_conditions
        return SizeSpace(space.symbols, [*space.conditions, *wanted]) if wanted else space

    def _lean(self, sizes: Sizes) -> Sizes:
        """`sizes`, with the first symbol (the batch, as a rule) at 1 if a trial is heavy."""
        space = self.setting.space
        if space.symbols and self.elements(sizes) > _HEAVY:
            return space.with_size(sizes, space.symbols[0], 1) or sizes
        return sizes

    def _find_base(self, attempt: Attempt) -> Iterator[tuple[Trial, Outcome]]:
        if self.base is not None:
            return
        cares = [care for care in Validity if self._has_domains or care is not Validity.DOMAINS]
        tries = [*((NORMAL, care) for care in cares), (distributions.HARMLESS, Validity.DOMAINS)]
        blocked: list[bool] = []
        for sizes in self._starts():
            for kind, validity in tries:
                if kind is NORMAL and validity is not Validity.NONE and blocked[-1]:
                    continue
                trial = self.draw(TrialPlan([kind], sizes), validity)
                outcome = attempt(trial)
                blocked.append(isinstance(outcome, Blocked))
                self._only_blocked = all(blocked)
                if outcome.finite and self.base is None:
                    self.base = sizes
                if outcome.valid:
                    self.validity = validity
                yield trial, outcome
                share = min(outcome.finite, default=0)
                if share == 1 or (share > 0.5 and (validity or not self._has_domains)):
                    return
            if self.base is not None:
                return

    def _steps(self, base: Sizes, ordinary_only: bool) -> Iterator[TrialPlan]:
        table = list(distributions.DISTRIBUTIONS)
        if self.options.nonfinite:
            table[1:1] = distributions.NONFINITE
        aimed, later = self._size_variations(base)
        second = later[0] if later and self.elements(later[0]) <= _HEAVY else base
        by_kind = [TrialPlan([k], second if at % 3 == 2 else base) for at, k in enumerate(table)]
        by_kind[5:5] = [TrialPlan([AT_NUMBERS], base)]
        by_kind[8:8] = self._pointed_steps(base)
        by_kind += self._steps_at_numbers(base)
        if any(constraint.tables for constraint in self.constraints.values()):
            by_kind += [TrialPlan([kind], base, unconstrained=True) for kind in table[:2]]
        steps = [TrialPlan([UNMASKED], later[0] if later else base)]
        steps += [TrialPlan([UNMASKED], base, at_rows=True)] if self.hints.rows else []
        at_hints = [TrialPlan([UNMASKED], sizes) for sizes in aimed]
        at_hints += [TrialPlan([distributions.RISING], sizes) for sizes in aimed[:_AIMED_NUMBERS]]
        by_size = _interleaved(at_hints, [TrialPlan([NORMAL], sizes) for sizes in later[1:]])
        steps += _interleaved(by_kind, by_size)
        if ordinary_only:
            table = [NORMAL, UNMASKED]
            steps = [step for step in steps if step.kinds[0] in table or step.kinds[0].ordinary]
            steps = [step for step in steps if not (step.unconstrained or step.channel)]
            if self.options.lossy and any(c.mask for c in self.constraints.values()):
                steps.insert(1, TrialPlan([distributions.LEFT_PADDED], base))
            if self.options.lossy and any(is_float(tensor_type(p).dtype) for p in self.pair.params):
                steps.insert(1, TrialPlan([distributions.SILENCE], base))
        self.planned = 1 + len(steps) + (4 if ordinary_only else self.setting.mixed_trials)
        yield from steps
        small = [base, *(s for s in later if self.elements(s) <= 4 * self.elements(base))]
        calm = [NORMAL, *(kind for kind in table if not kind.near_float_limits)]
        rng = np.random.default_rng(self.options.seed)
        while True:
            chosen = [calm[at] for at in rng.integers(len(calm), size=rng.integers(1, 3))]
            yield TrialPlan(chosen, small[rng.integers(len(small))])

    def _steps_at_numbers(self, base: Sizes) -> Iterator[TrialPlan]:
        if any(self.hints.edges.values()):
            yield from [TrialPlan([AT_NUMBERS], base, at_edges=True)] * _EDGE_TRIALS
        for number in self.hints.own_numbers[:_AIMED_NUMBERS]:
            yield from (TrialPlan([kind], base, [number]) for kind in distributions.AROUND_A_NUMBER)
        for number in self.hints.checked[:_AIMED_NUMBERS]:
            kinds = AT_NUMBERS, *distributions.AROUND_A_NUMBER[1:]
            yield from (TrialPlan([kind], base, [number]) for kind in kinds)
        for _ in self.hints.shared_numbers[:_AIMED_NUMBERS]:
            yield TrialPlan([distributions.ONE_NUMBER], base)

    def _pointed_steps(self, base: Sizes) -> list[TrialPlan]:
        """The trials that only some inputs call for."""
        steps = [TrialPlan([NORMAL], base, channel=c) for c in self.hints.channels]
        free = [p for p in self.pair.params if p not in self.setting.ranges]
        masks = [param for param in free if self.constraints[param].additive]
        steps += [TrialPlan([distributions.LOWEST_MASK], base, only=param) for param in masks[:3]]
        unbound = (param for param in free if self.constraints[param] == Constraint())
        if any(is_integer(tensor_type(param).dtype) for param in unbound):
            steps += [TrialPlan([distributions.INTEGER_ENDS], base)] * 4
        return steps

    def _size_variations(self, base: Sizes) -> tuple[list[Sizes], list[Sizes]]:
        """The sizes that the difference between the graphs suggests, and those always tried."""
        space = self.setting.space
        names = self.pair.symbols
        if self.setting.shapes is not None or not names:
            return [], []
        own, shared = size_hints(self.pair, self.hints, MAX_HINT)
        seen = [base]

        def fitting(found: Iterator[Sizes | None], room: int) -> list[Sizes]:
            start, most = len(seen), max(room, 3.5 * self.elements(base))
            for sizes in found:
                if sizes is not None and sizes not in seen and self.elements(sizes) <= most:
                    seen.append(sizes)
            return seen[start:]

        heavy = self.elements(base) > _HEAVY
        second = space.with_size(base, space.symbols[0], 2) if heavy else second_start(space)
        # A size of 1 hides a mix-up of axes, so 2 is tried also where it stands on two of them.
        later = fitting(iter([second]), max(_ROOM_IF_SHARED, 4 * self.elements(base) * heavy))
        later += fitting(plain_variations(space, base, names), _ROOM_IF_SHARED)
        short, long = [n for n in own if n <= _LONG], [n for n in own if n > _LONG]
        aimed = fitting(around(space, base, names, short), _ROOM_IF_OWN)
        aimed += fitting(around(space, base, names, long), _HEAVY)
        shared = [n for n in shared if n <= _LONG]
        return aimed, later + fitting(around(space, base, names, shared), _ROOM_IF_SHARED)

    def fresh_pair(self, sizes: Sizes) -> list[Trial]:
        """Two more ordinary trials, unlike in sizes and values."""
        base = self.base or sizes
        other = next(iter(self._size_variations(base)[1]), base)
        kinds = NORMAL, distributions.DISTRIBUTIONS[0]
        return list(map(self.plain, (base, other), kinds))

    def draw(self, step: TrialPlan, validity: Validity = Validity.NONE) -> Trial:
        self._drawn += 1
        rng = np.random.default_rng([self.options.seed, self._drawn])
        shapes = [self._shape(param, step.sizes) for param in self.pair.params]
        for shape in shapes:
            limits.check_size(shape)
        limits.require(sum(map(math.prod, shapes)) * WORKING_BYTES, "a trial's inputs")
        arrays: list[Array] = []
        used = []
        for param, shape in zip(self.pair.params, shapes, strict=True):
            if param in self.setting.held:
                arrays.append(self.setting.held[param])
                continue
            kind = step.kinds[int(rng.integers(len(step.kinds)))]
            kind = kind if step.only in (None, param) else NORMAL
            draw = Draw(rng, shape, tensor_type(param).dtype, self._numbers(param, step))
            constraint = self.constraints[param]
            if step.unconstrained:
                constraint = evolve(constraint, tables=[])
            rows, ends = self.hints.rows if step.at_rows else {}, self.setting.ranges.get(param)
            filling = Filling(draw, kind, constraint, step.sizes, validity, rows)
            array = filling.array(ends, self.hints.words)
            if param in self.setting.defaults and ends is None:
                array = near_default(self.setting.defaults[param], array, kind, rng)
            if kind.echoes and ends is None and constraint == Constraint():
                alike = (x for x in arrays if (x.dtype, x.shape) == (array.dtype, array.shape))
                array = echoed(next(alike, array), rng)
            if step.channel and holds_floats(array.dtype):
                array = _one_channel(array, *step.channel)
            if param in self.setting.bounds:
                array = confined(array, self.setting.bounds[param])
            if array.nbytes > limits.LARGE_BYTES:
                limits.hold(array)
            arrays.append(array)
            used.append(kind)
        is_plain = not (step.unconstrained or step.channel)
        return _trial_of(tuple(arrays), step.sizes, used or [NORMAL], is_plain)

    def ordinary_draws(self) -> Iterator[Trial]:
        """The ordinary trials of the plan, for a caller who has no use for their validity."""
        if self.base is not None:
            steps = list(itertools.islice(self._steps(self.base, True), _MOST_ORDINARY))
            yield from (self.draw(step, self.validity) for step in steps[: self.planned])

    def plain(self, sizes: Mapping[str, int], kind: Distribution = UNMASKED) -> Trial:
        """A valid trial of one kind: by default an ordinary one, in which nothing is masked."""
        return self.draw(TrialPlan([kind], dict(sizes)), self.validity)

    def blank(self, sizes: Sizes) -> Trial:
        """One that takes no memory, for a run that reads nothing but its sizes."""
        zeros = (np.broadcast_to(0, self._shape(param, sizes)) for param in self.pair.params)
        return Trial(tuple(zeros), sizes, "zeros")

    def input_elements(self, sizes: Sizes) -> int:
        return sum(math.prod(self._shape(param, sizes)) for param in self.pair.params)

    def with_masks_flipped(self, trial: Trial) -> Trial | None:
        """We take true for "kept", but a mask may mean the opposite, and then hides everything."""
        masks = [
            at
            for at, (param, array) in enumerate(zip(self.pair.params, trial.arrays, strict=True))
            if (array.dtype == bool or self.constraints[param].mask)
            and param not in {*self.setting.held, *self.setting.ranges}
            and array.size > 1
            and (array == 1).all()
        ]
        inner, params = self.setting.bounds, self.pair.params
        zeros = {at: np.zeros_like(trial.arrays[at]) for at in masks}
        zeros |= {at: confined(zeros[at], inner[params[at]]) for at in masks if params[at] in inner}
        kind = "masks that are all zero"
        return trial.replaced(zeros, kind=kind, ordinary=False) if masks else None

    def _numbers(self, param: Var, step: TrialPlan) -> Sequence[float]:
        if step.numbers is not None:
            return step.numbers
        if step.at_edges and self.hints.edges.get(param):
            return self.hints.edges[param]
        pointed = [*self.hints.edges.get(param, ()), *self.hints.own_numbers]
        return pointed * 2 + self.hints.shared_numbers[: len(pointed) + 8]

    def _shape(self, param: Var, sizes: Sizes) -> tuple[int, ...]:
        if self.setting.shapes is not None:
            return self.setting.shapes[param]
        shape = tensor_type(param).shape
        if shape is None:
            # Nothing says what the rank is, so each comes in its turn.
            return (2, 3, 4, 5)[: (2, 1, 3, 4)[(self._drawn - 1) % 4]]
        return tuple(
            max(size, 0) if isinstance(size := dims.substitute(dim, sizes), int) else 1
            for dim in shape
        )


def _trial_of(
    arrays: tuple[Array, ...], sizes: Sizes, kinds: Sequence[Distribution], is_plain: bool
) -> Trial:
    name = " and ".join(dict.fromkeys(kind.name for kind in kinds))
    ordinary = is_plain and all(kind.ordinary for kind in kinds)
    at_ends = any(kind.at_ends for kind in kinds)
    near_limits = any(kind.near_float_limits for kind in kinds)
    near_limits |= not at_ends and any(map(is_astronomical, arrays))
    # In float16, large inputs beside tiny ones are enough to overflow a regrouping.
    near_limits |= not ordinary and len(set(kinds)) > 1 and any(map(_is_large_for_half, arrays))
    return Trial(arrays, sizes, name, ordinary, near_limits, at_integer_ends=at_ends)


def _one_channel(array: Array, count: int, channel: int) -> Array:
    """Alone, a channel's wrong weight is not lost in the rounding of the others' sum."""
    axis = next((at for at in (array.ndim - 1, 1) if array.shape[at : at + 1] == (count,)), None)
    if axis is None:
        return array
    chosen = (np.arange(count) == channel).reshape(-1, *[1] * (array.ndim - 1 - axis))
    return np.where(chosen, 4 * array, 0).astype(array.dtype)


def is_astronomical(array: Array) -> bool:
    """Whether squares overflow or vanish, as when a graph's constants are the ends of the range."""
    if array.dtype != np.float32 or not array.size:
        return False
    sizes = np.abs(array)
    if not np.isfinite(largest := sizes.max()):
        largest = sizes.max(where=np.isfinite(sizes), initial=0)
    return bool(largest > 1e12 or 0 < largest < 1e-10)


def _is_large_for_half(array: Array) -> bool:
    return array.dtype == np.float16 and bool((np.abs(array) > 32).any())


def _interleaved(major: list[TrialPlan], minor: list[TrialPlan]) -> list[TrialPlan]:
    """Two of `major`, then one of `minor`, and so on until both run out."""
    rounds = range(max(len(major), len(minor)))
    return [step for at in rounds for step in (*major[2 * at : 2 * at + 2], *minor[at : at + 1])]
