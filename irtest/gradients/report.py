"""The answer of a gradient check, as plain data and as text."""

from __future__ import annotations

from typing import Literal

from attrs import field, frozen

from irtest.base.wording import Line, counted
from irtest.ir.dtypes import Array

GradVerdict = Literal["passed", "failed", "inconclusive"]

_STYLES = {"passed": "good", "failed": "bad", "inconclusive": "unsure"}


@frozen
class WrongElement:
    """One derivative on which the gradient and finite differences disagree."""

    input: str
    index: list[int]
    analytic: float
    numeric: float
    allowed: float
    output: str | None = None
    """The output that is differentiated; `None` for a random projection of all of them."""
    output_index: list[int] | None = None
    nearby: bool = False
    """Whether it was found beside the given point, which is at a kink."""


@frozen(eq=False)
class GradReport:
    """What `irtest.check_grad` found. `str(report)` is what the terminal shows."""

    verdict: GradVerdict
    reason: str
    wrong: WrongElement | None = None
    elements: int = 0
    kinks: int = 0
    """How many of the elements are at a kink, or at the edge of the domain."""
    runs: int = 0
    """Of the function and of its gradient."""
    dtype: str = "float64"
    """The precision of the differences."""
    notes: list[str] = field(factory=list)
    inputs: dict[str, Array] = field(factory=dict)

    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "inconclusive": 3}[self.verdict]

    def lines(self) -> list[Line]:
        lines = [(_STYLES[self.verdict], f"gradient    {self.verdict.upper()}: {self.reason}")]
        if (wrong := self.wrong) is not None:
            where = subscripted(wrong.input, wrong.index)
            of = "a random projection of the outputs"
            if wrong.output is not None:
                of = subscripted(wrong.output, wrong.output_index or [])
            beside = ", just beside the given point" * wrong.nearby
            lines += [
                ("plain", f"derivative  of {of} with respect to {where}{beside}"),
                ("added", f"  gradient            {wrong.analytic:.9g}"),
                ("removed", f"  finite differences  {wrong.numeric:.9g} +- {wrong.allowed:.1g}"),
            ]
        if self.runs:
            elements = counted(self.elements, "element")
            lines.append(("plain", f"evidence    {elements}, {self.runs:,} runs in {self.dtype}"))
        return lines + [("plain", f"note        {note}") for note in self.notes]

    def __str__(self) -> str:
        return "\n".join(text for _, text in self.lines())


def subscripted(name: str, index: list[int]) -> str:
    return f"{name}{index}" if index else name
