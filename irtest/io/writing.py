"""Writes files whole or not at all."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from irtest.base.errors import Error
from irtest.io.external_files import real_path
from irtest.io.formats import PathLike

Pieces = Iterable[bytes | memoryview]


def write_whole(path: PathLike, data: str | bytes | Pieces) -> None:
    """Write text (as UTF-8), bytes or a series of pieces. On any failure the old file stays."""
    data = data.encode() if isinstance(data, str) else data
    pieces = [data] if isinstance(data, bytes) else data
    with blaming(path):
        if is_stream(Path(path)):
            with Path(path).open("wb") as stream:
                stream.writelines(pieces)
        else:
            with staging(target := real_path(path), pieces) as staged:
                staged.replace(target)


def is_stream(path: Path) -> bool:
    """A pipe or a device, such as standard output, must be written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def staging(target: Path, pieces: Pieces) -> Iterator[Path]:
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
