"""Sizes, which are integers in a run and PyTorch's symbols while tracing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from irtest.ops.define import check_size

Ints = list[int] | tuple[int, ...]

# Python's own would make the trace assume that the same one always wins.
larger: Callable[[Any, Any], Any] = torch.sym_max
smaller: Callable[[Any, Any], Any] = torch.sym_min


def limited(shape: Ints) -> Ints:
    """Sizes can come from a model's inputs, and must not be able to exhaust the memory."""
    if all(isinstance(size, int) for size in shape):
        check_size(shape)
    return shape
