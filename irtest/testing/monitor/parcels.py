"""A copy of a model, and the form in which it reaches another process."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Literal, NamedTuple


class Parcel(NamedTuple):
    """A model on its way to the judge."""

    kind: Literal["onnx", "fx", "module", "invalid", "unsent"]
    data: bytes = b""
    flaw: str = ""
    """What the model's own framework has against it, or why it has no data."""
    folder: str = ""
    """Where the external data of an ONNX model is."""


class Capture(ABC):
    @abstractmethod
    def parcel(self) -> Parcel: ...

    def is_same(self, other: Capture) -> bool:
        return self.parcel() == other.parcel() and bool(self.parcel().data)

    def as_result_of(self, before: Capture) -> Capture:
        """This model in the form in which it is compared with the one that it was made from."""
        return self

    def ops(self) -> Iterable[str]:
        """The framework's own names, which no release of irtest changes."""
        return ()


class Failed(Capture):
    """For a model that could not be copied."""

    def __init__(self, kind: Literal["invalid", "unsent"], error: BaseException) -> None:
        cause = error.__cause__ or error
        self._parcel = Parcel(kind, flaw=f"{type(cause).__name__}: {cause}")

    def parcel(self) -> Parcel:
        return self._parcel
