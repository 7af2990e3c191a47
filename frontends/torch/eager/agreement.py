"""Whether two runs gave the same values, but for rounding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from irtest.frontends.torch.tensors import to_array
from irtest.ir.dtypes import Array, float_format, holds_floats, is_float

_LEAST, _MOST = 1e-4, 2.0**-4
_ULPS = 8
_SPREADS = 8
# Larger numbers are masks, and say nothing of the scale of the others.
_MASK = 1e30


def tolerance_of(dtypes: Iterable[str]) -> float:
    """The share of a tensor's scale by which it may be off, in a graph with these dtypes."""
    steps = (2.0 ** -float_format(name).mantissa_bits for name in set(dtypes) if is_float(name))
    return min(max(_LEAST, _ULPS * max(steps, default=0)), _MOST)


def agree(found: Any, expected: Any, tolerance: float = 0, spread: Sequence[Any] = ()) -> bool:
    """`spread` holds what rounding otherwise, or other random numbers, would make of `found`."""
    x, y, *others = map(_as_array, (found, expected, *spread))
    if any(other.shape != x.shape for other in others):
        return True
    if x.shape != y.shape:
        return False
    if not all(holds_floats(z.dtype) or z.dtype.kind == "c" for z in (x, y)):
        return bool((x == y).all() or any((other != x).any() for other in others))
    wide = np.complex128 if "c" in (x.dtype.kind, y.dtype.kind) else np.float64
    x, y, *others = (z.astype(wide) for z in (x, y, *others))
    sizes = np.nan_to_num(np.abs(y), posinf=0)
    allowed = tolerance * np.maximum(sizes, sizes.max(initial=0, where=sizes < _MASK))
    moved = max((_gap(x, other).max(initial=0, where=sizes < _MASK) for other in others), default=0)
    with np.errstate(over="ignore"):
        return bool((_gap(x, y) <= allowed + _SPREADS * moved).all())


def _as_array(value: Any) -> Array:
    return to_array(value) if torch.is_tensor(value) else np.asarray(value)


def _gap(x: Array, y: Array) -> Array:
    with np.errstate(all="ignore"):
        gap = np.nan_to_num(np.abs(x - y), nan=np.inf, posinf=np.inf)
    return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, gap)
