"""How emitted source gets its constants back. Every array made here is read-only."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irtest.ir.dtypes import Array, to_numpy
from irtest.ir.errors import Error

DIGEST_KEY = "irtest.digest"


def array(values: Any, dtype: str, shape: Sequence[int] | None = None) -> Array:
    """An array of any dtype, from nested lists."""
    result = np.array(values, to_numpy(dtype))
    result.flags.writeable = False
    return result if shape is None else result.reshape(shape)


def decode(dtype: str, shape: Sequence[int], encoded: str) -> Array:
    """An array from its bytes in base64."""
    return np.frombuffer(base64.b64decode(encoded), to_numpy(dtype)).reshape(shape)


class WeightsFile:
    """The safetensors file that was written with some source.

    It is looked for beside `source` and then at `path`. `digest` tells it from a file of the same
    name that holds another model's weights.
    """

    def __init__(self, path: str, digest: str, source: str | None = None) -> None:
        from safetensors import SafetensorError, safe_open

        folder = Path(source or "").parent
        places = list(dict.fromkeys([folder / Path(path).name, folder / path, Path(path)]))
        problem = f"cannot find the weights at {' or '.join(map(str, places))}"
        for place in filter(Path.is_file, places):
            try:
                self._file = safe_open(place, "numpy")
            except (SafetensorError, OSError) as error:
                problem = f"cannot read the weights in {place}: {error}"
                continue
            if (self._file.metadata() or {}).get(DIGEST_KEY) == digest:
                return
            problem = f"{place} holds other weights than this source was written with"
        raise Error(f"{problem}; put the file beside the source, or emit both again")

    def read(self, key: str, dtype: str, shape: Sequence[int]) -> Array:
        stored: Array = self._file.get_tensor(key)
        stored.flags.writeable = False
        return stored.view(to_numpy(dtype)).reshape(shape)
