"""Ops that give Python numbers, and assertions."""

from __future__ import annotations

import re
from typing import Any

import torch

from irtest.frontends.torch import scalars
from irtest.frontends.torch.node import AtenNode, lowers, rule
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom
from irtest.ir.dtypes import is_float

LAYOUT_QUERIES = ("sym_stride", "sym_storage_offset", "sym_is_contiguous")
_BOILERPLATE = re.compile(r"Runtime assertion failed for expression | on node '\w+'")


@lowers("item _local_scalar_dense is_nonzero")
def item(n: AtenNode, x: Atom) -> Any:
    dtype = n.dtype_of(x)
    wide = "float64" if is_float(dtype) else "int64"
    wide = "bool" if dtype == "bool" or n.name == "is_nonzero" else wide
    return scalars.from_atom(n.b, n.cast(n.scalar(x), wide))


def _laid_out(n: AtenNode, x: Atom) -> Any:
    n.require(n.type(x).is_static, "that changes with its sizes")
    return n.examples["x"]


@lowers("sym_is_contiguous")
def is_contiguous(n: AtenNode, x: Atom, memory_format: Any) -> Any:
    return _laid_out(n, x).is_contiguous(memory_format=memory_format or torch.contiguous_format)


@lowers("_assert_tensor_metadata", ignores="size stride")
def assert_type(n: AtenNode, a: Atom, dtype: Any) -> None:
    """Types are fixed here, so what held while tracing holds always."""
    n.require(dtype in (None, n.examples["a"].dtype), f"its operand is not of {dtype}")


@lowers("_assert_scalar _assert_async")
def assert_true(n: AtenNode, x: Any, assert_msg: str = "") -> None:
    condition = n.cast(x, "bool")
    if n.b.operand(condition).integers() != [1]:
        said = _BOILERPLATE.sub("", assert_msg).strip()
        message = f'the assertion "{said}" does not hold' if said else "an assertion does not hold"
        n.b.checks.append(n.refusing(n.op.logical_not(n.scalar(condition)), message))


@lowers("sym_constrain_range")
def assert_within(n: AtenNode, size: Size, min: int | None, max: int | None) -> None:
    bounded = size if min is None else n.most(size, min)
    bounded = bounded if max is None else n.least(bounded, max)
    assert_true(n, scalars.apply(n.b, "equal", size, bounded), f"a size must lie in [{min}, {max}]")


rule("sym_size.int size.int", lambda n, x, dim: n.size(x, dim))
rule("sym_numel numel", lambda n, x: n.count(x))
rule("sym_stride.int", lambda n, x, dim: _laid_out(n, x).stride(dim))
rule("sym_storage_offset", lambda n, x: _laid_out(n, x).storage_offset())
# A hint for compilers. Export states the same bounds again as assertions.
rule("sym_constrain_range_for_size", lambda n: None, ignores="size min max")
