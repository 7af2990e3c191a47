"""Lines of Python source, and literals that keep users' text as text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

from irtest.ir import Var
from irtest.ir.names import Namer
from irtest.ir.text.literals import tuple_text

WIDTH = 100
INDENT = "    "


class Source:
    """Python source under construction. It remembers which binding each line belongs to."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.owners: list[Var | None] = []
        self.owner: Var | None = None
        self._margin = ""

    def line(self, *texts: str) -> None:
        self.lines += [text and self._margin + text for text in texts]
        self.owners += [self.owner] * len(texts)

    def listing(self, opening: str, items: Sequence[str], closing: str = ")") -> None:
        """A call or a signature, broken over lines only where one line is too short."""
        joined = ", ".join(items)
        room = WIDTH - len(self._margin)
        if len(opening) + len(joined) + len(closing) <= room or not items:
            self.line(opening + joined + closing)
            return
        self.line(opening)
        for text in [joined] if len(INDENT + joined) <= room else (f"{item}," for item in items):
            self.line(INDENT + text)
        self.line(closing)

    @contextmanager
    def suite(self, opening: str, items: Sequence[str] = (), closing: str = "") -> Iterator[None]:
        """A `listing` that ends in a colon, under which lines are indented."""
        self.listing(opening, items, f"{closing}:")
        outer, self._margin = self._margin, self._margin + INDENT
        try:
            yield
        finally:
            self._margin = outer

    def gap(self) -> None:
        """A blank line, unless one is there or a suite has just been opened."""
        if self.lines and self.lines[-1] and not self.lines[-1].endswith(":"):
            self.line("")


class Identifiers(Namer):
    """Never gives a name with leading underscores: `__builtins__` and its like mean something."""

    def fresh(self, text: str, fallback: str = "value") -> str:
        return super().fresh(text.lstrip("_"), fallback)


def quote(text: str | bytes) -> str:
    """A literal in ASCII, so that no encoding or line separator can change it."""
    spelled = ascii(text)
    start = spelled.find("'")
    if start > 1 or '"' in spelled or spelled[-1] == '"':
        return spelled
    return f'{spelled[:start]}"{spelled[start + 1 : -1]}"'


def literal(value: Any) -> str:
    """An attribute's value, or a nested list of such values, as source."""
    if isinstance(value, tuple):
        return tuple_text(map(literal, value))
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str | bytes):
        return quote(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)


def keywords_of(attrs: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    """`name=value` for each attribute that is not at its default. 1, 1.0 and True all differ."""
    return [
        f"{name}={literal(value)}"
        for name, value in attrs.items()
        if name not in defaults or literal(defaults[name]) != literal(value)
    ]


def import_lines(imports: Iterable[tuple[str, str]]) -> list[str]:
    """Statements for (module, name) pairs. An empty module stands for a plain `import name`."""
    lines = []
    for module, pairs in groupby(sorted(set(imports)), itemgetter(0)):
        names = ", ".join(name for _, name in pairs)
        lines += [f"from {module} import {names}"] if module else [f"import {names}", ""]
    return lines[:-1] if lines and not lines[-1] else lines
