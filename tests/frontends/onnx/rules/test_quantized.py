"""The ops of the QOperator format, each against onnxruntime's kernel."""

import numpy as np
import pytest

import irtest
from tests.frontends.onnx.rules.kernels import one_node
from tests.frontends.onnx.support import in_onnxruntime

CASES = {
    "QLinearAdd": lambda q, s, z: ([q(3, 8), s, z, q(8), s / 2, z, 2 * s, z], {}),
    "QLinearAdd without a last zero": lambda q, s, z: ([q(8), s, z, q(8), s, z, 3 * s], {}),
    "QLinearMul": lambda q, s, z: ([q(3, 8), s, z, q(3, 1), s, z, 4 * s, z], {}),
    "QLinearSigmoid": lambda q, s, z: ([q(40), s, z, s / 8, z], {}),
    "QLinearLeakyRelu": lambda q, s, z: ([q(40), s, z, s, z], {"alpha": 0.3}),
    "QLinearSoftmax": lambda q, s, z: (
        [q(3, 4, 5), s, z, np.float32(1 / 256), z - z + np.iinfo(z).min],
        {"axis": 1, "opset": 13},
    ),
    "QLinearGlobalAveragePool": lambda q, s, z: ([q(2, 3, 4, 4), s, z, s / 3, z], {}),
    "QLinearGlobalAveragePool channels last": lambda q, s, z: (
        [q(2, 4, 4, 3), s, z, s / 3, z],
        {"channels_last": 1},
    ),
    "QLinearAveragePool": lambda q, s, z: (
        [q(1, 2, 5, 5), s, z, s, z],
        {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]},
    ),
    "QLinearAveragePool channels last": lambda q, s, z: (
        [q(1, 5, 5, 2), s, z, s, z],
        {"kernel_shape": [2, 2], "channels_last": 1, "pads": [1] * 4, "count_include_pad": 1},
    ),
    "QLinearConcat": lambda q, s, z: ([s, z, q(2, 3), s / 2, z, q(2, 4), s, z], {"axis": 1}),
    "QLinearWhere": lambda q, s, z: ([np.arange(8) % 3 == 0, q(8), s, z, q(8), s / 2, z, s, z], {}),
    "QLinearConv": lambda q, s, z: (
        [q(1, 5, 5, 2), s, z, q(3, 2, 2, 2) // 4, s, z, 20 * s, z],
        {"channels_last": 1},
    ),
    "QGemm": lambda q, s, z: (
        [q(3, 6), s, z, q(4, 6) // 4, s, z, np.int32([5, -900, 0, 70]), 20 * s, z],
        {"transB": 1, "alpha": 0.5},
    ),
    "QGemm to floats": lambda q, s, z: (
        [q(6, 3), s, z, q(6, 4) // 4, s * np.float32([1, 2, 3, 4]), np.full(4, z)],
        {"transA": 1},
    ),
}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_the_kernel_to_one_step(case, dtype):
    rng, ends = np.random.default_rng(0), np.iinfo(dtype)

    def steps(*shape):
        return rng.integers(ends.min, ends.max, shape, dtype)

    inputs, attrs = CASES[case](steps, np.float32(0.037), dtype(ends.min + 120))
    numbers = [at for at, x in enumerate(inputs) if not np.ndim(x)]
    proto, feeds = one_node(case.split()[0], inputs, constants=numbers, **attrs)
    (ours,) = irtest.compile(irtest.load(proto, opaque=False))(*feeds)
    (theirs,) = in_onnxruntime(proto, feeds)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    gaps = np.abs(ours.astype(float) - theirs)
    assert gaps.max() <= (1e-4 if "floats" in case else 1)
    assert np.mean(gaps > 1e-4) < 0.2
    assert len(np.unique(theirs)) > 3
