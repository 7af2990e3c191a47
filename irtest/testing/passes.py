"""`check_pass`: the invariants that every graph pass should hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from random import Random
from typing import Any

from attrs import evolve

from irtest.base.errors import InvalidModel
from irtest.compare import Options, Report
from irtest.ir import Error, verify
from irtest.passes import PassError, Pipeline, run_passes
from irtest.testing.assertions import hide_from_pytest, require_meaning_kept, within_limits
from irtest.testing.fingerprint import fingerprint_difference
from irtest.testing.instruments import CheckSemantics
from irtest.testing.intended import diff_as_intended
from irtest.testing.pass_objects import name_of
from irtest.testing.signatures import signature_change
from irtest.testing.stages import PassStage, Version, pass_stages

__tracebackhide__ = hide_from_pytest

Predicate = Callable[[Any], object]

_MIXED_RESPELLINGS = 3


@within_limits
def check_pass(
    transform: Any,
    model: Any,
    *,
    idempotent: bool = False,
    must_fire: bool = False,
    indifferent_to_spelling: bool = False,
    predicates: Predicate | Iterable[Predicate] = (),
    keeps_signature: bool = True,
    **options: Any,
) -> Report:
    """Fail unless a pass, or each of a list in turn, is sound on `model`.

    The pass gets a copy of the model, of the model's own kind, and returns the new one or edits the
    copy. Its result must be well formed, have the same signature and meaning, and come out the same
    a second time. `predicates` must hold of the last result. Other options are `irtest.diff`'s.
    """
    seed = Options.of(options).seed
    stages = pass_stages(transform)
    if not stages:
        raise Error("there is no pass to check: the list is empty")
    first = current = Version.of(model, options.get("example_inputs"))
    verify(first.module)
    for stage in stages:
        before = stage.given(current)
        if indifferent_to_spelling and not before.kind.respellings():
            raise Error("indifferent_to_spelling needs an irtest Module or an ONNX model")
        current = stage.run(before)
        if keeps_signature:
            _check_signature(stage, before, current)
        report = check_meaning(stage, before, current, options, keeps_signature)
        _check_repeat(stage, before, current, "is not deterministic: a second run differs")
        if must_fire and before.difference(current) is None:
            raise stage.failure("did not fire: it left the model as it was")
        if idempotent:
            _check_repeat(stage, current, current, "is not idempotent: it changes its own result")
        if indifferent_to_spelling:
            _check_spelling(stage, before, current, seed)
    names = ", ".join(stage.name for stage in stages)
    whole = stages[0] if len(stages) == 1 else evolve(stages[-1], title=f"the passes {names}")
    if len(stages) > 1:
        # Errors that are each within the tolerance can add up to one that is not.
        report = diff_as_intended(first, current, options)
        report = require_meaning_kept(report, f"together, {whole.title}", "")
    for predicate in [predicates] if callable(predicates) else predicates:
        _check_predicate(whole, predicate, current)
    return report


def check_meaning(
    stage: PassStage,
    before: Version,
    after: Version,
    options: dict[str, Any],
    keeps_signature: bool = True,
) -> Report:
    try:
        report = (Version.diff if keeps_signature else diff_as_intended)(before, after, options)
    except InvalidModel as error:
        raise stage.failure(f"returned a model that is not well formed: {error}") from error
    if report.verdict == "different" and isinstance(stage.transform, Pipeline):
        # This raises if it can name the guilty pass inside.
        with suppress(PassError):
            run_passes(before.module, stage.transform, [CheckSemantics(**options)])
    return require_meaning_kept(report, stage.title, stage.name)


def _check_signature(stage: PassStage, before: Version, after: Version) -> None:
    if change := signature_change(before.module, after.module, before.kind.names_outputs):
        raise stage.failure(
            f"changed the signature: {change}\nIf it is meant to, pass keeps_signature=False."
        )


def _check_repeat(stage: PassStage, given: Version, expected: Version, problem: str) -> None:
    again = evolve(stage, title=f"{stage.title}, when run again,").run(given)
    if (difference := expected.difference(again)) is not None:
        raise stage.failure(f"{problem}\n{difference}")


def _check_spelling(stage: PassStage, before: Version, expected: Version, seed: int) -> None:
    for how, model in _respelled(before, seed):
        title = f"{stage.title} is not indifferent to spelling: with {how} (seed {seed}), it"
        on_copy = evolve(stage, title=title)
        found = on_copy.run(Version.of(model))
        lines = fingerprint_difference(expected.module, found.module)
        if lines := lines or expected.outline_difference(found):
            raise on_copy.failure("\n".join(["gives another result (+) than before (-)", *lines]))


def _respelled(version: Version, seed: int) -> Iterator[tuple[str, Any]]:
    """Each respelling alone and everywhere, so that a failure can name it; then mixtures."""
    rng, respellings = Random(seed), version.kind.respellings()
    for how, respell in respellings.items():
        yield how, respell(version.native, rng, 1.0)
    for _ in range(_MIXED_RESPELLINGS):
        model = version.native
        for respell in respellings.values():
            model = respell(model, rng, 0.5)
        yield "a mixture of respellings", model


def _check_predicate(stage: PassStage, predicate: Predicate, result: Version) -> None:
    problem = f"gave a result that fails the predicate {name_of(predicate)}"
    try:
        answer = predicate(result.native)
    except AssertionError as error:
        raise stage.failure(f"{problem}: {error}") from error
    if not answer:
        raise stage.failure(f"{problem}, which returned {answer!r:.80}")
