"""Reads files whole, as bytes or as text."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from irtest.base.errors import Error
from irtest.io import formats
from irtest.io.formats import PathLike


def read_bytes(path: PathLike) -> bytes:
    try:
        if Path(path).is_char_device():
            # Some never end.
            raise ValueError("it is a device, not a file")
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def read_text(path: PathLike) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with any line ends turned into `\\n`."""
    data = read_bytes(path)
    if (found := formats.format_of_bytes(data)) in formats.STAND_INS:
        raise Error(f"{path} is {found.value}")
    return decode(data, path)


def decode(data: bytes, path: PathLike) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(f"{path}: line {line} is not {error.encoding} text; save it as UTF-8") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise Error(f"the name {name!r} stands twice")
        found[name] = value
    return found
