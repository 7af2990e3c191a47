"""Conditions between symbolic sizes, evaluated at given sizes or over spans of them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from irtest.ir import dims
from irtest.ir.dims import Known
from irtest.ir.operand import Condition

Sizes = dict[str, int]
Span = tuple[float, float]
Box = dict[str, tuple[int, int]]
"""For each symbol, its least and its most."""
Formula = Callable[[Mapping[str, int]], Any]

LARGEST_SIZE = 1 << 29
"""Sizes are taken to stay below this. Exporters write larger numbers for "to the end"."""

_NARROWINGS = 4

ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "floordiv": lambda p, q: p // q if q else 0,
    "min": min,
    "max": max,
    "broadcast": lambda p, q: q if p == 1 else p,
}
_RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "<=": operator.le,
    "broadcasts with": lambda p, q: p == q or 1 in (p, q),
}


def formula(dim: Known) -> Formula:
    """`dim` as a function of the sizes, which is far quicker to call than substituting."""

    def constant(number: int) -> Formula:
        return lambda sizes: number

    def apply(name: str, p: Formula, q: Formula) -> Formula:
        function = ARITHMETIC[name]
        return lambda sizes: function(p(sizes), q(sizes))

    def named(symbol: dims.Symbol) -> Formula:
        return operator.itemgetter(symbol.name)

    return dims.interpret(dim, constant, named, apply)


def span_of(dim: Known, spans: Mapping[str, Span]) -> Span:
    """The least and the most that `dim` can be, given those of its symbols."""
    return dims.interpret(dim, lambda n: (n, n), lambda symbol: spans[symbol.name], _combined)


def _combined(function: str, p: Span, q: Span) -> Span:
    if function == "broadcast":
        return min(p[0], q[0]), max(p[1], q[1])
    if function == "floordiv" and q[0] < 1:
        # A quotient by 0 is 0, and a quotient by any other whole number is no further from it.
        most = max(map(abs, p))
        return (0, most) if min(p[0], q[0]) >= 0 else (-most, most)
    corners = [ARITHMETIC[function](x, y) for x in p for y in q]  # type: ignore[arg-type]
    return min(corners), max(corners)


def boundary(changed: Callable[[int], bool], start: int, end: int) -> tuple[int, int]:
    """Neighbours on the way from `start` to `end`, of which only the second has `changed`."""
    while abs(end - start) > 1:
        middle = (start + end) // 2
        start, end = (start, middle) if changed(middle) else (middle, end)
    return start, end


class Equation:
    """A condition between sizes, or with `wanted=False` its opposite."""

    def __init__(self, condition: Condition, wanted: bool = True) -> None:
        self.condition, self.wanted = condition, wanted
        self.symbols = dims.symbols_of([condition.left, condition.right])
        # Terms that both sides have cancel in it, as they would not in the spans of the two.
        self.gap = dims.subtract(condition.left, condition.right)
        self.divides = "//" in str(condition)
        self._sides = formula(condition.left), formula(condition.right)
        self._relation = _RELATIONS[condition.relation]
        # A size of 1 broadcasts, but is not what the graph was made for.
        self._intended = operator.eq if condition.relation == "broadcasts with" else self._relation

    def turning_points(self, sizes: Sizes, name: str) -> list[int]:
        """The sizes of `name` around which the order of the two sides changes, nearest first."""

        def order(size: int) -> int:
            p, q = (side({**sizes, name: size}) for side in self._sides)
            return (p > q) - (p < q)

        found: list[int] = []
        for end in (LARGEST_SIZE, 2):
            start = sizes[name]
            if order(end) != (here := order(start)):
                last, first = boundary(lambda size, here=here: order(size) != here, start, end)  # type: ignore[misc]
                found += [first, 2 * first - last, last]
        return [size for size in found if size > 1]

    def narrowed(self, box: Box, name: str) -> tuple[int, int]:
        """The span of `name`, less the stretch at each end on which the equation cannot hold."""
        low, high = box[name]
        own = {symbol: box[symbol] for symbol in self.symbols}

        def may_hold(least: int, most: int) -> bool:
            return self.may_hold({**own, name: (least, most)})

        if not may_hold(low, low):
            _, low = boundary(partial(may_hold, low), low, high)
        if not may_hold(high, high):
            _, high = boundary(partial(may_hold, most=high), high, low)
        return low, high

    def may_hold(self, spans: Mapping[str, Span]) -> bool:
        """False only if it holds nowhere within `spans`."""
        condition = self.condition
        if condition.relation == "broadcasts with":
            for side in (span_of(x, spans) for x in (condition.left, condition.right)):
                if side == (1, 1) or (self.wanted and side[0] <= 1 <= side[1]):
                    return self.wanted
        low, high = (-math.inf, math.inf) if self.gap is None else span_of(self.gap, spans)
        if condition.relation == "<=":
            return low <= 0 if self.wanted else high > 0
        return low <= 0 <= high if self.wanted else (low, high) != (0, 0)

    def holds(self, sizes: Mapping[str, int], as_intended: bool = False) -> bool:
        relation = self._intended if as_intended else self._relation
        return relation(self._sides[0](sizes), self._sides[1](sizes)) == self.wanted


def narrowed(box: Box, equations: Sequence[Equation]) -> Box | None:
    """A smaller box with all the solutions that `box` has. `None` if it is seen to have none."""
    box = dict(box)
    for _ in range(_NARROWINGS):
        before = dict(box)
        for equation in equations:
            for name in equation.symbols:
                if not equation.may_hold(box):
                    return None
                box[name] = equation.narrowed(box, name)
        if box == before:
            break
    return box if all(equation.may_hold(box) for equation in equations) else None
