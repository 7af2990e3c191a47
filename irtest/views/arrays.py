"""One line for each array that went into a run or came out of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from irtest.base.wording import Line
from irtest.ir import TensorType
from irtest.ir.dtypes import Array, name_of
from irtest.views.terminal import printable

SHOWN_IN_FULL = 8


def array_lines(inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> list[Line]:
    groups = (("dim", "input", inputs), ("plain", "output", outputs))
    rows = [
        (style, role, printable(name), type_text(array), summary(array))
        for style, role, arrays in groups
        for name, array in arrays.items()
    ]
    names, types = (max((len(row[at]) for row in rows), default=0) for at in (2, 3))
    return [
        (style, f"{role:<8}{name:<{names}}  {type_:<{types}}  {values}")
        for style, role, name, type_, values in rows
    ]


def type_text(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return type(value).__name__
    return str(TensorType(name_of(value.dtype), value.shape))


def summary(array: Any) -> str:
    if not isinstance(array, np.ndarray):
        return f"{array!r:.80}"
    if array.size <= SHOWN_IN_FULL or array.dtype.kind in "OUSc":
        more = ", ..." if array.size > SHOWN_IN_FULL else ""
        return f"[{', '.join(map(str, array.flat[:SHOWN_IN_FULL]))}{more}]"
    if array.dtype == bool:
        return f"{np.count_nonzero(array):,} of {array.size:,} true"
    finite = array[np.isfinite(array)]
    parts = []
    if finite.size:
        with np.errstate(all="ignore"):
            mean = finite.mean(dtype=np.float64)
        parts = [f"min {finite.min()!s}", f"max {finite.max()!s}", f"mean {mean:.6g}"]
    if finite.size < array.size:
        parts.append(f"{array.size - finite.size:,} not finite")
    return ", ".join(parts)
