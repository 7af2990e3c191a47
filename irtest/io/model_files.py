"""Decides, once, what a model file is and which reader gets it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from irtest.io.formats import ONNX_FORMATS, Format, PathLike, format_of

_BY_FORMAT = {
    **dict.fromkeys(ONNX_FORMATS, "onnx"),
    **dict.fromkeys([Format.KERAS, Format.GRAPH_DEF, Format.SAVED_MODEL], "tensorflow"),
    Format.PT2: "torch",
    Format.IRT: "irtest",
}
# Where the contents do not tell, the suffix chooses a reader, which then says what is wrong.
_BY_SUFFIX = {".irt": "irtest", ".pt2": "torch", ".pb": "tensorflow", ".keras": "tensorflow"}


class ModelFile(NamedTuple):
    path: Path
    format: Format
    reader: str
    """The package that reads it: irtest (the text form), onnx, torch or tensorflow."""


def identify(path: PathLike) -> ModelFile:
    path = Path(path)
    found = format_of(path)
    if os.path.exists(path / "saved_model.pb"):  # noqa: PTH110
        return ModelFile(path, found, "tensorflow")
    reader = _BY_FORMAT.get(found) or _BY_SUFFIX.get(path.suffix.lower(), "onnx")
    return ModelFile(path, found, reader)
