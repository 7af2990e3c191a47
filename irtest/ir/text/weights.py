"""Large constants in a safetensors file.

The `safetensors` package copies every tensor in and out and knows only some of our dtypes, so the
format (a length, a JSON header, then the bytes) is written and mapped here.
"""

from __future__ import annotations

import json
import mmap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import xxhash

from irtest.base.errors import Error
from irtest.ir.dtypes import Array, to_numpy
from irtest.ir.expr import Constant
from irtest.ir.text.syntax import from_bytes
from irtest.ir.types import TensorType

_LENGTH_BYTES = 8
_METADATA = "__metadata__"
_FINGERPRINT = "irtest.fingerprint"
_CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


def _entry(type_: TensorType) -> dict[str, Any]:
    if type_.dtype in _CODES:
        return {"dtype": _CODES[type_.dtype], "shape": list(type_.shape or ())}
    return _as_bytes(type_)


def _as_bytes(type_: TensorType) -> dict[str, Any]:
    """Any dtype can be stored as bytes, along a last axis of their own."""
    return {"dtype": "U8", "shape": [*(type_.shape or ()), to_numpy(type_.dtype).itemsize]}


def fingerprint(constants: Mapping[str, Constant]) -> str:
    """Ties a text to the weights that were saved with it."""
    contents = [(name, str(c.type), c.digest) for name, c in constants.items()]
    return xxhash.xxh3_64_hexdigest(repr(contents).encode())


def serialise(constants: Mapping[str, Constant]) -> Iterator[bytes | memoryview]:
    """The pieces of the file, without a copy of any tensor."""
    # The format allows no gaps, so only this order leaves every tensor aligned.
    ordered = sorted(constants.items(), key=lambda item: -item[1].data.itemsize)
    header: dict[str, Any] = {_METADATA: {_FINGERPRINT: fingerprint(constants)}}
    offset = 0
    for name, constant in ordered:
        end = offset + constant.data.nbytes
        header[name] = {**_entry(constant.type), "data_offsets": [offset, end]}
        offset = end
    encoded = json.dumps(header, separators=(",", ":")).encode()
    encoded += b" " * (-(len(encoded) + _LENGTH_BYTES) % 16)
    yield len(encoded).to_bytes(_LENGTH_BYTES, "little") + encoded
    yield from (constant.bytes().data for _, constant in ordered)


class WeightsFile:
    """A safetensors file, mapped into memory. Calling it gives a tensor."""

    def __init__(self, path: Path, expected_fingerprint: str | None) -> None:
        self._path = path
        try:
            with path.open("rb") as file:
                contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            start = _LENGTH_BYTES + int.from_bytes(contents[:_LENGTH_BYTES], "little")
            if start > len(contents):
                raise ValueError("the header is longer than the file")
            self._header = json.loads(bytes(contents[_LENGTH_BYTES:start]))
            found = self._header.get(_METADATA, {}).get(_FINGERPRINT)
        except OSError as error:
            raise Error(f"cannot read the weights file {path}: {error.strerror}") from None
        except (ValueError, AttributeError, RecursionError):
            raise Error(f"{path} is not a safetensors file, or is cut short") from None
        if expected_fingerprint not in (None, found):
            raise Error(f"{path} holds other weights than those that were saved with this text")
        self._data = contents[start:]

    def __call__(self, name: str, type_: TensorType) -> Array:
        match self._header.get(name):
            case {"dtype": dtype, "shape": shape, "data_offsets": [int(start), int(end)]}:
                if {"dtype": dtype, "shape": shape} not in (_entry(type_), _as_bytes(type_)):
                    raise Error(f"{self._path} has {name!r} as {dtype} {shape}, not as {type_}")
                if not 0 <= start <= end <= len(self._data):
                    raise Error(f"{self._path} is cut short: it ends before {name!r} does")
                return from_bytes(self._data[start:end], type_)
        raise Error(f"{self._path} has no tensor called {name!r}")
