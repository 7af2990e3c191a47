"""Runs items in a child process, and tries a failed one again where that can teach something."""

from __future__ import annotations

import os
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import evolve

from irtest.isolation.pool import Crashed, Pool, TimedOut
from irtest.testing.artifacts import forget_failure
from irtest.testing.suite import worker
from irtest.testing.suite.outcomes import ItemOutcome, Status
from irtest.testing.suite.plan import ItemJob

DEFAULT_TIMEOUT = 600.0
DEFAULT_RERUNS = 1

_MOST_OUTPUT_BYTES = 1 << 20


class Runner:
    """Items share one process until it dies, or one needs another folder or number of threads."""

    def __init__(self) -> None:
        self._scratch = TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True)
        self._output = Path(self._scratch.name, "output")
        self._pool: Pool | None = None
        self._made_for: tuple[Path, int | None] | None = None

    def run(self, job: ItemJob, artifacts: Path, reruns: int | None = None) -> ItemOutcome:
        if reruns is None:
            reruns = job.settings.get("reruns", DEFAULT_RERUNS)
        if (needs := (job.folder, job.settings.get("threads"))) != self._made_for:
            self._end_process()
            self._made_for = needs
        forget_failure(artifacts)
        # A command has a process of its own each time, in which nothing ran before.
        follows_others = self._pool is not None and job.check != "command"
        attempts = [self._attempt(job)]
        while _may_rerun(attempts[-1]) and len(attempts) <= reruns and self._pool is not None:
            attempts.append(self._attempt(job))
        excuse: Status = "flaky"
        if _may_rerun(attempts[-1]) and reruns:
            if job.check != "command":
                self._end_process()
            attempts.append(self._attempt(job))
            excuse = "polluted" if follows_others else "flaky"
        outcome = judged(attempts, excuse)
        if outcome.status == "failed" and outcome.verdict:
            outcome = evolve(outcome, details="\n".join([outcome.details, *self._save(artifacts)]))
        return outcome

    def close(self) -> None:
        self._end_process()
        self._scratch.cleanup()

    def _end_process(self) -> None:
        if self._pool is not None:
            self._pool.kill()
        self._pool = None

    def _attempt(self, job: ItemJob) -> ItemOutcome:
        self._output.write_bytes(b"")
        if self._pool is None:
            settle = partial(worker.settle, job.settings.get("threads"), self._output)
            self._pool = Pool(1, initializer=settle)
        timeout, began = job.settings.get("timeout", DEFAULT_TIMEOUT), time.perf_counter()
        try:
            self._pool.schedule(worker.import_for, job, timeout=timeout + DEFAULT_TIMEOUT).result()
            began = time.perf_counter()
            outcome = self._pool.schedule(worker.run, job, timeout=timeout).result()
        except (Crashed, TimedOut) as error:
            self._end_process()
            what = "crashed" if isinstance(error, Crashed) else "timed out"
            outcome = ItemOutcome("failed", f"{what}: {error}", seconds=time.perf_counter() - began)
        except BaseException:
            # After another plugin's timeout, say, the next item must not queue behind this one.
            self._end_process()
            raise
        return evolve(outcome, output=self._printed())

    def _printed(self) -> str:
        with self._output.open("rb") as file:
            dropped = file.seek(max(file.seek(0, os.SEEK_END) - _MOST_OUTPUT_BYTES, 0))
            text = file.read(_MOST_OUTPUT_BYTES).decode(errors="backslashreplace")
        return (f"({dropped} bytes left out)\n" if dropped else "") + text.replace("\r\n", "\n")

    def _save(self, folder: Path) -> list[str]:
        assert self._pool is not None
        try:
            return self._pool.schedule(worker.save, folder, timeout=DEFAULT_TIMEOUT).result()
        except (Crashed, TimedOut) as error:
            self._end_process()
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
