"""Text-form files, read as people save them and written whole or not at all."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PureWindowsPath

from irtest.base.errors import Error
from irtest.io import external_files, formats
from irtest.io.formats import Format, PathLike
from irtest.io.reading import decode, read_bytes
from irtest.io.writing import blaming, is_stream, staging, write_whole
from irtest.ir.expr import Constant, Module
from irtest.ir.text import weights
from irtest.ir.text.literals import quote
from irtest.ir.text.parser import parse
from irtest.ir.text.printer import print_module

SUFFIX = ".irt"

# What the old weights are called for the moment in which both files are being replaced.
_PREVIOUS = ".previous"


def read(path: PathLike) -> Module:
    """The module in a text-form file. Its weights file, if it has one, is mapped and not read."""
    path = Path(path)
    data = read_bytes(path)
    found = formats.format_of_bytes(data)
    if found is not Format.IRT and found not in formats.UNKNOWN_FORMATS:
        raise formats.misplaced(path, "a model", found)
    return parse_file(path, data)


def parse_file(path: Path, data: bytes) -> Module:
    """As `read`, for a file that is already known to be in the text form."""
    return parse(decode(data, path), file=str(path), open_weights=partial(_open_weights, path))


def _open_weights(text_path: Path, name: str, fingerprint: str | None) -> weights.WeightsFile:
    if name in ("", "..") or "\0" in name or PureWindowsPath(name).name != name:
        raise Error(f"the weights must be in a file beside the text, but {name!r} is not")
    failure = None
    for text in dict.fromkeys([text_path, external_files.real_path(text_path)]):
        for spelling in (name, name + _PREVIOUS) if fingerprint else (name,):
            try:
                if path := external_files.find(text, spelling, "the weights file"):
                    external_files.check_downloaded(path, f"the weights file {name!r}")
                    return weights.WeightsFile(path, fingerprint)
            except Error as error:
                failure = failure or error
    raise failure or Error(f"the weights file {name!r} is missing; keep it beside the text")


def write(module: Module, path: PathLike) -> None:
    """Save a module. Large constants go beside it, to its name with `.safetensors` added.

    Files are replaced and never written into, so a module that is mapped from them is safe.
    """
    path = Path(path)
    if path.is_dir():
        raise Error(f"cannot write {path}: it is a folder")
    target = external_files.real_path(path)
    # The suffix is appended, because `model.safetensors` is often the user's own checkpoint.
    name = re.sub(r"[\\:]", "_", target.name) + ".safetensors"
    large: dict[str, Constant] = {}

    def store(constants: Mapping[str, Constant]) -> str:
        large.update(constants)
        return f"weights({quote(name)}, {quote(weights.fingerprint(constants))})"

    text = print_module(module, store=None if is_stream(path) else store)
    if not large:
        write_whole(path, text)
        return
    with (
        blaming(path),
        staging(target, [text.encode()]) as new_text,
        staging(target.with_name(name), weights.serialise(large)) as new_weights,
    ):
        _replace_both(target, new_text, target.with_name(name), new_weights)


def _replace_both(text: Path, new_text: Path, data: Path, new_data: Path) -> None:
    """Swap both files in so that, even after a kill, the text on disk finds its own weights."""
    previous = data.with_name(data.name + _PREVIOUS)
    try:
        if data.is_file():
            data.replace(previous)
        new_data.replace(data)
        new_text.replace(text)
    finally:
        if not new_text.exists():
            previous.unlink(missing_ok=True)
        elif previous.exists():
            previous.replace(data)
