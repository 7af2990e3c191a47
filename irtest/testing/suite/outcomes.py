"""What came of an item, as plain data that can pass between processes."""

from __future__ import annotations

from typing import Literal

from attrs import field, frozen

Status = Literal["passed", "failed", "flaky", "polluted", "skipped"]


@frozen
class ItemOutcome:
    status: Status
    summary: str
    """One line."""
    details: str = ""
    verdict: str = ""
    """With its evidence, where two models were compared."""
    final: bool = False
    """Whether a fault was shown, which no later pass can undo."""
    timings: dict[str, float] = field(factory=dict)
    seconds: float = 0.0
    output: str = ""
    """What the last attempt printed."""
    history: str = ""
    """The attempts before it."""
