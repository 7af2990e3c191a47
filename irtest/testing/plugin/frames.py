"""Takes irtest's own frames out of the traceback of a failed check."""

from __future__ import annotations

import sys
from types import FrameType, TracebackType

from irtest.base.errors import Error


def is_ours(error: BaseException) -> bool:
    """A failed check or bad input. Any other exception of ours is a bug, and keeps its stack."""
    assertions = sys.modules.get("irtest.testing.assertions")
    return isinstance(error, (Error, getattr(assertions, "CheckFailed", ())))


def _is_own(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.partition(".")[0] in ("irtest", "contextlib")


def hide_our_frames(error: BaseException | None) -> None:
    """Drops our frames from `error` and from its causes. The user's own frames stay."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        entries, entry = [], error.__traceback__
        while entry is not None:
            entries += [] if _is_own(entry.tb_frame) else [entry]
            entry = entry.tb_next
        for kept in reversed(entries):
            entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
        error.__traceback__ = entry
        error = error.__cause__ or error.__context__
