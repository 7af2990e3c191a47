"""The ops by which a mixture of experts counts its tokens and multiplies them by group."""

from __future__ import annotations

from irtest.frontends.torch.node import AtenNode, lowers
from irtest.ir import Atom


@lowers("histc")
def histogram(n: AtenNode, x: Atom, bins: int, min: float, max: float) -> Atom:
    n.require(min < max, "it takes its range from its operand")
    op, flat = n.op, n.reshape(x, [n.count(x), 1])
    low, high = n.cast(min), n.cast(max)
    scaled = op.divide(op.multiply(op.subtract(flat, low), n.cast(bins)), n.cast(max - min))
    chosen = op.equal(op.minimum(op.floor(scaled), n.cast(bins - 1)), n.cast(n.arange(bins)))
    inside = op.logical_and(op.greater_equal(flat, low), op.less_equal(flat, high))
    return n.cast(op.reduce_sum(n.cast(op.logical_and(chosen, inside), "int64"), [0]))


@lowers("_grouped_mm", ignores="out_dtype", widens=True)
def grouped_product(n: AtenNode, x: Atom, mat2: Atom, offs: Atom | None) -> Atom:
    """Rows up to each offset are multiplied by that group's matrix. Those past the last give 0."""
    op = n.op
    if offs is None:
        return op.matmul(x, mat2)
    n.require((n.rank(x), n.rank(mat2)) == (2, 3), "its groups are not rows")
    rows = n.size(x, 0)
    is_past = op.greater_equal(n.along(n.arange(rows), 0, 2), n.cast(offs, "int64"))
    group = n.along(op.reduce_sum(n.cast(is_past, "int64"), [1]), 0, 2)
    # Every row meets every matrix, which keeps the shapes from depending on the routing.
    is_own = op.equal(group, n.along(n.arange(n.size(mat2, 0)), 0, 3))
    return op.reduce_sum(op.where(is_own, op.matmul(x, mat2), n.cast(0)), [0])


@lowers("transformers::grouped_mm_fallback", widens=True)
def grouped_product_by_loop(n: AtenNode, input: Atom, weight: Atom, offs: Atom) -> Atom:
    return grouped_product(n, input, weight, offs)
