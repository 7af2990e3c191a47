"""Keeps what is computed from large weights, such as their transposes, from filling the memory.

Weights in a mapped file pass through memory and do not stay, and these should not either.
"""

from __future__ import annotations

import mmap
import weakref
from typing import Any

import numpy as np

from irtest.io.buffers import Array, contiguous, same_bytes

_LEAST_BYTES = 1 << 20
_MOST_HELD = 1 << 29
_KEY_BYTES = 1 << 11

# Vectors of uint8 in mapped files, by their length and their first bytes.
_MAPPED: weakref.WeakValueDictionary[tuple[int, bytes], Array] = weakref.WeakValueDictionary()
_held: dict[int, int] = {}


def _key(data: Array) -> tuple[int, bytes]:
    return len(data), data[:_KEY_BYTES].tobytes()


def mapped(memory: mmap.mmap, length: int, offset: int = 0) -> Array:
    """A part of a mapped file as a vector of uint8, which `paged` may give for its equal."""
    data = np.frombuffer(memory, np.uint8, length, offset)
    if length >= _LEAST_BYTES:
        _MAPPED[_key(data)] = data
    return data


def paged(value: Any) -> Any:
    """A computed constant as the equal part of a mapped file, in memory, or else on disk."""
    if not isinstance(value, np.ndarray) or value.nbytes < _LEAST_BYTES or value.dtype == object:
        return value
    array = contiguous(value)
    if not array.flags.writeable:
        # It is a view of a weight, and takes no room of its own.
        return array
    data = array.reshape(-1).view(np.uint8)
    found = _MAPPED.get(_key(data))
    if found is None or not same_bytes(found, data):
        found = _spilled(data) if sum(_held.values()) + len(data) > _MOST_HELD else None
    if found is not None:
        return found.view(array.dtype).reshape(array.shape)
    owner = array.base if isinstance(array.base, np.ndarray) else array
    _held[id(owner)] = len(data)
    weakref.finalize(owner, _held.pop, id(owner), None)
    return array


def _spilled(data: Array) -> Array | None:
    """`None` where the disk has no room, and memory has to do."""
    from tempfile import TemporaryFile

    try:
        with TemporaryFile(prefix="irtest-") as file:
            file.write(data.data)
            file.flush()
            return mapped(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), len(data))
    except OSError:
        return None
