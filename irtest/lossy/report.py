"""The answer of `irtest precision`, as plain data."""

from __future__ import annotations

import os
from typing import Any, Literal, Protocol

from attrs import field, frozen

from irtest.base import hooks
from irtest.base.errors import Error
from irtest.compare.report import Drift

Misfit = Literal["overflow", "mask", "constant", "vanishes", "headroom"]
Remedy = Literal["kept", "clamped", "none"]
Reason = Literal[
    "overflow", "headroom", "positions", "partials", "accuracy", "unreached", "unsupported"
]
SiteKind = Literal["weight", "activation", "other"]
Cause = Literal["rounding", "clipping", "overflow"]


@frozen
class Range:
    """What one value held, over all the inputs tried."""

    name: str
    low: float
    high: float
    headroom: float
    """How many times larger it could be and still fit. Below 1 it overflows."""


@frozen
class Finding(Range):
    """A value or constant that does not fit the narrow dtype, or only just."""

    kind: Misfit
    remedy: Remedy
    harmless: bool = False
    """Whether the outputs bear it, as a softmax bears a mask that has become -inf."""


@frozen
class Group:
    """Nodes that stay in float32 together."""

    nodes: list[str]
    reason: Reason
    value: str
    """The first value for whose sake they do."""


@frozen
class Harm:
    """What one lossy site does to the outputs, when all else is exact."""

    names: list[str]
    kind: SiteKind
    sqnr: float
    """In dB, of the worst output over all samples."""
    measured: bool
    """If not, `sqnr` is an estimate from gradients."""
    cause: Cause
    position: int
    """Its place among the sites, in graph order."""
    nodes: list[str] = field(factory=list)
    clipped: float = 0.0
    """The share of its elements that lie outside the quantiser's range."""
    clipping_sqnr: float | None = None
    rounding_sqnr: float | None = None
    """With only the one or the other. They are measured for the worst sites."""


@frozen
class Gain:
    """`b` with its worst few sites left exact."""

    names: list[str]
    """The first name of each of those sites."""
    sqnr: float
    gain: float
    """In dB, over `b` as it is on the same samples."""
    samples: int
    """How many it was measured on: those on which `b` fares worst."""


@frozen
class Share:
    narrow: int
    total: int


@frozen
class Trust:
    """How far the inputs tried stand for others."""

    given: int
    generated: int
    padded: int
    """Copies of those, with masks padded on the right or the left."""
    largest_sizes: dict[str, int]
    probes: int = 0
    """Copies of a given input with common tokens, which count for ranges alone."""
    held_out: int = 0
    """Those that the search for accuracy did not use."""
    headroom: float | None = None
    """What every narrow value has at least."""
    growth: float | None = None
    """By what factor a large narrow value on one input exceeded its peak on all the others."""


class MixedModel(Protocol):
    @property
    def proto(self) -> Any: ...

    def save(self, path: str | os.PathLike[str]) -> None: ...


@frozen(eq=False, kw_only=True)
class PrecisionReport:
    """What `irtest.precision` found. `str(report)` is what the terminal shows."""

    passed: bool
    reason: str
    to: str | None = None
    keep: list[str] = field(factory=list)
    """The nodes (for PyTorch, the modules) to leave in float32, in graph order."""
    ranking: list[Harm]
    """The worst first."""
    findings: list[Finding]
    outputs: list[Drift]
    """The mixed model or `b` against the original, at worst over the inputs."""
    trust: Trust
    groups: list[Group] = field(factory=list)
    weights: Share | None = None
    matmuls: Share | None = None
    """Convolutions count as matmuls."""
    gains: list[Gain] = field(factory=list)
    ranges: list[Range] = field(factory=list)
    notes: list[str] = field(factory=list)
    mixed: MixedModel | None = field(default=None, repr=False)

    @property
    def overflows(self) -> list[str]:
        """The values that overflow or vanish, in graph order, from the first that does harm."""
        found = [item for item in self.findings if item.kind != "headroom"]
        first = next((at for at, item in enumerate(found) if not item.harmless), 0)
        return list(dict.fromkeys(item.name for item in found[first:]))

    @property
    def exit_code(self) -> int:
        return 0 if self.passed else 1

    @property
    def model(self) -> Any:
        """The mixed model as an `onnx.ModelProto`."""
        return self._checked().proto

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the mixed model."""
        self._checked().save(path)

    def _checked(self) -> MixedModel:
        if self.to is not None and not self.passed:
            raise Error(f"there is no mixed model: {self.reason}")
        if self.mixed is None:
            raise Error(
                "there is a mixed model only for one ONNX model, whose opset has the dtype `to`"
            )
        return self.mixed

    def __str__(self) -> str:
        return hooks.precision_text(self)
