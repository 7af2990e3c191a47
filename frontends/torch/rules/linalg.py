"""Matrix products and distances."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.frontends.torch.node import AtenNode, lowers, rule
from irtest.frontends.torch.rules.logic import triangle
from irtest.frontends.torch.rules.reductions import vector_norm
from irtest.ir import Atom


@lowers("linear")
def linear(n: AtenNode, x: Atom, weight: Atom, bias: Atom | None) -> Atom:
    columns = n.op.transpose(weight, perm=(1, 0)) if n.rank(weight) == 2 else weight
    return n.plus(n.op.matmul(x, columns), bias)


@lowers("addmm")
def addmm(n: AtenNode, x: Atom, mat1: Atom, mat2: Atom, beta: Any, alpha: Any) -> Atom:
    product = n.scaled(n.op.matmul(mat1, mat2), alpha)
    # An addend with the weight 0 is not read, so its NaNs do not spread.
    return product if beta == 0 else n.op.add(product, n.scaled(x, beta))


@lowers("einsum", ignores="path")
def einsum(n: AtenNode, equation: str, tensors: Sequence[Atom]) -> Atom:
    """`path` only chooses the order of the sums."""
    return n.op.einsum(*map(n.cast, tensors), equation=equation)


@lowers("cdist _cdist_forward", ignores="compute_mode")
def distances(n: AtenNode, x1: Atom, x2: Atom, p: float) -> Atom:
    """`compute_mode` chooses between formulas that differ only in their rounding."""
    gaps = n.op.subtract(n.op.unsqueeze(x1, [-2]), n.op.unsqueeze(x2, [-3]))
    return vector_norm(n, gaps, p, -1, False)


@lowers("pdist _pdist_forward")
def pair_distances(n: AtenNode, x: Atom, p: float) -> Atom:
    count = n.size(x, 0)
    pairs = n.op.transpose(n.op.nonzero(triangle(n, count, count, 1, True)), perm=(1, 0))
    return n.reshape(n.op.gather_nd(distances(n, x, x, p), pairs), [count * (count - 1) // 2])


rule("matmul", lambda n, x, other: n.op.matmul(x, other))
rule("mm bmm", lambda n, x, mat2: n.op.matmul(x, mat2))
rule("mv", lambda n, x, vec: n.op.matmul(x, vec))
rule("dot", lambda n, x, tensor: n.op.matmul(x, tensor))
rule("baddbmm", lambda n, x, batch1, batch2, beta, alpha: addmm(n, x, batch1, batch2, beta, alpha))
