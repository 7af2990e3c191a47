"""Lists the obligations of a pair, op by op."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from irtest import ops
from irtest.compare.obligations.base import Obligation
from irtest.compare.obligations.changed_numbers import of_changed_numbers
from irtest.compare.obligations.coincidences import of_coincidences
from irtest.compare.obligations.gates import Gates
from irtest.compare.obligations.leads import of_lengths, of_masks
from irtest.compare.obligations.lengths import (
    of_result_sizes,
    of_sizes,
    of_slice,
    of_unknown_size,
    of_window,
)
from irtest.compare.obligations.opaque_calls import of_opaque
from irtest.compare.obligations.rankings import of_ranking
from irtest.compare.obligations.sides import Sides
from irtest.compare.obligations.sliced_tables import of_windows_on_table
from irtest.compare.obligations.tables import of_sliced_table, of_table
from irtest.compare.proof.graph import Pair
from irtest.ir import Binding, Call, If, Loop, Role, Var, walk
from irtest.ir.operand import Condition


def obligations_of(
    pair: Pair, gating: bool = True, known_to_differ: bool = False
) -> list[Obligation]:
    """With `gating`, the ops before the two sides count too."""
    sides = Sides(pair)
    bindings = pair.bindings if gating else dict.fromkeys((*pair.a.bindings, *pair.b.bindings))
    found = listed_for(sides, bindings, True, known_to_differ)
    leads = *of_lengths(sides), *of_masks(sides), *of_result_sizes(sides)
    return [*found, *of_changed_numbers(sides), *leads, *of_coincidences(sides, found)]


def listed_for(
    sides: Sides, bindings: Iterable[Binding], by_values: bool, known_to_differ: bool = False
) -> list[Obligation]:
    """Without `by_values`, an op has gates only if sizes decide its result."""
    graph = sides.pair.graph
    found: list[Obligation] = []
    cases: dict[Condition, Obligation] = {}
    for top in (x for x in bindings if x.var in graph.varying or x.var in graph.sized):
        for binding in walk.all_bindings([top]):
            var, expr = binding.var, binding.value
            for case in (*of_sizes(sides, binding), *of_window(sides, binding)):
                cases.setdefault(case.condition, case).required |= case.required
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
        yield from of_windows_on_table(sides, var, call)
    yield from of_ranking(sides, var, call)
