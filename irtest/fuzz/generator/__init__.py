"""Generates small, valid graphs that are full of what optimisers look for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from random import Random

from irtest.fuzz.generator.recipe import Case, Format, build, steps_for
from irtest.ir import Error

__all__ = ["Case", "features", "generate"]

_LENGTHS = (1, 2, 2, 3, 3, 3, 4, 4, 4, 5)


def features(format: Format = "ir") -> tuple[str, ...]:
    """The names of the motifs and ops that `generate` draws from."""
    return tuple(steps_for(format))


def generate(
    seed: int, *, format: Format = "ir", favour: Mapping[str, float] | None = None
) -> Case:
    """The graph of a seed. `favour` multiplies the odds of the features that it names."""
    steps, favour = steps_for(format), favour or {}
    for name, factor in favour.items():
        if name not in steps:
            raise Error(f"cannot favour {name!r}: expected one of the names that features() gives")
        if not 0 <= factor < math.inf:
            raise Error(f"cannot favour {name!r} by {factor}: expected a finite number from 0 up")
    odds = [step.weight * favour.get(name, 1) for name, step in steps.items()]
    if not any(odds):
        raise Error("cannot generate a graph: every feature is favoured by 0")
    # As text, because Random takes an integer for its absolute value.
    rng = Random(str(seed))
    names = rng.choices(list(steps), odds, k=rng.choice(_LENGTHS))
    return build([(name, rng.getrandbits(32)) for name in names], rng.getrandbits(32), format)
