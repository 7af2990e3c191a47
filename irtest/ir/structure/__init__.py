"""The structural answer: whether two modules are equal up to inner names and, if not, how not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from attrs import field, frozen

from irtest.base import gc_pause
from irtest.base.wording import counted
from irtest.ir import walk
from irtest.ir.expr import Call, FunctionCall, If, Loop, Module
from irtest.ir.structure.differences import Change, find_differences
from irtest.ir.structure.equality import first_mismatch

MAX_DIFFERENCES = 8

_MAX_PHRASES = 3
# By kind: the verb for what only `a` has, the verb for what only `b` has, and the noun.
_COUNTED = {
    "trivial binding": ("drops", "adds", "trivial binding"),
    "inline constant": ("inlines", "binds", "constant"),
    "inline tuple": ("inlines", "binds", "tuple"),
    "unused constant": ("drops", "adds", "unused constant"),
    "function": ("drops", "adds", "function"),
}
_UNCOUNTED = {
    "signature": "has another signature",
    "function attribute": "marks a function differently",
    "block": "has other blocks",
    "order": "orders its bindings differently",
    "operand order": "swaps operands",
    "changed result": "returns something else",
    "removed op": "drops ops",
    "added op": "adds ops",
    "other": "is arranged differently",
}


@frozen
class Difference:
    """One place where the modules differ, with the lines that each has there."""

    kind: str
    a: list[str]
    b: list[str]


@frozen
class StructuralDiff:
    equal: bool
    summary: str
    first_mismatch: str | None = None
    differences: list[Difference] = field(factory=list)
    omitted: int = 0
    """How many more differences there are than those listed."""


def structural_equal(a: Module, b: Module) -> bool:
    """Whether the modules are the same up to names. Parameters and outputs go by position."""
    return first_mismatch(a, b) is None


@gc_pause.paused()
def structural_diff(a: Module, b: Module, limit: int = MAX_DIFFERENCES) -> StructuralDiff:
    """Compare as `structural_equal` does, and list up to `limit` differences."""
    mismatch = first_mismatch(a, b)
    if mismatch is None:
        return StructuralDiff(True, "equal up to names")
    findings = list(find_differences(a, b)) or [Change("other", lambda: (mismatch.a, mismatch.b))]
    shown = [Difference(finding.kind, *finding.lines()) for finding in _varied(findings, limit)]
    summary = _summary(_op_count(a), _op_count(b), findings)
    return StructuralDiff(False, summary, str(mismatch), shown, len(findings) - len(shown))


def _varied(findings: Sequence[Change], limit: int) -> list[Change]:
    """Up to `limit` findings in their order, with every kind shown once before any is twice."""
    seen: Counter[str] = Counter()
    ranks = []
    for position, finding in enumerate(findings):
        seen[finding.kind] += 1
        if seen[finding.kind] <= limit:
            ranks.append((seen[finding.kind], position))
    return [findings[position] for position in sorted(at for _, at in sorted(ranks)[:limit])]


def _op_count(module: Module) -> int:
    """The ops of the public functions; a call of a private one counts as one op."""
    bindings = (b for function in module.public for b in walk.all_bindings(function.bindings))
    return sum(isinstance(b.value, (Call, FunctionCall, If, Loop)) for b in bindings)


def _summary(ops_in_a: int, ops_in_b: int, findings: Sequence[Change]) -> str:
    if ops_in_a != ops_in_b:
        return f"b has {counted(ops_in_b, 'op')} for a's {ops_in_a:,}"
    phrases = []
    for (kind, side), count in Counter((f.kind, f.side) for f in findings).items():
        if kind in _COUNTED:
            phrases.append(f"{_COUNTED[kind][side == 'b']} {counted(count, _COUNTED[kind][2])}")
        else:
            changed = f"changes {counted(count, kind.removeprefix('changed '))}"
            phrases.append(_UNCOUNTED.get(kind, changed))
    if len(phrases) > _MAX_PHRASES:
        phrases[_MAX_PHRASES:] = ["more"]
    *others, last = phrases
    return f"b {', '.join(others)} and {last}" if others else f"b {last}"
