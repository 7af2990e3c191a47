"""The disabled-tests file: which tests do not run, where, why, and under which issue."""

from __future__ import annotations

import platform
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from attrs import frozen

from irtest.base.wording import nearest
from irtest.testing.suite.documents import Located, read_document, unknown

VERSION = 1

_SAME_PLATFORM = (
    ("linux",),
    ("macos", "mac", "osx", "darwin"),
    ("windows", "win", "win32"),
    ("x86_64", "amd64", "x64"),
    ("arm64", "aarch64"),
)
_PLATFORMS = {name: names[0] for names in _SAME_PLATFORM for name in names}

_ISSUE = r"(?:https?://\S+?/(?:issues|browse)/|(?:[\w.-]+/[\w.-]+)?#)?((?:[a-z][a-z0-9]*-)?\d+)\b/?"
# GitHub's closing keywords. A bare number in a sentence is no issue: "fixes 3 typos".
_CLOSING = rf"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?)\b:?\s*(?!\d){_ISSUE}"


@frozen(eq=False)
class Disabled:
    name: str
    reason: str
    platforms: frozenset[str]
    issue: str | None

    def holds(self, platforms: Collection[str], enabled: Collection[str]) -> bool:
        here = not self.platforms or not self.platforms.isdisjoint(platforms)
        return here and (self.issue is None or _issue_key(self.issue) not in enabled)

    def __str__(self) -> str:
        issue = f"#{self.issue}" if self.issue and self.issue.isdigit() else self.issue
        return f"{self.reason} ({issue})" if issue else self.reason


def read_disabled(path: Path) -> list[Disabled]:
    given = read_document(path, VERSION, ("disabled", "comment"))
    return [_entry(node) for node in given["disabled"].items()] if "disabled" in given else []


def _entry(node: Located) -> Disabled:
    given = node.table(("name", "reason", "platforms", "issue"), ("name", "reason"))
    platforms = given["platforms"].items() if "platforms" in given else []
    for item in platforms:
        name = _platform(item.text())
        if name not in _PLATFORMS and nearest(name, _PLATFORMS, 0.85):
            raise item.error(unknown("platform", name, _PLATFORMS))
    issue = None
    if stated := given.get("issue"):
        issue = str(stated.value) if type(stated.value) is int else stated.text("an issue").strip()
    name, reason = given["name"].text().strip(), given["reason"].text("the reason")
    return Disabled(name, reason, frozenset(_platform(p.value) for p in platforms), issue)


def _platform(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    return _PLATFORMS.get(name, name)


def platforms_here(more: Iterable[str] = ()) -> set[str]:
    """The system, the processor, and whatever else the user says of this machine."""
    return set(map(_platform, (platform.system(), platform.machine(), *more)))


def _issue_key(issue: str) -> str:
    found = re.fullmatch(_ISSUE, issue, re.IGNORECASE)
    return (found[1] if found else issue).casefold()


def enabled_issues(texts: Iterable[str]) -> set[str]:
    """Each text is an issue, several with commas between, or prose that says what it fixes."""
    issues: set[str] = set()
    for text in texts:
        parts = [part.strip() for part in text.split(",")]
        if all(len(part.split()) == 1 for part in parts):
            issues.update(map(_issue_key, parts))
        issues.update(issue.casefold() for issue in re.findall(_CLOSING, text, re.IGNORECASE))
    return issues
