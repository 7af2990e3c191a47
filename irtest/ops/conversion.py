"""Casts."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.ir import CannotRun, Role, TensorType, Type
from irtest.ir.dtypes import ANY, Array, float_format, holds_floats, is_float, to_numpy
from irtest.ir.limits import FEW_ELEMENTS, check_size
from irtest.ir.op import NoGradient
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds, logic
from irtest.ops.define import define, floats, integers, sample
from irtest.ops.terms import Term, ir


def is_numpy_own(dtype: np.dtype[Any]) -> bool:
    """Whether a dtype is not from ml_dtypes. `isbuiltin` cannot tell once an array is pickled."""
    return dtype.type.__module__ == "numpy"


def _cast_type(check: Check, x: Operand, *, dtype: str, saturate: bool) -> Type:
    to_numpy(dtype)
    check.dtype(x)
    check.that(dtype != ANY, "the dtype to cast to must be known")
    check.that("string" not in (x.dtype, dtype) or x.dtype == dtype, "strings cannot be cast")
    return TensorType(dtype, x.shape)


def _cast_dims(x: Operand, *, dtype: str, saturate: bool) -> Array | None:
    if dtype != "bool":
        return x.as_dims()
    assert logic.less.symbolic is not None
    signs = logic.less.symbolic(Operand("int64", (), np.array(0)), x)
    return None if signs is None else np.where(np.asarray(signs) == 1, 1, np.array(None))


def _cast_grad(g: Term, x: Term, y: Term, *, dtype: str, saturate: bool) -> Term:
    """Rounding to a narrower float counts as the identity."""
    if not saturate:
        return g.cast(x.dtype)
    return ir.where(ir.absolute(x) > float_format(dtype).largest, 0, g.cast(x.dtype))


@define(
    _cast_type,
    Role.CONVERTS,
    lambda rng: [
        sample(floats(rng, 2, 3), dtype="float64"),
        sample(floats(rng, 4), dtype="int32"),
        sample(integers(rng, 4), dtype="bool"),
    ],
    elementwise=True,
    symbolic=_cast_dims,
    grad=_cast_grad,
    bounds=bounds.converted,
)
def cast(x: Array, *, dtype: str, saturate: bool = False) -> Array:
    """x in another dtype. Floats round to nearest even, or truncate to integers; integers wrap.

    With `saturate`, floats past the target's range become its largest value.
    """
    target = to_numpy(dtype)
    if x.dtype == target and not saturate:
        return x
    if x.size > FEW_ELEMENTS:
        check_size(x.shape, target.itemsize)
    # ml_dtypes has no casts between most of its own types.
    if not is_numpy_own(x.dtype):
        x = x.astype(np.float32 if holds_floats(x.dtype) else np.int32)
    if saturate and is_float(dtype):
        largest = float_format(dtype).largest
        x = np.clip(x.astype(np.result_type(x, np.float32)), -largest, largest)
    elif not is_numpy_own(target) and not is_float(dtype) and x.dtype.kind != "f":
        x = x.astype(np.int64)
    return x.astype(target)


def _bitcast_type(check: Check, x: Operand, *, dtype: str) -> Type:
    source = check.dtype(x)
    if source != ANY:
        check.that(is_whole_bytes(source) and is_whole_bytes(dtype), "a dtype is not whole bytes")
        widths = (to_numpy(name).itemsize for name in (source, dtype))
        check.that(len(set(widths)) == 1, "the dtypes differ in width")
    return TensorType(dtype, x.shape)


def is_whole_bytes(dtype: str) -> bool:
    """Whether an array of this dtype holds the very bits that a file would."""
    packed = ("int2", "uint2", "int4", "uint4", "float4", "float6_")
    return dtype not in ("string", ANY) and not dtype.startswith(packed)


@define(
    _bitcast_type,
    Role.CONVERTS,
    lambda rng: [
        sample(floats(rng, 2, 3), dtype="int32"),
        sample(integers(rng, 4), dtype="uint64"),
    ],
    elementwise=True,
    grad=NoGradient("it reads bits, not numbers"),
)
def bitcast(x: Array, *, dtype: str) -> Array:
    """The bits of x, read as another dtype of the same width."""
    target = to_numpy(dtype)
    if x.dtype == np.float64 and target.itemsize == 4:
        # The oracle has widened x, and only one float is four bytes wide.
        x = x.astype(np.float32)
    if x.itemsize != target.itemsize:
        raise CannotRun(f"the bits of {x.dtype} cannot be read as {dtype}")
    return x.view(np.uint8) != 0 if dtype == "bool" else x.view(target)
