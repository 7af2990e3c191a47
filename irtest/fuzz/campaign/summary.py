"""What a campaign has done, as data and as text."""

from __future__ import annotations

import re
from collections import Counter

from attrs import define, field

from irtest.base.wording import counted
from irtest.fuzz.corpus.entries import Corpus
from irtest.fuzz.findings import Finding
from irtest.views.terminal import printable

_SHOWN_REASONS = 5
_HEADINGS = {
    "trouble": "lost to faults of irtest or of the machine, and not of the pass",
    "inconclusive": "inconclusive",
    "refused": "refused by the pass as unsupported",
    "unreduced": "on which irtest's reducer failed",
}


@define
class Aside:
    """Cases that were not judged, for one reason."""

    status: str
    message: str
    seed: int
    favour: dict[str, float]
    count: int = 0


@define
class Summary:
    """The counts are of this run. `findings` also has those of earlier runs that still fail."""

    target: str
    format: str = ""
    cases: int = 0
    fired: int = 0
    statuses: Counter[str] = field(factory=Counter)
    findings: list[Finding] = field(factory=list)
    fixed: list[Finding] = field(factory=list)
    """Findings of earlier runs that no longer fail."""
    asides: dict[tuple[str, str], Aside] = field(factory=dict)
    seconds: float = 0.0
    seconds_to_first: float | None = None
    continued_at: int = 0
    waiting: int = 0
    reducing: int = 0
    interrupted: bool = False
    corpus: Corpus | None = None

    @property
    def exit_code(self) -> int:
        return 1 if self.findings else 0 if self.statuses["passed"] else 3

    def set_aside(self, status: str, message: str, seed: int, favour: dict[str, float]) -> None:
        reason = re.sub(r"\w*\d\w*|\[.*?\]|'.*?'", "", message)[:100]
        self.asides.setdefault((status, reason), Aside(status, message, seed, favour)).count += 1

    @property
    def line(self) -> str:
        share = f" ({self.fired / self.cases:.0%})" if self.cases else ""
        parts = [
            counted(self.cases, "case"),
            f"fired on {self.fired:,}{share}",
            f"failed on {self.statuses['failed']:,}",
            counted(len(self.findings), "finding"),
        ]
        if unjudged := sum(self.statuses[status] for status in _HEADINGS):
            parts.append(f"{unjudged:,} not judged")
        return ", ".join([*parts, "reducing"] if self.reducing else parts)

    def __str__(self) -> str:
        took = f"{'interrupted after' if self.interrupted else 'in'} {self.seconds:.0f} s"
        lines = [printable(f"{self.target} ({self.format}): {self.line}, {took}")]
        if self.corpus is not None:
            lines += map(printable, str(self.corpus).splitlines())
        if self.continued_at:
            lines.append(f"continued after {counted(self.continued_at, 'earlier case')}")
        lines += [f"\n{finding}" for finding in self.findings]
        lines += [printable(f"{finding.folder} no longer fails") for finding in self.fixed]
        if notes := [*self._aside_lines(), *self._notes()]:
            lines += ["", *map(printable, notes)]
        return "\n".join(lines)

    def _aside_lines(self) -> list[str]:
        lines = []
        for status, heading in _HEADINGS.items():
            asides = [aside for aside in self.asides.values() if aside.status == status]
            if asides:
                lines.append(f"{counted(sum(aside.count for aside in asides), 'case')} {heading}:")
            asides.sort(key=lambda aside: -aside.count)
            for aside in asides[:_SHOWN_REASONS]:
                lines.append(f"  {aside.count:,} like seed {aside.seed}: {aside.message[:200]}")
            if more := len(asides[_SHOWN_REASONS:]):
                lines.append(f"  and {counted(more, 'more reason')}, in unjudged.json")
        return lines

    def _notes(self) -> list[str]:
        notes = []
        if self.waiting:
            notes.append(f"{counted(self.waiting, 'failure')} left to reduce; run again to go on")
        if self.exit_code == 3 and (self.cases or not self.interrupted):
            notes.append("warning: no case could be judged")
        elif self.cases and not self.fired and not self.statuses["failed"]:
            notes.append(
                "warning: the pass never fired: names and order aside, it changed none of the "
                "graphs, so none of its rewrites was tested"
            )
        return notes
