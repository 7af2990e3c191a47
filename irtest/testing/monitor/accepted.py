"""The accepted file: differences that a project knows of, each with its reason."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from irtest.base.errors import Error
from irtest.io.reading import read_text
from irtest.io.writing import write_whole
from irtest.testing.monitor.rulings import PassCall
from irtest.testing.suite.documents import Located, read_document

VERSION = 1


class Entry(NamedTuple):
    """It covers every call that fits all that it states."""

    name: str
    reason: str
    test: str | None = None
    number: int | None = None
    change: str | None = None

    def covers(self, call: PassCall) -> bool:
        stated = self.number in (None, call.number) and self.change in (None, call.change)
        return self.name == call.name and stated and self.covers_test(call.test)

    def covers_test(self, test: str) -> bool:
        """A folder, a file, a class or a function stands for all of its tests."""
        if self.test is None or self.test == test:
            return True
        return test.startswith(tuple(self.test.rstrip("/") + mark for mark in ("/", "::", "[")))

    def __str__(self) -> str:
        call = f", call {self.number}" if self.number else ""
        return f"{self.name} in {self.test or 'any test'}{call}"


def read_accepted(path: Path) -> list[Entry]:
    given = read_document(path, VERSION, ("accepted",))
    return [_entry(node) for node in given["accepted"].items()] if "accepted" in given else []


def _entry(node: Located) -> Entry:
    given = node.table(("test", "pass", "call", "change", "reason"), ("pass", "reason"))
    test, change = (given[key].text() if key in given else None for key in ("test", "change"))
    number = given["call"].whole(1) if "call" in given else None
    return Entry(given["pass"].text(), given["reason"].text("the reason"), test, number, change)


def update_accepted(path: Path, stale: Collection[Entry], calls: Iterable[PassCall]) -> None:
    """Adds an entry for each call and drops the stale ones. All else stays as it was written."""
    import tomlkit

    entries: Sequence[Entry] = read_accepted(path) if path.exists() else []
    try:
        document = tomlkit.parse(read_text(path) if path.exists() else f"version = {VERSION}\n")
    except ValueError:
        raise Error(f"{path}: only a TOML file can be written; name a new file") from None
    tables = document.get("accepted", tomlkit.aot())
    tables = tables if isinstance(tables, list) else _holding(tables)
    for at in reversed(range(len(entries))):
        if entries[at] in stale:
            del tables[at]
    for call in sorted(calls):
        fields = {"test": call.test, "pass": call.name, "call": call.number}
        tables.append({**fields, "change": call.change, "reason": call.reason})
    if not tables:
        document.pop("accepted", None)
    elif document.get("accepted") is not tables:
        document["accepted"] = tables
    write_whole(path, tomlkit.dumps(document))


def _holding(table: object) -> list[object]:
    """`[accepted]` with one pair of brackets is a list of one."""
    import tomlkit

    tables = tomlkit.aot()
    tables.append(table)
    return tables
