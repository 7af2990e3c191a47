"""`fuzz`, `draw_case`, `reduce` and `assert_fixed`."""

from __future__ import annotations

import os
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from attrs import frozen

from irtest.codegen import to_onnx
from irtest.frontends import frontend_of, load
from irtest.fuzz.campaign.executors import DaskExecutor, LocalExecutor
from irtest.fuzz.campaign.loop import Campaign, Progress
from irtest.fuzz.campaign.summary import Summary
from irtest.fuzz.campaign.tasks import Job
from irtest.fuzz.cases import case_seed, drawn
from irtest.fuzz.confirming import Opinion
from irtest.fuzz.corpus.entries import Corpus
from irtest.fuzz.findings import read_finding
from irtest.fuzz.models import outline
from irtest.fuzz.outcomes import Kind
from irtest.fuzz.reduction.minimise import Investigation
from irtest.fuzz.running.sandbox import Sandbox, timeout_for
from irtest.fuzz.targets import target_of
from irtest.ir import Error
from irtest.testing.model_adapters import in_memory

PassSpec = str | Callable[..., Any]

DEFAULT_SECONDS = 60.0

_NODES_PER_SECOND, _BYTES_PER_SECOND = 20, 1 << 20


class Interrupted(KeyboardInterrupt):
    """Ctrl-C. `result` is the `Summary` or the `Reduction` so far."""

    def __init__(self, result: Any) -> None:
        self.result = result


def fuzz(
    transform: PassSpec,
    out: str | os.PathLike[str],
    *,
    corpus: str | os.PathLike[str] | None = None,
    format: str | None = None,
    cases: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: Progress = lambda _: None,
) -> Summary:
    """Give generated graphs to a pass, and write a folder under `out` for each fault found.

    With `corpus`, a folder of model files, the graphs are mutants of those models.
    It stops after `cases` or `seconds`, whichever comes first; with neither, after a minute.
    """
    for name, count, least in (("cases", cases, 1), ("jobs", jobs, 1), ("seed", seed, 0)):
        if count is not None and not (isinstance(count, int) and count >= least):
            raise Error(f"{name} must be a whole number of at least {least}, not {count!r}")
    if seconds is not None and not seconds > 0:
        raise Error(f"seconds must be above 0, not {seconds!r}")
    target = target_of(transform, format)
    job = Job(uuid.uuid4().hex, target, timeout_for(target, timeout))
    with ExitStack() as stack:
        executor = LocalExecutor(jobs) if scheduler is None else DaskExecutor(scheduler, jobs)
        stack.callback(executor.shutdown, job.token)
        stack.enter_context(_claimed(Path(out)))
        campaign = Campaign(job, executor, Path(out), seed, _read(corpus), progress)
        stack.enter_context(_stopping_on_signals(campaign.stop))
        summary = campaign.run(cases, DEFAULT_SECONDS if cases is seconds is None else seconds)
    if summary.interrupted:
        raise Interrupted(summary)
    return summary


def draw_case(
    transform: PassSpec,
    seed: int,
    *,
    favour: Mapping[str, float] | None = None,
    corpus: str | os.PathLike[str] | None = None,
    format: str | None = None,
) -> Any:
    """The model of one case, by the `seed`, `favour` and `format` that a campaign has recorded."""
    return drawn(case_seed(seed, favour or {}, _read(corpus)), target_of(transform, format)).model


def _read(corpus: str | os.PathLike[str] | None) -> Corpus | None:
    if corpus is None:
        return None
    from irtest.fuzz.corpus.reading import read_corpus

    return read_corpus(Path(corpus))


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Make the folder, and keep other campaigns out of it."""
    with ExitStack() as stack:
        try:
            if not out.is_dir():
                out.mkdir(parents=True)
                stack.callback(_remove_if_empty, out)
        except OSError as error:
            raise Error(f"cannot make the folder {out}: {error.strerror}") from None
        if not os.access(out, os.W_OK):
            raise Error(f"cannot write to the folder {out}")
        if sys.platform != "win32":
            import fcntl

            stack.callback(os.close, handle := os.open(out, os.O_RDONLY))
            # Some network file systems have no locks.
            with suppress(OSError):
                try:
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    problem = f"another campaign is running in {out}; choose another folder"
                    raise Error(problem) from None
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """The campaign stops between two steps, and never while it writes."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                before = signal.signal(number, lambda *_: stop.set())
                stack.callback(signal.signal, number, before or signal.SIG_DFL)
        yield


@frozen(eq=False)
class Reduction:
    """The smallest model found on which the pass fails as it did on the given one."""

    model: Any
    """An `onnx.ModelProto` if the pass takes those, and else a `Module`."""
    kind: Kind
    summary: str
    details: str
    ops_before: int
    ops: tuple[str, ...]
    steps: int
    onnxruntime: Opinion | None = None


def reduce(
    model: Any,
    transform: PassSpec,
    *,
    format: str | None = None,
    example_inputs: Any = None,
    timeout: float | None = None,
    progress: Callable[[int, int], None] = lambda steps, ops: None,
) -> Reduction:
    """Make `model` as small as can be while the pass fails on it in the same way."""
    target = target_of(transform, format)
    model = in_memory(model)
    is_onnx = frontend_of(model) == "onnx"
    module = load(model, example_inputs)
    graph = outline(model if is_onnx else module)
    weights = sum(data.nbytes for data in graph.constants.values())
    extra = len(graph.nodes) // _NODES_PER_SECOND + weights // _BYTES_PER_SECOND
    with Sandbox(target, timeout_for(target, timeout, extra)) as sandbox:
        target = sandbox.settled(prefer="onnx" if is_onnx else "ir")[0]
        model = module if target.format == "ir" else model if is_onnx else to_onnx(module)
        outcome = sandbox.attempt(model)
        if outcome.failure is None:
            why = "changes it correctly" if outcome.fired else "leaves it as it is"
            why = why if outcome.status == "passed" else f"was not judged: {outcome.message}"
            raise Error(f"nothing to reduce: {target.name} does not fail on this model, but {why}")
        before = len(outline(model).ops)
        found = Investigation(
            sandbox,
            model,
            outcome.failure,
            strict=True,
            on_step=lambda at: progress(at.steps, len(outline(at.model).ops)),
        )

        def reduction(opinion: Opinion | None = None) -> Reduction:
            failure, ops = found.failure, tuple(outline(found.model).ops)
            told = (failure.kind, failure.summary, failure.details)
            return Reduction(found.model, *told, before, ops, found.steps, opinion)

        try:
            found.cut()
            found.polish()
            found.confirm_hang()
            asked = target.format == "onnx"
            return reduction(sandbox.confirm(found.model, found.failure) if asked else None)
        except KeyboardInterrupt:
            raise Interrupted(reduction()) from None


def assert_fixed(folder: str | os.PathLike[str]) -> None:
    """Run the pass, in isolation, on the model of a finding. Fail unless the result is right."""
    __tracebackhide__ = True
    finding = read_finding(Path(folder))
    with Sandbox(finding.target, finding.record.timeout) as sandbox:
        sandbox.settled()
        outcome = sandbox.attempt(finding.model(), witness=finding.witness())
    name = finding.record.target
    if outcome.failure is not None:
        raise AssertionError(f"{name}: {outcome.failure.summary}\n\n{outcome.failure.details}")
    if outcome.status not in ("passed", "refused"):
        raise AssertionError(f"cannot tell whether {name} is fixed: {outcome.message}")
