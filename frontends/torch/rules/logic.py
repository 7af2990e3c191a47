"""Comparisons, negation and selection."""

from __future__ import annotations

from functools import partial
from typing import Any

from irtest.frontends.torch.node import AtenNode, lowers, rule
from irtest.ir import Atom
from irtest.ir.dtypes import is_float


def _compare(op: str, n: AtenNode, x: Any, other: Any) -> Atom:
    operands = n.promoted(x, other)
    if op != "equal" and n.dtype_of(operands[0]) == "bool":
        operands = [n.cast(operand, "uint8") for operand in operands]
    return n.b.call(op, *operands)


@lowers("logical_not bitwise_not")
def invert(n: AtenNode, x: Atom) -> Atom:
    return n.op.logical_not(n.cast(x)) if n.dtype == "bool" else n.op.bitwise_not(x)


@lowers("isnan isinf")
def classify(n: AtenNode, x: Atom) -> Atom:
    return n.b.call(n.name, x) if is_float(n.dtype_of(x)) else n.full(n.shape(x), False)


@lowers("where")
def where(n: AtenNode, condition: Atom, x: Any, other: Any) -> Atom:
    return n.op.where(n.cast(condition, "bool"), n.cast(x), n.cast(other))


def triangle(n: AtenNode, rows: Any, columns: Any, diagonal: Any, upper: bool) -> Atom:
    """A mask of the diagonal and all that is above or below it."""
    offsets = n.op.subtract(n.arange(columns), n.op.unsqueeze(n.arange(rows), [1]))
    return n.b.call("greater_equal" if upper else "less_equal", offsets, n.cast(diagonal, "int64"))


@lowers("tril triu")
def triangular(n: AtenNode, x: Atom, diagonal: Any) -> Atom:
    return where(n, triangle(n, n.size(x, -2), n.size(x, -1), diagonal, n.name == "triu"), x, 0)


@lowers("isin.Tensor_Tensor", ignores="assume_unique")
def is_among(n: AtenNode, elements: Atom, test_elements: Atom, invert: bool) -> Atom:
    """`assume_unique` only allows a faster way."""
    candidates = n.reshape(test_elements, [n.count(test_elements)])
    found = n.op.reduce_max(_compare("equal", n, n.op.unsqueeze(elements, [-1]), candidates), [-1])
    return n.op.logical_not(found) if invert else found


@lowers("bucketize.Tensor", ignores="out_int32")
def bucketize(n: AtenNode, x: Atom, boundaries: Atom, right: bool) -> Atom:
    """The boundaries have to be in order, and NaN counts as past them all."""
    ahead = _compare("less" if right else "less_equal", n, n.op.unsqueeze(x, [-1]), boundaries)
    return n.op.reduce_sum(n.cast(n.op.logical_not(ahead)), [-1])


rule("eq", partial(_compare, "equal"))
rule("lt less", partial(_compare, "less"))
rule("le less_equal", partial(_compare, "less_equal"))
rule("gt greater", partial(_compare, "greater"))
rule("ge greater_equal", partial(_compare, "greater_equal"))
rule("ne not_equal", lambda n, x, other: n.op.logical_not(_compare("equal", n, x, other)))
rule("masked_fill", lambda n, x, mask, value: where(n, mask, value, x))
