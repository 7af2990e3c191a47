"""Matrix products and attention."""

from __future__ import annotations

import math

from irtest.frontends.relax.node import RelaxNode, lowers, rule
from irtest.frontends.relax.rules.creation import diagonals
from irtest.ir import Atom, dims

rule("einsum", lambda n, parts: n.op.einsum(*n.scope.fields(parts), equation=n.attr("subscripts")))
rule("outer", lambda n, x, y: n.op.multiply(n.op.unsqueeze(x, [1]), y))


@lowers("matmul")
def matmul(n: RelaxNode, x: Atom, y: Atom) -> Atom:
    dtype = n.attr("out_dtype")
    return n.op.matmul(n.cast(x, dtype), n.cast(y, dtype))


@lowers("nn.attention nn.attention_bias")
def attention(n: RelaxNode, query: Atom, key: Atom, value: Atom, bias: Atom | None = None) -> Atom:
    """The operands are [batch, sequence, heads, features]."""
    n.choice("window_size", (None,))
    (_, rows, heads, features), (_, columns, key_heads, _) = n.shape(query), n.shape(key)
    n.require(heads == key_heads, "queries and keys have different numbers of heads")
    op, by_head = n.op, (0, 2, 1, 3)
    scores = op.matmul(n.transpose(query, by_head), n.transpose(key, (0, 2, 3, 1)))
    if (scale := n.attr("scale")) is None:
        scores = op.divide(scores, math.sqrt(n.fixed(features, "the number of features")))
    else:
        scores = op.multiply(scores, scale)
    if bias is not None:
        scores = op.add(scores, bias)
    if mask := n.choice("causal_mask", (None, "TopLeft", "BottomRight")):
        offset = 0 if mask == "TopLeft" else columns - rows
        n.require(dims.at_most(0, offset), "there may be more queries than keys")
        seen = op.less_equal(diagonals(n, rows, columns), n.sizes.scalar(offset))
        scores = op.where(seen, scores, n.number(-math.inf, scores))
    return n.transpose(op.matmul(op.softmax(scores), n.transpose(value, by_head)), by_head)
