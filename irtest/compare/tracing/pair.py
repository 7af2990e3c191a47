"""What loading two models gives."""

from __future__ import annotations

from typing import Any, NamedTuple

from irtest.compare.options import Options
from irtest.ir import Module


class Pair(NamedTuple):
    """One comparison to make."""

    a: Module
    b: Module | None
    """`None` for a black box."""
    source: Any
    """`b` as a black box or a runtime is to run it."""
    options: Options
    """Those of the user, less the sizes and inputs that belong to other pairs."""


class InvalidCandidate(Exception):
    """`a` is sound and `b` fails where `a` runs, which is a verdict and not an error."""

    def __init__(self, a: Module, cause: str) -> None:
        super().__init__(cause)
        self.a = a
