"""Lets the pytest plugin see each comparison, without importing anything heavy to do so."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class Comparison(NamedTuple):
    """A report, and what was asked. The models are `None` where they are not known."""

    report: Any
    """A `Report`, which is of a higher layer than this module."""
    a: Any = None
    b: Any = None
    options: Mapping[str, Any] = {}


Watcher = Callable[[Comparison], None]

_watchers: list[Watcher] = []
_inside = ContextVar("inside_diff", default=False)


def verdict_of(report: Any) -> str:
    """As summaries count it."""
    return f"{report.verdict} ({report.evidence})" if report.evidence else report.verdict


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def watched(diff: F) -> F:
    """Shows the watchers each answer of `diff`, but not those that it needs on the way."""

    @wraps(diff)
    def watched_diff(a: Any, b: Any, **options: Any) -> Any:
        if not _watchers or _inside.get():
            return diff(a, b, **options)
        token = _inside.set(True)
        try:
            report = diff(a, b, **options)
        finally:
            _inside.reset(token)
        for watcher in tuple(_watchers):
            watcher(Comparison(report, a, b, options))
        return report

    return cast(F, watched_diff)
