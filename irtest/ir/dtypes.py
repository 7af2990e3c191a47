"""Element types, named as NumPy and ml_dtypes name them."""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from irtest.base.errors import Error, TypeMismatch

Array = NDArray[Any]

ANY = "any"
"""The dtype of an opaque result that its runtime does not describe."""

_NATIVE = {
    "bool": "bool",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "complex64": "c64",
    "complex128": "c128",
}
_FROM_ML_DTYPES = {
    "bfloat16": "bf16",
    **{
        f"float{bits}_{layout}": f"f{bits}_{layout}"
        for bits, layouts in (
            (8, ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
            (6, ("e2m3fn", "e3m2fn")),
            (4, ("e2m1fn",)),
        )
        for layout in layouts
    },
    **{f"int{bits}": f"i{bits}" for bits in (2, 4)},
    **{f"uint{bits}": f"u{bits}" for bits in (2, 4)},
}
SHORT_NAMES = {**_NATIVE, **_FROM_ML_DTYPES, "string": "string", ANY: ANY}
"""Every dtype, with its spelling in the text form."""


@frozen
class FloatFormat:
    """The grid of numbers that a float dtype can hold."""

    mantissa_bits: int
    smallest_normal: float
    largest: float


def is_float(dtype: str) -> bool:
    return dtype.startswith(("float", "bfloat"))


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint"))


@cache
def to_numpy(dtype: str) -> np.dtype[Any]:
    if dtype in _NATIVE:
        return np.dtype(dtype)
    if dtype in _FROM_ML_DTYPES:
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, dtype))
    if dtype in ("string", ANY):
        return np.dtype(object)
    raise Error(f"unknown dtype {dtype!r}; the known ones are {', '.join(SHORT_NAMES)}")


@cache
def name_of(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "OUS":
        return "string"
    if dtype.name not in SHORT_NAMES:
        raise Error(f"arrays of dtype {dtype.name} are not supported")
    return dtype.name


@cache
def holds_floats(dtype: np.dtype[Any]) -> bool:
    return is_float(dtype.name)


@cache
def float_format(dtype: str) -> FloatFormat:
    if dtype in _NATIVE:
        info = np.finfo(dtype)
    else:
        import ml_dtypes

        info = ml_dtypes.finfo(to_numpy(dtype))  # type: ignore[no-untyped-call]
    return FloatFormat(int(info.nmant), float(info.smallest_normal), float(info.max))


@cache
def integer_range(dtype: str) -> tuple[int, int]:
    """The least and the greatest value of an integer or boolean dtype."""
    if dtype == "bool":
        return 0, 1
    bits = int(dtype.rpartition("int")[2])
    return (0, 2**bits - 1) if dtype.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def array_of(values: Any, dtype: str) -> Array:
    """An array from nested lists of Python values. Floats round; nothing else may change."""
    items = np.array(values, object)
    for item in items.reshape(-1):
        if isinstance(item, np.generic):
            item = item.item()
        if not _is_value_of(item, dtype):
            found = "rows of unequal length" if isinstance(item, list) else f"{item!r:.40}"
            raise TypeMismatch(f"expected values of {dtype}, found {found}")
    if dtype == "string":
        return items
    wide = "float64" if is_float(dtype) else "int64" if dtype in _FROM_ML_DTYPES else dtype
    with np.errstate(all="ignore"):
        return items.astype(wide).astype(to_numpy(dtype))


def _is_value_of(item: Any, dtype: str) -> bool:
    if dtype in ("string", ANY):
        return dtype == "string" and isinstance(item, str | bytes)
    if isinstance(item, complex):
        return dtype.startswith("complex")
    if not isinstance(item, int | float):
        return False
    if dtype == "bool" or is_integer(dtype):
        low, high = integer_range(dtype)
        return low <= item <= high and item == int(item)
    return isinstance(item, float) or abs(item) <= sys.float_info.max


@cache
def is_lossless(source: str, target: str) -> bool:
    """Whether a cast from `source` to `target` keeps every value, infinities and NaN included."""
    if source == target:
        return source != ANY
    if is_float(source):
        if target not in ("float16", "float32", "float64"):
            return False
        narrow, wide = float_format(source), float_format(target)
        return narrow.mantissa_bits <= wide.mantissa_bits and narrow.largest <= wide.largest
    if source != "bool" and not is_integer(source):
        return False
    low, high = integer_range(source)
    if is_integer(target):
        return integer_range(target)[0] <= low and high <= integer_range(target)[1]
    if target in ("bfloat16", "float16", "float32", "float64"):
        return max(-low, high) <= 2 ** (float_format(target).mantissa_bits + 1)
    return False


def cast_floats(array: Array, dtype: str) -> Array:
    with np.errstate(over="ignore"):
        fits = is_float(dtype) and holds_floats(array.dtype)
        return array.astype(to_numpy(dtype), copy=False) if fits else array
