"""Matrix products and attention."""

from __future__ import annotations

import math

from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.frontends.relax.rules.creation import diagonals
from irtest.ir import Atom, dims


@lowers("matmul")
def matmul(node: RelaxNode, x: Atom, y: Atom) -> Atom:
    dtype = node.attr("out_dtype")
    return node.op.matmul(node.cast(x, dtype), node.cast(y, dtype))


@lowers("einsum")
def einsum(node: RelaxNode, operands: Atom) -> Atom:
    return node.op.einsum(*node.scope.fields(operands), equation=node.attr("subscripts"))


@lowers("outer")
def outer(node: RelaxNode, x: Atom, y: Atom) -> Atom:
    return node.op.multiply(node.op.unsqueeze(x, [1]), y)


@lowers("nn.attention", "nn.attention_bias")
def attention(
    node: RelaxNode, query: Atom, key: Atom, value: Atom, bias: Atom | None = None
) -> Atom:
    """The operands are [batch, sequence, heads, features]."""
    node.choice("window_size", (None,))
    (_, rows, heads, features), (_, columns, key_heads, _) = node.shape(query), node.shape(key)
    node.require(heads == key_heads, "queries and keys have different numbers of heads")
    op, by_head = node.op, (0, 2, 1, 3)
    scores = op.matmul(node.transpose(query, by_head), node.transpose(key, (0, 2, 3, 1)))
    if (scale := node.attr("scale")) is None:
        scores = op.divide(scores, math.sqrt(node.fixed(features, "the number of features")))
    else:
        scores = op.multiply(scores, scale)
    if bias is not None:
        scores = op.add(scores, bias)
    if mask := node.choice("causal_mask", (None, "TopLeft", "BottomRight")):
        offset = 0 if mask == "TopLeft" else columns - rows
        node.require(dims.at_most(0, offset), "there may be more queries than keys")
        seen = op.less_equal(diagonals(node, rows, columns), node.sizes.scalar(offset))
        scores = op.where(seen, scores, node.number(-math.inf, scores))
    return node.transpose(op.matmul(op.softmax(scores), node.transpose(value, by_head)), by_head)
