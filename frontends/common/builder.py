"""A builder that can take back a lowering that does not apply, and collects run-time checks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from irtest.frontends.common.node import Unsupported
from irtest.ir import Atom, Builder, Error, Var


class _Located(Error):
    """An error whose message already says where it arose."""


class TentativeBuilder(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.checks: list[Atom] = []
        """The checks of the current body. One that no result is made to depend on is dead code."""

    @property
    def position(self) -> int:
        """How many bindings the current body has."""
        return len(self._frames[-1].open)

    @property
    def in_body(self) -> bool:
        """Whether a branch or a loop is being built."""
        return len(self._frames) > 1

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
        mark, count = self.mark(), len(self.checks)
        try:
            yield
        except Exception:
            self.take_back(mark)
            del self.checks[count:]
            raise

    @contextmanager
    def own_checks(self) -> Iterator[None]:
        """For a nested body, whose checks have to leave it by way of its results."""
        outer, self.checks = self.checks, []
        try:
            yield
        finally:
            self.checks = outer

    @contextmanager
    def located(self, source: str, place: str) -> Iterator[None]:
        """Like `source`, and an error inside is told with the innermost `place`."""
        try:
            with self.source(source):
                yield
        except _Located:
            raise
        except (Error, Unsupported) as error:
            raise _Located(f"{place}: {error}") from error

    def christen(self, var: Var, name: str, sources: tuple[str, ...]) -> None:
        """Name a variable once it is known to be a node's output. No module holds it yet."""
        object.__setattr__(var, "name", name)
        object.__setattr__(var, "sources", sources)
