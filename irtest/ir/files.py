"""Text-form files, read as people save them and written whole or not at all."""

from __future__ import annotations

import codecs
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath

from irtest.ir import weights
from irtest.ir.errors import Error
from irtest.ir.expr import Constant, Module
from irtest.ir.parser import parse
from irtest.ir.printer import print_module
from irtest.ir.spelling import quote

SUFFIX = ".irt"

_HEAD_BYTES = 1 << 16
# UTF-32's marks begin like UTF-16's, so they are tried first.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_OPENING = re.compile(
    r"""(irt_version|note|weights)\(|def\s+\w+\s*\(|@(private|named|outputs|attrs)\b"""
    r"""|\w+\s*=\s*\w+[\[(]|"{3}"""
)

PathLike = str | os.PathLike[str]


def is_text_form(path: PathLike) -> bool:
    """Whether a file is in the text form, by its suffix or else by how it begins."""
    path = Path(path)
    if path.suffix.lower() == SUFFIX:
        return True
    try:
        # A pipe can be read only once.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except (OSError, ValueError):
        return False
    lines = (line.strip() for line in head.decode(_encoding(head), "replace").splitlines())
    first = next((line for line in lines if line and not line.startswith("#")), "")
    return _OPENING.match(first) is not None


def read(path: PathLike) -> Module:
    """The module in a text-form file. Its weights file, if it has one, is mapped and not read."""
    path = Path(path)
    text = read_text(path)
    if text.startswith("version https://git-lfs"):
        raise Error(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if text[:256].lstrip().lower().startswith(("<!doctype", "<html")):
        raise Error(f"{path} is a web page, not a model; download the raw file")
    return parse(text, file=str(path), open_weights=partial(_open_weights, path))


def _open_weights(text_path: Path, name: str, fingerprint: str | None) -> weights.WeightsFile:
    if name in ("", "..") or "\0" in name or PureWindowsPath(name).name != name:
        raise Error(f"the weights must be in a file beside the text, but {name!r} is not")
    path = text_path.parent / name
    # A cache may link both files into one store, so the text's real folder counts as well.
    folders = (os.path.realpath(text_path.parent), Path(os.path.realpath(text_path)).parent)
    if not any(Path(os.path.realpath(path)).is_relative_to(folder) for folder in folders):
        raise Error(f"the weights file {path} is a link that leads out of its folder")
    return weights.WeightsFile(path, fingerprint)


def write(module: Module, path: PathLike) -> None:
    """Save a module. Large constants go beside it, to its name with `.safetensors` added."""
    path = Path(path)

    def store(constants: Mapping[str, Constant]) -> str:
        # Added and not swapped in: `model.safetensors` is often the user's own checkpoint.
        name = re.sub(r"[\\:]", "_", path.name) + ".safetensors"
        write_whole(path.parent / name, weights.serialise(constants))
        return f"weights({quote(name)}, {quote(weights.fingerprint(constants))})"

    if path.is_dir():
        raise Error(f"cannot write {path}: it is a folder")
    write_whole(path, print_module(module, store=None if _is_stream(path) else store))


def read_text(path: PathLike) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with any line ends turned into `\\n`."""
    try:
        data = Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(f"{path}: line {line} is not {error.encoding} text; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(head: bytes) -> str:
    for marks, encoding in _MARKS:
        if head.startswith(marks):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    match [bool(byte) for byte in head[:4]]:
        case [True, False, True, False]:
            return "utf-16-le"
        case [False, True, False, True]:
            return "utf-16-be"
    return "utf-8-sig"


def write_whole(path: PathLike, data: str | bytes | Iterable[bytes | memoryview]) -> None:
    """Write text (as UTF-8), bytes or a series of pieces. On any failure the old file stays."""
    pieces = (
        [data.encode()] if isinstance(data, str) else [data] if isinstance(data, bytes) else data
    )
    try:
        if _is_stream(Path(path)):
            with Path(path).open("wb") as stream:
                stream.writelines(pieces)
        else:
            _replace(Path(os.path.realpath(path)), pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as standard output, must be written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


def _replace(target: Path, pieces: Iterable[bytes | memoryview]) -> None:
    partial_file = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with partial_file.open("xb") as file:
            file.writelines(pieces)
        with suppress(FileNotFoundError):
            shutil.copymode(target, partial_file)
        partial_file.replace(target)
    finally:
        partial_file.unlink(missing_ok=True)
