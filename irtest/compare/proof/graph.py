"""The values of both sides in one table, and the ways of cutting pieces out of it."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice

import numpy as np
from attrs import field, frozen

from irtest import ops
from irtest.analysis.dataflow import Dataflow
from irtest.frontends.opaque_attributes import attributes
from irtest.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Constant,
    Role,
    ShapeExpr,
    TupleExpr,
    Var,
    dims,
    walk,
)
from irtest.ir.dtypes import Array, float_format, is_float, is_integer
from irtest.ir.op import ARITHMETIC
from irtest.ir.signatures import symbols_in
from irtest.ir.types import TensorType, leaves
from irtest.ir.walk import constants_in, opaque_calls

_A, _B, _BOTH = 1, 2, 3
_KIN, _FAR_KIN = 3, 16
_INEXACT = ("float", "bfloat", "complex", "any")


def body_of(params: Iterable[Var], bindings: Iterable[Binding], results: Iterable[Atom]) -> Body:
    return Body(tuple(params), (Block(tuple(bindings)),), TupleExpr(tuple(results)))


def is_infinite(atom: Atom) -> bool:
    """Whether it is a constant that holds an infinity."""
    holds = isinstance(atom, Constant) and is_float(atom.type.dtype) and np.isinf(atom.data).any()
    return bool(holds)


def results_of(body: Body) -> tuple[Atom, ...]:
    assert isinstance(body.result, TupleExpr)
    return body.result.fields


@frozen(eq=False)
class Pair:
    """Two computations to be told apart.

    A trial's arrays go through `prefix`, once and at the declared precision; `a` and `b` both take
    what it gives.
    """

    prefix: Body
    a: Body
    b: Body
    noisy: frozenset[Var] | None = None
    """The values whose rounding may explain a difference; `None` for all in `a` and `b`."""
    own_constants: frozenset[Constant] = field()
    """The constants that only one side has."""

    @property
    def params(self) -> tuple[Var, ...]:
        return self.prefix.params

    @property
    def bindings(self) -> list[Binding]:
        """Those of the prefix and of both sides, each once."""
        return list(dict.fromkeys((*self.prefix.bindings, *self.a.bindings, *self.b.bindings)))

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.params, self.bindings)

    @cached_property
    def symbols(self) -> list[str]:
        """The sizes that it depends on."""
        reads = (atom for binding in self.bindings for atom in walk.reads(binding.value))
        read = dims.symbols_of(dim for x in reads if isinstance(x, ShapeExpr) for dim in x.dims)
        return list(dict.fromkeys((*symbols_in(self.params), *read)))

    @cached_property
    def steps(self) -> dict[Var, Call]:
        """The ops that turn a last bit of a computed float into a jump."""
        found: dict[Var, Call] = {}
        rounded: set[Var] = set()
        for binding in walk.all_bindings((*self.a.bindings, *self.b.bindings)):
            expr, var = binding.value, binding.var
            reads_rounded = not rounded.isdisjoint(walk.free_vars(expr))
            if not isinstance(expr, Call):
                rounded.update([var] if reads_rounded or walk.bodies_of(expr) else [])
                continue
            role, floats = expr.op.role, all(is_float(leaf.dtype) for leaf in leaves(var.type))
            jumps = expr.op.jumps or role is Role.CONVERTS or not (floats or role is Role.MOVES)
            found.update({var: expr} if reads_rounded and jumps else {})
            if floats and (reads_rounded or role not in (Role.MOVES, Role.EXACT, Role.CONVERTS)):
                rounded.add(var)
        return found

    @cached_property
    def chooses(self) -> bool:
        """Whether a last bit may decide more than which way a number is rounded."""
        calls = self.steps.values()
        return not all(x.op.role is Role.CONVERTS or x.op.rounds_to_whole for x in calls)

    @cached_property
    def has_hidden_arithmetic(self) -> bool:
        """Whether `a` rounds a float that reaches the outputs only through a step."""
        shown = set(results_of(self.a))
        for binding in reversed(list(self.a.bindings)):
            var, expr = binding.var, binding.value
            if var in shown and var not in self.steps:
                shown.update(walk.free_vars(expr))
            elif isinstance(expr, Call) and expr.op.role in ARITHMETIC and var not in self.steps:
                is_computed = is_float(leaves(var.type)[0].dtype) and var in self.graph.varying
                if is_computed:
                    return True
        return False

    @cached_property
    def masked_outputs(self) -> list[bool]:
        """For each output, whether `a` puts an infinity there on purpose, as in a ban of tokens."""
        passing = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.cast, ops.log_softmax)
        found: set[Atom] = set()
        for binding in walk.all_bindings(self.a.bindings):
            call = binding.value
            if not isinstance(call, Call) or call.op.role is Role.MOVES or call.op in passing:
                reads = walk.operands_of(call)
                is_masked = any(atom in found or is_infinite(atom) for atom in reads)
                found.update([binding.var] if is_masked else [])
        return [atom in found for atom in results_of(self.a)]

    @own_constants.default
    def _one_sided_constants(self) -> frozenset[Constant]:
        in_a, in_b = (
            set(constants_in(side.bindings, results_of(side))) for side in (self.a, self.b)
        )
        return frozenset(in_a ^ in_b)

    @property
    def weight_count(self) -> int:
        return sum(constant.data.size for constant in constants_in(self.a.bindings))

    @cached_property
    def differing(self) -> list[Binding]:
        """The bindings that only one side runs."""
        in_a, in_b = ({binding.var for binding in side.bindings} for side in (self.a, self.b))
        own = in_a ^ in_b
        return [binding for binding in (*self.a.bindings, *self.b.bindings) if binding.var in own]

    @cached_property
    def exact_outputs(self) -> list[bool]:
        """For each output, whether `a` computes it without any float, and so without rounding."""
        floating: set[Atom] = set()

        def floats(atom: Atom) -> bool:
            return atom in floating or any(
                leaf.dtype.startswith(_INEXACT) for leaf in leaves(atom.type)
            )

        for binding in walk.all_bindings(self.a.bindings):
            inner = [body.result for body in walk.bodies_of(binding.value)]
            if any(map(floats, (*walk.reads(binding.value), *walk.flatten(inner)))):
                floating.add(binding.var)
        return [not floats(atom) for atom in results_of(self.a)]

    @cached_property
    def differs_in_bits(self) -> bool:
        """Whether one side edits the bits of a float, and nothing that differs is arithmetic.

        A cast that truncates is within an ulp of one that rounds, and that is all its meaning.
        """
        calls = [x.value for x in walk.all_bindings(self.differing) if isinstance(x.value, Call)]
        is_exact = all(call.op.role in (Role.MOVES, Role.EXACT, Role.CONVERTS) for call in calls)
        return is_exact and any(call.op is ops.bitcast for call in calls)

    @cached_property
    def b_is_narrower(self) -> bool:
        """Whether `b` computes in a float dtype with fewer bits than any of `a`."""

        def fewest_bits(side: Body) -> int:
            dtypes = {leaf.dtype for x in side.bindings for leaf in leaves(x.var.type)}
            return min((float_format(d).mantissa_bits for d in dtypes if is_float(d)), default=64)

        return fewest_bits(self.b) < fewest_bits(self.a)

    @cached_property
    def has_own_opaque(self) -> bool:
        """Whether one side has an opaque call that the other has not."""
        in_a, in_b = (
            {call.attrs for call in opaque_calls(side.bindings)} for side in (self.a, self.b)
        )
        return in_a != in_b

    @cached_property
    def opaque_floats(self) -> Array:
        """The numbers in the attributes of opaque calls, which may be thresholds or keys."""
        return np.concatenate([[], *(attributes(x).floats for x in opaque_calls(self.bindings))])

    @cached_property
    def twin_operands(self) -> frozenset[tuple[str, Atom]]:
        """By its label, what an opaque op reads on both sides."""
        calls = (opaque_calls(side.bindings) for side in (self.a, self.b))
        a, b = ({(c.attrs["label"], x) for c in side for x in c.operands} for side in calls)
        return frozenset(a & b)

    @cached_property
    def computed_constants(self) -> frozenset[Var]:
        """The values that depend on no input, which someone may have folded."""
        found: set[Var] = set()
        for binding in (*self.a.bindings, *self.b.bindings):
            reads = walk.reads(binding.value)
            if all(isinstance(atom, Constant) or atom in found for atom in reads):
                found.add(binding.var)
        return frozenset(found)


class Graph(Dataflow):
    """All of `a`'s bindings, then those that only `b` has."""

    @classmethod
    def of(cls, pair: Pair) -> Graph:
        """The two sides of a pair, without what comes before them."""
        return cls(pair.a.params, dict.fromkeys((*pair.a.bindings, *pair.b.bindings)))

    def copy(self) -> Graph:
        return Graph(self.params, self.bindings.values())

    def can_cut(self, var: Var) -> bool:
        """Whether a region may begin at `var`. Sizes and positions stay with what they index."""
        if not isinstance(var.type, TensorType):
            return False
        return var in self.varying or (var in self.sized and not is_integer(var.type.dtype))

    def cut(self, a: Iterable[Atom], b: Iterable[Atom], skipped: Container[Var] = ()) -> list[Var]:
        """The latest values from which both `a` and `b` are computed, with any inputs left over."""
        return [var for var, is_last in self._walk_back(a, b, skipped) if is_last][::-1]

    def clean_cut(self, a: Atom, b: Atom) -> list[Var]:
        """A cut with no part or copy of a value that one side reads whole, as of rotary halves."""
        skipped: set[Var] = set()
        while True:
            frontier = self.cut([a], [b], skipped)
            inside = {binding.var for binding in self.cone([a, b], frontier)} - skipped
            inside = {var for var in inside if var in self.varying and self.can_cut(var)}
            if not (parts := {var for var in frontier if self._has_kin(var, inside)}):
                return self.unrelated(frontier)
            skipped |= parts

    def unrelated(self, frontier: Sequence[Var]) -> list[Var]:
        """`frontier`, with sources in the place of each value that is close kin to another.

        Of `x * mask` and `mask`, neither can be drawn or rounded without regard to the other.
        """
        members, passed = set(frontier), count(1)
        most = _FAR_KIN * len(frontier)
        moved = self.moved_back(
            frontier, lambda x: self._has_kin(x, members) and next(passed) < most
        )
        # An iteration that adds its input at every step is kin to it all the way back.
        return moved if next(passed) <= most else self.moved_back(frontier, lambda _: False)

    def _has_kin(self, var: Var, among: Container[Var], steps: int = _KIN) -> bool:
        expr = self.bindings[var].value if var in self.bindings else None
        is_light = isinstance(expr, Call) and (expr.op.elementwise or expr.op.role is Role.MOVES)
        reads = self.reads[var] if steps and (is_light or isinstance(expr, Var)) else ()
        return any(read in among or self._has_kin(read, among, steps - 1) for read in reads)

    def moved_back(self, frontier: Sequence[Var], passes: Callable[[Var], bool]) -> list[Var]:
        """`frontier`, moved back past the values that `passes` and those that cannot be cut."""
        stack, seen, found = list(frontier), set(frontier), []
        while stack:
            var = stack.pop()
            if var in self.bindings and (not self.can_cut(var) or passes(var)):
                fresh = [read for read in dict.fromkeys(self.reads[var]) if read not in seen]
                seen.update(fresh)
                stack += fresh
            else:
                found.append(var)
        return sorted(found, key=self.order.__getitem__)

    def moved_on(
        self, frontier: Sequence[Var], a: Atom, b: Atom, shared: Container[Var]
    ) -> Sequence[Var]:
        """`frontier`, moved on to the `shared` values that rest on what just one of the two reads.

        An op that does the work of several reads operands that only the others need.
        """
        cones = [self.cone([atom], frontier) for atom in (a, b)]
        common = _inputs_of(cones[0], [a]) & _inputs_of(cones[1], [b])
        apart = set(frontier) - common
        for binding in (*cones[0], *cones[1]):
            if common.isdisjoint(self.reads[binding.var]):
                apart.add(binding.var)
            else:
                common.add(binding.var)
        stops = {x for x in apart - {a, b} if x in shared and x in self.varying and self.can_cut(x)}
        if stops.issubset(frontier):
            return frontier
        return self.unrelated(list(_inputs_of(self.cone([a, b], {*frontier, *stops}), [a, b])))

    def meet_within(self, a: Atom, b: Atom, steps: int) -> bool:
        """Whether their cut is at most `steps` values away."""
        return next(islice(self._walk_back([a], [b]), steps, None), None) is None

    def _walk_back(
        self, a: Iterable[Atom], b: Iterable[Atom], skipped: Container[Var] = ()
    ) -> Iterator[tuple[Var, bool]]:
        sides: dict[Var, int] = {}
        heap: list[tuple[int, Var]] = []

        def reach(atoms: Iterable[Atom], side: int) -> None:
            for atom in atoms:
                if isinstance(atom, Var):
                    if atom not in sides:
                        heapq.heappush(heap, (-self.order[atom], atom))
                    sides[atom] = sides.get(atom, 0) | side

        reach(a, _A)
        reach(b, _B)
        while heap:
            _, var = heapq.heappop(heap)
            is_shared = sides[var] == _BOTH and var not in skipped
            is_last = var not in self.bindings or (is_shared and self.can_cut(var))
            yield var, is_last
            if not is_last:
                reach(self.reads[var], sides[var])

    def widen(self, frontier: Sequence[Var], steps: int) -> list[Var]:
        """A frontier that lies `steps` ops earlier."""
        passed: set[Var] = set()
        current = list(frontier)
        for _ in range(steps):
            passed.update(current)
            current = self.moved_back(current, passed.__contains__)
        return current

    def pair(
        self,
        a: Sequence[Atom],
        b: Sequence[Atom],
        frontier: Sequence[Var] | None = None,
        params: Sequence[Var] | None = None,
    ) -> Pair:
        """`a` against `b` from `frontier` on, the frontier being computed from `params`.

        Both default to the graph's inputs.
        """
        params = self.params if params is None else params
        frontier = params if frontier is None else frontier
        return Pair(
            body_of(params, self.cone(frontier, params), frontier),
            body_of(frontier, self.cone(a, frontier), a),
            body_of(frontier, self.cone(b, frontier), b),
        )

    def spliced(self, outputs: Sequence[Atom], in_a: Var, in_b: Var, region: Pair) -> Pair:
        """`outputs` against themselves with `in_b` in the place of `in_a`.

        Everything but `region` is then the same on both sides, so only its rounding is noise.
        """
        after, changed = [], {in_a}
        for binding in self.cone(outputs):
            if not changed.isdisjoint(self.reads[binding.var]):
                changed.add(binding.var)
                after.append(binding)
        a, b = [*region.a.bindings, *after], [*region.b.bindings, Binding(in_a, in_b), *after]
        needed = {var for side in (a, b) for var in _inputs_of(side, outputs)}
        frontier = sorted(needed, key=self.order.__getitem__)
        return Pair(
            body_of(self.params, self.cone(frontier), frontier),
            body_of(frontier, a, outputs),
            body_of(frontier, b, outputs),
            frozenset(binding.var for binding in region.bindings),
            region.own_constants,
        )


def _inputs_of(bindings: Sequence[Binding], results: Iterable[Atom]) -> set[Var]:
    """The values that are read before `bindings` define them."""
    needed = {atom for atom in results if isinstance(atom, Var)}
    for binding in reversed(bindings):
        needed.discard(binding.var)
        needed.update(walk.free_vars(binding.value))
    return needed
