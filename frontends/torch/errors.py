"""Shortens PyTorch's errors."""

from __future__ import annotations


def first_line(error: BaseException) -> str:
    """The gist of one of PyTorch's messages, which may run to pages."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__
