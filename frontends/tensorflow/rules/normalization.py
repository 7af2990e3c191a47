"""Per-channel biases and batch norms."""

from __future__ import annotations

from irtest.frontends.common import formulas, sizes
from irtest.frontends.tensorflow.node import TfNode, lowers
from irtest.frontends.tensorflow.rules.windows import channels_first
from irtest.ir import Atom


@lowers("BiasAdd BiasAddV1")
def bias_add(n: TfNode, x: Atom, bias: Atom) -> Atom:
    n.expect_rank(bias, 1)
    axis = 1 if channels_first(n) else -1
    n.insist_equal(sizes.size_of(n, x, axis), sizes.size_of(n, bias, 0))
    if axis == 1 and n.rank(x) > 2:
        bias = n.op.reshape(bias, [-1, *[1] * (n.rank(x) - 2)])
    return n.op.add(x, bias)


@lowers("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", ignores="exponential_avg_factor")
def batch_norm(
    n: TfNode, x: Atom, scale: Atom, bias: Atom, mean: Atom, variance: Atom
) -> list[Atom]:
    """In training it also gives the running statistics, with an unbiased variance."""
    axis = 1 if channels_first(n) else n.rank(x) - 1
    wide, running, updated = n.cast(x, n.dtype(scale)), (mean, variance), []
    if n.attr("is_training"):
        others = [other for other in range(n.rank(x)) if other != axis]
        mean, variance = formulas.moments(n.op, wide, others)
        if n.wants(1) or n.wants(2):
            count = sizes.product(n, [sizes.size_of(n, x, other) for other in others])
            total = n.cast(sizes.as_scalar(n, count), n.dtype(wide))
            correction = n.op.divide(total, n.op.maximum(n.op.subtract(total, 1), 1))
            found = (mean, n.op.multiply(variance, correction))
            updated = [_averaged(n, old, new) for old, new in zip(running, found, strict=True)]
    epsilon = n.attr("epsilon")
    result = n.op.batch_norm(wide, scale, bias, mean, variance, axis=axis, epsilon=epsilon)
    return [n.cast(result, n.dtype(x)), *updated]


def _averaged(n: TfNode, old: Atom, new: Atom) -> Atom:
    if (factor := n.attr("exponential_avg_factor")) == 1:
        return new
    return n.op.add(n.op.multiply(old, 1 - factor), n.op.multiply(new, factor))
