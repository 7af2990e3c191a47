import numpy as np
import pytest

from tests.frontends.tensorflow.support import agrees, f32, floats, ints, raw, tf

REDUCERS = (tf.reduce_sum, tf.reduce_mean, tf.reduce_prod, tf.reduce_max, tf.reduce_min)


@pytest.mark.parametrize(
    "axis, keepdims", [(None, False), (-1, True), ([0, -1], False), ([], True)]
)
def test_reductions(axis, keepdims):
    def reduce(x):
        whole = tf.cast(x * 9, "int32")
        numbers = [reducer(y, axis, keepdims) for reducer in REDUCERS for y in (x, whole)]
        return numbers, tf.reduce_all(x > -1, axis, keepdims), tf.reduce_any(x > 1, axis, keepdims)

    agrees(reduce, floats(2, 3, 4))


def test_reducing_nothing():
    agrees(lambda x: [reducer(x, 0) for reducer in REDUCERS], floats(0, 2))


def test_the_mean_of_integers_truncates_and_does_not_overflow():
    agrees(lambda x: tf.reduce_mean(x, 1), ints([[-3, -4], [2**31 - 1, 2**31 - 3]]))
    agrees(tf.reduce_mean, ints([2**60 + 1, 2**60 + 1], "int64"))


def test_ties_go_to_the_first():
    def rank(x):
        return tf.argmax(x, -1), tf.argmin(x, 0, "int32"), tuple(tf.math.top_k(x, 3))

    agrees(rank, f32([[1, 3, 3, 0], [1, 1, 1, 1]]))


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_running_totals(exclusive, reverse):
    ops = (tf.cumsum, tf.math.cumprod)
    agrees(lambda x: [op(x, -2, exclusive, reverse) for op in ops], floats(2, 3, 4))


def test_matrix_products():
    def products(x, y):
        return (
            tf.matmul(x[0, 0], y[0], transpose_a=True, transpose_b=True),
            tf.matmul(x, y, adjoint_a=True, adjoint_b=True),
            tf.einsum("abij,bki->ajk", x[:, :1] * tf.ones([5, 1, 1]), y),
            tf.einsum("...ij,...ki->...kj", x, y),
            tf.tensordot(x, y, [[2], [2]]),
        )

    agrees(products, floats(2, 1, 3, 4), floats(5, 6, 3))


def test_a_product_of_bytes_sums_in_32_bits():
    x = np.full((1, 2, 3), 100, "int8")
    agrees(lambda x: raw.BatchMatMulV3(x=x, y=x, Tout=tf.int32, adj_y=True), x)


def test_an_einsum_onto_a_diagonal_is_left_to_tensorflow():
    agrees(lambda x: raw.Einsum(inputs=[x], equation="i->ii"), floats(3), opaque=True)
