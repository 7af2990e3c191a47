"""Limits of sizes and dtypes. A size is an integer in a run, and a symbol while tracing."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from irtest.ir.limits import check_size

Ints = list[int] | tuple[int, ...]

# Python's `max` and `min` would make a trace assume that the same operand always wins.
larger: Callable[[Any, Any], Any] = torch.sym_max
smaller: Callable[[Any, Any], Any] = torch.sym_min


def limited(shape: Ints) -> Ints:
    """Sizes can come from a model's inputs, and must not be able to exhaust the memory."""
    if all(isinstance(size, int) for size in shape):
        check_size(shape)
    return shape


def bound(x: Tensor, upper: bool) -> Any:
    """The greatest or the least value of the tensor's dtype."""
    if x.dtype == torch.bool:
        return upper
    if x.is_floating_point():
        return math.inf if upper else -math.inf
    return torch.iinfo(x.dtype).max if upper else torch.iinfo(x.dtype).min
