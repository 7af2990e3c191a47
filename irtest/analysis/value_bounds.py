"""Carries bounds through a graph, to rule out what no input can bring about."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import evolve

from irtest import ops
from irtest.analysis.dataflow import Dataflow
from irtest.analysis.size_equations import Span, span_of
from irtest.ir import (
    Atom,
    Binding,
    Body,
    Call,
    Constant,
    Dim,
    If,
    Loop,
    Role,
    ShapeExpr,
    TensorType,
    TupleExpr,
    TupleItem,
    Var,
    types,
    walk,
)
from irtest.ir.dtypes import Array, float_format, holds_floats, integer_range, is_float, is_integer
from irtest.ir.inference import KERNEL_FAILURES
from irtest.ir.signatures import tensor_type
from irtest.ops import bounds
from irtest.ops.bounds import Bounds

_MOST_KEPT = 1 << 14
"""Ends with more elements than this give way to their extremes."""


class ValueBounds:
    """The bounds of the values of one graph, worked out as they are asked for."""

    def __init__(
        self,
        graph: Dataflow,
        inputs: Mapping[Var, Bounds],
        spans: Mapping[str, Span],
        nonfinite: bool = False,
    ) -> None:
        self.graph, self.spans, self.nonfinite = graph, spans, nonfinite
        self._known = {
            p: self._typed(inputs.get(p, Bounds()), p, wraps=False) for p in graph.params
        }
        self._exprs = {x.var: x.value for x in walk.all_bindings(graph.bindings.values())}
        self._fields: dict[Var, list[Bounds]] = {}
        self._dead: set[Var] = set()

    @property
    def has_fixed_sizes(self) -> bool:
        return all(low == high for low, high in self.spans.values())

    def of(self, atom: Atom, within: Var | None = None) -> Bounds:
        """`within` is the branch or loop that holds `atom`, if one does."""
        with np.errstate(all="ignore"):
            for binding in self.graph.cone([atom, *filter(None, [within])], self._known):
                self._bind(binding)
            return self._atom(atom)

    def is_dead(self, var: Var, within: Var) -> bool:
        """Whether `var` is in a body that is never entered."""
        self.of(within)
        return var in self._dead

    def _span(self, dim: Dim) -> Span:
        if dim is None:
            return 0, bounds.LARGEST
        return span_of(dim, self.spans)

    def _atom(self, atom: Atom) -> Bounds:
        if isinstance(atom, Var):
            return self._known.get(atom) or self._typed(Bounds(), atom)
        if isinstance(atom, ShapeExpr) and atom.dims:
            least, most = zip(*map(self._span, atom.dims), strict=True)
            return Bounds(least, most, True, shape=(len(least),))
        if not isinstance(atom, Constant) or atom.data.dtype.kind in "OUSc" or not atom.data.size:
            return Bounds()
        data = atom.data
        low, high = (data, data) if data.size <= _MOST_KEPT else (data.min(), data.max())
        whole = not holds_floats(data.dtype) or (low is high and bool((data % 1 == 0).all()))
        low, high = (np.nan_to_num(np.asarray(end, np.float64)) for end in (low, high))
        return Bounds(low, high, whole, shape=data.shape, data=data)

    def _typed(self, found: Bounds, var: Var, wraps: bool = True) -> Bounds:
        """`found`, with what the type of `var` adds."""
        type_ = var.type
        if not isinstance(type_, TensorType):
            return found
        low, high, whole = found.low, found.high, found.whole
        if max(low.size, high.size) > _MOST_KEPT:
            low, high = low.min(), high.max()
        least, most = -bounds.LARGEST, bounds.LARGEST
        if type_.dtype == "bool":
            least, most, whole = 0, 1, True
        elif is_integer(type_.dtype):
            (least, most), whole = map(float, integer_range(type_.dtype)), True
            low, high = np.floor(low), np.ceil(high)
            if wraps and (low.min() < least or high.max() > most) and var not in self.graph.sized:
                low, high = np.array(least), np.array(most)
        elif is_float(type_.dtype) and not self.nonfinite:
            least, most = -float_format(type_.dtype).largest, float_format(type_.dtype).largest
        shape = None if type_.shape is None else tuple(self._span(dim)[1] for dim in type_.shape)
        low, high = np.clip(low, least, most), np.clip(high, least, most)
        return Bounds(low, high, whole, found.norm, shape, total=found.total)

    def _bind(self, binding: Binding) -> None:
        var, expr = binding.var, binding.value
        operands = [self._atom(atom) for atom in walk.operands_of(expr)]
        found = Bounds()
        if isinstance(expr, Var):
            self._known[var] = operands[0]
            return
        if isinstance(expr, Call):
            found = self._call(var, expr, operands)
        elif isinstance(expr, TupleItem) and isinstance(expr.value, Var):
            fields = self._fields.get(expr.value)
            found = fields[expr.index] if fields else bounds.hull(operands[0])
        elif isinstance(expr, If):
            takes = operands[0].high.max() > 0, operands[0].low.min() < 1
            results = list(map(self._body, walk.bodies_of(expr), takes))
            found = bounds.hull(*(x for x, taken in zip(results, takes, strict=True) if taken))
        elif isinstance(expr, Loop):
            trips, goes = (float(operand.high.max()) for operand in operands[:2])
            trip = expr.body.params[0]
            self._known[trip] = self._typed(Bounds(0, max(trips - 1, 0)), trip, wraps=False)
            self._body(expr.body, trips > 0 and goes > 0)
        self._known[var] = self._typed(found, var)

    def _body(self, body: Body, entered: bool) -> Bounds:
        if not entered:
            self._dead.update(x.var for x in walk.all_bindings(body.bindings))
        for binding in body.bindings:
            self._bind(binding)
        parts = [self._atom(atom) for atom in walk.flatten([body.result])]
        return bounds.hull(*parts) if parts else Bounds()

    def _call(self, var: Var, call: Call, operands: list[Bounds]) -> Bounds:
        op = call.op
        if op is ops.shape_of:
            return Bounds(0, max(operands[0].shape or (bounds.LARGEST,)))
        if op is ops.top_k:
            self._fields[var] = _best_few(*operands, **call.attrs)
        if self._peak_axes(call) is not None:
            return Bounds(operands[0].low.min() - operands[0].high.max(), 0)
        if op is ops.exp and operands[0].is_last(self._peak_axes(self._call_of(call.operands[0]))):
            return Bounds(0, 1, total=(1, math.inf))
        if (divisor := self._divisor(call)) is not None and is_integer(tensor_type(var).dtype):
            return bounds.remainder(op, operands[0], self._atom(divisor))
        rule = op.bounds or (bounds.moved if op.role is Role.MOVES else None)
        try:
            found = Bounds() if rule is None else rule(op, *operands, **call.attrs)
        except KERNEL_FAILURES:
            return Bounds()
        if (length := self._normalised(call)) is None:
            return found
        low, high = np.maximum(found.low, -length), np.minimum(found.high, length)
        return evolve(found, low=low, high=high, norm=length)

    def _call_of(self, atom: Atom) -> Call | None:
        expr = self._exprs.get(atom) if isinstance(atom, Var) else None
        return expr if isinstance(expr, Call) else None

    def _peak_axes(self, call: Call | None) -> Array | None:
        """The axes of x less its maximum along those, with which a softmax is spelled out."""
        peak = self._call_of(call.operands[1]) if call and call.op is ops.subtract else None
        if not call or not peak or peak.op is not ops.reduce_max or not peak.attrs["keepdims"]:
            return None
        x, axes = peak.operands
        is_of_x = x is call.operands[0] and is_float(types.leaves(x.type)[0].dtype)
        return self._atom(axes).data if is_of_x else None

    def _divisor(self, call: Call) -> Atom | None:
        """The k of a remainder that is spelled out: x less k times its quotient by k."""
        product = self._call_of(call.operands[1]) if call.op is ops.subtract else None
        if product and product.op is ops.multiply:
            for quotient, k in (product.operands, product.operands[::-1]):
                inner = self._call_of(quotient)
                divides = inner and inner.op in (ops.divide, ops.floor_divide)
                if inner and divides and inner.operands == (call.operands[0], k):
                    return k
        return None

    def _normalised(self, call: Call) -> float | None:
        """The length of the rows of a norm that is spelled out: x over the root of its squares."""
        if call.op is ops.divide:
            return self._covers(call.operands[1], call.operands[0], 1)
        if call.op is not ops.multiply:
            return None
        x, y = call.operands
        return self._covers(x, y, -1) or self._covers(y, x, -1)

    def _covers(self, atom: Atom, x: Atom, power: float) -> float | None:
        """An n such that `atom ** (1 / power)` is at least the length of a row of x over n."""
        call = self._call_of(atom)
        if call is None or isinstance(call.operands[0], TupleExpr):
            return None
        op, first, last = call.op, call.operands[0], self._atom(call.operands[-1])
        exponents = {ops.sqrt: 0.5, ops.reciprocal: -1.0}
        if op is ops.power and last.data is not None and last.data.size == 1:
            exponents[op] = float(last.data.item())
        if exponents.get(op):
            return self._covers(first, x, power / exponents[op])
        if op is ops.divide and isinstance(first, Constant) and (first.data == 1).all():
            return self._covers(call.operands[1], x, -power)
        if op in (ops.add, ops.maximum) and power > 0:
            others = zip(call.operands, call.operands[::-1], strict=True)
            kept = (p for p, q in others if isinstance(q, Constant) and (q.data >= 0).all())
            return next((self._covers(p, x, power) for p in kept), None)
        shape = self._atom(x).shape
        if op not in (ops.reduce_sum, ops.reduce_mean) or power != 2 or not shape:
            return None
        axes = [] if last.data is None else (last.data.reshape(-1) % len(shape)).tolist()
        if len(shape) - 1 not in axes or not call.attrs["keepdims"] or not self._squares(first, x):
            return None
        return math.sqrt(self._atom(x).count(axes)) if op is ops.reduce_mean else 1.0

    def _squares(self, atom: Atom, x: Atom) -> bool:
        call = self._call_of(atom)
        if call is None or call.operands[0] is not x:
            return False
        other = call.operands[-1]
        is_two = isinstance(other, Constant) and bool((other.data == 2).all())
        return (call.op is ops.multiply and other is x) or (call.op is ops.power and is_two)


def _best_few(x: Bounds, k: Bounds, *, axis: int, largest: bool, **attrs: Any) -> list[Bounds]:
    """The values and the indices of a `top_k`. The largest of a row is at least its mean."""
    values, count = bounds.hull(x), x.count([axis])
    if x.is_last(axis) and largest and k.low.min() >= 1:
        values = evolve(values, total=(x.total[0] / max(count, 1), x.total[1]))
    return [values, Bounds(0, count - 1)]
