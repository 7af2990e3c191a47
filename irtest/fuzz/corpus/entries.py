"""A corpus in memory: small models, each of which knows the file that it came from."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import xxhash
from attrs import frozen

from irtest.base.wording import counted

_SHOWN_FILES = 3


@frozen
class Entry:
    name: str
    """The file's path within the corpus, and after `#` the number of a part that was cut out."""
    onnx: bytes
    module: bytes | None = None
    """The packed module, for a file of another format. Exporting it would lose its spelling."""


@frozen(slots=False)
class Corpus:
    entries: tuple[Entry, ...]
    files: int
    """How many files were used."""
    skipped: Mapping[str, str]
    """The reason, by file."""

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(b"".join(entry.onnx for entry in self.entries))

    def __str__(self) -> str:
        used = f"corpus: {counted(len(self.entries), 'graph')} from {counted(self.files, 'file')}"
        lines = [f"{used}; {len(self.skipped):,} skipped:" if self.skipped else used]
        lines += [f"  {name}: {why[:200]}" for name, why in self.skipped.items()][:_SHOWN_FILES]
        if len(self.skipped) > _SHOWN_FILES:
            lines.append(f"  and {len(self.skipped) - _SHOWN_FILES:,} more")
        return "\n".join(lines)
