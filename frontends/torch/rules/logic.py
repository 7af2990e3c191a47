"""Comparisons, negation and selection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irtest.frontends.torch.node import AtenNode, lowers
from irtest.ir import Atom
from irtest.ir.dtypes import is_float


def _comparison(op: str) -> Callable[[AtenNode, Any, Any], Atom]:
    def lower(n: AtenNode, x: Any, other: Any) -> Atom:
        operands = n.promoted(x, other)
        if op != "equal" and n.dtype_of(operands[0]) == "bool":
            operands = [n.cast(operand, "uint8") for operand in operands]
        return n.b.call(op, *operands)

    return lower


equal = lowers("eq")(_comparison("equal"))
lowers("lt less")(_comparison("less"))
lowers("le less_equal")(_comparison("less_equal"))
lowers("gt greater")(_comparison("greater"))
lowers("ge greater_equal")(_comparison("greater_equal"))


@lowers("ne not_equal")
def not_equal(n: AtenNode, x: Any, other: Any) -> Atom:
    return n.op.logical_not(equal(n, x, other))


@lowers("logical_not bitwise_not")
def invert(n: AtenNode, x: Atom) -> Atom:
    return n.op.logical_not(n.cast(x)) if n.dtype == "bool" else n.op.bitwise_not(x)


@lowers("isnan isinf")
def classify(n: AtenNode, x: Atom) -> Atom:
    return n.b.call(n.name, x) if is_float(n.dtype_of(x)) else n.full(n.shape(x), False)


@lowers("where")
def where(n: AtenNode, condition: Atom, x: Any, other: Any) -> Atom:
    return n.op.where(n.cast(condition, "bool"), n.cast(x), n.cast(other))


@lowers("masked_fill")
def masked_fill(n: AtenNode, x: Atom, mask: Atom, value: Any) -> Atom:
    return where(n, mask, value, x)


def triangle(n: AtenNode, rows: Any, columns: Any, diagonal: Any, upper: bool) -> Atom:
    """A mask of the diagonal and all that is above or below it."""
    offsets = n.op.subtract(n.arange(columns), n.op.unsqueeze(n.arange(rows), [1]))
    return n.b.call("greater_equal" if upper else "less_equal", offsets, n.cast(diagonal, "int64"))


@lowers("tril triu")
def triangular(n: AtenNode, x: Atom, diagonal: Any) -> Atom:
    return where(n, triangle(n, n.size(x, -2), n.size(x, -1), diagonal, n.name == "triu"), x, 0)


@lowers("isin.Tensor_Tensor")
def is_among(
    n: AtenNode, elements: Atom, test_elements: Atom, assume_unique: bool, invert: bool
) -> Atom:
    """`assume_unique` only allows a faster way."""
    candidates = n.reshape(test_elements, [n.count(test_elements)])
    found = n.op.reduce_max(equal(n, n.op.unsqueeze(elements, [-1]), candidates), [-1])
    return n.op.logical_not(found) if invert else found


@lowers("bucketize.Tensor")
def bucketize(n: AtenNode, x: Atom, boundaries: Atom, out_int32: bool, right: bool) -> Atom:
    """The boundaries have to be in order, and NaN counts as past them all."""
    ahead = _comparison("less" if right else "less_equal")(n, n.op.unsqueeze(x, [-1]), boundaries)
    return n.op.reduce_sum(n.cast(n.op.logical_not(ahead)), [-1])
