"""Fused attention."""

from __future__ import annotations

import math
from typing import Any

from irtest.frontends.common import formulas
from irtest.frontends.torch.node import AtenNode, lowers
from irtest.frontends.torch.rules.activations import safe_softmax
from irtest.frontends.torch.rules.joining import repeat_each
from irtest.frontends.torch.rules.logic import triangle
from irtest.frontends.torch.rules.sampling import dropout
from irtest.frontends.torch.rules.views import transpose
from irtest.ir import Atom


@lowers("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", widens=True)
def attention(
    n: AtenNode,
    query: Atom,
    key: Atom,
    value: Atom,
    attn_mask: Atom | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool = True,
) -> Any:
    """A query that may see no key gives zeros. Most exports give the mean of the values there."""
    op, is_flash = n.op, "flash" in n.name
    n.require(not is_flash or not n.wants(1), "what it keeps for its gradient is read")
    if enable_gqa:
        key, value = (_for_each_head(n, x, n.size(query, -3)) for x in (key, value))
    scores = n.scaled(op.matmul(query, transpose(n, key)), _scale(n, query, scale))
    masks = [] if attn_mask is None else [attn_mask]
    if is_causal:
        masks.append(triangle(n, n.size(query, -2), n.size(key, -2), 0, upper=False))
    for mask in masks:
        is_boolean = n.dtype_of(mask) == "bool"
        scores = n.plus(scores, op.where(mask, n.cast(0), -math.inf) if is_boolean else mask)
    weights = op.softmax(scores) if attn_mask is None else safe_softmax(n, scores, -1)
    result = op.matmul(dropout(n, weights, dropout_p, True), value)
    return [result, None] if is_flash else result


def _for_each_head(n: AtenNode, x: Atom, heads: Any) -> Atom:
    return x if n.size(x, -3) == heads else repeat_each(n, x, heads // n.size(x, -3), -3)


def _scale(n: AtenNode, query: Atom, given: float | None) -> Any:
    if given is not None:
        return given
    width = n.size(query, -1)
    if isinstance(width, int):
        return 1 / math.sqrt(width or 1)
    return formulas.rsqrt(n.op, n.cast(width))
