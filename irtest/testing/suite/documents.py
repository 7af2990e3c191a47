"""TOML or JSON files as values that know their place, so that an error can say where it is."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from attrs import frozen

from irtest.base.errors import Error
from irtest.base.wording import nearest
from irtest.io.reading import read_text, without_repeats

Route = tuple[str | int, ...]
"""The keys and positions that lead from the top of a file to a value."""

# JSON has no comments, but a file that begins with one should hear so from the right parser.
_JSON_OPENING = re.compile(r"\s*(\{|\[\s*[{\]]|/[/*])")


def unknown(what: str, name: str, known: Collection[str]) -> str:
    """A sentence that names the nearest valid name, or else all of them."""
    if near := nearest(name, known, 0.55):
        return f"unknown {what} {name!r}; did you mean {near!r}?"
    others = f"the known ones are {', '.join(known)}" if known else "there are none"
    return f"unknown {what} {name!r}; {others}"


@frozen(eq=False)
class Document:
    path: Path
    text: str
    data: Any

    def line_of(self, route: Route) -> int | None:
        """The line of the last key on a route.

        The parsers keep no positions, but they keep order: the nth use of a key in the data is its
        nth use in the text, provided that both have as many.
        """
        while route and isinstance(route[-1], int):
            route = route[:-1]
        if not route:
            return None
        uses = [found for found in _routes(self.data, ()) if found[-1] == route[-1]]
        key = re.escape(str(route[-1]))
        pattern = rf"""(?:^|[{{,.\[])[ \t]*(?:"{key}"[ \t]*:|["']?{key}["']?[ \t]*[=.\]])"""
        lines = [
            number
            for number, line in enumerate(self.text.split("\n"), 1)
            if not line.lstrip().startswith("#")
            for _ in re.finditer(pattern, line)
        ]
        return lines[uses.index(route)] if route in uses and len(lines) == len(uses) else None


def _routes(value: Any, route: Route) -> Iterator[Route]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*route, step)
            yield from _routes(inner, (*route, step))


@frozen(eq=False)
class Located:
    """One value of a file. Each reader raises `Error` if the value is of another kind."""

    value: Any
    document: Document
    route: Route = ()

    def placed(self, problem: str) -> str:
        route, data, steps = self.route, self.document.data, []
        for step in route:
            data = data[step]
            if isinstance(step, str):
                steps.append(step)
            elif steps:
                named = isinstance(data, dict) and isinstance(data.get("name"), str)
                steps[-1] += f" {step + 1}" + (f" ({data['name']})" if named else "")
        if route and isinstance(route[-1], int) and isinstance(data, dict) and data:
            route = (*route, next(iter(data)))
        if line := self.document.line_of(route):
            steps.insert(0, f"line {line}")
        return ": ".join(filter(None, [str(self.document.path), ", ".join(steps), problem]))

    def error(self, problem: str) -> Error:
        return Error(self.placed(problem))

    def expected(self, what: str) -> Error:
        found = json.dumps(self.value, default=str, ensure_ascii=False)
        return self.error(f"expected {what}, found {found:.80}")

    def _inner(self, step: str | int) -> Located:
        return Located(self.value[step], self.document, (*self.route, step))

    def entries(self, what: str = "a table") -> dict[str, Located]:
        if not isinstance(self.value, dict):
            raise self.expected(what)
        return {key: self._inner(key) for key in self.value}

    def table(
        self,
        known: Collection[str],
        required: Iterable[str] = (),
        spellings: Mapping[str, str] | None = None,
    ) -> dict[str, Located]:
        """The entries by their main names. JSON's `null` leaves a key unset."""
        found: dict[str, Located] = {}
        for key, node in self.entries().items():
            name = (spellings or {}).get(key, key)
            if name not in known:
                raise node.error(unknown("key", key, known))
            if name in found:
                raise node.error(f"{name!r} is already set, under another spelling")
            if node.value is not None:
                found[name] = node
        for name in required:
            if name not in found:
                raise self.error(f"the key {name!r} is missing")
        return found

    def items(self) -> list[Located]:
        """The items of a list. Any other value stands for a list of one."""
        if not isinstance(self.value, list):
            return [self]
        return [self._inner(at) for at in range(len(self.value))]

    def text(self, what: str = "some text") -> str:
        if not isinstance(self.value, str) or not self.value.strip() or "\0" in self.value:
            raise self.expected(what)
        return self.value

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self.items())

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            raise self.expected("true or false")
        return self.value

    def whole(self, least: int = 0) -> int:
        if type(self.value) not in (int, float) or self.value % 1 or self.value < least:
            raise self.expected(f"a whole number of at least {least}")
        return int(self.value)

    def number(self, what: str = "", holds: Callable[[float], bool] = lambda _: True) -> float:
        """`what` describes the numbers for which `holds` does."""
        if type(self.value) not in (int, float) or self.value != self.value:
            raise self.expected("a number")
        if not holds(self.value):
            raise self.expected(what)
        return self.value

    def choice(self, what: str, known: Collection[str]) -> str:
        if self.text() not in known:
            raise self.error(unknown(what, self.value, known))
        return self.value


def read_document(path: Path, version: int, known: Collection[str]) -> dict[str, Located]:
    """The top-level entries of a file of this version. Its content decides how it is parsed."""
    text = read_text(path)
    language = "JSON" if _JSON_OPENING.match(text) else "TOML"
    try:
        if language == "JSON":
            data = json.loads(text, object_pairs_hook=without_repeats)
        else:
            data = tomllib.loads(text)
    except (Error, ValueError, RecursionError) as error:
        raise Error(f"{path}: not valid {language}: {error}") from None
    root = Located(data, Document(path, text, data))
    stated = root.entries(f"a table that begins with version = {version}").get("version")
    # A newer file may have keys that we do not know, so its version is the thing to report.
    if stated is not None and stated.whole(1) > version:
        raise stated.error(
            f"the file has version {stated.value}, and this irtest reads {version}; upgrade irtest"
        )
    entries = root.table(["version", *known])
    if stated is None:
        raise root.error(f"the key 'version' is missing; begin the file with version = {version}")
    return entries
