import numpy as np
import pytest

import irtest
from tests.frontends.tensorflow.support import (
    agrees,
    all_but_channels,
    assert_same,
    floats,
    no_axis,
    raw,
    refusal,
    tf,
    trace,
)

UNEVEN = [[0, 0], [2, 0], [1, 3], [0, 0]]
PADDINGS = pytest.mark.parametrize("padding", ["SAME", "VALID", UNEVEN])


@PADDINGS
def test_convolutions(padding):
    def convolve(x):
        return (
            tf.nn.conv2d(x, floats(3, 2, 4, 5), (2, 3), padding),
            tf.nn.conv2d(x, floats(2, 3, 4, 5), 1, padding, dilations=(3, 2)),
            tf.nn.depthwise_conv2d(x, floats(2, 3, 4, 3), (1, 2, 2, 1), padding),
            tf.nn.depthwise_conv2d(x, floats(2, 3, 4, 2), (1, 1, 1, 1), padding, dilations=(2, 3)),
        )

    agrees(convolve, floats(2, 8, 7, 4), open_axes=all_but_channels)


def test_groups_and_other_ranks():
    def convolve(x):
        filters = floats(2, 3, 4, 2)
        return (
            tf.nn.conv2d(x[0], floats(2, 3, 2, 6), 1, "SAME"),
            tf.nn.conv1d(x[0, 0], floats(4, 4, 2), 3, "SAME"),
            tf.nn.conv3d(x, floats(2, 3, 2, 4, 3), (1, 2, 1, 3, 1), "SAME"),
            raw.Conv(input=x[0], filter=filters, strides=(1, 2, 1, 1), padding="SAME"),
        )

    agrees(convolve, floats(2, 3, 6, 5, 4), open_axes=all_but_channels)


@pytest.mark.parametrize(
    "padding, size",
    [("SAME", (7, 9)), ("SAME", (8, 7)), ("VALID", (9, 8)), ("VALID", (10, 10)), (UNEVEN, (8, 5))],
)
def test_transposed_convolutions(padding, size):
    def spread(x):
        return tf.nn.conv2d_transpose(x, floats(3, 2, 5, 4), (2, *size, 5), (2, 3), padding)

    agrees(spread, floats(2, 4, 3, 4), open_axes=no_axis)


def test_a_transposed_convolution_in_three_dimensions():
    def spread(x):
        return tf.nn.conv3d_transpose(x, floats(2, 3, 1, 2, 3), (1, 4, 5, 4, 2), 2, "SAME")

    agrees(spread, floats(1, 2, 3, 2, 3), open_axes=no_axis)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_pools_ignore_their_padding(padding):
    def pool(x):
        return (
            tf.nn.max_pool2d(x[0], (3, 2), (2, 3), padding),
            tf.nn.avg_pool2d(x[0], (4, 3), (1, 2), padding),
            raw.MaxPoolV2(input=x[0], ksize=(1, 2, 3, 1), strides=(1, 2, 1, 1), padding=padding),
            tf.nn.max_pool3d(x, 2, (1, 2, 3), padding),
            tf.nn.avg_pool3d(x, (2, 3, 2), 2, padding),
            tf.nn.max_pool2d(x[0], (3, 4), 2, UNEVEN),
        )

    agrees(pool, floats(2, 3, 6, 7, 2) - 5)


def test_a_pool_across_channels_is_left_to_tensorflow():
    def pool(x):
        return tf.nn.max_pool(x, (1, 1, 1, 2), (1, 1, 1, 2), "VALID")

    assert "along the batch or the channels" in refusal(pool, floats(1, 2, 2, 4))


CHANNELS_FIRST = {
    "conv": lambda x, at: tf.nn.conv2d(x, floats(3, 2, 4, 5), (2, 1), "SAME", at),
    "pool": lambda x, at: tf.nn.avg_pool2d(x, (3, 2), (1, 2), "SAME", at),
    "bias": lambda x, at: tf.nn.bias_add(x, floats(4), at),
    "depth": lambda x, at: tf.nn.depth_to_space(x, 2, at),
    "norm": lambda x, at: batch_norm(x, data_format=at, is_training=False),
}


@pytest.mark.parametrize("name", CHANNELS_FIRST)
def test_channels_first_is_channels_last_transposed(name):
    """TensorFlow has few CPU kernels for channels first."""
    x, layer = floats(2, 4, 6, 5), CHANNELS_FIRST[name]
    module = irtest.load(trace(lambda x: layer(x, "NCHW"), [x]), opaque=False)
    expected = np.moveaxis(layer(np.moveaxis(x, 1, -1), "NHWC"), -1, 1)
    assert_same(irtest.compile(module)(x), expected)


def batch_norm(x, output=0, **attrs):
    scale, offset, mean, root = floats(4, 4)
    stats = {"scale": scale, "offset": offset, "mean": mean, "variance": root**2}
    return raw.FusedBatchNormV3(x=x, epsilon=0.01, **stats, **attrs)[output]


@pytest.mark.parametrize("is_training", [False, True])
def test_batch_norm(is_training):
    agrees(lambda x: batch_norm(x, is_training=is_training), floats(2, 3, 5, 4))
    half = floats(2, 3, 5, 4, dtype="float16")
    agrees(lambda x: batch_norm(x, is_training=is_training), half, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("factor", [1.0, 0.25])
def test_the_running_statistics_of_a_batch_norm(factor):
    agrees(lambda x: batch_norm(x, slice(3), exponential_avg_factor=factor), floats(2, 3, 5, 4))
