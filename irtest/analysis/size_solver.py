"""Finds sizes that meet a goal and all conditions, or proves that there are none.

It splits the problem, first by the cases of the goal and then by halving spans, and drops each
part that is seen to be empty.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from itertools import count, product
from typing import NamedTuple

from irtest.analysis.size_equations import Box, Equation, Sizes, narrowed
from irtest.ir import dims
from irtest.ir.dims import Dim
from irtest.ir.operand import Condition

_MOST_PARTS = 100


class Solved(NamedTuple):
    sizes: Sizes | None
    is_decided: bool = True
    """If not, the search gave up, and there may still be a solution."""


class _Part(NamedTuple):
    box: Box
    goals: Sequence[Equation]


def solve(box: Box, goal: Equation, conditions: Sequence[Equation]) -> Solved:
    """Parts with small sizes are taken first, since the trial is cheaper there."""
    turn = count()
    parts = [(0, next(turn), _Part(box, [goal]))]
    for _ in range(_MOST_PARTS):
        if not parts:
            break
        wide, goals = heapq.heappop(parts)[2]
        equations = [*goals, *conditions]
        if _contradict(goals, equations, wide) or (left := narrowed(wide, equations)) is None:
            continue
        corner = {name: low for name, (low, _) in left.items()}
        if (broken := next((x for x in equations if not x.holds(corner)), None)) is None:
            return Solved(corner)
        cases = [_Part(left, case) for case in _cases(goals)]
        for part in cases or [_Part(half, goals) for half in _halves(left, broken)]:
            heapq.heappush(parts, (max(x[0] for x in part.box.values()), -next(turn), part))
    return Solved(None, is_decided=not parts)


def _contradict(goals: Sequence[Equation], equations: Sequence[Equation], box: Box) -> bool:
    """Spans cannot show that `p + s > 512` and `p + s <= 512` exclude each other."""
    own, all_ = ([x for item in group for x in _not_positive(item)] for group in (goals, equations))
    parts = (part for x in own for part in dims.applied_in(x) if part.function == "floordiv")
    scales = {1, *(x.right for x in parts if isinstance(x.right, int) and x.right > 0)}
    sums = (dims.add(dims.multiply(p, n), q) for p, n, q in product(own, scales, [0, *all_]))
    # Counted from their least values, `m * n - n` is seen not to be negative.
    shifted = {name: dims.symbol(name) * int(low < high) + low for name, (low, high) in box.items()}
    return any(dims.at_most(1, x) or dims.at_most(1, dims.substitute(x, shifted)) for x in sums)


def _not_positive(equation: Equation) -> list[Dim]:
    gap, relation = equation.gap, equation.condition.relation
    if relation == "<=":
        return [gap if equation.wanted else dims.subtract(1, gap)]
    return [gap, dims.subtract(0, gap)] if relation == "==" and equation.wanted else []


def _cases(goals: Sequence[Equation]) -> Iterator[list[Equation]]:
    """By which operand of a `min` or a `max` counts, or by which unequal size is larger."""
    sides = (side for x in goals for side in (x.condition.left, x.condition.right))
    choices = [x for side in sides for x in dims.applied_in(side) if x.function in ("min", "max")]
    if choices:
        part = choices[-1]
        for low, high, least_gap in ((part.left, part.right, 0), (part.right, part.left, 1)):
            by = low if part.function == "min" else high
            order = Equation(Condition("<=", low + least_gap, high))
            yield [order, *(_replaced(goal, part, by) for goal in goals)]
    elif not goals[-1].wanted and goals[-1].condition.relation != "<=":
        p, q = goals[-1].condition.left, goals[-1].condition.right
        yield from ([*goals, Equation(Condition("<=", x + 1, y))] for x, y in ((p, q), (q, p)))


def _replaced(goal: Equation, part: dims.Applied, by: dims.Known) -> Equation:
    old = goal.condition
    left, right = (dims.replace(side, part, by) for side in (old.left, old.right))
    if left is None or right is None:
        return goal
    return Equation(Condition(old.relation, left, right), goal.wanted)


def _halves(box: Box, broken: Equation) -> Iterator[Box]:
    if free := [name for name in broken.symbols if box[name][0] < box[name][1]]:
        low, high = box[name := min(free, key=box.__getitem__)]
        middle = min(4 * low, (low + high) // 2)
        yield from ({**box, name: span} for span in ((low, middle), (middle + 1, high)))
