"""Tells which weights of a layer were clipped, from the two sides' weights alone."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from irtest import ops
from irtest.compare.rounding.narrow import in_float32
from irtest.ir import Binding, Call, Constant, Var
from irtest.ir.dtypes import Array
from irtest.lossy.program import Program

# Clipping takes a weight further than this many times the largest rounding error.
_BEYOND = 2.5
# Fewer weights than this do not show how large a rounding error can be.
_LEAST_INNER = 64


def weight_in(program: Program, region: Iterable[Binding]) -> tuple[Binding, Array] | None:
    """The one matmul or convolution with constant weights, and those."""
    found = []
    for binding in region:
        if isinstance(call := binding.value, Call) and call.op in (ops.matmul, ops.conv):
            atom = call.operands[1]
            data = program.constants.get(atom) if isinstance(atom, Var) else None
            data = atom.data if isinstance(atom, Constant) else data
            found += [(binding, in_float32(data))] if data is not None and data.ndim > 1 else []
    return found[0] if len(found) == 1 else None


def clipped_weights(exact: Array, lossy: Array, axis: int) -> Array | None:
    """`exact`, with the weights that were clipped and no others changed. `axis` has the channels.

    `lossy` may be in steps of an unknown scale for each channel, which is fitted. A clipped weight
    is at an end of its channel, and further from its original than any weight between the ends.
    """
    if exact.shape != lossy.shape:
        return None
    shape = np.moveaxis(exact, axis, 0).shape
    p, q = (
        np.moveaxis(x, axis, 0).reshape(shape[0], -1).astype(np.float32) for x in (exact, lossy)
    )
    inner = (q > q.min(1, keepdims=True)) & (q < q.max(1, keepdims=True))
    with np.errstate(all="ignore"):
        squares = (q * q * inner).sum(1, keepdims=True)
        fitted = q * (p * q * inner).sum(1, keepdims=True) / squares
        errors = np.abs(p) - np.abs(fitted)
        rounding = np.abs(errors).max(where=inner & np.isfinite(errors), initial=0)
        # A scale that is fitted to small weights says little about a large one.
        doubt = 1 + 2 * np.abs(q) / np.sqrt(squares)
        clipped = ~inner & (errors > _BEYOND * rounding * doubt)
    if inner.sum() < _LEAST_INNER or not rounding or not clipped.any():
        return None
    return np.moveaxis(np.where(clipped, fitted, p).reshape(shape), 0, axis).astype(exact.dtype)
