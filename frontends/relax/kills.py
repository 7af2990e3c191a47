"""Follows which variables have been killed. As with Python's `del`, other names stay valid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.frontends.common.node import Unsupported
from irtest.frontends.relax.objects import identity


class Kills:
    def __init__(self, outer: Kills | None = None) -> None:
        self._certain: set[int] = set(outer._certain) if outer else set()
        self._possible: set[int] = set(outer._possible) if outer else set()

    def add(self, var: Any) -> None:
        self._certain.add(identity(var))
        self._possible.add(identity(var))

    def has(self, var: Any) -> bool:
        if identity(var) in self._possible and identity(var) not in self._certain:
            raise Unsupported(f"{var.name} is read after a branch that may have killed it")
        return identity(var) in self._certain

    def join(self, branches: Sequence[Kills]) -> None:
        self._certain = set.intersection(*(branch._certain for branch in branches))
        self._possible = set.union(*(branch._possible for branch in branches))
