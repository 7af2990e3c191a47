"""Finds float arithmetic on sizes and positions, whose errors short inputs do not show."""

from __future__ import annotations

from irtest import ops
from irtest.analysis.decoders import POSITIONS_NAME
from irtest.compare.rounding.narrow import dtype_of
from irtest.ir import Call, Expr, ShapeExpr, Var, walk
from irtest.ir.dtypes import is_float, is_integer
from irtest.ir.op import Structure
from irtest.lossy.narrowing.units import Units


def position_arithmetic(units: Units) -> list[Var]:
    """The floats between a count and what it decides: an index, a size, a test or an angle.

    float16 stops counting at 2,048 and bfloat16 at 256.
    """
    params = units.program.params
    counts = {param for param in params if POSITIONS_NAME.search(param.name)}
    data = set(params) - counts
    for var, expr in units.exprs.items():
        reads, op = walk.reads(expr), expr.op if isinstance(expr, Call) else None
        if (
            op is ops.shape_of
            or op is ops.arange
            or (op is ops.cumsum and is_integer(dtype_of(var)))
        ):
            counts.add(var)
        elif not data.isdisjoint(x for x in reads if isinstance(x, Var)):
            data.add(var)
        elif any(isinstance(x, ShapeExpr) or x in counts for x in _data_operands(expr)):
            counts.update([] if dtype_of(var) == "bool" or (op and op.periodic) else [var])
    floats = {var for var in counts if dtype_of(var) == "float32"}
    needed: set[Var] = set()
    for var, expr in reversed(units.exprs.items()):
        read = floats.intersection(walk.free_vars(expr))
        if read and (var in needed or _decides(var, expr)):
            needed |= read
    return sorted(needed, key=units.order.__getitem__)


def _data_operands(expr: Expr) -> list[object]:
    """A tensor of zeros that merely has the shape of another counts nothing."""
    domains = expr.op.domains if isinstance(expr, Call) else {}
    operands = enumerate(walk.operands_of(expr))
    return [x for at, x in operands if not isinstance(domains.get(at), Structure)]


def _decides(var: Var, expr: Expr) -> bool:
    if not isinstance(expr, Call) or expr.op is ops.shape_of:
        return False
    return expr.op.periodic or expr.op.jumps or expr.op is ops.resize or not is_float(dtype_of(var))
