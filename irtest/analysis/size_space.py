"""Solves the equations that hold between symbolic sizes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from irtest.analysis.size_equations import LARGEST_SIZE, Box, Equation, Sizes, narrowed
from irtest.analysis.size_solver import Solved, solve
from irtest.ir.operand import Condition

_UNBOUNDED = 1 << 62
_NEAR = 64
_PAIR_RANGE = range(1, 17)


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
        self._equations = list(map(Equation, self.conditions))
        self._solved: dict[tuple[Any, ...], Sizes | None] = {}
        self._goals: dict[tuple[Condition, bool], Solved] = {}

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
        def broken(candidate: Sizes) -> list[Equation]:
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
        equation = Equation(condition)
        emptied = ({**base, name: 0} for name in self.may_be_empty)
        moves = itertools.chain([base], _moves(base, equation.symbols, equation), emptied)
        found = []
        for move in itertools.islice((m for m in moves if equation.holds(m) == holds), 16):
            changed = next((name for name in move if move[name] != base[name]), "")
            valid = move if self.admits(move) else self.nearest(move, changed)
            if valid is not None and equation.holds(valid) == holds and valid not in found:
                found.append(valid)
                yield valid
        if not found and (far := self.solved(condition, holds).sizes):
            yield from filter(self.admits, [{**base, **far}])

    def largest(self, name: str) -> int:
        """No valid size of `name` is larger."""
        return min(self.spans[name][1], LARGEST_SIZE)

    @cached_property
    def spans(self) -> Box:
        """No valid size lies outside of these."""
        names = (*self.symbols, *(name for x in self._equations for name in x.symbols))
        whole = dict.fromkeys(names, (0, _UNBOUNDED))
        return narrowed(whole, self._equations) or whole

    def solved(self, condition: Condition, holds: bool) -> Solved:
        """Values for the symbols that have a say in `condition`, moving any number of them."""
        if (key := (condition, holds)) not in self._goals:
            equations, others = [Equation(condition, holds)], self._equations
            names = set(equations[0].symbols)
            while tied := [x for x in others if not names.isdisjoint(x.symbols)]:
                equations, others = equations + tied, [x for x in others if x not in tied]
                names.update(name for x in tied for name in x.symbols)
            box = {x: (int(x not in self.may_be_empty), LARGEST_SIZE) for x in sorted(names)}
            self._goals[key] = solve(box, equations[0], equations[1:])
        return self._goals[key]

    def never(self, condition: Condition, holds: bool) -> bool:
        """Whether it is proved that no valid sizes make `condition` hold, or fail."""
        return self.solved(condition, holds) == Solved(None)


def _moves(sizes: Sizes, free: Sequence[str], equation: Equation) -> Iterator[Sizes]:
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
