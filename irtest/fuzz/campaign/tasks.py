"""The tasks of a campaign. Each drives a sandbox from a thread, here or on a Dask worker."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from attrs import evolve, frozen

from irtest.fuzz.generator import generate
from irtest.fuzz.models import packed, unpacked
from irtest.fuzz.outcomes import CaseResult, Cause, Failure, PassOutcome
from irtest.fuzz.reduction import minimise
from irtest.fuzz.reduction.causes import cause_of
from irtest.fuzz.running.sandbox import Sandbox
from irtest.fuzz.targets import Target
from irtest.ir.dtypes import Array

_BATCH_SECONDS = 0.5


@frozen
class Job:
    token: str
    """Tells this campaign's sandboxes from those of others on the same workers."""
    target: Target
    timeout: float


@frozen
class CaseSeed:
    index: int
    seed: int
    favour: Mapping[str, float]


_lock = threading.Lock()
_idle: dict[str, list[Sandbox]] = {}
_started: dict[str, list[Sandbox]] = {}
_ended: set[str] = set()


@contextmanager
def _sandbox(job: Job) -> Iterator[Sandbox]:
    with _lock:
        if job.token in _ended:
            raise CancelledError
        idle = _idle.setdefault(job.token, [])
        if not idle:
            idle.append(Sandbox(job.target, job.timeout))
            _started.setdefault(job.token, []).append(idle[0])
        sandbox = idle.pop()
    try:
        yield sandbox
    finally:
        idle.append(sandbox)


def end(token: str) -> None:
    """Kill this process's sandboxes of one campaign, which ends the tasks that use them."""
    with _lock:
        _ended.add(token)
        _idle.pop(token, None)
        sandboxes = _started.pop(token, [])
    for sandbox in sandboxes:
        sandbox.close()


def settle(job: Job) -> tuple[Target, str]:
    with _sandbox(job) as sandbox:
        return sandbox.settled()


def run_cases(job: Job, draws: Sequence[CaseSeed], known_hangs: frozenset[str]) -> list[CaseResult]:
    """The results of the first few draws: a failure or a slow case ends the batch early."""
    results = []
    with _sandbox(job) as sandbox:
        until = time.monotonic() + _BATCH_SECONDS
        for draw in draws:
            results.append(_run_case(sandbox, draw, known_hangs))
            if results[-1].outcome.failure is not None or time.monotonic() > until:
                break
    return results


def _run_case(sandbox: Sandbox, draw: CaseSeed, known_hangs: frozenset[str]) -> CaseResult:
    seconds = sandbox.hurried if known_hangs else sandbox.timeout
    outcome, features = sandbox.case(draw.seed, draw.favour, seconds)
    failure = outcome.failure
    if known_hangs and failure and failure.kind == "hang" and failure.key not in known_hangs:
        return _run_case(sandbox, draw, frozenset())
    if failure is None:
        return CaseResult(draw.index, outcome, features)
    case = generate(draw.seed, format=sandbox.target.format or "ir", favour=draw.favour)
    cause = _cause(sandbox, case.model, failure)
    return CaseResult(draw.index, outcome, case.features, packed(case.model), cause)


def _cause(sandbox: Sandbox, model: Any, failure: Failure) -> Cause:
    code = sandbox.trace([model]) if failure.key == "wrong" else frozenset()
    return cause_of(model, failure, code)


def investigate(job: Job, data: bytes, failure: Failure, *rest: Any) -> minimise.Evidence:
    with _sandbox(job) as sandbox:
        try:
            return minimise.investigate(sandbox, data, failure, *rest)
        except CancelledError:
            raise
        except Exception as error:
            trouble = f"{type(error).__name__}: {error}"
            return evolve(minimise.unreduced(data, failure), trouble=trouble)


def recheck(
    job: Job, data: bytes, witness: dict[str, Array] | None
) -> tuple[PassOutcome, Cause | None]:
    """What the target, as it is now, does with the model of an earlier finding."""
    model = unpacked(data)
    with _sandbox(job) as sandbox:
        outcome = sandbox.attempt(model, witness=witness)
        return outcome, _cause(sandbox, model, outcome.failure) if outcome.failure else None
