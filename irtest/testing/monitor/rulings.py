"""What is asked of the judge, and what it answers. All is plain data, which xdist can carry."""

from __future__ import annotations

from typing import Literal, NamedTuple

from irtest.testing.monitor.parcels import Parcel

Status = Literal["equivalent", "different", "accepted", "undecided", "unchanged", "invalid"]

BUDGET_FLAG = "--irtest-budget"


class Case(NamedTuple):
    before: Parcel
    after: Parcel | None
    """`None` if the pass changed nothing."""
    budget: float
    """In seconds of counted work."""
    definitions: bytes = b""
    """The private ops that the tests have defined."""
    corpus: str = ""
    """The folder that a valid input is saved in."""


class Ruling(NamedTuple):
    status: Status
    reason: str = ""
    report: str = ""
    """For a difference, as the terminal shows it."""
    changes_signature: bool = False


class PassCall(NamedTuple):
    """One outermost call of a pass, and what came of it."""

    test: str
    name: str
    number: int
    """Which of the test's calls of this pass it is, from 1."""
    entry: str
    status: Status
    reason: str = ""
    change: str = ""
    changes_signature: bool = False
