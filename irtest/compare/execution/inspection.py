"""What is asked of a black box that can be looked into, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from attrs import frozen

from irtest.compare.options import Options
from irtest.compare.report import Culprit, RuntimeFault
from irtest.compare.rounding.judge import Runner
from irtest.compare.rounding.runs import Meter
from irtest.ir.dtypes import Array


@frozen(eq=False)
class Question:
    arrays: Sequence[Array]
    """The inputs, as the black box takes them."""
    wrong: int | None
    """The output that is known to be wrong there, among those compared."""
    meter: Meter
    options: Options
    may_hide: bool = False
    """Whether some arithmetic reaches the outputs only through a choice."""

    @property
    def differs(self) -> bool:
        return self.wrong is not None


@frozen
class Answer:
    culprit: Culprit | None = None
    fault: RuntimeFault | None = None
    is_borne_out: bool = True
    """Whether the outputs show that fault."""
    is_clear: bool = False
    """Whether every op was in a part that agreed closely."""
    parts: int = 0
    notes: Sequence[str] = ()


Inspector: TypeAlias = Callable[[Question], Answer]


Alibi: TypeAlias = Callable[[Sequence[Array]], bool]
"""Whether compiled code gives what its source does in eager PyTorch, and so is not at fault."""


class Inspectable(NamedTuple):
    """A callable `b` of our own making, which we can look into."""

    call: Callable[..., object]
    inspect: Inspector
    alibi: Alibi


class BlackBox(NamedTuple):
    run: Runner
    inspect: Inspector | None = None
    alibi: Alibi | None = None
    close: Callable[[], None] = lambda: None
