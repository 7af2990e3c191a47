"""What the child process does for an item."""

from __future__ import annotations

import math
import os
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from attrs import evolve

from irtest.base.watching import Comparison, verdict_of, watching
from irtest.io.model_files import identify
from irtest.ir import Error, limits
from irtest.testing.artifacts import save_failure
from irtest.testing.suite.commands import run_command
from irtest.testing.suite.outcomes import ItemOutcome
from irtest.testing.suite.plan import ItemJob
from irtest.testing.suite.requirements import what_is_absent

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "ORT_INTRA_OP_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TVM_NUM_THREADS",
)
_LIBRARIES = ("onnxruntime", "torch", "tvm")
_OFTEN_NEEDED = ("onnx", "scipy.special")
_TIGHT_SECONDS = 30


class Worker:
    def __init__(self, threads: int | None, _output: Path) -> None:
        """Once in each process, before a library has chosen its number of threads."""
        self._unsaved: Comparison | None = None
        if threads is not None:
            from threadpoolctl import threadpool_limits

            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
            threadpool_limits(threads)

    def import_for(self, job: ItemJob) -> None:
        """So that the first item in a process does not spend its timeout on imports."""
        if job.check == "command" or job.model is None:
            return
        from irtest.frontends import loader_of
        from irtest.testing.suite import checks  # noqa: F401

        if (reader := identify(job.model).reader) != "irtest":
            with suppress(Exception):
                loader_of(reader)
        runtime = job.settings.get("runtime", "").partition(":")[0]
        names = [name for name in _LIBRARIES if name in (runtime, job.settings.get("via"))]
        if job.settings.get("timeout", math.inf) < _TIGHT_SECONDS:
            names += _OFTEN_NEEDED
        for name in names:
            # The check itself will say what is missing.
            with suppress(Exception):
                import_module(name)

    def run(self, job: ItemJob) -> ItemOutcome:
        began, self._unsaved = time.perf_counter(), None
        seen: list[Comparison] = []
        try:
            os.chdir(job.folder)
            if job.optional and (reason := what_is_absent(job)):
                return ItemOutcome("skipped", reason)
            with watching(seen.append):
                outcome = _check(job)
        except BaseException as error:
            outcome = self._failed(error, seen)
        if outcome.status == "failed" and any(c.report.verdict == "different" for c in seen):
            # A difference stands, even if something then failed, such as the search for its pass.
            outcome = evolve(outcome, final=True)
        return evolve(outcome, seconds=time.perf_counter() - began)

    def save(self, folder: Path) -> list[str]:
        """A call of its own, so that a crash while drawing does not lose the verdict."""
        return [] if self._unsaved is None else save_failure(folder, self._unsaved)

    def _failed(self, error: BaseException, seen: list[Comparison]) -> ItemOutcome:
        summary, _, details = str(error).partition("\n")
        if isinstance(error, Error):
            return ItemOutcome("failed", summary, details)
        from irtest.testing.assertions import CheckFailed

        if not isinstance(error, CheckFailed):
            trace = traceback.format_exc().rstrip()
            return ItemOutcome("failed", f"{type(error).__name__}: {summary}", trace)
        if (report := error.report) is None:
            # A broken invariant is final. An exception from the pass may not recur, so it is rerun.
            return ItemOutcome("failed", summary, details, final=error.__cause__ is None)
        self._unsaved = next((c for c in seen if c.report is report), Comparison(report))
        final = report.verdict == "different"
        return ItemOutcome("failed", summary, details, verdict_of(report), final)


def _check(job: ItemJob) -> ItemOutcome:
    if job.check == "command":
        return run_command(job.settings["command"])
    from irtest.testing.suite.checks import CHECKS

    with limits.applied(**{name: job.settings.get(name) for name in limits.NAMES}):
        result = CHECKS[job.check](job)
    if isinstance(result, ItemOutcome):
        return result
    return ItemOutcome("passed", verdict_of(result), str(result), verdict_of(result))
