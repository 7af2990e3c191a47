"""How a lowering declines."""

from __future__ import annotations

from typing import Any


class Unsupported(Exception):
    """This call has no lowering, so it is decomposed or left to PyTorch. Says why not."""


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Unsupported(otherwise)


def first_line(error: BaseException) -> str:
    """The gist of one of PyTorch's messages, which may run to pages."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__
