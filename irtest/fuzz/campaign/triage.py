"""Decides which failures to reduce, and keeps one finding for each cause."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from attrs import evolve

from irtest.fuzz import findings
from irtest.fuzz.campaign.tasks import Job
from irtest.fuzz.cases import CaseSeed
from irtest.fuzz.findings import Finding, Record
from irtest.fuzz.outcomes import Cause
from irtest.fuzz.reduction.causes import Causes
from irtest.fuzz.reduction.minimise import COSTS, Evidence

# A likely duplicate may hide another fault, so some are reduced: this many steps for each case.
_STEPS_PER_CASE = 1 / 10
_FREE_STEPS, _USUAL_FAILING_STEPS = 60, 4
# A finding with more ops than this gets a few more chances to become smaller.
_SMALL, _CHANCES = 4, 4


class Triage:
    def __init__(
        self, out: Path, job: Job, version: str, baseline_coverage: frozenset[int]
    ) -> None:
        self.findings: dict[str, Finding] = {}
        self.causes = Causes(baseline_coverage=baseline_coverage)
        self._out, self._job, self._version = out, job, version
        self._keys: dict[str, str] = {}
        self._wasted = 0
        self._chances: Counter[str] = Counter()

    def adopt(self, finding: Finding, cause: Cause | None) -> None:
        """Only a reduced finding may explain later failures; an unreduced cause is too vague."""
        name = finding.folder.name
        self.findings[name] = finding
        if cause is not None:
            self._keys[name] = cause.key
            if finding.record.reduced:
                self.causes.known.append((name, cause))

    @property
    def known_hangs(self) -> frozenset[str]:
        return frozenset(key for key in self._keys.values() if key.startswith("hang"))

    def has(self, key: str) -> bool:
        return key in self._keys.values()

    def snapshot(self) -> tuple[Causes, dict[str, int]]:
        sizes = {name: len(finding.record.ops) for name, finding in self.findings.items()}
        return evolve(self.causes, known=list(self.causes.known)), sizes

    def looks_new(self, cause: Cause) -> bool:
        return self.causes.suspect_for(cause) is None and self._unrepeatable(cause.key) is None

    def _unrepeatable(self, key: str) -> str | None:
        names = (name for name, item in self.findings.items() if not item.record.repeats)
        return next((name for name in names if self._keys.get(name) == key), None)

    def can_afford(self, cause: Cause, cases: int) -> bool:
        """Whether to reduce a likely duplicate all the same."""
        name = self.causes.suspect_for(cause)
        if name and len(self.findings[name].record.ops) > _SMALL and self._chances[name] < _CHANCES:
            self._chances[name] += 1
            return True
        price = _USUAL_FAILING_STEPS * COSTS.get(cause.key.partition(" ")[0], 0)
        return self._wasted + price <= _FREE_STEPS + cases * _STEPS_PER_CASE

    def file(self, evidence: Evidence, draw: CaseSeed) -> Finding | None:
        """Gives the finding if it is a new one."""
        cause = evidence.cause
        self.causes.baseline_coverage |= evidence.baseline_coverage
        name = self.causes.finding_for(cause) if evidence.reduced else None
        if name is None:
            alike = [name for name, key in self._keys.items() if key == cause.key]
            unreduced = [name for name in alike if not self.findings[name].record.reduced]
            name = next(iter(unreduced if evidence.reduced else alike), None)
        if name is None:
            folder = findings.new_folder(self._out, evidence.failure.kind)
            return self._write(folder, evidence, draw)
        old = self.findings[name]
        ops, old_ops = evidence.ops, old.record.ops
        # A failure with other ops may be another fault, so it replaces only a large finding.
        is_better = len(ops) < len(old_ops) and (set(ops) <= set(old_ops) or len(old_ops) > _SMALL)
        if evidence.reduced and (is_better or not old.record.reduced):
            self._write(old.folder, evidence, draw)
            return None
        self._wasted += evidence.cost
        if evidence.reduced and (name, cause) not in self.causes.known:
            self.causes.known.append((name, cause))
        return None

    def _write(self, folder: Path, evidence: Evidence, draw: CaseSeed) -> Finding:
        target = self._job.target
        record = Record(
            target=target.name,
            format=target.format or "ir",
            kind=evidence.failure.kind,
            summary=evidence.failure.summary,
            ops=evidence.ops,
            seed=draw.seed,
            favour=dict(draw.favour),
            origin=draw.start.name if draw.start else "",
            reduced=evidence.reduced,
            repeats=evidence.repeats,
            onnxruntime=evidence.opinion,
            timeout=self._job.timeout,
            roots=findings.roots_of(target, folder),
            target_version=self._version,
        )
        finding = findings.write_finding(folder, record, evidence)
        self.adopt(finding, evidence.cause)
        return finding
