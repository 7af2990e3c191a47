"""What a computation needs in order to run, and whether one graph's needs cover another's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeAlias

from irtest.ir import dims
from irtest.ir.dims import Known
from irtest.ir.operand import Condition

Path: TypeAlias = tuple[Hashable, ...]
"""The branches and loops around a computation, outermost first."""

Need: TypeAlias = tuple[Path, Condition | int]
"""On a path, either a condition holds, or the computation with this number succeeds."""


def unmet(needs: Iterable[Need], assumed: set[Need]) -> list[Need]:
    """Those of `needs` that may fail although all of `assumed` hold."""
    conditions: dict[Path, list[Condition]] = defaultdict(list)
    for path, item in assumed:
        if isinstance(item, Condition):
            conditions[path].append(item)

    def is_met(path: Path, item: Condition | int) -> bool:
        around = [path[:depth] for depth in range(len(path) + 1)]
        if any((outer, item) in assumed for outer in around):
            return True
        given = (condition for outer in around for condition in conditions[outer])
        return isinstance(item, Condition) and any(implies(known, item) for known in given)

    return [need for need in needs if not is_met(*need)]


def implies(known: Condition, wanted: Condition) -> bool:
    """Whether `wanted` holds wherever `known` does. False also means "cannot tell"."""
    slack, gap = known.right - known.left, wanted.right - wanted.left
    if known.relation == "<=":
        return wanted.relation == "<=" and dims.at_most(slack, gap)
    if known.relation != "==":
        return False
    if wanted.relation == "<=":
        return dims.at_most(slack, gap) or dims.at_most(-slack, gap)
    gaps = [gap] if wanted.relation == "==" else [gap, wanted.left - 1, wanted.right - 1]
    return any(_vanishes_with(slack, gap) for gap in gaps)


def _vanishes_with(zero: Known, dim: Known) -> bool:
    if dims.divide_exactly(dim, zero) is not None:
        return True
    return dims.differ(dims.divide_exactly(zero, dim) or 0, 0)
