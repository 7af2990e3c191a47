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
Size = int | tuple[int, int] | str
"""What the user says of a dim: its size, its least and greatest, or a formula of other dims."""


def _mapping(value: Any) -> dict[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise Error(f"dims, ranges and map must be dicts, not {value!r}")
    return dict(value or {})


def _sizes(value: Any) -> dict[str, Size]:
    found: dict[str, Size] = {}
    for name, size in _mapping(value).items():
        ends = list(size) if isinstance(size, tuple | list) else [size, size]
        is_whole = len(ends) == 2 and all(isinstance(end, Integral) for end in ends)
        if isinstance(size, str) and size.strip():
            found[name] = size
        elif is_whole and 0 <= ends[0] <= ends[1]:
            found[name] = int(ends[0]) if ends[0] == ends[1] else (int(ends[0]), int(ends[1]))
        else:
            wanted = "a whole number of at least 0, (least, greatest), or a formula of other dims"
            raise Error(f"dim {name} must be {wanted}, not {size!r}")
    return found


def dim_text(size: Size) -> str:
    """As `--dim` takes it."""
    return ":".join(map(str, size)) if isinstance(size, tuple | list) else str(size)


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
    dims: Mapping[str, Size] = field(default=None, converter=_sizes)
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
    timeout: float | None = None
    max_nesting: int | str | None = None
    max_trips: int | str | None = None
    max_elements: int | str | None = None
    max_memory: int | str | None = None
    progress: Progress | None = None

    def __attrs_post_init__(self) -> None:
        for name, limit in self.limits.items():
            limits.read(name, limit)
        for name, count in (("trials", self.trials), ("seed", self.seed)):
            if count is not None and (not isinstance(count, Integral) or count < 0):
                raise Error(f"{name} must be a whole number of at least 0, not {count!r}")
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not _between(value, 0, math.inf):
                raise Error(f"{name} must be a number of at least 0, not {value!r}")
        if self.timeout is not None and not (_between(self.timeout, 0, math.inf) and self.timeout):
            raise Error(f"timeout must be a number of seconds above 0, not {self.timeout!r}")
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
