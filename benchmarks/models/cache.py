"""The folder that holds built models."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def folder() -> Path:
    """The cache folder: `IRTEST_MODEL_CACHE`, or `.cache/models` in the repository."""
    return Path(os.environ.get("IRTEST_MODEL_CACHE") or REPOSITORY / ".cache" / "models")


@contextmanager
def writing(target: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `target` on success, so no reader sees half a file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".building-") as scratch:
        draft = Path(scratch) / target.name
        yield draft
        draft.replace(target)
