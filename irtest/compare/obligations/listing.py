"""Lists the obligations of a pair, op by op."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from irtest import ops
from irtest.compare.obligations.base import GateOutcome, Obligation
from irtest.compare.obligations.changed_numbers import of_changed_numbers
from irtest.compare.obligations.coincidences import of_coincidences
from irtest.compare.obligations.gates import Gates
from irtest.compare.obligations.leads import of_lengths
from irtest.compare.obligations.lengths import of_sizes, of_slice, of_unknown_size
from irtest.compare.obligations.opaque_calls import of_opaque
from irtest.compare.obligations.rankings import of_ranking
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.obligations.tables import of_lost_rows, of_sliced_table, of_table
from irtest.compare.proof.graph import Pair
from irtest.ir import Binding, Call, Constant, Expr, If, Loop, Role, Var, walk
from irtest.ir.dtypes import is_float
from irtest.ir.operand import Condition

_SMALL_CONSTANT = 16
_LEAST, _MOST = 1e-3, 1e4


def obligations_of(
    pair: Pair, gating: bool = True, known_to_differ: bool = False
) -> list[Obligation]:
    """With `gating`, the ops before the two sides count too."""
    sides = Sides(pair)
    bindings = pair.bindings if gating else dict.fromkeys((*pair.a.bindings, *pair.b.bindings))
    found = _listed(sides, bindings, True, known_to_differ)
    return [*found, *of_changed_numbers(sides), *of_lengths(sides), *of_coincidences(sides, found)]


def obligations_under_a_tolerance(pair: Pair) -> list[Obligation]:
    """Inputs are ordinary there, and the thresholds that a narrower dtype brings are meant."""
    sides = Sides(pair)
    in_a, in_b = ({_outline(x) for x in side.bindings} for side in (pair.a, pair.b))
    own = [x for x in pair.differing if walk.bodies_of(x.value) or _outline(x) not in in_a & in_b]
    gated = (x for x in own if _reads_ids(x) or _has_stray_threshold(sides, x))
    gates = (x for x in _listed(sides, gated, True) if isinstance(x, GateOutcome) and x.required)
    return [*_listed(sides, own, False), *gates, *of_lengths(sides), *of_lost_rows(sides)]


def _listed(
    sides: Sides, bindings: Iterable[Binding], by_values: bool, known_to_differ: bool = False
) -> list[Obligation]:
    """Without `by_values`, an op has gates only if sizes decide its result."""
    graph = sides.pair.graph
    found: list[Obligation] = []
    cases: dict[Condition, Obligation] = {}
    for top in (x for x in bindings if x.var in graph.varying or x.var in graph.sized):
        for binding in walk.all_bindings([top]):
            var, expr = binding.var, binding.value
            for case in of_sizes(sides, binding):
                cases.setdefault(case.condition, case)
            if isinstance(expr, If):
                found += Gates(sides, var, top.var).of_branch(expr)
            elif isinstance(expr, Loop):
                found += Gates(sides, var, top.var).of_loop(expr)
            elif isinstance(expr, Call) and expr.op.role is Role.OPAQUE:
                found += of_opaque(sides, var, expr)
            elif isinstance(expr, Call) and expr.operands and (by_values or top.var in graph.sized):
                found += Gates(sides, var, top.var).of_call(expr, known_to_differ)
                found += _of_selection(sides, var, top.var, expr)
        found += of_unknown_size(sides, top)
    return [*cases.values(), *found]


def _of_selection(sides: Sides, var: Var, top: Var, call: Call) -> Iterator[Obligation]:
    """An op that passes on only some of its operand hides the rest."""
    if call.op.picks_rows:
        yield from of_table(sides, var, top, call)
    if call.op is ops.slice and sides.is_own(var):
        yield from of_slice(sides, var, top, call)
        yield from of_sliced_table(sides, var, top, call)
    yield from of_ranking(sides, var, call)


def _reads_ids(binding: Binding) -> bool:
    """Any token is an ordinary input, so the end of a table and a special id both count."""
    call = binding.value
    is_one = isinstance(call, Call) and call.op in (ops.gather, ops.equal)
    return is_one and dtype_of(walk.operands_of(call)[1]) == "int64"


def _has_stray_threshold(sides: Sides, binding: Binding) -> bool:
    """One that guards against no overflow or underflow, and does not serve a quantisation."""
    call, graph = binding.value, sides.pair.graph
    if not isinstance(call, Call) or not any(_LEAST < abs(x) < _MOST for x in _thresholds(call)):
        return False
    before = [x for read in graph.reads[binding.var] for x in (read, *graph.reads[read])]
    after = [var for var, reads in graph.reads.items() if binding.var in reads]
    return not any(_quantises(sides.exprs.get(var)) for var in (*before, *after))


def _thresholds(call: Call) -> list[float]:
    """The single floats that an op compares its operand with, as float16 holds them."""
    atoms = (call.operands[t.operand] for t in call.op.thresholds if t.operand and not t.repeats)
    numbers = (x.data for x in atoms if isinstance(x, Constant) and is_float(x.type.dtype))
    with np.errstate(over="ignore"):
        return [float(x.astype(np.float16).item()) for x in numbers if x.size == 1]


def _quantises(expr: Expr | None) -> bool:
    if isinstance(expr, Call) and expr.op is ops.cast:
        return expr.attrs["dtype"] not in ("float16", "bfloat16", "float32", "float64")
    return isinstance(expr, Call) and expr.op.rounds_to_whole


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
    return expr.op, expr.attrs.get("payload"), expr.attrs.get("dtype"), *_thresholds(expr), *numbers
