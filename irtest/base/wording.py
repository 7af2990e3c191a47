"""Phrases that many messages share."""

from __future__ import annotations


def install_hint(extra: str) -> str:
    """irtest is on no package index, so its name there would install a stranger's package."""
    return f'in a clone of irtest, run: pip install ".[{extra}]"'
