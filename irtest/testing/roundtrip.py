"""`assert_roundtrip`: a model must mean the same after it has left the IR and come back."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from irtest.base.wording import install_hint
from irtest.compare import Options, Report
from irtest.ir import Error, Module, verify
from irtest.passes.state import defaults
from irtest.testing.assertions import hide_from_pytest, require_meaning_kept, within_limits
from irtest.testing.pass_objects import name_of
from irtest.testing.passes import check_meaning
from irtest.testing.roundtrip_routes import ROUTES
from irtest.testing.stages import PassStage, Version, pass_stages

__tracebackhide__ = hide_from_pytest


@within_limits
def assert_roundtrip(
    model: Any, via: str | Callable[[Module], Any] = "builder", passes: Any = (), **options: Any
) -> Report:
    """Lower `model`, run `passes`, take it out and back in, and fail unless the two ends agree.

    `via` is "builder", "text", "onnx", "torch", or a function from a Module to any model. A failure
    names the stage that lost the meaning. The options are those of `irtest.diff`.
    """
    settings = Options.of(options)
    # Weights that come back are mapped from their files, so the folder outlives the comparison.
    with TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True) as folder:
        stages = [*pass_stages(passes), _route(via, Path(folder))]
        versions = [Version.of(model, settings.example_inputs).lowered()]
        verify(versions[0].module)
        for done, stage in enumerate(stages):
            settings.report_progress(stage.title, done, len(stages))
            travel = _travel if stage is stages[-1] else PassStage.run
            versions.append(travel(stage, versions[-1]))
        report = versions[0].diff(versions[-1], options)
        if report.verdict == "equivalent" or len(stages) == 1:
            return require_meaning_kept(report, stages[-1].title, stages[-1].name)
        for stage, before, after in zip(stages, versions, versions[1:], strict=False):
            check_meaning(stage, before, after, options)
        names = ", ".join(stage.name for stage in stages)
        return require_meaning_kept(report, f"together, the stages {names}", "")


def _route(via: Any, folder: Path) -> PassStage:
    if callable(via):
        return PassStage(via, name_of(via), f"the round trip via {name_of(via)}")
    if not isinstance(via, str) or via not in ROUTES:
        raise Error(f"via must be a function or one of {', '.join(ROUTES)}, not {via!r:.80}")
    if via == "torch" and find_spec("torch") is None:
        raise Error(f"this round trip needs torch; {install_hint('torch')}")
    return PassStage(lambda module: ROUTES[via](module, folder), via, f"the round trip via {via}")


def _travel(route: PassStage, version: Version) -> Version:
    with route.blamed("raised"):
        returned = route.transform(version.module)
    with route.blamed("gave no valid model:"):
        arrived = Version.of(returned, version.example_inputs)
        verify(arrived.module)
    # A comparison lets `b` fix a stored value at its default, as optimisers do.
    if route.name in ROUTES and (lost := _labels(version.module) - _labels(arrived.module)):
        raise route.failure(f"lost the stored values {', '.join(sorted(lost))}")
    return arrived


def _labels(module: Module) -> set[str]:
    return {label for function in module.public for label in defaults(function)}
