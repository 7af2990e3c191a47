"""Matrix products."""

from __future__ import annotations

from irtest.frontends.tensorflow.node import TfNode, lowers
from irtest.ir import Atom, TypeMismatch


def _matrices(n: TfNode, x: Atom, transposed: bool) -> Atom:
    rank = n.rank(x)
    if rank < 2 or (n.kind == "MatMul" and rank > 2):
        raise TypeMismatch(f"expected a matrix, found {x.type}")
    return n.op.transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2]) if transposed else x


@lowers("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", ignores="grad_a grad_b grad_x grad_y")
def matmul(n: TfNode, x: Atom, y: Atom) -> Atom:
    left, right = ("transpose_a", "transpose_b") if n.kind == "MatMul" else ("adj_x", "adj_y")
    dtype = n.attr("Tout") or n.dtype(x)
    x, y = n.cast(x, dtype), n.cast(y, dtype)
    return n.op.matmul(_matrices(n, x, n.attr(left)), _matrices(n, y, n.attr(right)))


@lowers("Einsum")
def einsum(n: TfNode, *operands: Atom) -> Atom:
    equation = n.attr("equation")
    result = equation.partition("->")[2].replace("...", "")
    n.require(len(set(result)) == len(result), "its result repeats a subscript")
    return n.op.einsum(*operands, equation=equation)
