"""Solves the equations that hold between symbolic sizes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from irtest.ir import dims
from irtest.ir.dims import Known
from irtest.ir.operand import Condition

Sizes = dict[str, int]
Span = tuple[float, float]
Formula = Callable[[Mapping[str, int]], Any]

LARGEST_SIZE = 1 << 29
"""Sizes are taken to stay below this. Exporters write larger numbers for "to the end"."""

_UNBOUNDED, _NARROWINGS = 1 << 62, 4
_NEAR = 64
_PAIR_RANGE = range(1, 17)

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


class _Equation:
    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        self.symbols = dims.symbols_of([condition.left, condition.right])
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

    def narrowed(self, spans: Mapping[str, tuple[int, int]], name: str) -> tuple[int, int]:
        """The span of `name`, less the stretch at each end on which the equation cannot hold."""
        low, high = spans[name]
        own = {symbol: spans[symbol] for symbol in self.symbols}

        def may_hold(least: int, most: int) -> bool:
            return self._may_hold({**own, name: (least, most)})

        if may_hold(low, high) and not may_hold(low, low):
            _, low = boundary(partial(may_hold, low), low, high)
        if may_hold(low, high) and not may_hold(high, high):
            _, high = boundary(partial(may_hold, most=high), high, low)
        return low, high

    def _may_hold(self, spans: Mapping[str, Span]) -> bool:
        condition = self._condition
        p, q = span_of(condition.left, spans), span_of(condition.right, spans)
        if condition.relation == "broadcasts with" and any(x[0] <= 1 <= x[1] for x in (p, q)):
            return True
        return p[0] <= q[1] and (condition.relation == "<=" or q[0] <= p[1])

    def holds(self, sizes: Mapping[str, int], as_intended: bool = False) -> bool:
        relation = self._intended if as_intended else self._relation
        return relation(self._sides[0](sizes), self._sides[1](sizes))


class SizeSpace:
    """The assignments of sizes under which `a` runs."""

    def __init__(
        self,
        symbols: Sequence[str],
        conditions: Iterable[Condition],
        may_be_empty: Sequence[str] = (),
    ) -> None:
        self.symbols, self.may_be_empty = list(symbols), may_be_empty
        self.conditions = list(conditions)
        self._equations = list(map(_Equation, self.conditions))
        self._solved: dict[tuple[Any, ...], Sizes | None] = {}

    def admits(self, sizes: Mapping[str, int]) -> bool:
        return all(equation.holds(sizes) for equation in self._equations)

    def nearest(self, wanted: Sizes, pinned: str = "") -> Sizes | None:
        """Valid sizes close to `wanted`, leaving the `pinned` symbol as it is."""
        key = (*wanted.values(), pinned)
        if key not in self._solved:
            loose_first = (False,) if pinned and wanted[pinned] == 1 else (True, False)
            start = {x: n if x == pinned else self._clamped(x, n) for x, n in wanted.items()}
            repaired = (self._repair(dict(start), pinned, intended) for intended in loose_first)
            self._solved[key] = next((sizes for sizes in repaired if sizes is not None), None)
        return self._solved[key]

    def _clamped(self, name: str, size: int) -> int:
        low, high = self.spans.get(name, (size, size))
        return max(low, min(size, high))

    def _repair(self, sizes: Sizes, pinned: str, intended: bool) -> Sizes | None:
        def broken(candidate: Sizes) -> list[_Equation]:
            return [e for e in self._equations if not e.holds(candidate, intended)]

        while failing := broken(sizes):
            free = [name for name in reversed(failing[0].symbols) if name != pinned]
            mending = (m for m in _moves(sizes, free, failing[0]) if failing[0].holds(m, intended))
            better = (m for m in itertools.islice(mending, 64) if len(broken(m)) < len(failing))
            if (found := next(better, None)) is None:
                return None
            sizes = found
        return sizes

    def with_size(self, base: Sizes, name: str, size: int) -> Sizes | None:
        is_possible = self._clamped(name, size) == size
        return self.nearest({**base, name: size}, name) if is_possible else None

    def where(self, base: Sizes, condition: Condition, holds: bool) -> Iterator[Sizes]:
        """Valid sizes near `base` at which `condition` holds, or at which it fails."""
        equation = _Equation(condition)
        emptied = ({**base, name: 0} for name in self.may_be_empty)
        moves = itertools.chain([base], _moves(base, equation.symbols, equation), emptied)
        found = []
        for move in itertools.islice((m for m in moves if equation.holds(m) == holds), 16):
            changed = next((name for name in move if move[name] != base[name]), "")
            valid = move if self.admits(move) else self.nearest(move, changed)
            if valid is not None and equation.holds(valid) == holds and valid not in found:
                found.append(valid)
                yield valid

    def largest(self, name: str) -> int:
        """No valid size of `name` is larger."""
        return min(self.spans[name][1], LARGEST_SIZE)

    @cached_property
    def spans(self) -> dict[str, tuple[int, int]]:
        """For each symbol, a least and a most that no valid size lies outside of."""
        names = (*self.symbols, *(name for x in self._equations for name in x.symbols))
        spans = dict.fromkeys(names, (0, _UNBOUNDED))
        for _ in range(_NARROWINGS):
            before = dict(spans)
            for equation in self._equations:
                for name in equation.symbols:
                    spans[name] = equation.narrowed(spans, name)
            if spans == before:
                break
        return spans


def _moves(sizes: Sizes, free: Sequence[str], equation: _Equation) -> Iterator[Sizes]:
    """Changes of one symbol: near ones, solved ones, far ones. Then to 1, and of two symbols."""

    def by(distances: range) -> Iterator[Sizes]:
        for distance, name, sign in itertools.product(distances, free, (1, -1)):
            if (size := sizes[name] + sign * distance) > 1:
                yield {**sizes, name: size}

    yield from by(range(1, _NEAR))
    yield from ({**sizes, name: n} for name in free for n in equation.turning_points(sizes, name))
    # Divisibility has no turning point to find.
    yield from by(range(_NEAR, 16 * _NEAR) if equation.divides else range(0))
    for name in free:
        yield {**sizes, name: 1}
    for p, q in itertools.combinations(free, 2):
        for m, n in itertools.product(_PAIR_RANGE, repeat=2):
            yield {**sizes, p: m, q: n}
