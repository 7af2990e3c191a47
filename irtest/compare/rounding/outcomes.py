"""The four things that judging a trial can give."""

from __future__ import annotations

from typing import Literal, TypeAlias

from attrs import field, frozen

from irtest.compare.rounding.distances import Discrepancy


@frozen(eq=False)
class _Outcome:
    finite: tuple[float, ...] = field(default=(), kw_only=True)
    """For each output of `a`, the share of elements that count. Empty if `a` did not run."""

    @property
    def valid(self) -> bool:
        return any(self.finite)


@frozen(eq=False)
class Agrees(_Outcome):
    clears: bool = True
    """False if the gap that was excused is so large that a fault could hide in it."""
    margin: tuple[int, float, float] | None = None
    """The output with the largest gap, that gap, and what was allowed there."""
    standout: tuple[float, Discrepancy] | None = None
    """How many times our own error a black box has, where that is more than is usual."""


@frozen(eq=False)
class Differs(_Outcome):
    discrepancy: Discrepancy


@frozen(eq=False)
class Invalid(_Outcome):
    """The trial does not count, by the fault of its inputs."""

    reason: str
    refused_at: object = None
    """The variable at which `a` failed, if it did."""


@frozen(eq=False)
class Blocked(_Outcome):
    """We could not run one side: a limit was met, or an op that nothing runs."""

    reason: str
    side: Literal["a", "b"]


Outcome: TypeAlias = Agrees | Differs | Invalid | Blocked
