"""Ops that give Python numbers, and assertions."""

from __future__ import annotations

from typing import Any

import torch

from irtest.frontends.common.node import require
from irtest.frontends.torch import scalars
from irtest.frontends.torch.node import AtenNode, lowers
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom
from irtest.ir.dtypes import is_float

LAYOUT_QUERIES = ("sym_stride", "sym_storage_offset", "sym_is_contiguous")
ASSERTIONS = ("_assert_scalar", "_assert_async", "sym_constrain_range")
"""Their lowerings give a condition that has to hold, or `None`."""


@lowers("sym_size.int size.int")
def size(n: AtenNode, x: Atom, dim: int) -> Size:
    return n.size(x, dim)


@lowers("sym_numel numel")
def numel(n: AtenNode, x: Atom) -> Size:
    return n.count(x)


@lowers("item _local_scalar_dense is_nonzero")
def item(n: AtenNode, x: Atom) -> Any:
    dtype = n.dtype_of(x)
    wide = "float64" if is_float(dtype) else "int64"
    wide = "bool" if dtype == "bool" or n.name == "is_nonzero" else wide
    return scalars.from_atom(n.b, n.cast(n.reshape(x, []) if n.rank(x) else x, wide))


def _laid_out(n: AtenNode, x: Atom) -> Any:
    require(n.type(x).is_static, "that changes with its sizes")
    return n.examples["x"]


@lowers("sym_stride.int")
def stride(n: AtenNode, x: Atom, dim: int) -> Size:
    return _laid_out(n, x).stride(dim)


@lowers("sym_storage_offset")
def storage_offset(n: AtenNode, x: Atom) -> Size:
    return _laid_out(n, x).storage_offset()


@lowers("sym_is_contiguous")
def is_contiguous(n: AtenNode, x: Atom, memory_format: Any) -> Any:
    return _laid_out(n, x).is_contiguous(memory_format=memory_format or torch.contiguous_format)


@lowers("_assert_tensor_metadata")
def assert_type(n: AtenNode, a: Atom, size: Any, stride: Any, dtype: Any) -> None:
    """Types are fixed here, so what held while tracing holds always."""
    require(dtype in (None, n.examples["a"].dtype), f"its operand is not of {dtype}")


@lowers("_assert_scalar _assert_async")
def assert_true(n: AtenNode, x: Any, assert_msg: str = "") -> Atom | None:
    condition = n.cast(x, "bool")
    if n.b.operand(condition).integers() == [1]:
        return None
    return n.reshape(condition, []) if n.rank(condition) else condition


@lowers("sym_constrain_range")
def assert_within(n: AtenNode, size: Size, min: int | None, max: int | None) -> Atom | None:
    bounded = size if min is None else n.most(size, min)
    bounded = bounded if max is None else n.least(bounded, max)
    return assert_true(n, scalars.apply(n.b, "equal", size, bounded))


@lowers("sym_constrain_range_for_size")
def hint_size(n: AtenNode, size: Size, min: int | None, max: int | None) -> None:
    """A hint for compilers. Export states the same bounds again as assertions."""
