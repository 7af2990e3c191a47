"""What a target may answer with, other than a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from attrs import field, frozen

from irtest.ir.dtypes import Array


class Refused(Exception):
    """Raise this from a pass for a model that it does not support. That is no finding."""


@frozen
class Executable:
    """What a compiler gives instead of a model: a function of the inputs, in order."""

    run: Callable[..., Any]
    dims: Mapping[str, int] = field(factory=dict)
    """The sizes that it was compiled for, if it takes no others."""
    excuse: Callable[[Mapping[str, Array]], str] = lambda witness: ""
    """Why a difference on this input is not the compiler's fault, if there is such a reason."""
    exported: Any = None
    """The ONNX model that `run` runs, which has to be valid."""
    listing: Callable[[], str] = str
    """What the compiler was given, where that is not the graph itself."""
