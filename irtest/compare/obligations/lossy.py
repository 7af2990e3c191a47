"""The obligations that hold under the user's own tolerance."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

import numpy as np

from irtest import ops
from irtest.compare.obligations.base import GateOutcome, Lead, Obligation
from irtest.compare.obligations.leads import at_length, of_lengths, of_masks
from irtest.compare.obligations.listing import listed_for
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.obligations.tables import of_every_row, of_odd_rows
from irtest.compare.proof.graph import Pair
from irtest.compare.rounding.distances import is_numeric
from irtest.ir import Atom, Binding, Call, Constant, Expr, walk
from irtest.ir.dtypes import is_float

_SMALL_CONSTANT = 16
_LEAST, _MOST = 1e-3, 1e4
"""A threshold outside these guards against the underflow or overflow of a narrow float."""


def obligations_under_a_tolerance(pair: Pair) -> list[Obligation]:
    """Inputs are ordinary there, and the thresholds that a narrower dtype brings are meant."""
    sides = Sides(pair)
    in_a, in_b = ({_outline(x) for x in side.bindings} for side in (pair.a, pair.b))
    own = [x for x in pair.differing if walk.bodies_of(x.value) or _outline(x) not in in_a & in_b]
    gated = (x for x in own if _reads_integers(sides, x) or _has_stray_threshold(sides, x))
    gates = (x for x in listed_for(sides, gated, True) if isinstance(x, GateOutcome) and x.required)
    # Just past a window, too few elements differ to pass the tolerance.
    windows = {n for x in own if x.var in pair.graph.sized for n in _thresholds(x.value)}
    longer = (Lead(propose=partial(at_length, 4 * int(n))) for n in sorted(windows) if n > 1)
    leads = *longer, *of_lengths(sides), *of_masks(sides), *of_every_row(sides)
    return [*listed_for(sides, own, False), *gates, *of_odd_rows(sides), *leads]


def _reads_integers(sides: Sides, binding: Binding) -> bool:
    """Any token or count is an ordinary input, so the end of a table and a special id count."""
    call, graph = binding.value, sides.pair.graph
    if not isinstance(call, Call) or binding.var not in graph.varying:
        return False
    if call.op in (ops.gather, ops.equal) and dtype_of(call.operands[1]) == "int64":
        return True
    sources = graph.varying.intersection(graph.sources(call.operands))
    return call.op.elementwise and not any(is_float(dtype_of(x)) for x in sources)


def _has_stray_threshold(sides: Sides, binding: Binding) -> bool:
    """One that guards against no overflow or underflow, and does not serve a quantisation."""
    call, graph = binding.value, sides.pair.graph
    if not any(_LEAST < abs(x) < _MOST for x in _thresholds(call)):
        return False
    if not is_float(dtype_of(walk.operands_of(call)[0])):
        return False
    before = [x for read in graph.reads[binding.var] for x in (read, *graph.reads[read])]
    after = [var for var, reads in graph.reads.items() if binding.var in reads]
    return not any(_quantises(sides.exprs.get(var)) for var in (*before, *after))


def _thresholds(expr: Expr) -> list[float]:
    """The single numbers that an op compares its operand with, as float16 holds them."""
    compares = isinstance(expr, Call) and any(
        t.operand and not t.repeats for t in expr.op.thresholds
    )
    numbers = (x.data for x in walk.operands_of(expr) if compares and isinstance(x, Constant))
    with np.errstate(over="ignore"):
        halves = (x.astype(np.float16).item() for x in numbers if x.size == 1 and is_numeric(x))
        return [number for number in halves if np.isfinite(number)]


def _quantises(expr: Expr | None) -> bool:
    if isinstance(expr, Call) and expr.op is ops.cast:
        return expr.attrs["dtype"] not in ("float16", "bfloat16", "float32", "float64")
    return isinstance(expr, Call) and expr.op.rounds_to_whole


def _outline(binding: Binding) -> Hashable:
    """Equal for an op and its copy in another float dtype."""
    expr = binding.value
    if not isinstance(expr, Call):
        return type(expr).__name__
    attrs = expr.attrs.get("payload"), expr.attrs.get("dtype")
    return expr.op, *attrs, *_thresholds(expr), *map(_outline_of_operand, expr.operands)


def _outline_of_operand(atom: Atom) -> Hashable:
    if not isinstance(atom, Constant):
        return None
    is_small = atom.data.size <= _SMALL_CONSTANT and atom.data.dtype.kind in "iu"
    return atom.data.tobytes() if is_small else atom.data.shape
