import numpy as np
import pytest

import irtest
from tests.frontends.tensorflow.support import (
    agrees,
    assert_same,
    both_refuse,
    every_axis,
    f32,
    floats,
    ints,
    raw,
    tf,
    trace,
)


def test_nested_calls_keep_their_names():
    scale = tf.Variable(3.0)
    inner = tf.function(lambda x: (tf.multiply(x, scale, name="scaled"), -x))
    outer = tf.function(lambda x: inner(inner(x)[0]))
    agrees(lambda x: outer(x), floats(3))
    module = irtest.load(outer, (floats(3),))
    sources = [binding.var.sources[0] for binding in module.main.bindings]
    assert {"StatefulPartitionedCall/scaled", "StatefulPartitionedCall_1/scaled"} <= set(sources)


@pytest.mark.parametrize("sign", [1, -1])
def test_cond(sign):
    shift = tf.Variable(floats(3))

    def branch(x):
        return tf.cond(tf.reduce_sum(x) > 0, lambda: (x + shift, x[:1]), lambda: (-x, x[1:]))

    agrees(branch, sign * f32([1, 2, 3]))


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 9])
def test_switch_case_falls_to_its_last_branch(index):
    def switch(i, x):
        return tf.switch_case(i, [lambda: x + 1, lambda: x * 2, lambda: -x])

    agrees(switch, ints(index), floats(2))


@pytest.mark.parametrize("trips", [0, 3])
def test_while_loops(trips):
    weight = tf.Variable(floats(2, 2))

    def grow(n, x):
        def body(i, rows):
            return i + 1, tf.concat([rows, rows[-1:] @ weight], 0)

        shapes = (tf.TensorShape([]), tf.TensorShape([None, 2]))
        return tf.while_loop(lambda i, _: i < n, body, (0, x), shapes, maximum_iterations=5)

    x = floats(1, 2)
    concrete = trace(grow, [ints(trips), x])
    found = irtest.compile(irtest.load(concrete, opaque=False))(ints(trips), x)
    assert_same(found, concrete(ints(trips), x))


def test_scan_and_map():
    def scans(x):
        return tf.scan(lambda total, row: total / 2 + row, x), tf.map_fn(tf.nn.softmax, x)

    agrees(scans, floats(4, 3))


def test_assertions_fail_where_tensorflow_does():
    def checked(x):
        tf.debugging.assert_positive(x)
        return tf.debugging.check_numerics(x * 2, "twice")

    agrees(checked, f32([1, 2]))
    both_refuse(checked, f32([1, -2]))
    both_refuse(checked, f32([1, 3e38]))


def test_an_assertion_inside_a_loop_whose_result_is_unused():
    def positive(row):
        tf.debugging.assert_positive(row)
        return row

    def checked(x):
        tf.map_fn(positive, x)
        return x

    agrees(checked, f32([1, 2]))
    both_refuse(checked, f32([1, -2]))


def test_an_assertion_holds_only_in_its_own_branch():
    def checked(x):
        def small():
            tf.debugging.assert_less(x, 5.0)
            return x

        return tf.cond(x[0] > 0, lambda: -x, small)

    agrees(checked, f32([1, 9]))
    agrees(checked, f32([-1, 2]))
    both_refuse(checked, f32([-1, 9]))


CHECKS = {
    "values": tf.debugging.assert_positive,
    "sizes": lambda x: tf.debugging.assert_greater(tf.shape(x)[0], 2),
}


@pytest.mark.parametrize("name", CHECKS)
def test_adding_a_check_is_a_difference_and_dropping_one_is_not(name):
    def checked(x):
        CHECKS[name](x)
        return x * 2

    plain, strict = (trace(f, [floats(3)], every_axis) for f in (lambda x: x * 2, checked))
    assert irtest.diff(plain, strict).verdict == "different"
    assert irtest.diff(strict, plain).verdict == "equivalent"


def test_a_slice_that_can_overhang_is_not_one_that_clamps():
    clamps, fails = (
        trace(f, [floats(3)], every_axis)
        for f in (lambda x: x[:3], lambda x: tf.slice(x, [0], [3]))
    )
    assert irtest.diff(clamps, fails).verdict == "different"
    assert irtest.diff(fails, clamps).verdict == "equivalent"


def test_each_random_op_and_each_trip_draws_other_numbers():
    def draws(x):
        rows = tf.map_fn(lambda row: row + tf.random.uniform([500], 2, 4), x)
        return rows, raw.RandomStandardNormal(shape=[500], dtype="float32")

    x = np.zeros((2, 500), "float32")
    rows, normal = irtest.compile(irtest.load(trace(draws, [x]), opaque=False))(x)
    assert 2 <= rows.min() < 2.1 < 3.9 < rows.max() <= 4
    assert not np.array_equal(*rows)
    assert abs(normal.mean()) < 0.2 and abs(normal.std() - 1) < 0.2
