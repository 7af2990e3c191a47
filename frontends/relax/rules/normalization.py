"""Normalisations."""

from __future__ import annotations

from irtest.frontends.common import formulas
from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.ir import Atom


def _along(node: RelaxNode, weight: Atom, axes: list[int], rank: int) -> Atom:
    """A weight with one axis for each of `axes`, made to broadcast against the data."""
    node.require(axes == sorted(axes) and axes, "its axes are not in order")
    added = [at - axes[0] for at in range(axes[0], rank) if at not in axes]
    return node.op.unsqueeze(weight, added) if added else weight


def _axes(node: RelaxNode, x: Atom) -> list[int]:
    return [node.axis(axis, node.rank(x)) for axis in node.attr("axes")]


def _standardised(node: RelaxNode, x: Atom, axes: list[int]) -> Atom:
    rank = node.rank(x)
    order = [*(at for at in range(rank) if at not in axes), *axes]
    moved = node.transpose(x, order)
    result = node.op.layer_norm(moved, axis=-len(axes), epsilon=node.coefficient("epsilon", x))
    return node.transpose(result, [order.index(at) for at in range(rank)])


def _affine(node: RelaxNode, x: Atom, gamma: Atom, beta: Atom, axes: list[int]) -> Atom:
    # TVM's kernels apply gamma and beta even with these flags off, so leave that case opaque.
    node.choice("center", (True,))
    node.choice("scale", (True,))
    gamma, beta = (_along(node, weight, axes, node.rank(x)) for weight in (gamma, beta))
    return node.op.add(node.op.multiply(x, gamma), beta)


@lowers("nn.layer_norm")
def layer_norm(node: RelaxNode, x: Atom, gamma: Atom, beta: Atom) -> Atom:
    axes = _axes(node, x)
    return _affine(node, _standardised(node, x, axes), gamma, beta, axes)


@lowers("nn.instance_norm")
def instance_norm(node: RelaxNode, x: Atom, gamma: Atom, beta: Atom) -> Atom:
    channel, axes = node.axis(node.attr("channel_axis"), node.rank(x)), _axes(node, x)
    node.require(channel not in axes, "it reduces over the channels")
    return _affine(node, _standardised(node, x, axes), gamma, beta, [channel])


@lowers("nn.group_norm")
def group_norm(node: RelaxNode, x: Atom, gamma: Atom, beta: Atom) -> Atom:
    shape, groups = node.shape(x), node.attr("num_groups")
    channel = node.axis(node.attr("channel_axis"), len(shape))
    size = node.fixed(shape[channel], "the number of channels") // groups
    grouped = node.reshape(x, [*shape[:channel], groups, size, *shape[channel + 1 :]])
    axes = sorted([channel + 1, *(at + (at > channel) for at in _axes(node, x))])
    result = node.reshape(_standardised(node, grouped, axes), shape)
    return _affine(node, result, gamma, beta, [channel])


@lowers("nn.rms_norm")
def rms_norm(node: RelaxNode, x: Atom, weight: Atom) -> Atom:
    op, axes, dtype = node.op, _axes(node, x), node.dtype(x)
    node.require(dtype in ("float16", "bfloat16", "float32"), "TVM computes it in float32")
    x, weight = node.cast(x, "float32"), node.cast(weight, "float32")
    result = formulas.rms_normalise(op, x, axes, node.coefficient("epsilon", x))
    return node.cast(op.multiply(result, _along(node, weight, axes, node.rank(x))), dtype)


@lowers("nn.batch_norm")
def batch_norm(
    node: RelaxNode, x: Atom, gamma: Atom, beta: Atom, mean: Atom, variance: Atom
) -> tuple[Atom, ...]:
    """Gives the result, then the running mean and variance."""
    op, axis, momentum = node.op, node.attr("axis"), node.attr("momentum")
    if not node.attr("scale"):
        gamma = op.expand(node.number(1, x), op.shape_of(gamma))
    if not node.attr("center"):
        beta = op.expand(node.number(0, x), op.shape_of(beta))
    used = running = [mean, variance]
    if node.attr("training"):
        rank = node.rank(x)
        others = [at for at in range(rank) if at != node.axis(axis, rank)]
        centre = op.reduce_mean(x, others, keepdims=True)
        used = [op.squeeze(centre, others), formulas.variance(op, x, centre, others)]
        running = [
            op.add(op.multiply(old, 1 - momentum), op.multiply(new, momentum))
            for old, new in zip(running, used, strict=True)
        ]
    epsilon = node.coefficient("epsilon", x)
    return op.batch_norm(x, gamma, beta, *used, axis=axis, epsilon=epsilon), *running
