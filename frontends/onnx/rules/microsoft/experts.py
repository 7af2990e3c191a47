"""A mixture of experts. Every expert computes every token, and the chosen results are kept."""

from __future__ import annotations

import math
from typing import Any

from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, contrib
from irtest.frontends.onnx.rules import heads
from irtest.frontends.onnx.rules.linalg import transposed
from irtest.ir import Atom

_INTERLEAVED = 1


def _layer(n: OnnxNode, x: Atom, weights: Atom, bias: Any, experts: int, width: int) -> Atom:
    """[expert, token, width]. The kernel reads an old layout's bytes as if they were in the new."""
    shape = (experts, width, heads.width(n, x))
    fits = n.shape(weights) in (shape, (experts, shape[2], width))
    n.require(fits, f"its weights {weights.type} do not have the shape {list(shape)}")
    matrices = n.op.reshape(n.widened(weights), list(shape))
    bias = bias and n.op.unsqueeze(n.shaped(n.widened(bias), shape[:2], "a bias"), [1])
    return n.plus(n.op.matmul(x, transposed(n, matrices)), bias)


def _swiglu(n: OnnxNode, gate: Atom, linear: Atom) -> Atom:
    if (limit := n.attr("swiglu_limit", math.inf)) < math.inf:
        gate, linear = n.op.minimum(gate, limit), n.op.clip(linear, -limit, limit)
    swish = n.op.multiply(gate, n.op.sigmoid(n.scaled(gate, n.attr("activation_alpha", 1.0))))
    beta = n.attr("activation_beta", 0.0)
    return n.op.multiply(swish, n.op.add(linear, beta) if beta else linear)


def _activated(n: OnnxNode, name: str, x: Atom) -> Atom:
    if name == "silu":
        return n.op.multiply(x, n.op.sigmoid(x))
    if name == "gelu":
        return n.op.gelu(x, tanh=True)
    return n.op.relu(x) if name == "relu" else x


def _routes(n: OnnxNode, logits: Atom, experts: int) -> tuple[Atom, Atom]:
    """The weights of each token's experts, and their numbers."""
    count = n.attr("k", 1)
    n.expect(1 <= count <= experts, f"k must be from 1 to the {experts} experts, but is {count}")
    # Ties go as in every other ranking, though the CPU kernel happens to take the later expert.
    chosen = n.b.item(n.op.top_k(logits, count), 1)
    weights = n.op.gather_elements(n.op.softmax(n.widened(logits)), chosen, axis=1)
    if n.flag("normalize_routing_weights"):
        weights = n.op.divide(weights, n.op.reduce_sum(weights, [1], keepdims=True))
    return weights, chosen


@contrib("MoE")
def mixture_of_experts(
    n: OnnxNode,
    x: Atom,
    logits: Atom,
    first: Atom,
    first_bias: Any = None,
    second: Any = None,
    second_bias: Any = None,
    third: Any = None,
    third_bias: Any = None,
) -> Atom:
    for name in ("use_sparse_mixer", "swiglu_limit_after_activation"):
        n.choice(name, (0,), 0)
    for name in ("swiglu_limit", "activation_alpha", "activation_beta"):
        n.attr(name)  # Only swiglu reads them.
    name = n.choice("activation_type", ("relu", "gelu", "silu", "swiglu", "identity"), "relu")
    fusion = n.choice("swiglu_fusion", (0, 1, 2) if name == "swiglu" else (0,), 0)
    n.require(name != "swiglu" or bool(fusion) != bool(third), "its swiglu lacks a half, or has 3")
    n.expect(second, "fc2_experts_weights is missing")
    n.expect(n.rank(x) in (2, 3), f"the input must have rank 2 or 3, found {x.type}")
    n.expect_rank(second, 3, "fc2_experts_weights")
    hidden, experts = heads.width(n, x), n.fixed(n.shape(second)[0], "the number of experts")
    inner = n.fixed(n.b.operand(second).size, "the size of an expert") // max(experts * hidden, 1)
    tokens = sizes.product(n, sizes.sizes_of(n, x, 0, -1))
    weights, chosen = _routes(n, n.shaped(logits, [tokens, experts], "router_probs"), experts)

    rows = sizes.reshape(n, n.widened(x), [tokens, hidden])
    gate = _layer(n, rows, first, first_bias, experts, 2 * inner if fusion else inner)
    linear = third and _layer(n, rows, third, third_bias, experts, inner)
    if fusion == _INTERLEAVED:
        gate, linear = (sizes.cut(n, gate, 2, at, 2 * inner, 2) for at in (0, 1))
    elif fusion:
        gate, linear = (sizes.cut(n, gate, 2, at, at + inner) for at in (0, inner))
    if name == "swiglu":
        active = _swiglu(n, gate, linear)
    else:
        active = sizes.onto(n, "multiply", _activated(n, name, gate), linear)
    results = n.op.transpose(
        _layer(n, active, second, second_bias, experts, hidden), perm=(1, 0, 2)
    )
    kept = n.op.gather_nd(results, n.op.unsqueeze(chosen, [2]), batch_dims=1)
    mixed = n.op.reduce_sum(n.op.multiply(kept, n.op.unsqueeze(weights, [2])), [1])
    return sizes.reshape_like(n, n.cast(mixed, n.dtype(x)), x)
