"""Finds the declared shapes that `a`'s own graph breaks, since a pass may have trusted them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from attrs import evolve

from irtest.base import deadline
from irtest.base.errors import Error
from irtest.base.wording import listed
from irtest.compare.report import Report
from irtest.frontends.common.claims import CLAIMS
from irtest.ir import Dim, Expr, Function, Module, TensorType, Var, dims
from irtest.ir.dtypes import Array
from irtest.ir.op import Value
from irtest.ops.evaluator import Env, Evaluator, Sizes, symbol_sizes

Shapes = dict[Var, Sequence[Dim]]

_SHOWN = 2


def with_broken_declarations(a: Module, report: Report) -> Report:
    """`report`, which says `different`, with a note if `a` declares shapes that do not hold."""
    if a not in CLAIMS or not (claims := CLAIMS[a]()):
        return report
    function, sizes = a.main, {}
    shapes: Shapes = {
        x.var: x.var.type.shape
        for x in function.bindings
        if x.var.name in claims and isinstance(x.var.type, TensorType)
        if x.var.type.shape is not None
    }
    arrays = [(report.witness or {}).get(param.name) for param in function.params]
    if report.witness and all(array is not None for array in arrays):
        with suppress(Error, deadline.OutOfTime):
            sizes = symbol_sizes(function.params, arrays)
            shapes = {
                var: [dims.substitute(size, sizes) for size in shape]
                for var, shape in shapes.items()
            }
            if _needs_a_run(function, shapes, claims):
                _ShapeRecorder(shapes).run(function, arrays)
    broken = [
        f"{var.name} as {_text(claims[var.name])}, which is {_text(shape)}"
        for var, shape in shapes.items()
        if var.name in claims and _breaks(shape, claims[var.name], sizes)
    ]
    if not broken:
        return report
    note = (
        "a declares shapes that its graph does not imply, and b may have trusted them: "
        f"{listed(broken, _SHOWN)}{' on the witness' if sizes or report.witness else ''}"
    )
    return evolve(report, notes=[note, *report.notes])


def _needs_a_run(function: Function, shapes: Shapes, claims: Mapping[str, Sequence[Dim]]) -> bool:
    claimed = (x.var for x in function.bindings if x.var.name in claims)
    return any(var not in shapes or None in shapes[var] for var in claimed)


def _breaks(shape: Sequence[Dim], declared: Sequence[Dim], sizes: Mapping[str, int]) -> bool:
    """A label that no input has claims nothing."""
    if len(shape) != len(declared):
        return True
    wanted = (dims.substitute(size, sizes) for size in declared)
    return any(
        isinstance(claim, int) and size is not None and size != claim
        for size, claim in zip(shape, wanted, strict=True)
    )


def _text(shape: Sequence[Dim]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


class _ShapeRecorder(Evaluator):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self.shapes = shapes

    def evaluate(self, var: Var, expr: Expr, env: Env, sizes: Sizes) -> Value:
        deadline.check()
        value: Array = super().evaluate(var, expr, env, sizes)
        if isinstance(value, np.ndarray | np.generic):
            self.shapes[var] = value.shape
        return value
