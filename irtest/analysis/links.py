"""Follows a value back to an input, through ops that only move, scale or shift it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from attrs import frozen

from irtest import ops
from irtest.ir import Atom, Binding, Call, Constant, Expr, TupleItem, Var, walk
from irtest.ir.dtypes import Array
from irtest.ir.op import Role

_MAX_STEPS = 200
_AFFINE = (ops.add, ops.subtract, ops.multiply, ops.divide)


@frozen
class Link:
    """Some value is `scale * param + shift`, element for element."""

    param: Var
    scale: float = 1.0
    shift: float = 0.0

    def input_for(self, value: Any) -> Any:
        return (value - self.shift) / self.scale


class Links:
    def __init__(self, params: Iterable[Var], bindings: Iterable[Binding]) -> None:
        self.params = set(params)
        self.bindings = list(walk.all_bindings(bindings))
        self._exprs = {binding.var: binding.value for binding in self.bindings}

    def to_inputs(self, atom: Atom) -> Iterator[Link]:
        stack = [Link(atom)] if isinstance(atom, Var) else []
        for _ in range(_MAX_STEPS):
            if not stack:
                return
            link = stack.pop()
            if link.param in self.params:
                yield link
            elif link.param in self._exprs:
                for source, scale, shift in _linear_sources(self._exprs[link.param]):
                    combined = link.scale * scale
                    if isinstance(source, Var) and combined and math.isfinite(combined + shift):
                        stack.append(Link(source, combined, link.shift + link.scale * shift))


def _linear_sources(expr: Expr) -> list[tuple[Atom, float, float]]:
    if isinstance(expr, Var | TupleItem):
        return [(walk.operands_of(expr)[0], 1, 0)]
    if not isinstance(expr, Call) or expr.op in (ops.where, ops.shape_of):
        return []
    if expr.op.role is Role.MOVES or expr.op is ops.cast:
        return [(x, 1, 0) for at, x in enumerate(expr.operands) if at not in expr.op.domains]
    if any(isinstance(x, Constant) and x.data.size != 1 for x in expr.operands):
        return []
    found = affine_step(expr)
    return [] if found is None else [(found[0], found[1].item(), found[2].item())]


def affine_step(call: Call) -> tuple[Atom, Array, Array] | None:
    """The x, scale and shift of a call that gives `scale * x + shift`, with constants for both."""
    if call.op is ops.negative:
        return call.operands[0], np.array(-1.0), np.array(0.0)
    for at, atom in enumerate(call.operands if call.op in _AFFINE else ()):
        if isinstance(atom, Constant) and (at or call.op is not ops.divide):
            c, x = atom.data.real.astype(np.float64), call.operands[1 - at]
            ones, zeros = np.ones_like(c), np.zeros_like(c)
            if call.op is ops.add:
                return x, ones, c
            if call.op is ops.subtract:
                return (x, ones, -c) if at else (x, -ones, c)
            with np.errstate(all="ignore"):
                return x, c if call.op is ops.multiply else 1 / c, zeros
    return None
