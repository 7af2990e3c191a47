import numpy as np
import pytest

import irtest
from tests.frontends.tensorflow.support import (
    agrees,
    both_refuse,
    f32,
    floats,
    ints,
    no_axis,
    raw,
    tf,
    trace,
)

AWKWARD = f32([-np.inf, -20, -2.5, -1, -0.5, -0.0, 0, 1e-4, 0.1, 0.5, 1, 1.5, 7, np.inf, np.nan])
WHOLE = ints([-7, -4, -1, 0, 1, 3, 8])

OF_X = """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Inv IsFinite IsInf
    IsNan Log Log1p Neg Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh
    ZerosLike OnesLike
"""
OF_X_AND_Y = """
    Add AddV2 Div Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum Minimum Mod
    Mul NotEqual SquaredDifference Sub TruncateDiv TruncateMod
"""


def each(ops, *names):
    return lambda *xs: [getattr(raw, op)(**dict(zip(names, xs, strict=True))) for op in ops.split()]


def test_unary_ops_on_awkward_floats():
    agrees(each(OF_X, "x"), AWKWARD, atol=1e-7)
    agrees(each("Elu Relu Relu6 Selu Softplus Softsign LeakyRelu", "features"), AWKWARD)


def test_unary_ops_on_integers():
    agrees(each("Abs Invert Neg Round Sign Square", "x"), WHOLE)


def test_erfc_keeps_its_accuracy_in_the_tail():
    agrees(tf.math.erfc, f32([0.49, 0.51, 3, 5, 9]), rtol=3e-5, atol=0)
    agrees(tf.math.erfc, np.array([3, 10, 25, 40.0]), rtol=1e-12, atol=0)


def test_binary_ops_on_floats_of_both_signs():
    x, y = f32([[-7.5], [-1], [0], [1], [6]]), f32([-2, -0.5, 0, 0.1, 3])
    agrees(each(OF_X_AND_Y + "RealDiv Pow DivNoNan MulNoNan Xdivy Xlogy Xlog1py", "x", "y"), x, y)


def test_binary_ops_on_integers_of_both_signs():
    ops = OF_X_AND_Y + "BitwiseAnd BitwiseOr BitwiseXor"
    agrees(each(ops, "x", "y"), WHOLE[:, None], WHOLE[WHOLE != 0])


def test_integer_division_by_zero_fails():
    both_refuse(lambda x, y: x // y, WHOLE, WHOLE)


def test_shift_counts_are_clamped():
    agrees(each("LeftShift RightShift", "x", "y"), WHOLE[:, None], ints([-3, 0, 5, 31, 32, 99]))


def test_logic():
    x, y = np.array([[True], [False]]), np.array([True, False])
    agrees(lambda x, y: (x & y, x | y, ~x, x ^ y, x == y), x, y)


@pytest.mark.parametrize("alpha", [0.1, -2.0, 3.0])
def test_leaky_relu_with_any_slope(alpha):
    agrees(lambda x: tf.nn.leaky_relu(x, alpha), floats(9, dtype="float64"), rtol=1e-15, atol=0)


def test_softmax_along_any_axis():
    agrees(
        lambda x: (tf.nn.softmax(x), tf.nn.log_softmax(x, 0), tf.nn.softmax(x, -2)), floats(2, 3, 4)
    )


def test_casts():
    dtypes = ("int8", "int64", "bool", "float16", "bfloat16", "float64")
    agrees(lambda x: [tf.cast(x, dtype) for dtype in dtypes], f32([-2.7, -0.5, 0, 1.001, 99.9]))
    agrees(lambda x: tf.cast(x, "uint8"), ints([-1, 256, 300]))
    agrees(lambda x: tf.bitcast(x, "int32"), floats(3))


@pytest.mark.parametrize("source", ["float64", "float32", "float16"])
def test_a_truncating_cast(source):
    def truncate(x):
        dtypes = (tf.float32, tf.float16, tf.bfloat16, tf.int32)
        casts = (raw.Cast(x=x, DstT=dtype, Truncate=True) for dtype in dtypes)
        return [tf.cast(cast, "float64") for cast in casts]

    agrees(truncate, 9 * floats(50, dtype=source), rtol=0, atol=0)


def test_the_old_select_picks_rows_and_the_new_one_columns():
    def both(c, x, y):
        return raw.Select(condition=c, x=x, y=y), tf.where(c, x, y), tf.add_n([x, y, x])

    agrees(both, np.array([True, False]), floats(2, 2), floats(2, 2, seed=1))


def test_equal_on_shapes_that_do_not_broadcast():
    def differ(x, y):
        return raw.NotEqual(x=x, y=y, incompatible_shape_error=False)

    agrees(differ, floats(2), floats(3), opaque=True, open_axes=no_axis)


def test_a_truncating_cast_is_not_taken_for_a_rounding_one():
    truncates = trace(lambda x: raw.Cast(x=x * 3, DstT=tf.bfloat16, Truncate=True), [floats(3)])
    rounds = trace(lambda x: tf.cast(x * 3, tf.bfloat16), [floats(3)])
    assert irtest.diff(truncates, rounds).verdict == "different"
    assert irtest.diff(rounds, truncates).verdict == "different"
