"""Which dtypes an ONNX op takes at which opset, as its schemas say."""

from __future__ import annotations

from functools import cache
from itertools import product

import onnx
from attrs import frozen

from irtest.base.errors import Error
from irtest.frontends.onnx.tensors import type_name
from irtest.ir.dtypes import ANY, is_float, is_lossless

# Runtimes widely support opsets up to this one, so raising the opset that far beats adding casts.
_WIDELY_RUN = 22

SEQUENCES_OPSET = 16
"""From here on, sequences and optionals can be passed around like tensors."""

_WIDER_FLOATS = ("float32", "float64")
_WIDER_INTEGERS = ("int32", "int64", "float64")


@cache
def carrying_opset(dtype: str, *op_types: str) -> int:
    """The first opset in which one of these ops can give a value of this dtype."""
    if dtype == ANY:
        return SEQUENCES_OPSET
    for version, op_type in product(range(1, onnx.defs.onnx_opset_version() + 1), op_types):
        if type_name(dtype) in onnx.defs.get_schema(op_type, version).outputs[0].types:
            return version
    raise Error(f"ONNX has no {op_types[0]} for {dtype}")


@frozen
class Plan:
    """How to apply an op: the opset it takes, and the dtypes that it computes in."""

    opset: int
    inputs: tuple[str | None, ...]
    outputs: tuple[int | str, ...]
    """For each declared output, its dtype, or the position of the input whose dtype it has."""


@cache
def plan(op_type: str, opset: int, inputs: tuple[str | None, ...], gives: str | None) -> Plan:
    """The first way to apply `op_type` from `opset` on. `None` is an input that is left out."""
    usual = range(opset, max(opset, _WIDELY_RUN) + 1)
    newest = range(usual.stop, onnx.defs.onnx_opset_version() + 1)
    for versions, may_widen in product((usual, newest), (False, op_type != "Cast")):
        for version in versions:
            if (found := _plan_at(op_type, version, inputs, gives, may_widen)) is not None:
                return found
    shown = ", ".join(dict.fromkeys(filter(None, (*inputs, gives))))
    raise Error(f"ONNX has no {op_type} for {shown}")


def _plan_at(
    op_type: str, opset: int, inputs: tuple[str | None, ...], gives: str | None, may_widen: bool
) -> Plan | None:
    if not onnx.defs.has(op_type, opset):
        return None
    schema = onnx.defs.get_schema(op_type, opset)
    formals = [schema.inputs[min(at, len(schema.inputs) - 1)] for at in range(len(inputs))]
    chosen: list[str | None] = []
    for dtype, formal in zip(inputs, formals, strict=True):
        if dtype is None or dtype == ANY:
            chosen.append(dtype)
            continue
        candidates = [dtype, *(_wider(dtype) if may_widen else ())]
        chosen.append(next((c for c in candidates if type_name(c) in formal.types), None))
        if chosen[-1] is None:
            return None
    if gives not in (None, ANY) and type_name(gives) not in schema.outputs[0].types:
        return None
    variables = [formal.type_str for formal in formals]
    outputs = (gives or _dtype_of(output, variables) for output in schema.outputs)
    return Plan(opset, tuple(chosen), tuple(outputs))


def _dtype_of(output: onnx.defs.OpSchema.FormalParameter, variables: list[str]) -> int | str:
    if output.type_str in variables:
        return variables.index(output.type_str)
    fixed = (dtype for dtype in ("bool", "int32", "int64") if output.types == {type_name(dtype)})
    return next(fixed, 0)


def _wider(dtype: str) -> list[str]:
    if dtype == "string" or dtype.startswith("complex"):
        return []
    candidates = _WIDER_FLOATS if is_float(dtype) else _WIDER_INTEGERS
    return [wide for wide in candidates if is_lossless(dtype, wide)]
