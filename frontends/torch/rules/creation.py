"""Ops that make tensors, copy them or change their dtype. `dtype` is always that of the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.frontends.torch import scalars
from irtest.frontends.torch.node import AtenNode, View, lowers, rule
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom
from irtest.ir.dtypes import is_float


@lowers("full zeros ones empty new_full new_zeros new_ones new_empty", ignores="x dtype")
@lowers("empty_strided new_empty_strided empty_permuted", ignores="x dtype stride physical_layout")
def full(n: AtenNode, size: Sequence[Size], fill_value: Any = None) -> Atom:
    """Without a value, the op's name gives it. Memory that is not initialised is taken for 0."""
    return n.full(size, int("ones" in n.name) if fill_value is None else fill_value)


@lowers("full_like zeros_like ones_like empty_like zero", ignores="dtype")
def full_like(n: AtenNode, x: Atom, fill_value: Any = None) -> Atom:
    return full(n, n.shape(x), fill_value=fill_value)


@lowers("arange", ignores="dtype")
def arange(n: AtenNode, end: Any, start: Any = 0, step: Any = 1) -> Atom:
    bounds = (start, end, step)
    whole = all(scalars.dtype_of(bound) == "int64" for bound in bounds)
    n.require(whole or is_float(n.dtype), "it counts integers between floats")
    # The length is worked out in double precision, whatever the dtype.
    return n.cast(n.op.arange(*(n.cast(x, "int64" if whole else "float64") for x in bounds)))


@lowers("eye", ignores="dtype")
def eye(node: AtenNode, n: Size, m: Size = None) -> Atom:
    rows = node.op.unsqueeze(node.arange(n), [1])
    return node.cast(node.op.equal(rows, node.arange(n if m is None else m)))


def fitted(n: AtenNode, value: Atom, sizes: Sequence[Size]) -> Atom:
    """A value broadcast for an assignment, which also drops leading axes of size 1."""
    extra = n.rank(value) - len(sizes)
    return n.expand(n.op.squeeze(value, list(range(extra))) if extra > 0 else value, sizes)


rule("fill", lambda n, x, value: n.full(n.shape(x), value))
rule("scalar_tensor", lambda n, s: n.cast(s), ignores="dtype")
rule("clone contiguous alias detach lift_fresh positive", lambda n, x: x, View.SAME_ORDER)
rule("to _to_copy type_as", lambda n, x: n.cast(x), View.SAME_ORDER, ignores="dtype other")
# The ONNX exporter spells out type promotion with this op, which always copies.
rule("prims::convert_element_type", lambda n, a: n.cast(a), ignores="dtype")
rule("copy", lambda n, x, src: fitted(n, n.cast(src), n.shape(x)))
