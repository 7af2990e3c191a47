"""Recognises tables of sines and cosines, whose rounding is that of their angles."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from irtest.ir import Constant
from irtest.ir.dtypes import Array

_LEAST_ROWS = 16
_RESIDUAL = 0.02
_ANGLES: WeakKeyDictionary[Constant, Array | None] = WeakKeyDictionary()


def angles_of(table: Constant) -> Array | None:
    """For a table whose row p holds the sine or cosine of p times a frequency: those angles."""
    if table not in _ANGLES:
        _ANGLES[table] = _angles(table.data)
    return _ANGLES[table]


def _angles(data: Array) -> Array | None:
    rows = np.squeeze(data)
    if rows.ndim not in (1, 2) or len(rows) < _LEAST_ROWS:
        return None
    rows = rows.reshape(len(rows), -1)
    if _frequencies(rows[:_LEAST_ROWS]) is None or (found := _frequencies(rows)) is None:
        return None
    return np.outer(np.arange(len(rows)), found).reshape(data.shape)


def _frequencies(rows: Array) -> Array | None:
    """Each element of a sinusoid is in a fixed ratio to the sum of its two neighbours."""
    wide = rows.astype(np.float64)
    middle, around = wide[1:-1], (wide[:-2] + wide[2:]) / 2
    cosine = (middle * around).sum(0) / np.maximum((middle * middle).sum(0), 1e-300)
    scale = np.abs(wide).max()
    fits = 0.5 < scale < 2 and np.abs(around - cosine * middle).max() < _RESIDUAL
    return np.arccos(np.clip(cosine, -1, 1)) if fits else None
