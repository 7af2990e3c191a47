"""Where a failure leaves its witness and its page. Importing this loads nothing heavy."""

from __future__ import annotations

import os
import re
import zlib
from pathlib import Path
from typing import Any

from irtest.base.errors import Error
from irtest.base.watching import Comparison

DEFAULT_FOLDER = "irtest-artifacts"
PAGE = "report.html"
WITNESS = "witness.npz"
MODELS = ("before.onnx", "after.onnx")
WEIGHT_SUFFIX = ".weight"

_LONGEST_NAME = 80


def slug(name: str) -> str:
    """A name that every file system takes, and that no shell needs quoted."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[-_LONGEST_NAME:].strip(".-") or "_"


def distinct_slug(name: str) -> str:
    return f"{slug(name)}-{zlib.crc32(name.encode(errors='backslashreplace')):08x}"


def make_folder(folder: Path) -> None:
    """Our default folder hides itself from git, as pytest's cache does."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for root in (path for path in (folder, *folder.parents) if path.name == DEFAULT_FOLDER):
            if not (root / ".gitignore").exists():
                (root / ".gitignore").write_text("*\n")
    except OSError as error:
        raise Error(f"cannot make the folder {folder}: {error.strerror}") from None


def failure_folder(root: Path, test: str) -> Path:
    return root / "failures" / distinct_slug(test)


def forget_failure(folder: Path) -> None:
    """Remove an earlier run's page and witness, which would be taken for this run's."""
    if folder.is_dir():
        named = (folder / name for name in (PAGE, WITNESS, *MODELS))
        for path in (*named, *folder.glob("witness.part.*"), *folder.glob(f"*{WEIGHT_SUFFIX}")):
            path.unlink(missing_ok=True)
        if not any(folder.iterdir()):
            folder.rmdir()


def save_failure(folder: Path, comparison: Comparison) -> list[str]:
    """Write the witness and the page, and give lines that say where. Trouble is one more line."""
    from attrs import evolve

    from irtest.io.writing import write_whole
    from irtest.testing.replay import replay_line
    from irtest.testing.witness_files import save_witness
    from irtest.views.html import diff_page

    report, a, b, options = comparison
    options = {name: value for name, value in options.items() if name != "progress"}
    lines = []
    try:
        make_folder(folder)
        if report.witness is not None:
            part = save_witness(report, folder / WITNESS)
            lines.append(f"witness     {folder / WITNESS}")
            lines += [f"part        {path}" for path in part[:1]]
            if _is_path(a) and _is_path(b):
                replay = replay_line(os.fspath(a), os.fspath(b), folder / WITNESS, options)
                report = evolve(report, replay=replay)
                lines.append(f"replay      {replay}")
        names = (Path(a).name if _is_path(a) else "a", Path(b).name if _is_path(b) else "b")
        write_whole(folder / PAGE, diff_page(report, a, b, names=names, **options))
        lines.append(f"page        {folder / PAGE}")
    except Exception as error:
        lines.append(f"not saved   {type(error).__name__}: {error}")
    return lines


def _is_path(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)
