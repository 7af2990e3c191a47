"""What a row expects irtest to say, so that a fast wrong answer is no result."""

import json
from collections.abc import Set
from dataclasses import dataclass

from benchmarks.speed.measuring import WrongAnswer

MOST_CULPRITS = 12


@dataclass(frozen=True)
class Answer:
    verdict: str
    evidence: str
    culprits: Set[str] = frozenset()
    """The report must name one of these values of `b`."""

    @property
    def exit_code(self) -> int:
        return 0 if self.verdict == "equivalent" else 1

    def check(self, verdict: str, evidence: str | None, named: Set[str] = frozenset()) -> None:
        if (verdict, evidence) != (self.verdict, self.evidence):
            raise WrongAnswer(
                f"expected {self.verdict} ({self.evidence}), found {verdict} ({evidence})"
            )
        if self.culprits and not (named & self.culprits and len(named) <= MOST_CULPRITS):
            raise WrongAnswer(
                f"expected at most {MOST_CULPRITS} names, with one of {sorted(self.culprits)}, "
                f"found {sorted(named)}"
            )

    def check_json(self, printed: str) -> None:
        report = json.loads(printed)
        named = report["culprit"]["b"] if report["culprit"] else ()
        self.check(report["verdict"], report["evidence"], set(named))


PROVED = Answer("equivalent", "proved")
TESTED = Answer("equivalent", "tested")
