"""Pairs the inputs, or the outputs, of two functions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from irtest.analysis.decoders import cache_slot
from irtest.base.errors import Error
from irtest.base.wording import listed

T = TypeVar("T")

_SHOWN = 6


def pair_names(
    in_a: Sequence[str],
    in_b: Sequence[str],
    explicit: Mapping[str, str],
    what: str,
    notes: list[str],
) -> dict[int, int]:
    """Positions in `in_a` to those in `in_b`: as told, by name, by place in a cache, by order."""
    pairs = {
        at: in_b.index(explicit[name]) for at, name in enumerate(in_a) if explicit.get(name) in in_b
    }
    if len(set(pairs.values())) < len(pairs):
        raise Error(f"map pairs two {what} of a with the same one of b")

    def left_over() -> tuple[dict[int, str], dict[int, str]]:
        taken = set(pairs.values())
        return (
            {at: name for at, name in enumerate(in_a) if at not in pairs},
            {at: name for at, name in enumerate(in_b) if at not in taken},
        )

    left, right = left_over()
    named = not (_is_numbered(in_a) or _is_numbered(in_b))
    if named or len(left) != len(right) or sorted(left.values()) == sorted(right.values()):
        found = paired_by_key(left, right)
        if list(found.values()) != sorted(found.values()):
            notes.append(f"{what} matched by name; b declares them in another order")
        pairs |= found
    slots = [{at: cache_slot(name) for at, name in side.items()} for side in left_over()]
    # A flat numbering fits several layouts, so it counts only if it accounts for the whole cache.
    if {None, *slots[0].values()} == {None, *slots[1].values()}:
        pairs |= paired_by_key(*slots)
    left, right = left_over()
    if len(left) == len(right):
        renamed = [f"{p}={q}" for p, q in zip(left.values(), right.values(), strict=True) if p != q]
        if named and renamed:
            notes.append(f"{what} matched by position: {listed(renamed, _SHOWN)}")
        pairs |= dict(zip(left, right, strict=True))
    return pairs


def _is_numbered(names: Sequence[str]) -> bool:
    """Whether these are the names that we give to outputs that have none."""
    return bool(names) and names[0] == "output_0"


def paired_by_key(left: Mapping[T, Hashable], right: Mapping[T, Hashable]) -> dict[T, T]:
    """Both give each item's key, or `None`. Several that have the same key are paired in order."""
    waiting: dict[Hashable, list[T]] = {}
    for item, key in reversed(list(right.items())):
        waiting.setdefault(key, []).append(item)
    waiting.pop(None, None)
    return {item: found.pop() for item, key in left.items() if (found := waiting.get(key))}
