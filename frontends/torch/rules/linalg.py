"""Matrix products and distances."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.frontends.torch.node import AtenNode, lowers
from irtest.frontends.torch.rules.logic import triangle
from irtest.frontends.torch.rules.reductions import vector_norm
from irtest.ir import Atom


@lowers("matmul mm bmm mv dot")
def matmul(
    n: AtenNode, x: Atom, other: Any = None, mat2: Any = None, vec: Any = None, tensor: Any = None
) -> Atom:
    """Each of these ops has its own name for the right factor."""
    return n.op.matmul(x, other or mat2 or vec or tensor)


@lowers("linear")
def linear(n: AtenNode, x: Atom, weight: Atom, bias: Atom | None) -> Atom:
    columns = n.op.transpose(weight, perm=(1, 0)) if n.rank(weight) == 2 else weight
    return n.plus(n.op.matmul(x, columns), bias)


def _added(n: AtenNode, x: Atom, left: Atom, right: Atom, beta: Any, alpha: Any) -> Atom:
    product = n.scaled(n.op.matmul(left, right), alpha)
    # An addend with the weight 0 is not read, so its NaNs do not spread.
    return product if beta == 0 else n.op.add(product, n.scaled(x, beta))


@lowers("addmm")
def addmm(n: AtenNode, x: Atom, mat1: Atom, mat2: Atom, beta: Any, alpha: Any) -> Atom:
    return _added(n, x, mat1, mat2, beta, alpha)


@lowers("baddbmm")
def baddbmm(n: AtenNode, x: Atom, batch1: Atom, batch2: Atom, beta: Any, alpha: Any) -> Atom:
    return _added(n, x, batch1, batch2, beta, alpha)


@lowers("einsum")
def einsum(n: AtenNode, equation: str, tensors: Sequence[Atom], path: Any) -> Atom:
    """`path` only chooses the order of the sums."""
    return n.op.einsum(*map(n.cast, tensors), equation=equation)


@lowers("cdist _cdist_forward")
def distances(n: AtenNode, x1: Atom, x2: Atom, p: float, compute_mode: int | None = None) -> Atom:
    """`compute_mode` chooses between formulas that differ only in their rounding."""
    gaps = n.op.subtract(n.op.unsqueeze(x1, [-2]), n.op.unsqueeze(x2, [-3]))
    return vector_norm(n, gaps, p, -1, False)


@lowers("pdist _pdist_forward")
def pair_distances(n: AtenNode, x: Atom, p: float) -> Atom:
    count = n.size(x, 0)
    pairs = n.op.transpose(n.op.nonzero(triangle(n, count, count, 1, True)), perm=(1, 0))
    return n.reshape(n.op.gather_nd(distances(n, x, x, p), pairs), [count * (count - 1) // 2])
