"""Bounds positions by formulas, since a range for each size loses a cap on `past + seq`."""

from __future__ import annotations

from collections.abc import Callable

from attrs import field, frozen

from irtest import ops
from irtest.analysis.value_bounds import ValueBounds
from irtest.ir import Atom, Call, Constant, Dim, ShapeExpr, Var, dims, types, walk

_RESHAPES = (ops.reshape, ops.squeeze, ops.unsqueeze, ops.expand, ops.tile, ops.transpose)
_PICKS = (*_RESHAPES, ops.slice, ops.gather)
_WIDE = ("int32", "int64")
_LARGEST = 2**24
"""Sums of numbers below this do not wrap."""
_DEPTH = 24


@frozen(eq=False)
class Positions:
    bounds: ValueBounds
    top: Var
    """The branch or loop that holds the values asked about, or else one of them."""
    at_most: Callable[[Dim, Dim], bool]
    """Whether one size is at most another at all valid sizes."""
    _calls: dict[Atom, Call] = field(factory=dict, init=False)
    _known: dict[tuple[Atom, int], Dim] = field(factory=dict, init=False)

    def is_below(self, p: Atom, q: Atom, by: int = 1) -> bool:
        """Whether every element of `p` is less than every one of `q`, by at least `by`."""
        return self.at_most(dims.add(self.limit(p, 1), by), self.limit(q, -1))

    def is_always(self, condition: Atom, truth: bool) -> bool:
        if (call := self._call(condition)) is None:
            return False
        op, operands = call.op, call.operands
        if op in (ops.less, ops.less_equal):
            p, q = operands if truth else operands[::-1]
            return self.is_below(p, q, int((op is ops.less) == truth))
        if op in (ops.logical_and, ops.logical_or):
            needs = all if (op is ops.logical_and) == truth else any
            return needs(self.is_always(x, truth) for x in operands)
        return False

    def limit(self, atom: Atom, end: int, depth: int = _DEPTH) -> Dim:
        """No element is above it if `end` is 1, or below it if that is -1."""
        if types.leaves(atom.type)[0].dtype not in (*_WIDE, "bool") or not depth:
            return None
        if isinstance(atom, ShapeExpr):
            return atom.dims[0] if len(atom.dims) == 1 else None
        if (atom, end) not in self._known:
            call = self._call(atom)
            found = self._of_call(call, end, depth - 1) if call else None
            self._known[atom, end] = self._number(atom, end) if found is None else found
        return self._known[atom, end]

    def _of_call(self, call: Call, end: int, depth: int) -> Dim:
        op, operands = call.op, call.operands

        def of(at: int, end: int = end) -> Dim:
            return self.limit(operands[at], end, depth)

        outer = dims.maximum if end > 0 else dims.minimum
        if op in _PICKS or (op is ops.cast and call.attrs["dtype"] in _WIDE):
            return of(0)
        if op is (ops.reduce_max if end > 0 else ops.reduce_min):
            return of(0)
        if op is ops.arange and of(2, 1) == of(2, -1) == 1:
            return dims.subtract(of(1), 1) if end > 0 else of(0)
        if op in (ops.add, ops.subtract):
            return dims.add(of(0), of(1)) if op is ops.add else dims.subtract(of(0), of(1, -end))
        if op is ops.where:
            return outer(of(1), of(2))
        if op is ops.multiply:
            kept = [at for at in (0, 1) if self._is_flag(operands[1 - at])]
            return outer(of(kept[0]), 0) if kept else None
        if op in (ops.cumsum, ops.reduce_sum) and end > 0 and self._is_flag(operands[0]):
            shape, axes = types.leaves(operands[0].type)[0].shape, operands[1]
            if shape and isinstance(axes, Constant) and axes.data.size == 1:
                return dims.subtract(shape[axes.data.item()], int(call.attrs.get("exclusive", 0)))
        return None

    def _call(self, atom: Atom) -> Call | None:
        graph = self.bounds.graph
        if not self._calls and self.top in graph.bindings:
            inside = walk.all_bindings([graph.bindings[self.top]])
            self._calls.update({x.var: x.value for x in inside if isinstance(x.value, Call)})
        is_outer = isinstance(atom, Var) and atom in graph.bindings
        expr = graph.bindings[atom].value if is_outer else self._calls.get(atom)  # type: ignore[index]
        return expr if isinstance(expr, Call) else None

    def _number(self, atom: Atom, end: int) -> int | None:
        found = self.bounds.of(atom, self.top)
        number = float(found.high.max() if end > 0 else found.low.min())
        return int(number) if abs(number) < _LARGEST else None

    def _is_flag(self, atom: Atom) -> bool:
        return dims.at_most(0, self._number(atom, -1)) and dims.at_most(self._number(atom, 1), 1)
