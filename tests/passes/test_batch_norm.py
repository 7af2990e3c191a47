"""Batch-norm folding, which keeps values up to rounding."""

import numpy as np
import pytest

from irtest.ir import Builder, tensor, verify
from irtest.ops.evaluator import Evaluator
from irtest.passes import fold_batch_norm
from tests.passes.support import inputs_for, ops_of


def normed(linear, shape, weight, bias=None, shared=False, variance=0.5, **attrs):
    rng = np.random.default_rng(0)
    b = Builder()

    def numbers(*shape):
        return rng.normal(size=shape).astype(np.float32)

    y = raw = b.call(linear, b.param("x", tensor("float32", shape)), numbers(*weight), **attrs)
    if bias is not None:
        y = b.op.add(b.op.reshape(numbers(int(np.prod(bias))), bias), y)
    channels = y.type.shape[1]
    spread = np.full(channels, variance, np.float32)
    y = b.op.batch_norm(y, *numbers(3, channels), spread, epsilon=0.25)
    b.function((y, raw) if shared else y)
    return b.module()


@pytest.mark.parametrize(
    "module",
    [
        normed("conv", ["n", 2, 5, 5], [4, 2, 3, 3], pads=[1, 0, 1, 0]),
        normed("conv", ["n", 4, 5], [300, 2, 3], bias=[300, 1], groups=2),
        normed("conv_transpose", ["n", 4, 5], [4, 3, 2], bias=[1, 6, 1], groups=2, strides=[2]),
        normed("matmul", ["n", 3], [3, 4], bias=[4]),
    ],
    ids=["conv", "grouped conv with bias", "transposed conv", "linear"],
)
def test_the_norm_folds_and_values_stay(module):
    folded = fold_batch_norm(module)
    verify(folded)
    assert ops_of(folded) == [ops_of(module)[0], "add"]
    expected, found = (Evaluator(m).run(m.main, inputs_for(module)) for m in (module, folded))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "module",
    [
        normed("conv", ["n", 2, 5], [4, 2, 3], shared=True),
        normed("matmul", ["n", 4, 3], [3, 4]),
        normed("conv", ["n", 2, 5], [4, 2, 3], variance=-0.25),
        normed("conv", ["n", 2, 5], [1, 2, 3], bias=[4, 1]),
    ],
    ids=["read elsewhere", "not over the columns", "no finite scale", "the bias adds channels"],
)
def test_a_near_miss_is_left(module):
    assert fold_batch_norm(module) is module
