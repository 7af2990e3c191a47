"""Reads the obligations of a pair off the records of its ops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from irtest import ops
from irtest.compare.inputs.hints import NARROW_LIMITS
from irtest.compare.inputs.sizes import LARGEST_SIZE, MAX_HINT, PLAIN_SIZE
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.outcomes import Invalid
from irtest.compare.search.changed_numbers import of_changed_numbers
from irtest.compare.search.lengths import of_long_inputs, of_slice, of_unknown_rank
from irtest.compare.search.obligations import (
    BY_SIZE,
    GateOutcome,
    NotEmpty,
    Obligation,
    SizeCase,
    Tie,
)
from irtest.compare.search.opaque_calls import of_opaque
from irtest.compare.search.rankings import of_ranking
from irtest.compare.search.sides import Sides, dtype_of
from irtest.compare.search.tables import of_lost_rows, of_sliced_table, of_table
from irtest.compare.solvers.gauge import Gate
from irtest.ir import (
    Atom,
    Binding,
    Body,
    Call,
    Constant,
    If,
    Loop,
    ShapeExpr,
    Sym,
    Var,
    dims,
    types,
    walk,
)
from irtest.ir.dtypes import Array, is_float, is_integer
from irtest.ir.op import Role, Threshold
from irtest.ir.operand import Condition

_SIDES = {-1: "below", 1: "above"}
_SMALL_CONSTANT, _FEW = 16, 8
_JOINS = {ops.logical_and: 2, ops.logical_or: 2, ops.reduce_min: 1, ops.reduce_max: 1}
"""The ops that join truths, with the number of operands that hold those."""


def obligations_of(
    pair: Pair, gating: bool = True, known_to_differ: bool = False
) -> list[Obligation]:
    """With `gating`, the ops before the two sides count too."""
    bindings = (
        pair.bindings if gating else list(dict.fromkeys((*pair.a.bindings, *pair.b.bindings)))
    )
    listing = _Listing(pair, known_to_differ)
    found = listing.of(bindings, by_values=True)
    return [*found, *of_changed_numbers(listing.sides), *of_long_inputs(listing.sides)]


def obligations_under_a_tolerance(pair: Pair) -> list[Obligation]:
    """Inputs are ordinary there, so no threshold between floats counts."""
    listing = _Listing(pair, False)
    in_a, in_b = ({_outline(x) for x in side.bindings} for side in (pair.a, pair.b))
    own = [x for x in pair.differing if walk.bodies_of(x.value) or _outline(x) not in in_a & in_b]
    by_ids = listing.of(filter(_reads_ids, own), by_values=True)
    return [
        *listing.of(own, by_values=False),
        *(obligation for obligation in by_ids if isinstance(obligation, GateOutcome)),
        *of_long_inputs(listing.sides),
        *of_lost_rows(listing.sides),
    ]


def _reads_ids(binding: Binding) -> bool:
    """Any token is an ordinary input, so the end of a table and a special id both count."""
    call = binding.value
    is_one = isinstance(call, Call) and call.op in (ops.gather, ops.equal)
    return is_one and dtype_of(walk.operands_of(call)[1]) == "int64"


def _outline(binding: Binding) -> Hashable:
    """Equal for an op and its copy in another float dtype."""
    expr = binding.value
    if not isinstance(expr, Call):
        return type(expr).__name__
    constants = (x.data for x in expr.operands if isinstance(x, Constant))
    numbers = (
        x.tobytes() if x.size <= _SMALL_CONSTANT and x.dtype.kind in "iu" else x.shape
        for x in constants
    )
    return expr.op, expr.attrs.get("payload"), expr.attrs.get("dtype"), *numbers


def _number(atom: Atom) -> str:
    is_one = (
        isinstance(atom, Constant) and atom.data.size == 1 and atom.data.dtype.kind not in "OUS"
    )
    return f"{float(atom.data.item()):g}" if is_one else "its threshold"  # type: ignore[union-attr]


class _Listing:
    def __init__(self, pair: Pair, known_to_differ: bool) -> None:
        self.pair, self.graph, self.known_to_differ = pair, pair.graph, known_to_differ
        self.sides = Sides(pair)
        self.exprs = {x.var: x.value for x in walk.all_bindings(pair.bindings)}

    def of(self, bindings: Iterable[Binding], by_values: bool) -> list[Obligation]:
        found: list[Obligation] = []
        cases: dict[tuple[Condition, bool], Obligation] = {}
        for top in bindings:
            if top.var not in self.graph.varying and top.var not in self.graph.sized:
                continue
            for binding in walk.all_bindings([top]):
                for case in self._size_cases(binding):
                    cases.setdefault((case.condition, case.holds), case)
                found += self._of_binding(
                    binding, top.var, by_values or top.var in self.graph.sized
                )
        return [*cases.values(), *found]

    def _of_binding(self, binding: Binding, top: Var, gates: bool) -> Iterator[Obligation]:
        var, expr = binding.var, binding.value
        name, gate = self.sides.name(var), partial(Gate, var, top)
        if isinstance(expr, If):
            for side, which, body in ((1, "then", expr.then), (-1, "else", expr.otherwise)):
                unreached = f"no trial took the {which} branch"
                yield GateOutcome(
                    name, unreached, gate(expr.condition), side, _fails_in(body), watched=[var]
                )
        elif isinstance(expr, Loop):
            yield from self._of_loop(name, expr, var, top)
        elif isinstance(expr, Call):
            if expr.op.role is Role.OPAQUE:
                yield from of_opaque(self.sides, var, expr)
            if gates:
                yield from self._of_call(name, var, top, expr)
        is_own = var is top and self.sides.is_own(var)
        shape = getattr(var.type, "shape", None) or ()
        if is_own and isinstance(expr, Call):
            yield from of_unknown_rank(name, var, expr)
        if is_own and None in shape and 0 not in shape and not isinstance(expr, Var):
            yield NotEmpty(name, "its result was empty on every trial", watched=[var])

    def _of_loop(self, name: str, loop: Loop, var: Var, top: Var) -> Iterator[Obligation]:
        starts = Gate(var, top, loop.trips, Constant(np.array(0))), Gate(var, top, loop.condition)
        for gate in starts:
            yield GateOutcome(
                name, "no trial entered the loop", gate, 1, _fails_in(loop.body), watched=[var]
            )
        limits = [x.trips for _, x in self.sides.others(var, Loop)]
        first = next(iter(loop.body.bindings), None)
        if isinstance(loop.trips, Constant) and limits and first:
            most = loop.trips.data.item()
            if all(isinstance(x, Constant) and x.data.item() > most for x in limits):
                inner, last = first.var, Constant(np.array(most - 2))
                gate = Gate(inner, top, loop.body.params[0], last)
                yield GateOutcome(name, f"no trial took all {most} trips", gate, 1, watched=[inner])
        goes_on = next(walk.flatten([loop.body.result]))
        if isinstance(goes_on, Var) and isinstance(self.exprs.get(goes_on), Call):
            for side, words in (
                (-1, "no trial left the loop early"),
                (1, "no trial took a second trip"),
            ):
                yield GateOutcome(name, words, Gate(goes_on, top, goes_on), side, watched=[goes_on])

    def _of_call(self, name: str, var: Var, top: Var, call: Call) -> Iterator[Obligation]:
        op, first = call.op, call.operands[0] if call.operands else var
        thresholds = list(op.thresholds)
        if op.role is Role.CONVERTS and is_float(dtype_of(first)) and is_integer(dtype_of(var)):
            thresholds.append(Threshold(number=1, jumps=True, repeats=True))
        for threshold in thresholds:
            yield from self._of_threshold(name, var, top, call, threshold)
        if op is ops.where and isinstance(first, Var):
            yield from self._of_condition(name, var, top, first)
        elif op in _JOINS and all(map(self._is_truth, call.operands[: _JOINS[op]])):
            # Each part may have held on some trial, and the whole on none.
            yield from self._of_condition(name, var, top, var)
        counts = op is ops.arange or (op is ops.cast and dtype_of(first) != "bool")
        is_range = ops.arange in (op, getattr(self.exprs.get(first), "op", None))  # type: ignore[arg-type]
        if (
            (top in self.graph.sized or is_range)
            and counts
            and (limit := NARROW_LIMITS.get(dtype_of(var)))
        ):
            gate = Gate(var, top, call.operands[op is ops.arange], Constant(np.array(limit + 1)))
            words = f"no position passed {limit}, where {dtype_of(var)} stops counting"
            yield GateOutcome(name, words, gate, 1, watched=[var], flag=BY_SIZE)
        if op.picks_rows:
            yield from of_table(self.sides, var, top, call)
        if op is ops.slice and self.sides.is_own(var):
            yield from of_slice(self.sides, var, top, call)
            yield from of_sliced_table(self.sides, var, top, call)
        yield from of_ranking(self.sides, var, call)

    def _of_condition(self, name: str, var: Var, top: Var, condition: Var) -> Iterator[Obligation]:
        # A guard against NaN may be idle, since free inputs are finite.
        required = self.known_to_differ or not self._asks_for_nonfinite(condition)
        gate, excuse = Gate(var, top, condition), self._fails_by(condition)
        common = self._common(var, top) | {"required": required}
        for side, words in ((1, "held"), (-1, "failed")):
            yield GateOutcome(name, f"its condition never {words}", gate, side, excuse, **common)

    def _common(self, var: Var, top: Var) -> dict[str, Any]:
        return {"watched": [var]} | ({"flag": BY_SIZE} if top in self.graph.sized else {})

    def _is_truth(self, atom: Atom) -> bool:
        """Whether it is a boolean, or a number that was cast from one."""
        expr = self.exprs.get(atom) if isinstance(atom, Var) else None
        is_cast = isinstance(expr, Call) and expr.op is ops.cast
        return dtype_of(atom) == "bool" or (is_cast and self._is_truth(walk.operands_of(expr)[0]))

    def _of_threshold(
        self, name: str, var: Var, top: Var, call: Call, threshold: Threshold
    ) -> Iterator[Obligation]:
        left, at = call.operands[0], threshold.operand
        right = Constant(np.array(threshold.number)) if at is None else call.operands[at]
        floats = is_float(dtype_of(left))
        if ("f" if floats else "i") not in threshold.kinds or dtype_of(left) == "bool":
            return
        by_size = top in self.graph.sized
        gate, number = Gate(var, top, left, right), _number(right)
        common = self._common(var, top)
        if threshold.repeats:
            # Drawn values cross many steps, but positions may not reach even the first.
            sides = [1] if by_size and threshold.number >= 0 else []
        else:
            sides = [] if call.op is ops.equal else [-1, 1]
        for side in sides:
            words = f"no operand was {_SIDES[side]} {number}"
            yield GateOutcome(name, words, gate, side, self._fails_by(var), **common)
        if threshold.jumps and not (threshold.repeats and at is not None):
            words, required = f"no operand was at {number}", call.op is ops.equal or not floats
            yield Tie(name, words, gate, 0, exact=not floats, required=required, **common)
        for computed, constant in ((left, right), (right, left)):
            for odd in self._odd_elements(constant):
                words, gate = (
                    f"no operand was at {np.nanmax(odd):g}",
                    Gate(var, top, computed, Constant(odd)),
                )
                yield Tie(name, words, gate, 0, exact=not floats, **common)

    def _odd_elements(self, atom: Atom) -> Iterator[Array]:
        """Of many thresholds, each of the few that the other side lacks, with NaN for the rest."""
        own = [x for x in self.pair.own_constants if x.data.size > 1 and x.data.dtype.kind in "fiu"]
        if isinstance(atom, Constant) and atom in own:
            alike = (
                x.data.reshape(-1) for x in own if x is not atom and x.data.dtype == atom.data.dtype
            )
            for other in alike:
                if other.size <= MAX_HINT and len(odd := np.setdiff1d(atom.data, other)) <= _FEW:
                    yield from (np.where(atom.data == number, atom.data, np.nan) for number in odd)

    def _fails_by(self, condition: Var) -> Callable[[Invalid], bool]:
        """An assertion: `a` fails at an op whose operands follow from this condition alone."""

        def excused(outcome: Invalid) -> bool:
            graph, at = self.graph, outcome.refused_at
            if outcome.finite or dtype_of(condition) != "bool" or not isinstance(at, Var):
                return bool(outcome.finite)
            cone = graph.cone([at], [condition])
            leaves = {read for x in cone for read in graph.reads[x.var]} - {x.var for x in cone}
            return leaves == {condition}

        return excused

    def _asks_for_nonfinite(self, condition: Var) -> bool:
        for binding in self.graph.cone([condition]) if condition in self.graph.reads else ():
            call = binding.value
            if isinstance(call, Call) and dtype_of(binding.var) == "bool":
                constants = (x.data for x in call.operands if isinstance(x, Constant))
                if call.op in (ops.isnan, ops.isinf) or any(map(_is_infinite, constants)):
                    return True
        return False

    def _size_cases(self, binding: Binding) -> Iterator[SizeCase]:
        """Each way in which a size of an op that one side alone has is bounded or divided."""
        var, expr = binding.var, binding.value
        if not (self.sides.is_own(var) or self.sides.is_black_box) or isinstance(expr, Var):
            return
        sizes = [size for leaf in types.leaves(var.type) for size in leaf.shape or ()]
        sizes += [
            size for x in walk.operands_of(expr) if isinstance(x, ShapeExpr) for size in x.dims
        ]
        reads_table = (
            isinstance(expr, Call) and expr.op.picks_rows and isinstance(expr.operands[0], Constant)
        )
        for part in (part for size in sizes for part in _applied(size)):
            p, q = part.left, part.right
            conditions = []
            if part.function in ("min", "max"):
                conditions = [Condition("<=", p + 1, q), Condition("<=", q + 1, p)]
                conditions += [Condition("==", p, q)] if reads_table else []
            elif (
                part.function == "floordiv" and isinstance(q, int) and PLAIN_SIZE < q < LARGEST_SIZE
            ):
                conditions = [Condition("<=", q + 1, p)]
            for condition in conditions:
                yield SizeCase(
                    self.sides.name(var), f"no trial had sizes where {condition}", condition, True
                )


def _applied(size: dims.Dim) -> Iterator[dims.Applied]:
    factors = (x for monomial, _ in size.terms for x in monomial) if isinstance(size, Sym) else ()
    for factor in factors:
        if isinstance(factor, dims.Applied):
            yield factor
            yield from (
                inner for operand in (factor.left, factor.right) for inner in _applied(operand)
            )


def _fails_in(body: Body) -> Callable[[Invalid], bool]:
    inner = {binding.var for binding in walk.all_bindings(body.bindings)}
    return lambda outcome: bool(outcome.finite) or outcome.refused_at in inner


def _is_infinite(data: Array) -> bool:
    return data.dtype.kind == "f" and bool(np.isinf(data).any())
