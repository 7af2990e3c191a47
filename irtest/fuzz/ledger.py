"""How far a campaign has come, and which features it has learnt to favour."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from attrs import define, field

LEDGER = "campaign.json"

_FIRST_EPOCH = 16
_STRONGEST_FAVOUR = 30
_CASES_PER_SEED = 1 << 32


@define
class Epoch:
    """Counts over a run of cases. Each epoch is as long as all before it."""

    cases: int = 0
    fired: int = 0
    cases_with: dict[str, int] = field(factory=dict)
    fired_with: dict[str, int] = field(factory=dict)


def _epoch_of(index: int) -> int:
    return (index // _FIRST_EPOCH).bit_length()


@define
class Sequence:
    """The cases of one campaign seed. They are counted in order, whoever finishes first."""

    done: int = 0
    epochs: list[Epoch] = field(factory=list)
    waiting: list[int] = field(factory=list)
    """Cases that failed, and have not been looked into."""

    def count(self, features: Iterable[str], fired: bool) -> None:
        if _epoch_of(self.done) == len(self.epochs):
            self.epochs.append(Epoch())
        epoch = self.epochs[-1]
        self.done += 1
        epoch.cases += 1
        epoch.fired += fired
        for name in dict.fromkeys(features):
            epoch.cases_with[name] = epoch.cases_with.get(name, 0) + 1
            epoch.fired_with[name] = epoch.fired_with.get(name, 0) + fired

    def is_ready_for(self, index: int) -> bool:
        """A case learns from the epochs before the last, so that it seldom has to wait."""
        return _epoch_of(index) <= _epoch_of(self.done) + 1

    def lesson_for(self, index: int) -> int:
        """How many epochs a case learns from. Every other case explores, and learns from none."""
        return max(_epoch_of(index) - 1, 0) * (index % 2)

    def favour(self, lesson: int) -> dict[str, float]:
        """The more a feature has raised the odds that the pass fires, the more it is drawn."""
        epochs = self.epochs[:lesson]
        seen, hits = Counter[str](), Counter[str]()
        for epoch in epochs:
            seen.update(epoch.cases_with)
            hits.update(epoch.fired_with)
        usual = sum(e.fired for e in epochs) / (sum(e.cases for e in epochs) + 1)
        gains = {name: (hits[name] / (seen[name] + 2) - usual) / (1 - usual) for name in seen}
        odds = {name: round(1 + _STRONGEST_FAVOUR * max(g, 0) ** 2, 1) for name, g in gains.items()}
        return {name: odds[name] for name in sorted(odds) if odds[name] >= 1.5}


@define
class Ledger:
    """What `campaign.json` holds."""

    target: str
    format: str
    sequences: dict[str, Sequence] = field(factory=dict)
    """By the campaign's seed."""
    routine: list[int] = field(factory=list)


def seed_of(campaign_seed: int, index: int) -> int:
    return campaign_seed * _CASES_PER_SEED + index
