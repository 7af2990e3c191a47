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
    """Only the first output, on which the averaging factor has no bearing."""
    axis = 1 if channels_first(n) else n.rank(x) - 1
    wide = n.cast(x, n.dtype(scale))
    if n.attr("is_training"):
        others = [other for other in range(n.rank(x)) if other != axis]
        mean, variance = formulas.moments(n.op, wide, others)
    epsilon = n.attr("epsilon")
    result = n.op.batch_norm(wide, scale, bias, mean, variance, axis=axis, epsilon=epsilon)
    return [n.cast(result, n.dtype(x))]
