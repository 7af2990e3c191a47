"""Follows which variables have been killed. The VM then holds nothing in their register."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.frontends.common.node import Unsupported
from irtest.frontends.relax.objects import identity


class Registers:
    def __init__(self, outer: Registers | None = None) -> None:
        self._shared: dict[int, int] = outer._shared if outer else {}
        self._killed: set[int] = set(outer._killed) if outer else set()
        self._maybe_killed: set[int] = set(outer._maybe_killed) if outer else set()

    def _of(self, var: Any) -> int:
        return self._shared.get(identity(var), identity(var))

    def share(self, var: Any, source: Any) -> None:
        """A trivial binding is only another name for a register."""
        self._shared[identity(var)] = self._of(source)

    def kill(self, var: Any) -> None:
        self._killed.add(self._of(var))

    def is_killed(self, var: Any) -> bool:
        register = self._of(var)
        if register in self._maybe_killed and register not in self._killed:
            raise Unsupported(f"{var.name} is read after a branch that may have killed it")
        return register in self._killed

    def join(self, branches: Sequence[Registers]) -> None:
        self._killed = set.intersection(*(branch._killed for branch in branches))
        for branch in branches:
            self._maybe_killed |= branch._killed | branch._maybe_killed
