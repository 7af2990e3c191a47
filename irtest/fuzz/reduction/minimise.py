"""From a failure to a small model that fails in the same way."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from attrs import evolve, frozen

from irtest.compare import ordinary_inputs
from irtest.frontends import load
from irtest.fuzz.confirming import Opinion
from irtest.fuzz.editing.ir_graph import IrEditor
from irtest.fuzz.models import outline, trivial
from irtest.fuzz.outcomes import Cause, Failure
from irtest.fuzz.reduction.causes import Causes, cause_of
from irtest.fuzz.reduction.reducer import Reducer, Stop
from irtest.fuzz.running.sandbox import Sandbox
from irtest.ir import Error, Module

_NEAR_MISSES = 16
_TRIES = 3
_FEW_NODES = 64
# What a step costs, in ordinary steps, when it restarts the process or waits out a hang.
COSTS = {"crash": 40, "hang": 40}


@frozen(eq=False)
class Evidence:
    """A failure, with all that its folder needs."""

    model: Any
    failure: Failure
    cause: Cause
    reduced: bool
    baseline_coverage: frozenset[int] = frozenset()
    opinion: Opinion | None = None
    repeats: bool = True
    cost: int = 0
    trouble: str = ""
    """How the reducer itself failed, if it did."""

    @property
    def ops(self) -> tuple[str, ...]:
        return tuple(outline(self.model).ops)


class Investigation:
    """Reduces `model`, on which the target gave `failure`.

    With `strict` the kind of failure has to stay; otherwise one wrong result is as good as another.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        model: Any,
        failure: Failure,
        *,
        strict: bool,
        seconds: float = float("inf"),
        on_step: Callable[[Investigation], None] = lambda _: None,
    ) -> None:
        self.model, self.failure = model, failure
        self.steps = self.cost = 0
        self.finished = True
        self.near_misses: deque[Any] = deque(maxlen=_NEAR_MISSES)
        self._sandbox, self._strict, self._on_step = sandbox, strict, on_step
        self._deadline = time.monotonic() + seconds
        self._hurry = failure.kind == "hang"
        self._first = model, failure
        self._changed: tuple[frozenset[str], bool] | None = None
        self._reducer = Reducer(model, self._fails)
        self._must_run = failure.witness is not None or _runs(model)

    def cut(self) -> None:
        with suppress(Stop):
            self._pick_function()
            self._reducer.cut()

    def _pick_function(self) -> None:
        module = self.model
        if not isinstance(module, Module) or len(module.public) < 2:
            return
        for chosen in module.public:
            functions = tuple(evolve(f, public=f is chosen) for f in module.functions)
            editor = IrEditor(Module(functions))
            if self._fails(alone := editor.build(editor.first)[0]):
                self._reducer = Reducer(alone, self._fails)
                return

    def polish(self) -> None:
        """Simpler constants can set off another rewrite, so the same ops must go on changing."""
        if self.failure.key == "wrong":
            self._changed = _what_changed(self.model, self.failure)
        with suppress(Stop):
            self._reducer.polish()

    def confirm_hang(self) -> None:
        """Reducing a hang uses a short timeout. If the result is merely slow, reduce anew."""
        if not self._hurry or self.model is self._first[0]:
            return
        self._hurry = False
        if self._fails(self.model, final=True):
            return
        self.model, self.failure = self._first
        self._reducer = Reducer(self.model, self._fails)
        self.cut()

    def _fails(self, model: Any, final: bool = False) -> bool:
        if time.monotonic() > self._deadline and not final:
            self.finished = False
            raise Stop
        outcome = self._sandbox.attempt(model, self._sandbox.hurried if self._hurry else None)
        found = outcome.failure
        self.steps += 1
        self.cost += COSTS.get(found.kind, 1) if found else 1
        untouched = not outcome.fired and outcome.message in ("", "structural")
        if outcome.status == "passed" and untouched and not self._strict:
            self.near_misses.append(model)
        same = False
        if found is not None and (same := self._is_same(model, found)):
            self.model, self.failure = model, found
        self._on_step(self)
        return same

    def _is_same(self, model: Any, found: Failure) -> bool:
        if found.key != self.failure.key or (self._strict and found.kind != self.failure.kind):
            return False
        if self._changed is not None and _what_changed(model, found) != self._changed:
            return False
        # A pass is not to blame for what it does to a model that never runs.
        return not self._must_run or found.witness is not None or _runs(model)


def _what_changed(model: Any, failure: Failure) -> tuple[frozenset[str], bool]:
    cause = cause_of(model, failure)
    return cause.ops, cause.near_zero


def _runs(model: Any) -> bool:
    """A large model is taken to run, since trying it at every step would be too slow."""
    with suppress(Error):
        return len(outline(model).nodes) > _FEW_NODES or ordinary_inputs(load(model)) is not None
    return False


def investigate(
    sandbox: Sandbox,
    model: Any,
    failure: Failure,
    causes: Causes,
    sizes: dict[str, int],
    seconds: float,
) -> Evidence:
    """Stops early at a duplicate, unless it has fewer ops than `sizes` gives for its finding."""
    found = Investigation(sandbox, model, failure, strict=False, seconds=seconds)
    found.cut()
    if found.model is model and failure.kind != "hang" and not _repeats(sandbox, model, failure):
        return unreduced(model, failure, repeats=False)
    evidence = _evidence(sandbox, found)
    baseline = causes.baseline_coverage | evidence.baseline_coverage
    known = evolve(causes, baseline_coverage=baseline).finding_for(evidence.cause)
    if known is not None and len(evidence.ops) >= sizes[known]:
        return evidence
    if failure.kind not in COSTS:
        found.polish()
    found.confirm_hang()
    if found.model is model and failure.kind == "hang" and not _repeats(sandbox, model, failure):
        return unreduced(model, failure, repeats=False)
    evidence = _evidence(sandbox, found)
    if sandbox.target.format == "onnx":
        return evolve(evidence, opinion=sandbox.confirm(found.model, found.failure))
    return evidence


def _repeats(sandbox: Sandbox, model: Any, failure: Failure) -> bool:
    again = (sandbox.attempt(model).failure for _ in range(_TRIES))
    return any(found is not None and found.key == failure.key for found in again)


def _evidence(sandbox: Sandbox, found: Investigation) -> Evidence:
    code = baseline = frozenset[int]()
    if found.failure.key == "wrong":
        code = sandbox.trace([found.model])
        baseline = sandbox.trace([trivial(sandbox.target.format), *found.near_misses])
    cause = cause_of(found.model, found.failure, code)
    return Evidence(found.model, found.failure, cause, found.finished, baseline, cost=found.cost)


def unreduced(model: Any, failure: Failure, **fields: Any) -> Evidence:
    return Evidence(model, failure, cause_of(model, failure), reduced=False, **fields)
