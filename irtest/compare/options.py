"""What steers a comparison."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from attrs import field, fields_dict, frozen

from irtest.base.errors import Error
from irtest.ir import limits

Progress = Callable[[str, int, int], None]
"""Told the stage's name, the steps done, and the steps expected."""


def _mapping(value: Any) -> dict[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise Error(f"dims, ranges and map must be dicts, not {value!r}")
    return dict(value or {})


def _names(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


def _seed(value: int | None) -> int:
    return 0 if value is None else value


def _runtime(value: str | None) -> str:
    return value or "numpy"


@frozen(kw_only=True, eq=False)
class Options:
    example_inputs: Any = None
    inputs: Any = None
    dims: Mapping[str, int] = field(default=None, converter=_mapping)
    ranges: Mapping[str, tuple[float, float]] = field(default=None, converter=_mapping)
    nonfinite: bool = False
    rtol: float | None = None
    atol: float | None = None
    min_cosine: float | None = None
    trials: int | None = None
    seed: int = field(default=0, converter=_seed)
    runtime: str = field(default="numpy", converter=_runtime)
    map: Mapping[str, str] = field(default=None, converter=_mapping)
    only: Sequence[str] = field(default=None, converter=_names)
    grad: bool = False
    max_nesting: int | str | None = None
    max_trips: int | str | None = None
    max_elements: int | str | None = None
    max_memory: int | str | None = None
    progress: Progress | None = None

    def __attrs_post_init__(self) -> None:
        for name, limit in self.limits.items():
            limits.read(name, limit)
        counts = {"trials": self.trials, "seed": self.seed}
        counts.update({f"dim {name}": size for name, size in self.dims.items()})
        for name, count in counts.items():
            if count is not None and (not isinstance(count, Integral) or count < 0):
                raise Error(f"{name} must be a whole number of at least 0, not {count!r}")
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not _between(value, 0, math.inf):
                raise Error(f"{name} must be a number of at least 0, not {value!r}")
        if self.min_cosine is not None and not _between(self.min_cosine, -1, 1):
            raise Error(f"min_cosine must be between -1 and 1, not {self.min_cosine!r}")
        for name, ends in self.ranges.items():
            pair = isinstance(ends, Sequence) and len(ends) == 2
            if not (
                pair
                and _between(ends[1], -math.inf, math.inf)
                and _between(ends[0], -math.inf, ends[1])
            ):
                raise Error(f"the range of {name} must be (low, high), not {ends!r}")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Options:
        if unknown := sorted(given.keys() - fields_dict(cls)):
            raise Error(f"unknown option {unknown[0]!r}; there are {', '.join(fields_dict(cls))}")
        return cls(**given)

    @property
    def lossy(self) -> bool:
        """Whether the user's own measure replaces the measured tolerance."""
        return (self.rtol, self.atol, self.min_cosine) != (None, None, None)

    @property
    def limits(self) -> dict[str, int | str]:
        """The limits that were given, for `limits.applied`."""
        return {name: limit for name in limits.NAMES if (limit := getattr(self, name)) is not None}

    def report_progress(self, stage: str, done: int, total: int) -> None:
        if self.progress is not None:
            self.progress(stage, min(done, total), total)


def _between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high
