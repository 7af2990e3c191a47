"""The table of converters: for each of our ops, the function that writes it as ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from irtest.codegen.onnx.draft import Draft, Value
from irtest.frontends.onnx.rules.direct import WITHOUT_ATTRIBUTES
from irtest.ir.dtypes import is_float

Converter: TypeAlias = Callable[..., Value | tuple[Value, ...]]
"""`convert(draft, *operands, **attrs)`. It names every attribute, so none can be ignored."""

C = TypeVar("C", bound=Converter)

CONVERTERS: dict[str, Converter] = {}


def converts(name: str = "", **op_types: str) -> Callable[[C], C]:
    """Register the converter of one op, or of a family: that takes its ONNX op's type first."""

    def register(converter: C) -> C:
        if name:
            CONVERTERS[name] = converter
        CONVERTERS.update({ours: partial(converter, theirs) for ours, theirs in op_types.items()})
        return converter

    return register


# The modules of converters replace the entries of those ops that need more than this.
@converts(**{name: op_type for op_type, name in WITHOUT_ATTRIBUTES.items()})
@converts(erf="Erf", isinf="IsInf", maximum="Max", minimum="Min", power="Pow")
@converts(nonzero="NonZero", shape_of="Shape")
def _one_node(op_type: str, g: Draft, *operands: Value) -> Value:
    return g.node(op_type, *operands)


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
