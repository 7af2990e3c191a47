"""Shares the rows of a large activation or softmax among the cores. No bit of the result changes.

BLAS shares out the products, and simple arithmetic waits for memory, so those are left alone.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import numpy as np

from irtest.ir import limits
from irtest.ir.dtypes import Array
from irtest.ir.op import Op, Role, Value
from irtest.ops import activations

_LEAST_ELEMENTS = 1 << 19
_PART_ELEMENTS = 1 << 16
"""The temporaries of a part then stay in the cache, which also pays on one core."""


def in_parts(op: Op, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Value:
    """What `op(*operands, **attrs)` gives."""
    x = operands[0] if len(operands) == 1 else None
    if not isinstance(x, np.ndarray) or x.size < _LEAST_ELEMENTS or not _is_by_row(op, x, attrs):
        return op(*operands, **attrs)
    limits.check_size(x.shape, x.itemsize)
    rows = x.reshape(-1, 1 if op.elementwise else x.shape[-1])
    own = attrs if op.elementwise else {**attrs, "axis": -1}
    result = np.empty(rows.shape, op(rows[:1], **own).dtype)
    step = max(_PART_ELEMENTS // rows.shape[1], 1)
    if result.nbytes > limits.LARGE_BYTES:
        limits.hold(result)

    def compute(starts: range) -> None:
        for start in starts:
            result[start : start + step] = op(rows[start : start + step], **own)

    starts, count = range(0, len(rows), step), _threads()
    with ThreadPoolExecutor(count) as pool:
        # NumPy keeps its `errstate` in the context.
        others = [
            pool.submit(copy_context().run, compute, starts[n::count]) for n in range(1, count)
        ]
        compute(starts[::count])
        for other in others:
            other.result()
    return result.reshape(x.shape)


def _is_by_row(op: Op, x: Array, attrs: Mapping[str, Any]) -> bool:
    if op in (activations.softmax, activations.log_softmax):
        return attrs["axis"] in (-1, x.ndim - 1)
    return op.elementwise and (op.role is Role.SATURATES or op.flattens)


def _threads() -> int:
    """As many as BLAS has, which heeds `OMP_NUM_THREADS` and the cores that the process may use."""
    from threadpoolctl import threadpool_info

    return min((x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"), default=1)
