"""Ops that make tensors, copy them or change their dtype. `dtype` is always that of the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.frontends.common.node import require
from irtest.frontends.torch import scalars
from irtest.frontends.torch.node import AtenNode, View, lowers
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom
from irtest.ir.dtypes import is_float


def _implied(n: AtenNode) -> int:
    """What `ones_like` and its like fill with. Memory that is not initialised is taken for 0."""
    return int("ones" in n.name)


@lowers("full zeros ones empty new_full new_zeros new_ones new_empty")
def full(
    n: AtenNode, size: Sequence[Size], x: Any = None, fill_value: Any = None, dtype: Any = None
) -> Atom:
    return n.full(size, _implied(n) if fill_value is None else fill_value)


@lowers("empty_strided new_empty_strided empty_permuted")
def empty_strided(
    n: AtenNode,
    size: Any,
    x: Any = None,
    stride: Any = (),
    physical_layout: Any = (),
    dtype: Any = None,
) -> Atom:
    return n.full(size, 0)


@lowers("full_like zeros_like ones_like empty_like zero")
def full_like(n: AtenNode, x: Atom, fill_value: Any = None, dtype: Any = None) -> Atom:
    return full(n, n.shape(x), fill_value=fill_value)


@lowers("fill")
def fill(n: AtenNode, x: Atom, value: Any) -> Atom:
    return n.full(n.shape(x), value)


@lowers("scalar_tensor")
def scalar_tensor(n: AtenNode, s: Any, dtype: Any) -> Atom:
    return n.cast(s)


@lowers("arange")
def arange(n: AtenNode, end: Any, start: Any = 0, step: Any = 1, dtype: Any = None) -> Atom:
    bounds = (start, end, step)
    whole = all(scalars.dtype_of(bound) == "int64" for bound in bounds)
    require(whole or is_float(n.dtype), "it counts integers between floats")
    # The length is worked out in double precision, whatever the dtype.
    return n.cast(n.op.arange(*(n.cast(x, "int64" if whole else "float64") for x in bounds)))


@lowers("eye")
def eye(node: AtenNode, n: Size, m: Size = None, dtype: Any = None) -> Atom:
    rows = node.op.unsqueeze(node.arange(n), [1])
    return node.cast(node.op.equal(rows, node.arange(n if m is None else m)))


@lowers("clone contiguous alias detach lift_fresh positive", View.SAME_ORDER)
def identity(n: AtenNode, x: Atom) -> Atom:
    return x


@lowers("to _to_copy type_as", View.SAME_ORDER)
def convert(n: AtenNode, x: Atom, dtype: Any = None, other: Any = None) -> Atom:
    return n.cast(x)


@lowers("prims::convert_element_type")
def promote(n: AtenNode, a: Atom, dtype: Any) -> Atom:
    """The ONNX exporter spells out type promotion with this op, which always copies."""
    return n.cast(a)


@lowers("copy")
def copy(n: AtenNode, x: Atom, src: Any) -> Atom:
    return fitted(n, n.cast(src), n.shape(x))


def fitted(n: AtenNode, value: Atom, sizes: Sequence[Size]) -> Atom:
    """A value broadcast for an assignment, which also drops leading axes of size 1."""
    extra = n.rank(value) - len(sizes)
    return n.expand(n.op.squeeze(value, list(range(extra))) if extra > 0 else value, sizes)
