"""How dims, types, attributes and small constants are written in the text form."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from irtest.base.errors import Error
from irtest.ir.dims import Applied, Dim, Sym, Symbol
from irtest.ir.dtypes import SHORT_NAMES, Array, array_of, is_float, to_numpy
from irtest.ir.expr import Constant
from irtest.ir.names import is_safe
from irtest.ir.types import TupleType, Type

FORMAT_VERSION = 1

MAX_INLINE_SIZE = 16
"""Constants with more elements are referred to by name."""

NUMBERS = {"nan": math.nan, "inf": math.inf}

_FLOAT64_DIGITS = 17


def implied_sources(identifier: str) -> tuple[str, ...]:
    """A value's source name is its identifier, unless that starts with an underscore."""
    return () if identifier.startswith("_") else (identifier,)


def tuple_text(items: Iterable[str]) -> str:
    fields = list(items)
    return f"({fields[0]},)" if len(fields) == 1 else f"({', '.join(fields)})"


def list_text(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def quote(text: str) -> str:
    """A string literal, in double quotes where that needs no escapes."""
    literal = repr(str(text))
    return literal if '"' in text or "'" in text else f'"{literal[1:-1]}"'


def dim_text(dim: Dim) -> str:
    return dim.text(_factor_text) if isinstance(dim, Sym) else str(dim)


def _factor_text(factor: Symbol | Applied, alone: bool) -> str:
    if isinstance(factor, Symbol):
        if factor.least:
            return f"symbol({quote(factor.name)}, {factor.least})"
        is_plain = is_safe(factor.name) and factor.name not in NUMBERS
        return factor.name if is_plain else quote(factor.name)
    if factor.function != "floordiv":
        return f"{factor.function}({dim_text(factor.left)}, {dim_text(factor.right)})"
    text = " // ".join(
        dim_text(side) if isinstance(side, int) or side.symbol else f"({dim_text(side)})"
        for side in (factor.left, factor.right)
    )
    return text if alone else f"({text})"


def type_text(type_: Type) -> str:
    if isinstance(type_, TupleType):
        return tuple_text([type_text(item) for item in type_.fields])
    dtype = SHORT_NAMES[type_.dtype]
    if type_.shape is None:
        return f"{dtype}[...]"
    return dtype + list_text(map(dim_text, type_.shape)) if type_.shape else dtype


def value_text(value: Any) -> str:
    """A Python number, string or bytes, or nested sequences of those."""
    if isinstance(value, (list, tuple)):
        return list_text(map(value_text, value))
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, complex):
        return f"complex({value_text(value.real)}, {value_text(value.imag)})"
    if isinstance(value, float) and math.isnan(value):
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    return repr(value)


def python_values(constant: Constant) -> Any | None:
    """The elements as nested lists, floats with the fewest digits that give the same bits.

    `None` where no literal gives those bits, as for a NaN with a payload.
    """
    data = constant.data
    if data.size == 0:
        return []
    if data.dtype.kind == "O" or issubclass(data.dtype.type, np.integer):
        return data.tolist()
    return _checked_values(constant.type.dtype, data.shape, data.tobytes())


@lru_cache(maxsize=1024)
def _checked_values(dtype: str, shape: tuple[int, ...], contents: bytes) -> Any | None:
    data = np.frombuffer(contents, to_numpy(dtype)).reshape(shape)
    if dtype == "float32" and (values := _shortened_float32(data)) is not None:
        return values
    with np.errstate(all="ignore"):
        values = _shortened(data) if is_float(dtype) or data.dtype.kind == "c" else data.tolist()
    try:
        return values if array_of(values, dtype).tobytes() == contents else None
    except Error:
        return None


def _shortened_float32(data: Array) -> Any | None:
    """What `_shortened` gives, by NumPy's own search for the fewest digits. `None` if in doubt."""
    exact = data.reshape(-1).tolist()
    if not all(map(math.isfinite, exact)):
        return None
    short = [float(np.format_float_scientific(item)) for item in data.flat]
    chosen = [p if len(repr(p)) < len(repr(q)) else q for p, q in zip(short, exact, strict=True)]
    values = np.array(chosen).reshape(data.shape)
    return values.tolist() if values.astype(np.float32).tobytes() == data.tobytes() else None


def _shortened(data: Array) -> Any:
    if data.ndim:
        return [_shortened(data[index, ...]) for index in range(len(data))]
    if data.dtype.kind == "c":
        return complex(_shortened(data.real), _shortened(data.imag))
    exact = float(data)
    if math.isnan(exact):
        # Text keeps only the sign of a NaN.
        return math.copysign(math.nan, exact)
    if data.dtype == np.float64 or not math.isfinite(exact):
        return exact
    for digits in range(1, _FLOAT64_DIGITS):
        short = float(f"{exact:.{digits}g}")
        # The text must get shorter too, or float16's 65504 would be written as 65500.
        if np.array(short).astype(data.dtype) == data and len(repr(short)) < len(repr(exact)):
            return short
    return exact


def literal_text(constant: Constant, values: Any, bare_number: bool) -> str:
    """A constant from its `python_values`. `bare_number` allows a scalar to go without a dtype."""
    dtype, data = constant.type.dtype, constant.data
    if data.ndim == 0 and (bare_number or dtype == "bool"):
        return value_text(values)
    if data.ndim == 1 and dtype == "int64":
        return value_text(values)
    if data.size == 0:
        return f"{type_text(constant.type)}([])"
    return f"{SHORT_NAMES[dtype]}({value_text(values)})"
