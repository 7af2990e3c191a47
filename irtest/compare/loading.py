"""Loads the two sides of a comparison, each in the light of the other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from irtest.base.errors import InvalidModel
from irtest.compare import runners
from irtest.frontends import load
from irtest.ir import Module


class InvalidCandidate(Exception):
    """`a` is sound and `b` is not, which is a verdict and not an error."""

    def __init__(self, a: Module, cause: str) -> None:
        super().__init__(cause)
        self.a = a


def load_pairs(a: Any, b: Any, example_inputs: Any) -> Iterator[tuple[Module, Module | None]]:
    """The lowerings that all have to agree. A `b` that we cannot see into is `None`."""
    try:
        in_a = load(a, example_inputs)
    except InvalidModel as error:
        raise InvalidModel(f"a is invalid: {error}") from error
    if runners.is_black_box(b, example_inputs):
        yield in_a, None
        return
    try:
        in_b = in_a if b is a else load(b, example_inputs)
    except InvalidModel as error:
        raise InvalidCandidate(in_a, f"b is invalid: {error}") from error
    yield in_a, in_b
