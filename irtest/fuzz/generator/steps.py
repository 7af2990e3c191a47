"""The table of motifs. A step adds a few ops to a graph and returns the values that it made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

from attrs import frozen

from irtest.fuzz.generator.builder import GraphBuilder
from irtest.ir import Atom

Made: TypeAlias = Atom | Sequence[Atom]
F = TypeVar("F", bound=Callable[..., Made])


@frozen
class Motif:
    grow: Callable[[GraphBuilder], Made]
    weight: float


MOTIFS: dict[str, Motif] = {}


def motif(*variants: str, weight: float = 1.0) -> Callable[[F], F]:
    """Register `grow(g)`, or `grow(g, variant)` as `name:variant`, each with this weight."""

    def register(grow: F) -> F:
        for variant in variants:
            bound = partial(_with_variant, grow, variant)
            MOTIFS[f"{grow.__name__}:{variant}"] = Motif(bound, weight)
        if not variants:
            MOTIFS[grow.__name__] = Motif(grow, weight)
        return grow

    return register


def _with_variant(grow: Callable[..., Made], variant: str, g: GraphBuilder) -> Made:
    return grow(g, variant)
