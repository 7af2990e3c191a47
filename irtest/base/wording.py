"""Phrases that many messages share."""

from __future__ import annotations

from collections.abc import Collection, Iterable

Line = tuple[str, str]
"""A style (plain, good, bad, unsure, removed, added or dim) and the text."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Collection[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + more or "none"


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `name` may be a slip for."""
    from difflib import get_close_matches

    by_fold = {item.casefold(): item for item in known}
    near = get_close_matches(name.casefold(), by_fold, n=1, cutoff=cutoff)
    return by_fold[near[0]] if near else None


def install_hint(extra: str) -> str:
    """irtest is on no package index, so its name there would install a stranger's package."""
    return f'in a clone of irtest, run: pip install ".[{extra}]"'
