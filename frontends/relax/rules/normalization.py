"""Normalisations."""

from __future__ import annotations

from irtest.frontends.common import formulas
from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.ir import Atom


def _along(n: RelaxNode, weight: Atom, axes: list[int], rank: int) -> Atom:
    """A weight with one axis for each of `axes`, made to broadcast against the data."""
    n.require(axes == sorted(axes) and axes, "its axes are not in order")
    added = [at - axes[0] for at in range(axes[0], rank) if at not in axes]
    return n.op.unsqueeze(weight, added) if added else weight


def _axes(n: RelaxNode, x: Atom) -> list[int]:
    return [n.axis(axis, n.rank(x)) for axis in n.attr("axes")]


def _standardised(n: RelaxNode, x: Atom, axes: list[int]) -> Atom:
    rank = n.rank(x)
    order = [*(at for at in range(rank) if at not in axes), *axes]
    moved = n.transpose(x, order)
    result = n.op.layer_norm(moved, axis=-len(axes), epsilon=n.coefficient("epsilon", x))
    return n.transpose(result, [order.index(at) for at in range(rank)])


def _affine(n: RelaxNode, x: Atom, gamma: Atom, beta: Atom, axes: list[int]) -> Atom:
    # TVM's kernels apply gamma and beta even with these flags off, so leave that case opaque.
    n.choice("center", (True,))
    n.choice("scale", (True,))
    gamma, beta = (_along(n, weight, axes, n.rank(x)) for weight in (gamma, beta))
    return n.op.add(n.op.multiply(x, gamma), beta)


@lowers("nn.layer_norm")
def layer_norm(n: RelaxNode, x: Atom, gamma: Atom, beta: Atom) -> Atom:
    axes = _axes(n, x)
    return _affine(n, _standardised(n, x, axes), gamma, beta, axes)


@lowers("nn.instance_norm")
def instance_norm(n: RelaxNode, x: Atom, gamma: Atom, beta: Atom) -> Atom:
    channel, axes = n.axis(n.attr("channel_axis"), n.rank(x)), _axes(n, x)
    n.require(channel not in axes, "it reduces over the channels")
    return _affine(n, _standardised(n, x, axes), gamma, beta, [channel])


@lowers("nn.group_norm")
def group_norm(n: RelaxNode, x: Atom, gamma: Atom, beta: Atom) -> Atom:
    shape, groups = n.shape(x), n.attr("num_groups")
    channel = n.axis(n.attr("channel_axis"), len(shape))
    size = n.fixed(shape[channel], "the number of channels") // groups
    grouped = n.reshape(x, [*shape[:channel], groups, size, *shape[channel + 1 :]])
    axes = sorted([channel + 1, *(at + (at > channel) for at in _axes(n, x))])
    result = n.reshape(_standardised(n, grouped, axes), shape)
    return _affine(n, result, gamma, beta, [channel])


@lowers("nn.rms_norm")
def rms_norm(n: RelaxNode, x: Atom, weight: Atom) -> Atom:
    op, axes, dtype = n.op, _axes(n, x), n.dtype(x)
    n.require(dtype in ("float16", "bfloat16", "float32"), "TVM computes it in float32")
    x, weight = n.cast(x, "float32"), n.cast(weight, "float32")
    result = formulas.rms_normalise(op, x, axes, n.coefficient("epsilon", x))
    return n.cast(op.multiply(result, _along(n, weight, axes, n.rank(x))), dtype)


@lowers("nn.batch_norm")
def batch_norm(
    n: RelaxNode, x: Atom, gamma: Atom, beta: Atom, mean: Atom, variance: Atom
) -> tuple[Atom, ...]:
    """Gives the result, then the running mean and variance."""
    op, axis, momentum = n.op, n.attr("axis"), n.attr("momentum")
    if not n.attr("scale"):
        gamma = op.expand(n.number(1, x), op.shape_of(gamma))
    if not n.attr("center"):
        beta = op.expand(n.number(0, x), op.shape_of(beta))
    used = running = [mean, variance]
    if n.attr("training"):
        rank = n.rank(x)
        others = [at for at in range(rank) if at != n.axis(axis, rank)]
        used = formulas.moments(op, x, others)
        running = [
            op.add(op.multiply(old, 1 - momentum), op.multiply(new, momentum))
            for old, new in zip(running, used, strict=True)
        ]
    epsilon = n.coefficient("epsilon", x)
    return op.batch_norm(x, gamma, beta, *used, axis=axis, epsilon=epsilon), *running
