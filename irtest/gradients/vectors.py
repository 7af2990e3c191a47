"""Several arrays as one float64 vector, and back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irtest.ir.dtypes import Array


def joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0), *(x.astype(np.float64).reshape(-1) for x in arrays)])


def parts(vector: Array, like: Sequence[Array]) -> list[Array]:
    """Views of `vector`, shaped as the arrays that it was joined from."""
    ends = np.cumsum([x.size for x in like], dtype=np.int64)
    return [vector[end - x.size : end].reshape(x.shape) for x, end in zip(like, ends, strict=True)]


def typical_size(values: Array, default: float = 1.0) -> float:
    """The median magnitude of those that are finite and not zero."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if sizes.size else default


def largest_finite(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def norm(values: Array) -> float:
    """The root of the sum of squares, which neither overflows nor vanishes."""
    largest = float(np.abs(values).max(initial=0))
    return largest * float(np.linalg.norm(values / largest)) if 0 < largest < np.inf else largest
