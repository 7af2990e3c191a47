"""Python identifiers for names that may be any text at all."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Iterable

_MAX_LENGTH = 60
_NOT_ALLOWED = re.compile(r"[^0-9A-Za-z_]+")


class Hint(str):
    """A name that we made up. It helps to print a value, and is never taken for a source name."""

    __slots__ = ()


def is_safe(name: str) -> bool:
    """Whether Python reads `name` as an identifier, and as just this one.

    Only ASCII will do: Python takes identifiers that are equal under NFKC for the same.
    """
    special = keyword.iskeyword(name) or name == "__debug__"
    return name.isascii() and name.isidentifier() and not special


def clean(text: str, fallback: str = "value") -> str:
    """A safe identifier that looks like `text`."""
    if is_safe(text):
        return str(text)
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    # Keep the end of a long name: in a module path, that is the part that differs.
    name = _NOT_ALLOWED.sub("_", "".join(letters))[-_MAX_LENGTH:].strip("_")
    if not name or name[0].isdigit():
        return f"{fallback}_{name}".rstrip("_")
    return name if is_safe(name) else name + "_"


class Namer:
    """Hands out safe identifiers, never the same one twice and none of `reserved`."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self._counts: dict[str, int] = {}

    def claim(self, name: str) -> bool:
        """Take exactly `name`, if it is safe and free."""
        if name in self._taken or not is_safe(name):
            return False
        self._taken.add(name)
        return True

    def fresh(self, text: str, fallback: str = "value") -> str:
        """`text` itself where it can be, else the nearest free identifier."""
        stem = clean(text, fallback)
        return stem if self.claim(stem) else self.numbered(stem)

    def numbered(self, text: str) -> str:
        """`text_1`, `text_2` and so on."""
        stem = clean(text)
        while True:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            if self.claim(name := f"{stem}_{self._counts[stem]}"):
                return name
