"""What runs in the isolated process: the generator, the pass and the judge."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from irtest.codegen import to_onnx
from irtest.frontends import load
from irtest.fuzz.answers import Executable, Refused
from irtest.fuzz.cases import CaseSeed, drawn
from irtest.fuzz.confirming import Opinion, second_opinion
from irtest.fuzz.models import packed, trivial, unpacked
from irtest.fuzz.outcomes import Failure, PassOutcome
from irtest.fuzz.running import crash_site
from irtest.fuzz.running.judging import check_proof, failed, judge
from irtest.fuzz.running.watchdog import LONGEST_IMPORT, Hung, Watchdog
from irtest.fuzz.targets import Target, load_target
from irtest.ir import Module
from irtest.ir.dtypes import Array

# How long irtest itself may take on one model, in multiples of what the pass may.
_OWN_SHARE = 3
_LEAST_OWN_SECONDS = 30.0


class Worker:
    def __init__(self, target: Target, output: Path) -> None:
        from threadpoolctl import threadpool_limits

        os.environ.setdefault("OMP_NUM_THREADS", "1")
        self._target, self._output = target, output
        self._watchdog = Watchdog(output.parent)
        with self._watchdog.limit("import", LONGEST_IMPORT):
            self._loaded = load_target(target)
        threadpool_limits(1)

    def describe(self) -> tuple[str, str]:
        return self._loaded.root, self._loaded.version

    def patiently(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self._watchdog.patient = True
        try:
            return method(self, *arguments)
        finally:
            self._watchdog.patient = False

    def accepts(self, format: str, seconds: float) -> bool:
        with suppress(BaseException):
            model = trivial(format)
            with self._watchdog.limit("pass", seconds):
                result = self._loaded.transform(model)
            return result is None or isinstance(result, type(model))
        return False

    def case(
        self, settled: Target, seed: CaseSeed, seconds: float
    ) -> tuple[PassOutcome, tuple[str, ...]]:
        try:
            with self._watchdog.limit("generator", _own_seconds(seconds)):
                case = drawn(seed, settled)
        except (Exception, Hung) as error:
            return _trouble("generator", error), ()
        return self.attempt(case.model, seconds, None), case.features

    def attempt(self, a: Any, seconds: float, witness: dict[str, Array] | None) -> PassOutcome:
        os.truncate(self._output, 0)
        try:
            with self._watchdog.limit("frontend", _own_seconds(seconds)):
                run = self._prepared(a)
        except Refused as refusal:
            return PassOutcome("refused", message=str(refusal))
        except (Exception, Hung) as error:
            return _trouble("frontend", error)
        try:
            with self._watchdog.limit("pass", seconds):
                b = run()
        except Refused as refusal:
            return PassOutcome("refused", message=str(refusal))
        except Hung as hung:
            return failed(hang(crash_site.frames_of(hung.stack), seconds, _listed(hung.stack)))
        except BaseException as error:
            return failed(_exception(error))
        try:
            if isinstance(b, Executable):
                b = evolve(b, run=partial(self._as_the_pass, b.run, seconds))
            with self._watchdog.limit("judge", _own_seconds(seconds)):
                return self._judged(a, b, witness)
        except (Exception, Hung) as error:
            return evolve(_trouble("judge", error), fired=True)

    def _prepared(self, original: Any) -> Callable[[], Any]:
        """The pass gets a copy, since it may edit its argument."""
        model = unpacked(packed(original)) if isinstance(original, Module) else deepcopy(original)
        transform = self._loaded.transform
        if self._target.takes_programs:
            from irtest.fuzz.pytorch.program import Program

            return partial(transform, Program(model))
        if isinstance(model, Module):
            return partial(transform, model)
        if self._target.is_ours:
            return partial(transform, load(model))
        return lambda: model if (result := transform(model)) is None else result

    def _judged(self, a: Any, b: Any, witness: dict[str, Array] | None) -> PassOutcome:
        if not self._target.is_ours:
            return judge(a, b, witness)
        module = load(a)
        outcome = judge(module, b, witness)
        if outcome.status == "passed" and outcome.message == "proved":
            outcome = failed(failure) if (failure := check_proof(module, b)) else outcome
        if self._target.name.startswith("roundtrip-"):
            # A round trip has done its work even if the graph comes back as it went.
            outcome = evolve(outcome, fired=True)
        if outcome.failure is not None and module is not a:
            result = packed(to_onnx(b)) if outcome.failure.kind == "different" else None
            return evolve(outcome, failure=evolve(outcome.failure, result=result))
        return outcome

    def _as_the_pass(self, run: Callable[..., Any], seconds: float, *arrays: Array) -> Any:
        """Compiled code that crashes or hangs while it is judged does so as the pass."""
        with self._watchdog.within("pass", seconds, outer="judge"):
            return run(*arrays)

    def trace(self, models: Sequence[Any], seconds: float) -> frozenset[int]:
        """The instructions that the pass runs on any of these models."""
        found: set[int] = set()
        for model in models if ":" in self._target.name else ():
            with suppress(BaseException), self._watchdog.limit("tracer", seconds):
                found |= crash_site.instructions_run(self._prepared(model), self._loaded.home)
        return frozenset(found)

    def confirm(self, model: Any, failure: Failure, seconds: float) -> Opinion | None:
        try:
            with self._watchdog.limit("onnxruntime", _own_seconds(seconds)):
                return second_opinion(model, failure)
        except (Exception, Hung) as error:
            return Opinion(None, f"asking it failed ({type(error).__name__}: {error})")


def hang(frames: list[crash_site.Frame], seconds: float, details: str) -> Failure:
    site = crash_site.site_of(frames, with_line=False)
    return Failure("hang", f"gave no answer in {seconds:g} s, in {site}", details, site)


def _exception(error: BaseException) -> Failure:
    below_us = error.__traceback__ and error.__traceback__.tb_next
    details = "".join(traceback.format_exception(type(error), error, below_us))
    first = (traceback.format_exception_only(error) or [""])[0].strip().partition("\n")[0]
    return Failure("exception", f"raised {first}", details, crash_site.site_of_error(error))


def _listed(stack: list[traceback.FrameSummary]) -> str:
    ours = max((at for at, frame in enumerate(stack) if frame.filename == __file__), default=-1)
    return "".join(traceback.format_list(stack[ours + 1 :]))


def _own_seconds(seconds: float) -> float:
    return max(_LEAST_OWN_SECONDS, _OWN_SHARE * seconds)


def _trouble(part: str, error: BaseException) -> PassOutcome:
    what = "took too long" if isinstance(error, Hung) else f"raised {type(error).__name__}: {error}"
    return PassOutcome("trouble", message=f"the {part} {what}")
