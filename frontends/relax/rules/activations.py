"""Activations."""

from __future__ import annotations

from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.ir import Atom


@lowers("nn.leakyrelu")
def leaky_relu(node: RelaxNode, x: Atom) -> Atom:
    return node.op.leaky_relu(x, alpha=node.coefficient("alpha", x))


@lowers("nn.prelu")
def prelu(node: RelaxNode, x: Atom, slope: Atom) -> Atom:
    after = node.rank(x) - node.axis(node.attr("axis"), node.rank(x)) - 1
    scaled = node.op.multiply(x, node.reshape(slope, [-1, *[1] * after]))
    return node.op.where(node.op.greater(x, 0), x, scaled)


@lowers("nn.gelu", "nn.gelu_tanh")
def gelu(node: RelaxNode, x: Atom) -> Atom:
    return node.op.gelu(x, tanh=node.name == "nn.gelu_tanh")


@lowers("nn.softplus")
def softplus(node: RelaxNode, x: Atom) -> Atom:
    beta = node.attr("beta")
    scaled = x if beta == 1 else node.op.multiply(x, beta)
    smooth = node.op.softplus(scaled)
    smooth = smooth if beta == 1 else node.op.divide(smooth, beta)
    return node.op.where(node.op.greater(scaled, node.attr("threshold")), x, smooth)


@lowers("nn.softmax", "nn.log_softmax")
def softmax(node: RelaxNode, x: Atom) -> Atom:
    return node.b.call(node.name.removeprefix("nn."), x, axis=node.attr("axis"))


@lowers("nn.dropout")
def dropout(node: RelaxNode, x: Atom) -> tuple[Atom, Atom]:
    """TVM drops nothing, whatever the rate. The second result is the mask."""
    node.attr("rate")
    return x, node.op.expand(node.number(1, x), node.op.shape_of(x))
