"""The user's limit on the time of a comparison. Long work asks whether it has passed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic

_CURRENT: ContextVar[tuple[float, float] | None] = ContextVar("irtest.deadline", default=None)


class OutOfTime(BaseException):
    """Like an interrupt, it passes the handlers that take an exception for a model's failure."""


@contextmanager
def after(seconds: float | None) -> Iterator[None]:
    token = _CURRENT.set(_CURRENT.get() if seconds is None else (monotonic() + seconds, seconds))
    try:
        yield
    finally:
        _CURRENT.reset(token)


def lifted() -> AbstractContextManager[None]:
    """For the little that it takes to report what has been found."""
    return after(inf)


def check() -> None:
    if (deadline := _CURRENT.get()) is not None and monotonic() > deadline[0]:
        raise OutOfTime(f"the time ran out after {deadline[1]:g} s")


def seconds_left() -> float:
    return inf if (deadline := _CURRENT.get()) is None else deadline[0] - monotonic()
