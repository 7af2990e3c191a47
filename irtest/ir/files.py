"""Text-form files, read as people save them and written whole or not at all."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PureWindowsPath

from irtest.ir import companions, formats, weights
from irtest.ir.errors import Error
from irtest.ir.expr import Constant, Module
from irtest.ir.formats import Format
from irtest.ir.parser import parse
from irtest.ir.printer import print_module
from irtest.ir.spelling import quote

SUFFIX = ".irt"

# What the old weights are called for the moment in which both files are being replaced.
_PREVIOUS = ".previous"

PathLike = str | os.PathLike[str]
Pieces = Iterable[bytes | memoryview]


def is_text_form(path: PathLike) -> bool:
    """Whether a file is in the text form, by how it begins or else by its suffix."""
    found = formats.format_of(path)
    is_named_so = Path(path).suffix.lower() == SUFFIX
    return found is Format.IRT or (is_named_so and found not in formats.ONNX_FORMATS)


def read(path: PathLike) -> Module:
    """The module in a text-form file. Its weights file, if it has one, is mapped and not read."""
    path = Path(path)
    data = read_bytes(path)
    found = formats.format_of_bytes(data)
    if found is not Format.IRT and found not in formats.UNKNOWN_FORMATS:
        raise formats.misplaced(path, "a model", found)
    return parse(decode(data, path), file=str(path), open_weights=partial(_open_weights, path))


def _open_weights(text_path: Path, name: str, fingerprint: str | None) -> weights.WeightsFile:
    if name in ("", "..") or "\0" in name or PureWindowsPath(name).name != name:
        raise Error(f"the weights must be in a file beside the text, but {name!r} is not")
    failure = None
    for text in dict.fromkeys([text_path, _real(text_path)]):
        for spelling in (name, name + _PREVIOUS) if fingerprint else (name,):
            try:
                if path := companions.find(text, spelling, "the weights file"):
                    companions.check_downloaded(path, f"the weights file {name!r}")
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
    target = _real(path)
    # Added and not swapped in: `model.safetensors` is often the user's own checkpoint.
    name = re.sub(r"[\\:]", "_", target.name) + ".safetensors"
    large: dict[str, Constant] = {}

    def store(constants: Mapping[str, Constant]) -> str:
        large.update(constants)
        return f"weights({quote(name)}, {quote(weights.fingerprint(constants))})"

    text = print_module(module, store=None if _is_stream(path) else store)
    if not large:
        write_whole(path, text)
        return
    with (
        _blaming(path),
        _staged(target, [text.encode()]) as new_text,
        _staged(target.with_name(name), weights.serialise(large)) as new_weights,
    ):
        _replace_both(target, new_text, target.with_name(name), new_weights)


def _replace_both(text: Path, new_text: Path, data: Path, new_data: Path) -> None:
    """Wherever this stops, even by a kill, the text that is there finds its own weights."""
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
        text = data.decode(formats.encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(f"{path}: line {line} is not {error.encoding} text; save it as UTF-8") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def write_whole(path: PathLike, data: str | bytes | Pieces) -> None:
    """Write text (as UTF-8), bytes or a series of pieces. On any failure the old file stays."""
    pieces = (
        [data.encode()] if isinstance(data, str) else [data] if isinstance(data, bytes) else data
    )
    with _blaming(path):
        if _is_stream(Path(path)):
            with Path(path).open("wb") as stream:
                stream.writelines(pieces)
        else:
            with _staged(target := _real(path), pieces) as staged:
                staged.replace(target)


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as standard output, must be written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _staged(target: Path, pieces: Pieces) -> Iterator[Path]:
    """A complete file that can take the place of `target`, and is removed if it does not."""
    staged = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with staged.open("xb") as file:
            file.writelines(pieces)
        with suppress(FileNotFoundError):
            shutil.copymode(target, staged)
        yield staged
    finally:
        staged.unlink(missing_ok=True)
