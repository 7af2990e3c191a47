"""Holds a lowering against TensorFlow's own result."""

import numpy as np
import pytest

import irtest
from irtest.ir import RunError, verify
from irtest.passes import eliminate_dead_code

tf = pytest.importorskip("tensorflow")
raw = tf.raw_ops


def floats(*shape, seed=0, dtype="float32"):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def ints(values, dtype="int32"):
    return np.array(values, dtype)


def f32(values):
    return np.array(values, "float32")


def trace(function, arrays, open_axes=lambda rank: ()):
    specs = [
        tf.TensorSpec(
            [None if at in open_axes(x.ndim) else n for at, n in enumerate(x.shape)], x.dtype
        )
        for x in arrays
    ]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def assert_same(found, expected, rtol=1e-5, atol=1e-5):
    expected = [np.asarray(item) for item in tf.nest.flatten(expected)]
    assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]
    for mine, theirs in zip(found, expected, strict=True):
        if theirs.dtype.kind in "iubO":
            np.testing.assert_array_equal(mine, theirs)
        else:
            np.testing.assert_allclose(mine.astype(complex), theirs.astype(complex), rtol, atol)


def every_axis(rank):
    return range(rank)


def all_but_channels(rank):
    return range(rank - 1)


def no_axis(rank):
    return ()


def lowered(function, arrays, open_axes=every_axis, opaque=False):
    """The compiled lowering with fixed sizes, and then with open ones."""
    for axes in dict.fromkeys((no_axis, open_axes)):
        module = irtest.load(trace(function, arrays, axes), opaque=opaque)
        verify(module)
        yield irtest.compile(module)


def agrees(function, *arrays, open_axes=every_axis, opaque=False, rtol=1e-5, atol=1e-5):
    arrays = list(map(np.asarray, arrays))
    expected = function(*map(tf.constant, arrays))
    for run in lowered(function, arrays, open_axes, opaque):
        assert_same(run(*arrays), expected, rtol, atol)


def both_refuse(function, *arrays):
    """TensorFlow fails on these inputs, and so does the lowering."""
    arrays = list(map(np.asarray, arrays))
    concrete = trace(function, arrays, every_axis)
    with pytest.raises(tf.errors.InvalidArgumentError):
        concrete(*map(tf.constant, arrays))
    # A failure that no output depends on would mean nothing to `diff`.
    run = irtest.compile(eliminate_dead_code(irtest.load(concrete, opaque=False)))
    with pytest.raises(RunError):
        run(*arrays)


def refusal(function, *arrays, opaque=False):
    with pytest.raises(irtest.Error) as caught:
        irtest.load(trace(function, list(map(np.asarray, arrays))), opaque=opaque)
    return str(caught.value)
