"""How far a campaign has come, and which features it has learnt to favour."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

from attrs import define, field

_FIRST_EPOCH = 16
_LEAST_LAG = 48
_STRONGEST_FAVOUR = 30


@define
class Epoch:
    """Counts over a run of cases. Each epoch is as long as all before it."""

    cases: int = 0
    fired: int = 0
    cases_with: Counter[str] = field(factory=Counter)
    fired_with: Counter[str] = field(factory=Counter)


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
            epoch.cases_with[name] += 1
            epoch.fired_with[name] += fired

    def is_ready_for(self, index: int) -> bool:
        return self.epochs_used_for(index) <= _epoch_of(self.done)

    def epochs_used_for(self, index: int) -> int:
        """How many epochs a case learns from. Every other case explores, and learns from none."""
        # A case uses only epochs that ended a while ago, so that it seldom waits for results.
        return _epoch_of(max(index - max(index // 8, _LEAST_LAG), 0)) * (index % 2)

    def weights(self, epochs_used: int) -> dict[str, float]:
        """The more a feature has raised the odds that the pass fires, the more it is drawn."""
        epochs = self.epochs[:epochs_used]
        seen = sum((epoch.cases_with for epoch in epochs), Counter[str]())
        hits = sum((epoch.fired_with for epoch in epochs), Counter[str]())
        usual = sum(e.fired for e in epochs) / (sum(e.cases for e in epochs) + 1)
        odds = {name: _odds(hits[name], seen[name], usual) for name in sorted(hits)}
        return {name: factor for name, factor in odds.items() if factor >= 1.5}


def _odds(hits: int, seen: int, usual: float) -> float:
    """A feature earns favour if the pass mostly fires on it, or far more often than is usual."""
    gain = max(hits / (seen + 2) - usual, 0) / (1 - usual)
    expected = usual * (seen + 2)
    # Two standard deviations are taken off the hits, since chance could have added those.
    lift = (hits - 2 * math.sqrt(expected)) / expected
    return round(min(max(1 + _STRONGEST_FAVOUR * gain**2, lift), _STRONGEST_FAVOUR), 1)


@define
class CampaignState:
    """What `campaign.json` holds."""

    target: str
    format: str
    sequences: dict[str, Sequence] = field(factory=dict)
    """By the campaign's seed, and after it the digest of its corpus, if it has one."""
    routine: list[int] = field(factory=list)
    """The baseline coverage: code that the pass also runs where it is right. A stored key."""
