"""A builder that can take back a lowering that turned out not to apply."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from irtest.ir import Builder, Var


class TentativeBuilder(Builder):
    @property
    def position(self) -> int:
        """How many bindings the current body has."""
        return len(self._frames[-1].open)

    def made_since(self, position: int) -> set[Var]:
        return {binding.var for binding in self._frames[-1].open[position:]}

    def mark(self) -> tuple[int, int]:
        """The `position` and the count of random streams, for `take_back`."""
        return len(self._frames[-1].open), self._streams

    def take_back(self, mark: tuple[int, int]) -> None:
        position, self._streams = mark
        del self._frames[-1].open[position:]

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Drop what was emitted inside if it ends in an exception."""
        mark = self.mark()
        try:
            yield
        except Exception:
            self.take_back(mark)
            raise

    def christen(self, var: Var, name: str, sources: tuple[str, ...]) -> None:
        """Name a variable once it is known to be a node's output. No module holds it yet."""
        object.__setattr__(var, "name", name)
        object.__setattr__(var, "sources", sources)
