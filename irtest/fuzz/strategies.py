"""The graph generator as Hypothesis strategies."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from irtest.base.wording import install_hint
from irtest.fuzz.generator.recipe import Case, Format, build, steps_for
from irtest.ir import Error

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_SEEDS = 2**32 - 1


def cases(
    *, format: Format = "ir", features: Iterable[str] | None = None, max_steps: int = 4
) -> SearchStrategy[Case]:
    """Generated cases. One shrinks by losing steps, and at times by trading one for a single op.

    `features` limits the steps to those motifs and ops.
    """
    try:
        from hypothesis import strategies as st
    except ImportError:
        advice = install_hint("hypothesis")
        raise Error(f"these strategies need Hypothesis; {advice}") from None
    steps = steps_for(format)
    names = list(steps if features is None else features)
    if unknown := [name for name in names if name not in steps]:
        raise Error(f"unknown feature {unknown[0]!r}: expected one that generator.features() gives")
    if not names or max_steps < 1:
        raise Error("a graph needs a step: expected a feature, and max_steps of at least 1")
    # Hypothesis draws evenly from a list, so a name stands there as often as it should be drawn.
    least = min(steps[name].weight for name in names)
    menu = [name for name in names for _ in range(round(steps[name].weight / least))]
    step = st.tuples(st.sampled_from(menu), st.integers(0, _SEEDS))
    recipe = st.lists(step, min_size=1, max_size=max_steps)
    return st.builds(build, recipe, st.integers(0, _SEEDS), st.just(format))


def graphs(
    *, format: Format = "ir", features: Iterable[str] | None = None, max_steps: int = 4
) -> SearchStrategy[Any]:
    """The models of `cases`: modules, or for "onnx" `ModelProto`s."""
    return cases(format=format, features=features, max_steps=max_steps).map(_noted)


def _noted(case: Case) -> Any:
    """A failing test shows its graph, which the `repr` of a module does not."""
    from hypothesis import note

    note(case)
    return case.model
