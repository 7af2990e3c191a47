"""Decides, once, what a model file is and which reader gets it."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from irtest.base.errors import Error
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


def models_in(folder: Path) -> list[Path]:
    """The ONNX files of a folder, and of its `onnx` folder, where the Hub keeps them."""
    found: list[Path] = []
    for place in (folder, folder / "onnx"):
        with suppress(OSError, ValueError):
            # macOS leaves a hidden `._model.onnx` beside each file that it copies.
            shown = (file for file in place.iterdir() if not file.name.startswith("."))
            named = (file for file in shown if file.suffix.lower() in (".onnx", ".onnxtxt"))
            found += sorted(file for file in named if not file.is_dir())
    return found


def identify(path: PathLike) -> ModelFile:
    path = Path(path)
    found = format_of(path)
    if os.path.exists(path / "saved_model.pb"):  # noqa: PTH110
        return ModelFile(path, found, "tensorflow")
    if found is Format.UNSEEN and (inside := models_in(path)):
        if len(inside) > 1:
            names = ", ".join(file.relative_to(path).as_posix() for file in inside)
            raise Error(f"{path} holds several ONNX models; name one of them: {names}")
        return identify(inside[0])
    reader = _BY_FORMAT.get(found) or _BY_SUFFIX.get(path.suffix.lower(), "onnx")
    return ModelFile(path, found, reader)
