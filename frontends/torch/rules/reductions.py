"""Reductions, running totals and rankings. `dtype` is that of the result, and of the terms."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from irtest.frontends.torch.node import AtenNode, lowers, rule
from irtest.frontends.torch.rules.views import flatten
from irtest.frontends.torch.scalars import Size
from irtest.ir import Atom

_ON_BOOLEANS = {"reduce_sum": "reduce_max", "reduce_prod": "reduce_min"}


def _axes(n: AtenNode, x: Atom, dim: Any) -> list[int]:
    """No axes at all means every axis."""
    named = [dim] if isinstance(dim, int) else dim or range(n.rank(x))
    return sorted(n.axis(x, axis) for axis in named) if n.rank(x) else []


def _reduce(op: str, n: AtenNode, x: Atom, dim: Any = None, keepdim: bool = False) -> Atom:
    op = _ON_BOOLEANS.get(op, op) if n.dtype == "bool" else op
    return n.b.call(op, n.cast(x), _axes(n, x, dim), keepdims=keepdim)


@lowers("any all")
def quantifier(n: AtenNode, x: Atom, dim: Any = None, keepdim: bool = False) -> Atom:
    op, axes = "reduce_max" if n.name == "any" else "reduce_min", _axes(n, x, dim)
    return n.cast(n.b.call(op, n.cast(x, "bool"), [] if dim == [] else axes, keepdims=keepdim))


@lowers("count_nonzero")
def count_nonzero(n: AtenNode, x: Atom, dim: Any) -> Atom:
    return n.op.reduce_sum(n.cast(n.cast(x, "bool")), _axes(n, x, dim))


def _position(op: str, n: AtenNode, x: Atom, dim: int | None, keepdim: bool) -> Atom:
    if dim is not None and n.rank(x):
        return n.b.call(op, x, axis=dim, keepdims=keepdim)
    found = n.b.call(op, flatten(n, x), axis=0)
    return n.reshape(found, [1] * n.rank(x)) if keepdim else found


@lowers("max.dim min.dim")
def extreme(n: AtenNode, x: Atom, dim: int, keepdim: bool) -> list[Atom | None]:
    value = n.b.call(f"reduce_{n.name}", x, _axes(n, x, dim), keepdims=keepdim)
    return [value, _position(f"arg{n.name}", n, x, dim, keepdim) if n.wants(1) else None]


@lowers("var std var_mean std_mean", widens=True)
def variance(
    n: AtenNode,
    x: Atom,
    dim: Any = None,
    correction: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
) -> Any:
    op, axes = n.op, _axes(n, x, dim)
    mean = op.reduce_mean(x, axes, keepdims=True)
    centred = op.subtract(x, mean)
    squares = op.reduce_sum(op.multiply(centred, centred), axes, keepdims=keepdim)
    count = math.prod(n.size(x, axis) for axis in axes)
    freedom = n.most(count - (int(unbiased) if correction is None else correction), 0)
    spread = op.divide(squares, n.cast(freedom))
    spread = op.sqrt(spread) if n.name.startswith("std") else spread
    if not n.name.endswith("mean"):
        return spread
    return [spread, mean if keepdim else op.squeeze(mean, axes)]


@lowers("logsumexp", widens=True)
def logsumexp(n: AtenNode, x: Atom, dim: Any, keepdim: bool) -> Atom:
    op, x, axes = n.op, n.cast(x), _axes(n, x, dim)
    peak = op.reduce_max(x, axes, keepdims=True)
    peak = op.where(op.isinf(peak), 0, peak)
    total = op.reduce_sum(op.exp(op.subtract(x, peak)), axes, keepdims=keepdim)
    return op.add(op.log(total), peak if keepdim else op.squeeze(peak, axes))


@lowers("linalg_vector_norm", widens=True, ignores="dtype")
def vector_norm(n: AtenNode, x: Atom, ord: Any, dim: Any, keepdim: bool) -> Atom:
    op, x, axes = n.op, n.cast(x), _axes(n, x, dim)
    if ord == 2:
        return op.sqrt(op.reduce_sum(op.multiply(x, x), axes, keepdims=keepdim))
    if ord == 0:
        return op.reduce_sum(n.cast(n.cast(x, "bool")), axes, keepdims=keepdim)
    sizes = op.absolute(x)
    if math.isinf(ord):
        return n.b.call("reduce_max" if ord > 0 else "reduce_min", sizes, axes, keepdims=keepdim)
    if ord == 1:
        return op.reduce_sum(sizes, axes, keepdims=keepdim)
    return op.power(op.reduce_sum(op.power(sizes, ord), axes, keepdims=keepdim), 1 / ord)


@lowers("cumsum cumprod", ignores="dtype")
def running(n: AtenNode, x: Atom, dim: int) -> Atom:
    return n.b.call(n.name, n.cast(x), dim) if n.rank(x) else n.cast(x)


@lowers("topk")
def top_k(
    n: AtenNode, x: Atom, k: Size, dim: int, largest: bool, sorted: bool = True
) -> list[Atom]:
    n.require(sorted, "the order of its results is up to PyTorch")
    if n.rank(x) == 0:
        return [x, n.cast(0, "int64")]
    dtype = n.dtype_of(x)
    keys = n.cast(x, "uint8") if dtype == "bool" else x
    values, indices = n.b.items(n.op.top_k(keys, n.cast(k, "int64"), axis=dim, largest=largest))
    return [n.cast(values, dtype), indices]


@lowers("sort argsort", ignores="stable")
def sort(n: AtenNode, x: Atom, dim: int, descending: bool) -> Any:
    """Equal elements always keep their order, which an unstable sort is free to do."""
    results = top_k(n, x, n.size(x, dim), dim, descending)
    return results if n.name == "sort" else results[1]


rule("sum", partial(_reduce, "reduce_sum"), ignores="dtype")
rule("prod", partial(_reduce, "reduce_prod"), ignores="dtype")
rule("mean", partial(_reduce, "reduce_mean"), ignores="dtype")
rule("amax max.default", partial(_reduce, "reduce_max"))
rule("amin min.default", partial(_reduce, "reduce_min"))
rule("argmax argmin", lambda n, x, dim, keepdim: _position(n.name, n, x, dim, keepdim))
