"""The tasks of a campaign. Each drives a sandbox from a thread, here or on a Dask worker."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

from attrs import frozen

from irtest.fuzz.cases import CaseSeed, drawn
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


_lock = threading.Lock()
_idle: dict[str, list[Sandbox]] = {}
_started: dict[str, list[Sandbox]] = {}
_ended: set[str] = set()


def run(job: Job, task: Callable[..., Any], *arguments: Any) -> Any:
    """Call `task(sandbox, *arguments)` with an idle sandbox of the campaign, or a new one."""
    with _lock:
        if job.token in _ended:
            raise CancelledError
        idle = _idle.setdefault(job.token, [])
        if not idle:
            idle.append(Sandbox(job.target, job.timeout))
            _started.setdefault(job.token, []).append(idle[0])
        sandbox = idle.pop()
    try:
        return task(sandbox, *arguments)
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


def run_cases(
    sandbox: Sandbox, draws: Sequence[CaseSeed], known_hangs: frozenset[str]
) -> list[CaseResult]:
    """The results of the first few draws: a failure or a slow case ends the batch early."""
    results, until = [], time.monotonic() + _BATCH_SECONDS
    for draw in draws:
        results.append(_run_case(sandbox, draw, known_hangs))
        if results[-1].outcome.failure is not None or time.monotonic() > until:
            break
    return results


def _run_case(sandbox: Sandbox, draw: CaseSeed, known_hangs: frozenset[str]) -> CaseResult:
    seconds = sandbox.hurried if known_hangs else sandbox.timeout
    outcome, features = sandbox.case(draw, seconds)
    failure = outcome.failure
    if known_hangs and failure and failure.kind == "hang" and failure.key not in known_hangs:
        return _run_case(sandbox, draw, frozenset())
    if failure is None:
        return CaseResult(draw.index, outcome, features)
    case = drawn(draw, sandbox.target)
    cause = _cause(sandbox, case.model, failure)
    return CaseResult(draw.index, outcome, case.features, case.model, cause)


def _cause(sandbox: Sandbox, model: Any, failure: Failure) -> Cause:
    code = sandbox.trace([model]) if failure.key == "wrong" else frozenset()
    return cause_of(model, failure, code)


def investigate(sandbox: Sandbox, model: Any, failure: Failure, *rest: Any) -> minimise.Evidence:
    try:
        return minimise.investigate(sandbox, model, failure, *rest)
    except CancelledError:
        raise
    except Exception as error:
        return minimise.unreduced(model, failure, trouble=f"{type(error).__name__}: {error}")


def recheck(
    sandbox: Sandbox, model: Any, witness: dict[str, Array] | None
) -> tuple[PassOutcome, Cause | None]:
    """What the target, as it is now, does with the model of an earlier finding."""
    outcome = sandbox.attempt(model, witness=witness)
    return outcome, _cause(sandbox, model, outcome.failure) if outcome.failure else None
