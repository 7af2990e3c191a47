"""Tells whether two failures come from one fault.

A reduced failure is known by the ops that the pass changed, and by the instructions of the pass
that it runs and that no model left unchanged does: those are the rewrite at fault.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from attrs import define, field

from irtest.fuzz.editing.edit_graph import EditGraph, EditNode
from irtest.fuzz.models import outline, unpacked
from irtest.fuzz.outcomes import SELF_CONTAINED, WRONG_RESULTS, Cause, Failure
from irtest.ir.dtypes import Array

# A rewrite that is wrong for many ops fails in many ways. This many of them become findings.
MOST_RELATED = 3

_HASHED_BYTES = 1024
_NEAR_ZERO = 1e-8


def cause_of(a: Any, failure: Failure, code: frozenset[int] = frozenset()) -> Cause:
    if failure.kind in WRONG_RESULTS and failure.site:
        return Cause(failure.key, frozenset())
    graph = outline(a)
    changed: Counter[tuple[str, Hashable]] = Counter()
    removed: Counter[str] = Counter()
    # What the pass returned may be too broken to read.
    with suppress(Exception):
        if failure.result is not None:
            after = outline(unpacked(failure.result))
            changed = _spelled(graph) - _spelled(after)
            removed = Counter(graph.ops) - Counter(after.ops)
    ops = {op for op, _ in changed} - {"Identity"} or set(graph.ops)
    siblings = Counter((node.op, frozenset(node.inputs[:1])) for node in graph.nodes if node.is_op)
    twins = any(count > 1 and op in ops for (op, _), count in siblings.items())
    varying = graph.dependent(on_sizes=True)
    constant = any(
        node.is_op and node.op in ops and node.outputs[0] not in varying for node in graph.nodes
    )
    pattern = " ".join(["twins"] * twins + ["constant"] * constant)
    near_zero = any(
        _is_near_zero(graph.constants[wire])
        for node in graph.nodes
        if node.op in removed and _spelling(graph, node) in changed
        for wire in node.inputs
        if wire in graph.constants
    )
    return Cause(failure.key, frozenset(ops), pattern, code, near_zero)


def _is_near_zero(data: Array) -> bool:
    return data.dtype.kind == "f" and 0 < float(abs(data).max(initial=0)) <= _NEAR_ZERO


def _spelled(graph: EditGraph) -> Counter[tuple[str, Hashable]]:
    return Counter(_spelling(graph, node) for node in graph.nodes if node.is_op)


def _spelling(graph: EditGraph, node: EditNode) -> tuple[str, Hashable]:
    def operand(wire: Hashable) -> Hashable:
        data = graph.constants.get(wire)
        return None if data is None else (data.shape, data.ravel()[:_HASHED_BYTES].tobytes())

    return node.op, (node.settings, tuple(map(operand, node.inputs)))


@define
class Causes:
    """The causes of the findings so far. A finding has several once others have joined it."""

    known: list[tuple[str, Cause]] = field(factory=list)
    baseline_coverage: frozenset[int] = frozenset()
    """The instructions that also run where the pass changes nothing."""

    def _rewrite(self, cause: Cause) -> frozenset[int]:
        return cause.code - self.baseline_coverage - {SELF_CONTAINED}

    def _is_branchless(self, cause: Cause) -> bool:
        """Whether the pass went wrong in code that it runs on any graph."""
        return SELF_CONTAINED in cause.code and not self._rewrite(cause)

    def _is_same(self, old: Cause, new: Cause) -> bool:
        old_code, new_code = self._rewrite(old), self._rewrite(new)
        if old.near_zero != new.near_zero:
            return False
        if old.ops == new.ops:
            return old_code <= new_code or new_code <= old_code
        # Ops beyond those of the old failure are ones that the reducer could not remove.
        explained = old.key != "wrong" or bool(old_code and old_code <= new_code)
        return explained and old.ops <= new.ops

    def _is_related(self, old: Cause, new: Cause) -> bool:
        old_code, new_code = self._rewrite(old), self._rewrite(new)
        nested = old_code <= new_code or new_code <= old_code
        if old.key != "wrong" or (old_code and new_code and nested):
            return True
        if old.pattern and old.pattern == new.pattern:
            return True
        if self._is_branchless(old) and self._is_branchless(new):
            return True
        return old.ops <= new.ops or new.ops <= old.ops

    def finding_for(self, reduced: Cause) -> str | None:
        """The finding that a reduced failure belongs to, if there is one."""
        alike = [(name, old) for name, old in self.known if old.key == reduced.key]
        if same := [name for name, old in alike if self._is_same(old, reduced)]:
            return same[0]
        related = [(name, old) for name, old in alike if self._is_related(old, reduced)]
        if len({name for name, _ in related}) < MOST_RELATED:
            return None
        return max(related, key=lambda item: self._likeness(item[1], reduced))[0]

    def _likeness(self, old: Cause, new: Cause) -> tuple[int, int]:
        return -len(self._rewrite(old) ^ self._rewrite(new)), -len(old.ops ^ new.ops)

    def suspect_for(self, whole: Cause) -> str | None:
        """A finding that may explain an unreduced failure, which has its ops and runs its code."""
        for name, old in self.known:
            if old.key != whole.key or not self._rewrite(old) <= whole.code:
                continue
            has_its_ops = old.ops <= whole.ops and old.near_zero == whole.near_zero
            if set(old.pattern.split()) <= set(whole.pattern.split()) and (
                has_its_ops or self._is_general(old)
            ):
                return name
        return None

    def _is_general(self, cause: Cause) -> bool:
        """Whether a fault has been seen on so many ops that it does not depend on them."""
        has_sign = self._rewrite(cause) or cause.pattern or self._is_branchless(cause)
        if cause.key == "wrong" and not has_sign:
            return False
        alike = [(name, old) for name, old in self.known if old.key == cause.key]
        family = {name for name, old in alike if self._is_related(old, cause)}
        return len(family) >= MOST_RELATED
