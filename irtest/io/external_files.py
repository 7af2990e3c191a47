"""Finds the files that a model names. A model must not get us to read any others."""

from __future__ import annotations

import os
import re
from pathlib import Path

from irtest.base.errors import Error
from irtest.io.formats import STAND_INS, PathLike, format_of

_CACHED_REPOSITORY = re.compile(r"[a-z]+s--.+")


def find(model: Path, name: str, what: str) -> Path | None:
    """The file that `name` means: beside the model, or beside what the model links to."""
    if "\0" in name:
        raise Error(f"{what} {name!r} is not the name of a file")
    folder, target_folder = real_path(model.parent), real_path(model).parent
    # A model that was saved on Windows may have backslashes.
    spellings = dict.fromkeys([name, name.replace("\\", "/")])
    for base in dict.fromkeys([folder, target_folder]):
        for spelling in spellings:
            path = Path(os.path.normpath(base / spelling))
            real = real_path(path)
            is_linked_alike = real.parent == target_folder or _is_cached(folder, real)
            if not (real.is_relative_to(base) or (path.is_relative_to(base) and is_linked_alike)):
                raise Error(
                    f"{what} {name!r} lies outside the model's folder; "
                    "move it there and save the model again"
                )
            # `Path.is_file` raises for a name that is too long.
            if os.path.isfile(real):  # noqa: PTH113
                return real
    return None


def check_downloaded(path: Path, what: str) -> None:
    if (found := format_of(path)) in STAND_INS:
        raise Error(f"{what} is {found.value}")


def real_path(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def _is_cached(folder: Path, file: Path) -> bool:
    """Hugging Face links a snapshot's files to blobs of its repository, or of the whole cache."""
    return any(
        file.is_relative_to(store / "blobs")
        for above in folder.parents
        if above.name == "snapshots" and _CACHED_REPOSITORY.fullmatch(above.parent.name)
        for store in (above.parent, above.parent.parent)
    )
