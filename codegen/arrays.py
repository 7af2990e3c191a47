"""How emitted source gets its constants back. Every array made here is read-only."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from irtest.ir import Error, tensor
from irtest.ir.dtypes import Array, to_numpy
from irtest.ir.text.weights import WeightsFile

Reader = Callable[[str, str, Sequence[int]], Array]


def array(values: Any, dtype: str, shape: Sequence[int] | None = None) -> Array:
    """An array of any dtype, from nested lists."""
    result = np.array(values, to_numpy(dtype))
    result.flags.writeable = False
    return result if shape is None else result.reshape(shape)


def decode(dtype: str, shape: Sequence[int], encoded: str) -> Array:
    """An array from its bytes in base64."""
    return np.frombuffer(base64.b64decode(encoded), to_numpy(dtype)).reshape(shape)


def open_weights(path: str, fingerprint: str, source: str | None = None) -> Reader:
    """Map the safetensors file that was written with some source; gives `read(key, dtype, shape)`.

    It is looked for beside `source` and then at `path`. `fingerprint` tells it from a file of the
    same name that holds another model's weights.
    """
    folder = Path(source or "").parent
    places = list(dict.fromkeys([folder / Path(path).name, folder / path, Path(path)]))
    problem = f"cannot find the weights at {' or '.join(map(str, places))}"
    for place in filter(Path.is_file, places):
        try:
            return partial(_read, WeightsFile(place, fingerprint))
        except Error as error:
            problem = str(error)
    raise Error(f"{problem}; put the right file beside the source, or emit both again")


def _read(file: WeightsFile, key: str, dtype: str, shape: Sequence[int]) -> Array:
    return file(key, tensor(dtype, shape))
