import random

import numpy as np
import pytest

from tests.frontends.tensorflow.support import (
    agrees,
    all_but_channels,
    both_refuse,
    floats,
    ints,
    no_axis,
    raw,
    tf,
)


def random_index(rng, shape):
    def item(size):
        if rng.random() < 0.25:
            return rng.randrange(-size, size)
        bounds = (rng.choice([None, rng.randint(-7, 7)]) for _ in range(2))
        return slice(*bounds, rng.choice([None, 1, 2, -1, -1, -3]))

    items = [item(size) for size in shape]
    start = rng.randint(0, len(shape))
    if rng.random() < 0.5:
        items[start : rng.randint(start, len(shape))] = [...]
    else:
        del items[max(start, 1) :]
    for _ in range(rng.randint(0, 2)):
        items.insert(rng.randint(0, len(items)), None)
    return tuple(items)


def test_every_kind_of_index():
    rng, x = random.Random(0), floats(3, 4, 2, 5)
    indices = [random_index(rng, x.shape) for _ in range(150)]
    agrees(lambda x: [x[index] for index in indices], x)


@pytest.mark.parametrize("i, j", [(1, 3), (-2, -9), (-9, 2), (9, -9), (-9, -9)])
def test_bounds_given_at_run_time(i, j):
    agrees(lambda x, i, j: (x[i:j], x[i:j:-1], x[i::-2], x[i % 4]), floats(4, 2), ints(i), ints(j))


def test_masks_that_overlap():
    def cut(x, **masks):
        return raw.StridedSlice(input=x, begin=[1, 1], end=[2, 3], strides=[1, 1], **masks)

    def cuts(x):
        return (
            cut(x, shrink_axis_mask=1, begin_mask=3),
            cut(x, new_axis_mask=1, shrink_axis_mask=3),
            cut(x, ellipsis_mask=1, new_axis_mask=1, end_mask=4),
        )

    agrees(cuts, floats(3, 4, 5))


def test_slice():
    agrees(lambda x: tf.slice(x, [1, 0, 2], [-1, 2, 0]), floats(3, 4, 5))
    agrees(tf.slice, floats(3, 4), ints([1, 2]), ints([2, -1]), open_axes=no_axis)


def test_out_of_range_is_a_failure_and_so_is_a_negative_index():
    x = floats(3, 4)
    both_refuse(lambda x: x[3], x)
    both_refuse(lambda x: tf.slice(x, [2, 0], [2, 1]), x)
    both_refuse(tf.gather, x, ints([3]))
    both_refuse(tf.gather, x, ints([-1]))
    both_refuse(lambda x, i: tf.gather_nd(x, tf.reshape(i, [1, 2])), x, ints([0, -1]))


@pytest.mark.parametrize("axis, batch", [(0, 0), (-1, 0), (1, 1), (2, 1), (3, 1), (3, 2), (2, -1)])
def test_gather(axis, batch):
    def gather(x, indices):
        return raw.GatherV2(params=x, indices=indices, axis=axis, batch_dims=batch)

    indices = np.random.default_rng(0).integers(0, 2, (2, 3, 6))
    agrees(gather, floats(2, 3, 4, 5), indices)


def test_gathers_from_a_variable():
    table = tf.Variable(floats(2, 5, 3))

    def lookups(i):
        return tf.gather(table, i), tf.gather(table, i, batch_dims=1), tf.gather_nd(table, i)

    agrees(lookups, ints([[1, 0], [1, 1]]), open_axes=all_but_channels)


def test_scatters_with_repeated_indices():
    def scatters(x, indices, updates):
        kinds = ("update", "add", "sub", "max", "min")
        ops = [getattr(tf, f"tensor_scatter_nd_{kind}") for kind in kinds]
        return [op(x, indices, updates) for op in ops], tf.scatter_nd(indices, updates, [5, 2])

    agrees(scatters, floats(4, 2), ints([[3], [0], [3]]), floats(3, 2), open_axes=all_but_channels)


def test_sizes_that_depend_on_the_data():
    def positive(x):
        kept = tf.boolean_mask(x, x[:, 0] > 0)
        return tf.where(x > 0), kept[::-1, 1:], tf.split(tf.concat([kept, kept], 0), 2)

    agrees(positive, floats(7, 3))
