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
    differs: bool
    """Whether its outputs are known to be wrong there, and do not just stand out."""
    meter: Meter
    options: Options


@frozen
class Answer:
    culprit: Culprit | None = None
    fault: RuntimeFault | None = None
    is_clear: bool = False
    """Whether every op was in a part that agreed closely."""
    parts: int = 0
    notes: Sequence[str] = ()


Inspector: TypeAlias = Callable[[Question], Answer]


class Inspectable(NamedTuple):
    """A callable `b` of our own making, which we can look into."""

    call: Callable[..., object]
    inspect: Inspector


class BlackBox(NamedTuple):
    run: Runner
    inspect: Inspector | None = None
    close: Callable[[], None] = lambda: None
