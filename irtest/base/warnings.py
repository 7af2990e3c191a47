"""Silences a framework's warnings in one thread, which `warnings.catch_warnings` cannot do."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _ThisThread:
    """Stands where a filter has the pattern of its message, and matches by who is warning."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def match(self, message: str) -> bool:
        return threading.get_ident() == self._thread


@contextmanager
def no_warnings() -> Iterator[None]:
    """Adds one filter and takes that one away, so threads may enter and leave in any order."""
    filters: Any = warnings.filters
    entry = ("ignore", _ThisThread(), Warning, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        # Another thread's `catch_warnings` may have put a copy in place of the list.
        current: Any = warnings.filters
        for found in (filters, current):
            with suppress(ValueError):
                found.remove(entry)
