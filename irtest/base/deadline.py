"""The user's limits on the time and the work of a comparison. Long work asks if they are spent."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic

_UNITS_A_SECOND = 1e6


class OutOfTime(BaseException):
    """Like an interrupt, it passes the handlers that take an exception for a model's failure."""

    def __init__(self, cause: str, flag: str = "--timeout") -> None:
        super().__init__(cause)
        self.flag = flag
        """What raises the limit."""


class _Allowance:
    def __init__(self, seconds: float, flag: str) -> None:
        self.seconds, self.flag, self.left = seconds, flag, seconds * _UNITS_A_SECOND


_TIME: ContextVar[tuple[float, float] | None] = ContextVar("irtest.deadline", default=None)
_WORK: ContextVar[_Allowance | None] = ContextVar("irtest.work", default=None)


@contextmanager
def after(seconds: float | None) -> Iterator[None]:
    token = _TIME.set(_TIME.get() if seconds is None else (monotonic() + seconds, seconds))
    try:
        yield
    finally:
        _TIME.reset(token)


@contextmanager
def after_work(seconds: float, flag: str = "") -> Iterator[None]:
    """A limit on counted work, which is reached at the same point on every machine."""
    token = _WORK.set(_Allowance(seconds, flag))
    try:
        yield
    finally:
        _WORK.reset(token)


@contextmanager
def lifted() -> Iterator[None]:
    """For the little that it takes to report what has been found."""
    with after(inf), after_work(inf):
        yield


def check() -> None:
    if (deadline := _TIME.get()) is not None and monotonic() > deadline[0]:
        raise OutOfTime(f"the time ran out after {deadline[1]:g} s")


def spend(work: float) -> None:
    """`work` is in units of about a microsecond."""
    if (allowance := _WORK.get()) is not None:
        allowance.left -= work
        if allowance.left < 0:
            raise OutOfTime(f"the budget of {allowance.seconds:g} s ran out", allowance.flag)


def seconds_left() -> float:
    return inf if (deadline := _TIME.get()) is None else deadline[0] - monotonic()
