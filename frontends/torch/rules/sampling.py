"""Random numbers. They are irtest's own draws, which are the same on both sides of a diff."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.frontends.torch.node import AtenNode, View, lowers
from irtest.frontends.torch.scalars import Size, Symbolic
from irtest.ir import Atom


def _draw(n: AtenNode, op: str, sizes: Sequence[Size], dtype: str = "") -> Atom:
    """Each trip of a loop draws other numbers."""
    key = n.vector([Symbolic(n.b, trip) for trip in n.trips]) if n.trips else 0
    return n.b.call(op, n.vector(sizes), key, dtype=dtype or n.dtype)


@lowers("rand randn rand_like randn_like", ignores="dtype")
def random(n: AtenNode, size: Any = None, x: Any = None) -> Atom:
    op = "random_normal" if n.name.startswith("randn") else "random_uniform"
    return _draw(n, op, n.shape(x) if size is None else size)


@lowers("randperm", ignores="dtype")
def permutation(node: AtenNode, n: Size) -> Atom:
    keys = _draw(node, "random_uniform", [n], "float32")
    return node.cast(node.b.item(node.op.top_k(keys, node.cast(n, "int64")), 1))


def _kept(n: AtenNode, sizes: Sequence[Size], p: float) -> Atom:
    return n.op.greater_equal(_draw(n, "random_uniform", sizes, "float32"), float(p))


def _thinned(n: AtenNode, x: Atom, kept: Atom, p: float) -> Atom:
    return n.scaled(n.op.multiply(x, n.cast(kept)), 1 / (1 - p) if p < 1 else 0)


@lowers("dropout feature_dropout", View.SAME_ORDER)
def dropout(n: AtenNode, x: Atom, p: float, train: bool) -> Atom:
    if not train or p == 0:
        return x
    sizes = n.shape(x)
    if n.name == "feature_dropout":
        sizes[2:] = [1] * len(sizes[2:])
    return _thinned(n, x, _kept(n, sizes, p), p)


@lowers("alpha_dropout feature_alpha_dropout", View.SAME_ORDER)
def alpha_dropout(n: AtenNode, x: Atom, p: float, train: bool) -> Atom:
    n.require(not train or p == 0, "it is in training mode")
    return x


@lowers("native_dropout")
def dropout_with_mask(n: AtenNode, x: Atom, p: float, train: bool | None) -> list[Atom]:
    if train is False or p == 0:
        return [x, n.full(n.shape(x), True, "bool")]
    kept = _kept(n, n.shape(x), p)
    return [_thinned(n, x, kept, p), kept]
