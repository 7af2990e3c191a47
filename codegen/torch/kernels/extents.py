"""Sizes, which are integers in a run and PyTorch's symbols while tracing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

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
