import numpy as np
import pytest

from tests.frontends.tensorflow.support import (
    agrees,
    all_but_channels,
    both_refuse,
    f32,
    floats,
    ints,
    no_axis,
    raw,
    tf,
)

CASES = {
    "reshape": lambda x: (tf.reshape(x, [-1, 2]), tf.reshape(x, [tf.shape(x)[1], -1])),
    "transpose": lambda x: (tf.transpose(x), tf.transpose(x, [1, 2, 0])),
    "expand_dims": lambda x: (tf.expand_dims(x, -1), tf.expand_dims(x, -4), tf.expand_dims(x, [1])),
    "squeeze": lambda x: tf.squeeze(x[:1, :, :1], [0, -1]),
    "concat": lambda x: (tf.concat([x, x[:, :1]], -2), raw.Concat(concat_dim=0, values=[x, x])),
    "stack": lambda x: (tf.stack([x, -x], -1), tf.stack([x], 1)),
    "unstack": lambda x: tf.unstack(x, 3, -2),
    "split": lambda x: (tf.split(x, 2, -1), tf.split(x, [1, -1, 0], 1)),
    "tile": lambda x: tf.tile(x, [2, 0, 1]),
    "reverse": lambda x: tf.reverse(x, [0, -1]),
    "broadcast_to": lambda x: tf.broadcast_to(x[:, :1], [5, 2, 6, 4]),
    "pad": lambda x: tf.pad(x, [[0, 1], [2, 0], [1, 3]], constant_values=-2.5),
    "reflect": lambda x: tf.pad(x, [[0, 1], [2, 0], [1, 3]], "REFLECT"),
    "symmetric": lambda x: tf.pad(x, [[0, 2], [3, 0], [1, 3]], "SYMMETRIC"),
    "shapes": lambda x: (tf.shape(x), tf.shape(x, tf.int64), raw.Size(input=x), raw.Rank(input=x)),
    "shape_n": lambda x: tf.shape_n([x, x[0]]),
    "fill": lambda x: tf.fill(tf.shape(x)[1:], x[0, 0, 0]),
    "band": lambda x: [tf.linalg.band_part(x, *k) for k in ((-1, 0), (0, -1), (1, 2), (-1, -1))],
    "identities": lambda x: (tf.identity_n([x, x]), tf.stop_gradient(x), raw.Snapshot(input=x)),
    "ensure_shape": lambda x: tf.ensure_shape(x, [None, 3, 4]),
}


@pytest.mark.parametrize("name", CASES)
def test_rearranging(name):
    agrees(CASES[name], floats(2, 3, 4))


def test_squeeze_without_axes_drops_every_one():
    agrees(tf.squeeze, floats(1, 3, 1), open_axes=no_axis)
    agrees(tf.squeeze, floats(1, 3, 1), opaque=True)


def test_widths_given_at_run_time():
    agrees(tf.pad, floats(2, 3), ints([[1, 0], [2, 3]]), open_axes=no_axis)


def test_what_tensorflow_refuses_and_numpy_would_not():
    x = floats(2, 3)
    both_refuse(lambda x: tf.pad(x, [[2, 0], [0, 0]], "REFLECT"), x)
    both_refuse(lambda x, width: tf.pad(x, [[width, 0], [0, 0]]), x, ints(-1))
    both_refuse(lambda x: tf.broadcast_to(x, [1, 3]), x)
    both_refuse(lambda x: tf.split(x, 2, 1), x)
    both_refuse(lambda x: tf.ensure_shape(x, [None, 2]), x)
    both_refuse(lambda n: tf.range(n), ints(-1))
    both_refuse(lambda x, bias: tf.nn.bias_add(x, bias), x, floats(1))


def test_ranges():
    agrees(tf.range, ints(7), ints(-2), ints(-3))
    agrees(lambda x: tf.range(tf.shape(x)[0]), floats(5))
    agrees(lambda n: tf.range(n), f32(4.5))
    for stop in (0.3, 0.6, 0.7, 1.1):
        agrees(lambda: tf.range(0, stop, 0.1), opaque=True)  # noqa: B023


@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_one_hot_leaves_indices_out_of_range_off(axis):
    agrees(lambda i: tf.one_hot(i, 4, 2.0, -1.0, axis), ints([[0, 3, -1], [4, 1, 2]]))


def test_blocks_to_the_batch_and_back():
    agrees(lambda x: tf.space_to_batch(x, [2, 3], [[1, 0], [2, 3]]), floats(2, 5, 4, 3))
    agrees(lambda x: tf.space_to_batch(x, [3], [[1, 0]]), floats(2, 5, 4, 3))
    agrees(lambda x: tf.batch_to_space(x, [2, 3], [[1, 0], [2, 3]]), floats(12, 2, 4, 3))


def test_blocks_to_the_channels_and_back():
    x = floats(2, 4, 6, 8)
    agrees(lambda x: (tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x, 2)), x)


@pytest.mark.parametrize("corners, centres", [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("op", ["ResizeBilinear", "ResizeNearestNeighbor"])
def test_resizing(op, corners, centres):
    def resize(x):
        flags = {"align_corners": corners, "half_pixel_centers": centres}
        lengths = [(1, 3), (4, 82), (7, 5), (3, 46), (41, 41)]
        return [getattr(raw, op)(images=x, size=size, **flags) for size in lengths]

    agrees(resize, floats(1, 2, 14, 2), open_axes=no_axis)
    agrees(resize, floats(1, 6, 2, 2), open_axes=all_but_channels, opaque=True)


def test_doubling_an_image_of_any_size():
    def double(x):
        return [tf.image.resize(x, tf.shape(x)[1:3] * 2, way) for way in ("nearest", "bilinear")]

    agrees(double, np.arange(24, dtype="uint8").reshape(1, 3, 4, 2))
