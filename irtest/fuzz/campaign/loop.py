"""The loop of a campaign: hands out cases and reductions, and files what comes back."""

from __future__ import annotations

import heapq
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from irtest.fuzz.campaign import tasks
from irtest.fuzz.campaign.executors import DaskExecutor, LocalExecutor
from irtest.fuzz.campaign.state import CampaignState, Sequence
from irtest.fuzz.campaign.summary import Summary
from irtest.fuzz.campaign.tasks import Job
from irtest.fuzz.campaign.triage import Triage
from irtest.fuzz.cases import CaseSeed, case_seed, seed_of
from irtest.fuzz.corpus.entries import Corpus
from irtest.fuzz.findings import Finding, Record, read_findings
from irtest.fuzz.generator import features
from irtest.fuzz.outcomes import CaseResult, Cause, PassOutcome
from irtest.fuzz.reduction.minimise import Evidence, unreduced
from irtest.fuzz.running.sandbox import Sandbox
from irtest.fuzz.stored import STATE_FILE, read_record, write_record
from irtest.fuzz.targets import Target
from irtest.ir import Error

_BATCH = 16
_LONGEST_QUEUE = 200
_POLL_SECONDS, _SAVE_SECONDS = 0.1, 1.0
# How long past the end of the campaign a failure that looks new may still be reduced.
_GRACE_SECONDS = 10.0
_RETRIES = 5
# What Dask raises for a task that failed because its machine did. Such a task is run again.
_LOST = ("KilledWorker", "CancelledError", "FutureCancelledError")

Progress = Callable[[Summary], None]
Task = tuple[Any, ...]
"""A function of a sandbox, and its other arguments."""


class Campaign:
    def __init__(
        self,
        job: Job,
        executor: LocalExecutor | DaskExecutor,
        out: Path,
        seed: int,
        corpus: Corpus | None,
        progress: Progress,
    ) -> None:
        self.summary = Summary(job.target.name, corpus=corpus)
        self.stop = threading.Event()
        self._job, self._executor, self._out, self._seed = job, executor, out, seed
        self._corpus, self._progress = corpus, progress
        self._running: dict[Future[Any], tuple[Task, Callable[[Any], None], int]] = {}
        self._early: dict[int, CaseResult] = {}
        """Results that wait for those of earlier cases."""
        self._queue: deque[CaseResult] = deque()
        self._reducing: dict[int, CaseResult] = {}
        self._weights: dict[int, dict[str, float]] = {}
        self._began = self._saved = time.monotonic()
        self._end = math.inf

    def run(self, cases: int | None, seconds: float | None) -> Summary:
        self._submit((Sandbox.settled,), self._open)
        self._finish_running()
        if not self.stop.is_set():
            try:
                self._recheck()
                self._began = time.monotonic()
                self._end = self._began + (seconds or math.inf)
                self._loop(math.inf if cases is None else self._sequence.done + cases)
            finally:
                self._keep_the_rest()
        self.summary.interrupted = self.stop.is_set()
        return self.summary

    def _open(self, settled: tuple[Target, str]) -> None:
        target, version = settled
        self._job = evolve(self._job, target=target)
        _, self.summary.format = target.identity
        path = self._out / STATE_FILE
        fresh = CampaignState(*target.identity)
        self._state = read_record(CampaignState, path) if path.exists() else fresh
        self._earlier = read_findings(self._out)
        records: list[CampaignState | Record] = [self._state, *(x.record for x in self._earlier)]
        for record in records:
            if (record.target, record.format) != target.identity:
                raise Error(
                    f"{self._out} holds a campaign against {record.target} ({record.format}), and "
                    f"not {target.name} ({target.format}); choose another folder"
                )
        key = f"{self._seed} {self._corpus.digest}" if self._corpus else str(self._seed)
        self._sequence = self._state.sequences.setdefault(key, Sequence())
        self._next = self.summary.continued_at = self._sequence.done
        self._again = sorted(self._sequence.waiting)
        """A heap of the cases to hand out once more."""
        self._revisits = set(self._again)
        self._triage = Triage(self._out, self._job, version, frozenset(self._state.routine))

    def _recheck(self) -> None:
        def rechecked(finding: Finding, answer: tuple[PassOutcome, Cause | None]) -> None:
            if answer[0].status == "passed" and finding.record.repeats:
                self.summary.fixed.append(finding)
            else:
                self._triage.adopt(finding, answer[1])

        for finding in self._earlier:
            task = tasks.recheck, finding.model(), finding.witness()
            self._submit(task, partial(rechecked, finding))
        self._finish_running()

    def _finish_running(self) -> None:
        while self._running and not self.stop.is_set():
            self._executor.slots()
            self._collect()

    def _loop(self, limit: float) -> None:
        last_moment = self._end + _GRACE_SECONDS + 3 * self._job.timeout
        while not self.stop.is_set() and time.monotonic() < last_moment:
            slots = self._executor.slots()
            while len(self._running) < slots and (self._reduce(slots) or self._generate(limit)):
                pass
            if not self._running or self._only_duplicates_remain():
                return
            self._collect()
            self._report()

    def _only_duplicates_remain(self) -> bool:
        failures = (*self._reducing.values(), *self._queue)
        return (
            time.monotonic() > self._end
            and len(self._running) == len(self._reducing)
            and not any(item.cause and self._triage.looks_new(item.cause) for item in failures)
        )

    def _submit(self, task: Task, then: Callable[[Any], None], tries: int = 0) -> None:
        future = self._executor.executor.submit(partial(tasks.run, self._job, *task))
        self._running[future] = task, then, tries

    def _collect(self) -> None:
        for future in wait(self._running, _POLL_SECONDS, FIRST_COMPLETED).done:
            task, then, tries = self._running.pop(future)
            error = CancelledError() if future.cancelled() else future.exception()
            if error is None or type(error).__name__ not in _LOST:
                then(future.result())
            elif tries < _RETRIES:
                self._submit(task, then, tries + 1)
            else:
                raise Error(f"the cluster keeps losing a task ({error!r}); see its workers' logs")

    def _draw(self, index: int) -> CaseSeed:
        if (epochs_used := self._sequence.epochs_used_for(index)) not in self._weights:
            # An earlier release may have had other features.
            known = set(features(self._job.target.format or "ir"))
            learnt = self._sequence.weights(epochs_used)
            self._weights[epochs_used] = {name: learnt[name] for name in learnt if name in known}
        return case_seed(seed_of(self._seed, index), self._weights[epochs_used], self._corpus)

    def _generate(self, limit: float) -> bool:
        if (late := time.monotonic() - self._end) > 0:
            # Time is up, but a failure that came early waits for the cases before it: run those.
            if late > _GRACE_SECONDS / 2 or not any(r.cause for r in self._early.values()):
                return False
            limit = 0
        indices = [heapq.heappop(self._again) for _ in self._again[:_BATCH]]
        while len(indices) < _BATCH and self._next < limit and len(self._queue) < _LONGEST_QUEUE:
            if not self._sequence.is_ready_for(self._next):
                break
            indices.append(self._next)
            self._next += 1
        if indices:
            draws = list(map(self._draw, indices))
            task = tasks.run_cases, draws, self._triage.known_hangs
            self._submit(task, partial(self._take, indices))
        return bool(indices)

    def _take(self, indices: list[int], results: list[CaseResult]) -> None:
        for index in indices[len(results) :]:
            heapq.heappush(self._again, index)
        for result in results:
            if result.index in self._revisits:
                self._revisits.remove(result.index)
                if result.cause is not None:
                    self._queue.append(result)
            else:
                self._early[result.index] = result
        while (ready := self._early.pop(self._sequence.done, None)) is not None:
            self._count(ready)

    def _count(self, result: CaseResult) -> None:
        outcome, summary = result.outcome, self.summary
        self._sequence.count(result.features, outcome.fired)
        summary.cases += 1
        summary.fired += outcome.fired
        summary.statuses[outcome.status] += 1
        if outcome.status == "failed":
            self._queue.append(result)
        elif outcome.status != "passed":
            self._set_aside(result, outcome.status, outcome.message)

    def _set_aside(self, result: CaseResult, status: str, message: str) -> None:
        draw = self._draw(result.index)
        self.summary.set_aside(status, message, draw.seed, dict(draw.favour))

    def _reduce(self, slots: int) -> bool:
        """Failures are taken in order, and on a few cores one at a time, so that runs repeat."""
        now = time.monotonic()
        while self._queue and len(self._reducing) < max(1, slots // 2):
            result = self._queue[0]
            cause, failure = result.cause, result.outcome.failure
            assert cause and failure
            is_new = self._triage.looks_new(cause)
            if is_new and now > self._end + _GRACE_SECONDS / 2 and self._triage.has(cause.key):
                return False
            self._queue.popleft()
            if is_new or (now < self._end and self._triage.can_afford(cause, result.index)):
                seconds = max(self._end - now, 0) + _GRACE_SECONDS + self._job.timeout
                self._reducing[result.index] = result
                task = tasks.investigate, result.model, failure, *self._triage.snapshot(), seconds
                self._submit(task, partial(self._file, result))
                return True
        return False

    def _file(self, result: CaseResult, evidence: Evidence) -> None:
        ran_out_of_time = not evidence.reduced and evidence.repeats and not evidence.trouble
        if self._reducing.pop(result.index, None) and ran_out_of_time:
            self._revisits.add(result.index)
        failure = evidence.failure
        from_outside = failure.kind == "hang" or failure.site.startswith(("SIGKILL", "SIGTERM"))
        if from_outside and not evidence.repeats:
            self.summary.statuses.update({"failed": -1, "trouble": 1})
            self._set_aside(result, "trouble", f"once, and not again: {failure.summary}")
            return
        if evidence.trouble:
            self._set_aside(result, "unreduced", evidence.trouble)
        if self._triage.file(evidence, self._draw(result.index)):
            if self.summary.seconds_to_first is None:
                self.summary.seconds_to_first = time.monotonic() - self._began
            self._save()

    def _report(self) -> None:
        self._refresh()
        self._progress(self.summary)
        if time.monotonic() > self._saved + _SAVE_SECONDS:
            self._save()

    def _refresh(self) -> None:
        self.summary.seconds = time.monotonic() - self._began
        self.summary.reducing = len(self._reducing)
        self.summary.findings = [item for _, item in sorted(self._triage.findings.items())]

    def _save(self) -> None:
        waiting = {*self._revisits, *self._reducing, *(result.index for result in self._queue)}
        self._sequence.waiting = sorted(waiting)
        self._state.routine = sorted(self._triage.causes.baseline_coverage)
        write_record(self._state, self._out / STATE_FILE, indent=None)
        if self.summary.asides:
            write_record({"reasons": [*self.summary.asides.values()]}, self._out / "unjudged.json")
        self._saved = time.monotonic()

    def _keep_the_rest(self) -> None:
        """A kind of failure that has no folder yet gets one as it is. A rerun reduces it."""
        left = [*self._reducing.values(), *self._queue]
        self._reducing.clear()
        self._queue = deque(r for r in left if r.cause and self._triage.looks_new(r.cause))
        for result in (*self._queue, *self._early.values()):
            failure = result.outcome.failure
            if failure and not self._triage.has(failure.key):
                self._file(result, unreduced(result.model, failure))
        self.summary.waiting = len(self._queue) + len(self._revisits)
        self._save()
        self._refresh()
