"""Reads a binary model without passing its weights through protobuf, which would copy them twice.

Only the framing of the few large messages is read here. Protobuf parses, and checks, all the rest.
"""

from __future__ import annotations

import os
from io import BufferedReader

from irtest.io.buffers import MIN_SHARED_BYTES, Arena
from irtest.ir.dtypes import Array

TICKET_BYTES = 16

# By message, the numbers of the fields that lead to weights, and what they hold.
_LEADS_TO = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {9: "raw data"},
}
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAX_DEPTH = 32


class Unusual(Exception):
    """The framing is damaged or uses groups. Protobuf then parses the whole file."""


class Skeleton:
    """`data` is the model with a ticket in place of each large `raw_data`: a key of `weights`."""

    def __init__(self, file: BufferedReader, size: int) -> None:
        self.weights: dict[bytes, Array] = {}
        self._file, self._arena = file, Arena(size)
        self.data = self._message("model", size, 0)

    def _message(self, kind: str, left: int, depth: int) -> bytes:
        pieces: list[bytes] = []
        leads_to = _LEADS_TO[kind] if depth < _MAX_DEPTH else {}
        while left:
            key, tag = self._varint()
            wire_type = key & 7
            if wire_type == _DELIMITED:
                length, prefix = self._varint()
            elif wire_type == _VARINT:
                length, prefix = 0, self._varint()[1]
            elif wire_type in _FIXED_BYTES:
                length, prefix = _FIXED_BYTES[wire_type], b""
            else:
                raise Unusual
            left -= len(tag) + len(prefix) + length
            if left < 0:
                raise Unusual
            if length >= MIN_SHARED_BYTES and (inner := leads_to.get(key >> 3)):
                contents = self._contents(inner, length, depth + 1)
                prefix = _encoded(len(contents))
            elif len(contents := self._file.read(length)) < length:
                raise Unusual
            pieces += (tag, prefix, contents)
        return b"".join(pieces)

    def _contents(self, kind: str, length: int, depth: int) -> bytes:
        if kind in _LEADS_TO:
            return self._message(kind, length, depth)
        # The ticket is random, so that no tensor's own bytes can be mistaken for one.
        ticket = os.urandom(TICKET_BYTES)
        self.weights[ticket] = self._arena.read(self._file, length)
        return ticket

    def _varint(self) -> tuple[int, bytes]:
        """The next number, and how it is written."""
        value, written = 0, b""
        for shift in range(0, 70, 7):
            if not (byte := self._file.read(1)):
                break
            value, written = value | (byte[0] & 0x7F) << shift, written + byte
            if byte[0] < 0x80:
                return value, written
        raise Unusual


def _encoded(number: int) -> bytes:
    written = bytearray()
    while number >= 0x80:
        written.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*written, number))
