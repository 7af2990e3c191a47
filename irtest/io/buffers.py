"""Memory for weights, in which bytes that a loaded model already holds are not held again.

Files are read and not mapped. A mapping would change with its file, or end the process if that
were cut short, and few tensors in an ONNX file are aligned as BLAS needs them.
"""

from __future__ import annotations

import mmap
from contextlib import suppress
from io import BufferedReader
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MIN_SHARED_BYTES = 1 << 14
"""Smaller tensors are not worth the bookkeeping."""

_ALIGNMENT = 64
_KEY_BYTES = 1 << 11
# Small enough that a piece stays in the cache.
_PIECE = 1 << 17
_BLOCK_COLUMNS = 64

# Read-only vectors of uint8, by their length and their first bytes.
_HELD: WeakValueDictionary[tuple[int, int], Array] = WeakValueDictionary()


def same_bytes(p: Array, q: Array) -> bool:
    """Whether two vectors of uint8 are equal."""
    if len(p) != len(q):
        return False
    if p.ctypes.data == q.ctypes.data:
        return True
    # Python compares a bytearray with a buffer by memcmp, and two memoryviews item by item.
    left, right = p.data, q.data
    return all(
        bytearray(left[at : at + _PIECE]) == right[at : at + _PIECE]
        for at in range(0, len(p), _PIECE)
    )


def contiguous(data: Any) -> Array:
    """`data` as an array in C order. NumPy's own copy of a large transposed matrix is slow."""
    array = np.asarray(data)
    if array.nbytes < _PIECE * 8 or array.ndim != 2 or not array.flags.fnc:
        return np.asarray(array, order="C")
    copy = np.empty(array.shape, array.dtype)
    columns = max(_BLOCK_COLUMNS, _PIECE // array[:, 0].nbytes)
    for at in range(0, array.shape[1], columns):
        copy[:, at : at + columns] = array[:, at : at + columns]
    return copy


def shared(data: bytes) -> Array:
    """`data` as a vector of uint8, or an equal one that is in use."""
    if len(data) < MIN_SHARED_BYTES:
        return np.frombuffer(data, np.uint8)
    key = len(data), hash(data[:_KEY_BYTES])
    known = _HELD.get(key)
    if known is None or not data.startswith(known.data):
        known = _HELD[key] = np.frombuffer(data, np.uint8)
    return known


class Arena:
    """Room for the weights of one file. Only the part that is filled takes memory."""

    def __init__(self, size: int) -> None:
        self._size = size + size // (MIN_SHARED_BYTES // _ALIGNMENT) + _ALIGNMENT
        self._free = memoryview(bytearray())

    def read(self, file: BufferedReader, length: int) -> Array:
        """The next `length` bytes of `file` as a vector of uint8; `EOFError` if it has fewer."""
        start, head = file.tell(), file.read(min(length, _KEY_BYTES))
        key = length, hash(head)
        file.seek(start)
        if (known := _HELD.get(key)) is not None and _comes_next(file, known):
            return known
        file.seek(start)
        room = self._take(length)
        if file.readinto(room) != length:
            raise EOFError
        found = _HELD[key] = np.frombuffer(room.toreadonly(), np.uint8)
        return found

    def _take(self, length: int) -> memoryview:
        if length > len(self._free):
            self._free = _reserve(max(self._size, length))
        room, self._free = self._free[:length], self._free[length + -length % _ALIGNMENT :]
        return room


def _comes_next(file: BufferedReader, known: Array) -> bool:
    piece, wanted = bytearray(min(len(known), _PIECE)), known.data
    for at in range(0, len(known), _PIECE):
        del piece[len(known) - at :]
        if file.readinto(piece) != len(piece) or piece != wanted[at : at + _PIECE]:
            return False
    return True


def _reserve(size: int) -> memoryview:
    try:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"no room for {size:,} bytes of weights") from error
    # With small pages, the page faults would take longer than the reading.
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)
