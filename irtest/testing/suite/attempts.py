"""Runs items in a child process, and tries a failed one again where that can teach something."""

from __future__ import annotations

import os
import time
from functools import partial
from pathlib import Path

from attrs import evolve

from irtest.isolation.process import Crashed, Isolated, TimedOut
from irtest.testing.artifacts import forget_failure
from irtest.testing.suite.outcomes import ItemOutcome, Status
from irtest.testing.suite.plan import ItemJob
from irtest.testing.suite.worker import Worker

DEFAULT_TIMEOUT = 600.0
DEFAULT_RERUNS = 1

_MOST_OUTPUT_BYTES = 1 << 20


class Runner:
    """Items share one process until it dies, or one needs another folder or number of threads."""

    def __init__(self) -> None:
        self._process = Isolated(partial(Worker, None))
        self._made_for: tuple[Path, int | None] | None = None

    def run(self, job: ItemJob, artifacts: Path, reruns: int | None = None) -> ItemOutcome:
        if reruns is None:
            reruns = job.settings.get("reruns", DEFAULT_RERUNS)
        threads = job.settings.get("threads")
        if self._made_for != (job.folder, threads):
            self.close()
            self._process, self._made_for = (
                Isolated(partial(Worker, threads)),
                (job.folder, threads),
            )
        forget_failure(artifacts)
        # A command has a process of its own each time, in which nothing ran before.
        follows_others = self._process.is_running and job.check != "command"
        attempts = [self._attempt(job)]
        while _may_rerun(attempts[-1]) and len(attempts) <= reruns and self._process.is_running:
            attempts.append(self._attempt(job))
        excuse: Status = "flaky"
        if _may_rerun(attempts[-1]) and reruns:
            if job.check != "command":
                self._process.stop()
            attempts.append(self._attempt(job))
            excuse = "polluted" if follows_others else "flaky"
        outcome = judged(attempts, excuse)
        if outcome.status == "failed" and outcome.verdict:
            outcome = evolve(outcome, details="\n".join([outcome.details, *self._save(artifacts)]))
        return outcome

    def close(self) -> None:
        self._process.close()

    def _attempt(self, job: ItemJob) -> ItemOutcome:
        self._process.output.write_bytes(b"")
        timeout, began = job.settings.get("timeout", DEFAULT_TIMEOUT), time.perf_counter()
        try:
            self._process.call(Worker.import_for, job, timeout=timeout + DEFAULT_TIMEOUT)
            began = time.perf_counter()
            outcome = self._process.call(Worker.run, job, timeout=timeout)
        except (Crashed, TimedOut) as error:
            what = "crashed" if isinstance(error, Crashed) else "timed out"
            outcome = ItemOutcome("failed", f"{what}: {error}", seconds=time.perf_counter() - began)
        return evolve(outcome, output=self._printed())

    def _printed(self) -> str:
        with self._process.output.open("rb") as file:
            dropped = file.seek(max(file.seek(0, os.SEEK_END) - _MOST_OUTPUT_BYTES, 0))
            text = file.read(_MOST_OUTPUT_BYTES).decode(errors="backslashreplace")
        return (f"({dropped} bytes left out)\n" if dropped else "") + text.replace("\r\n", "\n")

    def _save(self, folder: Path) -> list[str]:
        try:
            return self._process.call(Worker.save, folder, timeout=DEFAULT_TIMEOUT)
        except (Crashed, TimedOut) as error:
            return [f"not saved   {error}"]


def _may_rerun(outcome: ItemOutcome) -> bool:
    return outcome.status == "failed" and not outcome.final


def judged(attempts: list[ItemOutcome], excuse: Status) -> ItemOutcome:
    """All attempts but the last have failed. `excuse` is what a pass at the last one means."""
    *earlier, last = attempts
    if not earlier:
        return last
    history = "\n".join(
        part.rstrip()
        for number, outcome in enumerate(earlier, 1)
        for part in (f"attempt {number}: {outcome.summary}", outcome.details, outcome.output)
        if part
    )
    last = evolve(last, history=history, seconds=sum(outcome.seconds for outcome in attempts))
    first = earlier[0].summary
    if last.status == "skipped":
        # The first attempt may have brought the device down, so a skip after it is a failure.
        return evolve(last, status="failed", summary=f"{first}; then {last.summary}")
    if last.status != "passed":
        return last
    if excuse == "polluted":
        summary = f"passed only in a fresh process; after earlier items: {first}"
    else:
        summary = f"passed at attempt {len(attempts)}; at first: {first}"
    return evolve(last, status=excuse, summary=summary)
