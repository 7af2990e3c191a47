"""The table of converters: for each of our ops, the function that writes it as ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from irtest.codegen.onnx.draft import Draft, Value
from irtest.ir.dtypes import is_float

Converter: TypeAlias = Callable[..., Value | list[Value]]
"""`convert(draft, *operands, **attrs)`. It names every attribute, so none can be ignored."""

C = TypeVar("C", bound=Converter)

CONVERTERS: dict[str, Converter] = {}


def converts(name: str) -> Callable[[C], C]:
    def register(converter: C) -> C:
        CONVERTERS[name] = converter
        return converter

    return register


def directly(gives: str | None = None, **op_types: str) -> None:
    """Register ops that are one ONNX node with the same operands and no attributes."""

    def converter(op_type: str) -> Converter:
        return lambda g, *operands: g.node(op_type, *operands, gives=gives)

    CONVERTERS.update({name: converter(op_type) for name, op_type in op_types.items()})


def rounded_once(converter: Callable[..., Value]) -> Callable[..., Value]:
    """For an op that becomes several nodes: narrow floats must not be rounded after each."""

    def convert(g: Draft, *operands: Value, **attrs: Any) -> Value:
        dtype = operands[0].dtype
        if not is_float(dtype) or dtype in ("float32", "float64"):
            return converter(g, *operands, **attrs)
        return g.cast(converter(g, *(g.cast(x, "float32") for x in operands), **attrs), dtype)

    return convert


def fits_attribute(number: float, x: Value) -> bool:
    """Whether an ONNX attribute, which is a float32, holds `number` as exactly as x would."""
    with np.errstate(over="ignore"):
        return x.dtype != "float64" or float(np.float32(number)) == number


def flag(value: object) -> int | None:
    """An attribute that is 0 by default."""
    return 1 if value else None
