"""Which files are suites. Other plugins collect TOML and JSON too, so the content has a say."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

_HEAD_BYTES = 1 << 20
_NEVER = (".py", ".md", ".rst", ".ipynb")
_MARKS = (
    rb"""\bversion["']?\s*[:=]\s*\d""",
    rb"""\[\s*["']?stage["']?\s*\]|\bstage["']?\s*[:=]\s*[\[{]""",
    rb"""\bcheck["']?\s*[:=]\s*["']\w+["']""",
    rb"""\b(?:models|command)["']?\s*[:=]\s*["'\[]""",
)


def is_suite(path: Path, session: pytest.Session) -> bool:
    """It has to be named on the command line or by a pattern, and to look like one."""
    if path.suffix.lower() in _NEVER:
        return False
    patterns = session.config.getini("irtest_suites")
    named = any(fnmatchcase(path.name.lower(), pattern.lower()) for pattern in patterns)
    asked_for = session.isinitpath(path)
    if not named and not asked_for:
        return False
    try:
        with path.open("rb") as file:
            # Without their zeros, UTF-16 and UTF-32 spell the keys as ASCII does.
            head = file.read(_HEAD_BYTES).replace(b"\0", b"")
    except OSError:
        return False
    # A suite with one key mistyped has to be an error, and not a file that nobody runs.
    return sum(bool(re.search(mark, head)) for mark in _MARKS) >= (2 if asked_for else 3)
