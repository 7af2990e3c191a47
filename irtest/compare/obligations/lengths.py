"""The obligations of lengths: where a size is bounded, a slice cuts, or a result is empty."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

import numpy as np
from attrs import define

from irtest.analysis.extents import reaches
from irtest.analysis.size_equations import LARGEST_SIZE
from irtest.compare.inputs import distributions
from irtest.compare.inputs.sizes import MAX_HINT, PLAIN_SIZE
from irtest.compare.obligations.base import GateOutcome, Lead, NotEmpty, Obligation, Read, SizeCase
from irtest.compare.obligations.leads import at_seams
from irtest.compare.obligations.rankings import is_ranking
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.proof.graph import results_of
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.gauge import Gate
from irtest.compare.solvers.solver import Solver
from irtest.ir import (
    Atom,
    Binding,
    Call,
    Constant,
    Role,
    ShapeExpr,
    TensorType,
    Var,
    dims,
    types,
    walk,
)
from irtest.ir.dtypes import is_float
from irtest.ir.operand import Condition

_USUAL_WINDOW = 7


def of_slice(sides: Sides, var: Var, top: Var, call: Call) -> Iterator[Obligation]:
    """A slice that one side alone has, whose operand or whose end only a run tells."""
    x, _, stops, axes, _ = call.operands
    shape = types.leaves(x.type)[0].shape
    twins = [other for _, other in sides.others(var, Call) if other.op is call.op]
    if not shape or not isinstance(axes, Constant):
        return
    name, along = sides.name(var), axes.data.tolist()
    lengths = [shape[axis] for axis in along]
    if isinstance(stops, Constant) and not any(stops in twin.operands for twin in twins):
        for axis, length, stop in zip(along, lengths, stops.data.tolist(), strict=True):
            if length is None and 0 < stop < MAX_HINT:
                words = f"what it slices never had more than {stop} elements"
                longer = range(stop + 1, LARGEST_SIZE)
                yield HasLength(name, words, x, axis, longer, watched=[var], flag="--inputs")
    ends = [atom.data.tolist() for atom in call.operands[1:3] if isinstance(atom, Constant)]
    if (
        x in sides.pair.graph.varying
        and is_float(dtype_of(x))
        and any(map(is_ranking, sides.exprs.values()))
    ):
        for axis, *cuts in zip(along, *ends, strict=True):
            yield Lead(propose=partial(at_seams, x, axis, cuts))
    is_own_table = isinstance(x, Constant) and not any(x.type == t.operands[0].type for t in twins)
    if is_own_table and stops in sides.pair.graph.varying:
        gate = Gate(var, top, stops, Constant(np.array(lengths)))
        yield GateOutcome(name, "no trial read past the end of its table", gate, 1, watched=[var])


def of_sizes(sides: Sides, binding: Binding) -> Iterator[SizeCase]:
    """Each way in which a size of an op that one side alone has is bounded or divided."""
    var, expr = binding.var, binding.value
    if not (sides.is_own(var) or sides.is_black_box) or isinstance(expr, Var):
        return
    operands = walk.operands_of(expr)
    sizes = [size for leaf in types.leaves(var.type) for size in leaf.shape or ()]
    sizes += [size for x in operands if isinstance(x, ShapeExpr) for size in x.dims]
    is_table = isinstance(expr, Call) and expr.op.picks_rows and isinstance(operands[0], Constant)
    for part in (part for size in sizes for part in dims.applied_in(size)):
        p, q = part.left, part.right
        conditions = []
        if part.function in ("min", "max"):
            conditions = [
                Condition("<=", p + 1, q),
                Condition("<=", q + 1, p),
                *_each_decides(part),
            ]
            conditions += [Condition("==", p, q)] if is_table else []
        elif part.function == "floordiv" and isinstance(q, int) and PLAIN_SIZE < q < LARGEST_SIZE:
            conditions = [Condition("<=", q + 1, p)]
        for case in dict.fromkeys(conditions):
            yield SizeCase(sides.name(var), f"no trial had sizes where {case}", case, True)


def of_window(sides: Sides, binding: Binding) -> Iterator[SizeCase]:
    """Until an input is longer than a window or a stride, those may be as wide as they like."""
    var, call = binding.var, binding.value
    if not (isinstance(call, Call) and sides.is_own(var) and (spans := reaches(call))):
        return
    lengths = (types.leaves(call.operands[0].type)[0].shape or ())[2:]
    for length, reach, stride in zip_longest(lengths, spans, call.attrs["strides"], fillvalue=1):
        if isinstance(length, dims.Sym) and (most := max(reach, stride)) > 1:
            case = Condition("<=", most + 1, length)
            words = f"no trial had sizes where {case}"
            yield SizeCase(sides.name(var), words, case, True, required=most > _USUAL_WINDOW)


def of_result_sizes(sides: Sides) -> Iterator[SizeCase]:
    """Two formulas for the size of a result may part only at a multiple of a stride."""
    in_a, in_b = results_of(sides.pair.a), results_of(sides.pair.b)
    # The sides of a backward pass may have gradients for different parameters.
    for a, b in zip(in_a, in_b, strict=True) if len(in_a) == len(in_b) else ():
        shapes = ([n for leaf in types.leaves(x.type) for n in leaf.shape or ()] for x in (a, b))
        for p, q in zip(*shapes, strict=False):
            if p is not None and q is not None and p != q and dims.symbols_of([p, q]):
                yield SizeCase("", "", Condition("==", p, q), False, required=False)


def _each_decides(part: dims.Applied) -> Iterator[Condition]:
    """Of `min(n, min(m, 512))`, the 512 shows only where it is below both of the others."""
    terms = _terms(part)
    for at, term in enumerate(terms):
        rest = reduce(dims.FUNCTIONS[part.function], terms[:at] + terms[at + 1 :])
        low, high = (term, rest) if part.function == "min" else (rest, term)
        if low is not None and high is not None:
            yield Condition("<=", low + 1, high)


def _terms(part: dims.Applied) -> list[dims.Dim]:
    found: list[dims.Dim] = []
    for side in (part.left, part.right):
        inner = next(dims.applied_in(side), None)
        is_nested = inner and side == dims.FUNCTIONS[part.function](inner.left, inner.right)
        found += _terms(inner) if inner and is_nested else [side]
    return found


def of_unknown_size(sides: Sides, binding: Binding) -> Iterator[Obligation]:
    """For a result whose size only a run tells."""
    var, expr = binding.var, binding.value
    if not sides.is_own(var) or isinstance(expr, Var) or not isinstance(var.type, TensorType):
        return
    name, shape = sides.name(var), var.type.shape
    if shape and None in shape and 0 not in shape:
        yield NotEmpty(name, "its result was empty on every trial", watched=[var])
    # A `squeeze` without axes drops one more when just one element was found.
    if shape is None and isinstance(expr, Call) and expr.op.role is Role.MOVES:
        before = types.leaves(expr.operands[0].type)[0].shape or ()
        for axis in (axis for axis, size in enumerate(before) if size is None):
            words = "its operand never had just one row"
            yield HasLength(name, words, expr.operands[0], axis, range(1, 2), watched=[var])


@define(eq=False)
class HasLength(Obligation):
    """An axis with one of some lengths, when only a run tells its size."""

    operand: Atom
    axis: int
    lengths: range

    def look(self, var: Var, read: Read) -> Any:
        return read(self.operand).shape[self.axis] in self.lengths or None

    def trials(self, solver: Solver) -> Iterator[Trial]:
        found = (along(4 * self.lengths.start) for along in solver.along_each_symbol())
        for sizes in (*filter(None, found), dict(solver.start.sizes)):
            for kind in (distributions.UNMASKED, *distributions.DISTRIBUTIONS[:16]):
                yield solver.planner.plain(sizes, kind)
