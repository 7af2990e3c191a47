"""Matrix products."""

from __future__ import annotations

from irtest.frontends.common.sizes import onto
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.ir import Atom
from irtest.ir.dtypes import is_float


def transposed(n: OnnxNode, x: Atom) -> Atom:
    """x with its last two axes swapped. A vector stays as it is."""
    rank = n.rank(x)
    return x if rank < 2 else n.op.transpose(x, perm=(*range(rank - 2), rank - 1, rank - 2))


@lowers("Gemm")
def gemm(n: OnnxNode, x: Atom, y: Atom, addend: Atom | None = None) -> Atom:
    alpha, beta = n.attr("alpha", 1.0), n.attr("beta", 1.0)
    whole = float(alpha).is_integer() and float(beta).is_integer() and min(alpha, beta) >= 0
    n.require(whole or is_float(n.dtype(x)), "it scales integers by a float")
    for matrix in (y,) if n.version >= 29 else (x, y):
        if n.b.operand(matrix).rank is not None:
            n.expect_rank(matrix, 2, "a factor")
    x = transposed(n, x) if n.attr("transA", 0) else x
    y = transposed(n, y) if n.attr("transB", 0) else y
    product = n.scaled(n.op.matmul(x, y), alpha)
    # As in BLAS, an addend with the weight 0 is not read, so its NaNs do not spread.
    if addend is None or beta == 0:
        return product
    return onto(n, "add", product, n.scaled(addend, beta))
