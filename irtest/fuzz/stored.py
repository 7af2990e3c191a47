"""Records as JSON files that carry a version."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypeVar

from cattrs import BaseValidationError, Converter, transform_error

from irtest.io.reading import read_text
from irtest.io.writing import write_whole
from irtest.ir import Error

T = TypeVar("T")

VERSION = 1
STATE_FILE = "campaign.json"

_CONVERTER = Converter()


def write_record(record: Any, path: Path, indent: int | None = 2) -> None:
    fields = {"version": VERSION, **_CONVERTER.unstructure(record)}
    write_whole(path, json.dumps(fields, indent=indent) + "\n")


def read_record(kind: type[T], path: Path) -> T:
    advice = "delete it, or choose another folder"
    try:
        fields = json.loads(read_text(path))
    except ValueError as error:
        raise Error(f"{path} is not JSON ({error}); {advice}") from None
    version = fields.get("version") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise Error(f"{path} was not written by irtest fuzz: it has no version; {advice}")
    if version > VERSION:
        raise Error(
            f"{path} has version {version}, and this irtest reads {VERSION}; upgrade irtest"
        )
    try:
        return _CONVERTER.structure(fields, kind)
    except BaseValidationError as error:
        raise Error(f"{path} is damaged: {transform_error(error)[0]}; {advice}") from None
