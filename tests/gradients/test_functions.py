import math

import ml_dtypes
import numpy as np
import pytest

import irtest
from tests.gradients.functions import (
    dot_grad,
    normal,
    only_in,
    relu,
    relu_grad,
    softmax,
    softmax_grad,
    spoiled,
    tanh_grad,
)

erf = np.vectorize(math.erf)
SOME_ZEROS = np.where(np.arange(60) % 3, np.abs(normal(60)), 0)
WEIGHTS = normal(60, 7, seed=1)
UNEVEN = np.array([1, 1e-8, 1, 1e-4])


def failure(*arguments, **options):
    with pytest.raises(AssertionError) as caught:
        irtest.check_grad(*arguments, **options)
    return caught.value.grad_report


def test_one_element_of_a_float32_dot_product_is_named():
    a, b = np.random.default_rng(1).random((2, 200), np.float32)
    assert irtest.check_grad(np.dot, (a, b), dot_grad).dtype == "float64"
    with pytest.raises(AssertionError, match=r"the gradient of a\[137\] is wrong") as caught:
        irtest.check_grad(lambda a, b: a @ b, (a, b), spoiled(dot_grad, 137))
    wrong = caught.value.grad_report.wrong
    assert wrong.numeric == pytest.approx(b[137], rel=1e-8)
    assert wrong.analytic == pytest.approx(b[137] * 1.001)
    assert f"{wrong.analytic:.9g}" in str(caught.value)


# A function, its gradient, an input, and an element whose gradient is not zero.
HARD = {
    "a sum of thousands": (lambda x: np.tanh(x).sum(), tanh_grad, normal(5000), 17),
    "thousands of outputs": (np.tanh, tanh_grad, normal(5000), 17),
    "softmax": (softmax, softmax_grad, 3 * normal(9, 30), 17),
    "a masked softmax": (softmax, softmax_grad, np.array([1, -np.inf, 2, 0.3]), 0),
    "a tiny term": (lambda x: UNEVEN @ x, lambda g, x: g * UNEVEN, normal(4), 1),
    "a tiny output": (np.exp, lambda g, x: g * np.exp(x), np.array([-30, 0, 1, 50.0]), 0),
    "tiny inputs": (np.exp, lambda g, x: g * np.exp(x), normal(9) * 1e-30, 0),
    "tiny outputs": (np.square, lambda g, x: 2 * g * x, normal(9) * 1e-100, 2),
    "huge outputs": (np.square, lambda g, x: 2 * g * x, normal(9) * 1e100, 2),
    "huge inputs": (np.sin, lambda g, x: g * np.cos(x), normal(9) * 1e9, 2),
    "a large offset": (lambda x: x + 1e8, lambda g, x: g, normal(9), 2),
    "saturation": (np.tanh, tanh_grad, np.linspace(-50, 50, 101), 52),
    "log near zero": (np.log, lambda g, x: g / x, np.array([1e-300, 1e-12, 1, 1e30]), 1),
    "log near one": (lambda x: np.log(1 - x), lambda g, x: g / (x - 1), np.array([1 - 1e-9, 0]), 0),
    "log out of its domain": (np.log, lambda g, x: g / x, np.array([-1, 0, 2.0]), 2),
    "sqrt at zero": (np.sqrt, lambda g, x: g / 2 / np.sqrt(x), np.array([0, 1e-20, 4]), 2),
    "asin at both ends": (
        lambda x: np.arcsin(x).sum(),
        lambda g, x: g / np.sqrt(1 - x * x),
        np.linspace(-1, 1, 7),
        2,
    ),
    "relu at many zeros": (relu, relu_grad, SOME_ZEROS, 1),
    "relu at nothing but zeros": (relu, relu_grad, np.zeros(50), 3),
    "relu near zero": (relu, relu_grad, np.array([1e-7, -1e-9, 1e-17, 1, -1e-300]), 3),
    "kinks in every output": (
        lambda x: relu(x) @ WEIGHTS,
        lambda g, x: (WEIGHTS @ g) * (x > 0),
        SOME_ZEROS,
        1,
    ),
    "a norm at zero": (np.linalg.norm, lambda g, x: g * x / np.linalg.norm(x), np.zeros(4), 2),
    "softplus that cancels": (
        lambda x: np.log(1 + np.exp(x)),
        lambda g, x: g / (1 + np.exp(-x)),
        np.linspace(-45, 45, 91),
        44,
    ),
    "gelu with a short constant": (
        lambda x: x * (1 + erf(x / 2**0.5)) / 2,
        lambda g, x: g * ((1 + erf(x / 2**0.5)) / 2 + x * np.exp(-x * x / 2) * 0.3989423),
        np.linspace(-10, 10, 81),
        42,
    ),
    "a scalar": (np.sin, lambda g, x: g * np.cos(x), np.float32(0.3), 0),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", HARD)
def test_the_right_gradient_passes_and_a_thousandth_off_does_not(case, seed):
    function, grad, x, position = HARD[case]
    assert irtest.check_grad(function, (x,), grad, seed=seed).dtype == "float64"
    wrong = failure(function, (x,), spoiled(grad, position), seed=seed).wrong
    assert wrong.index == list(np.unravel_index(position, x.shape))


@pytest.mark.parametrize("at_zero", [0, 0.5, 1])
def test_any_convention_at_a_kink_passes(at_zero):
    report = irtest.check_grad(relu, (SOME_ZEROS,), lambda g, x: g * np.heaviside(x, at_zero))
    assert report.kinks == 20


@pytest.mark.parametrize("share", [lambda ties: ties / ties.sum(), lambda ties: np.eye(4)[1]])
def test_ties_in_max_pass(share):
    def grad(g, x):
        ties = x == x.max()
        return g * (share(ties) if ties.sum() > 1 else ties)

    assert irtest.check_grad(np.max, (np.array([1, 3, 3, 3.0]),), grad).kinks


@pytest.mark.parametrize("slopes", [(0, 2), (0.1, 1), (0, 0)])
def test_kinks_everywhere_hide_neither_side(slopes):
    report = failure(relu, (np.zeros(1),), lambda g, x: g * np.where(x > 0, slopes[1], slopes[0]))
    assert report.verdict == "failed"
    assert report.wrong.nearby


def test_kinks_do_not_hide_a_fault_at_a_special_value_of_another_input():
    def grad(g, x, y):
        return g * (x > 0), g * np.where(y == 0, 0, np.exp(y))

    inputs = np.zeros(5), np.array([1, 0, 2.0])
    wrong = failure(lambda x, y: relu(x).sum() + np.exp(y).sum(), inputs, grad).wrong
    assert (wrong.input, wrong.index, wrong.nearby) == ("y", [1], False)


def test_a_gradient_that_is_zero_throughout_passes():
    irtest.check_grad(np.floor, (np.linspace(-2, 2, 9),), lambda g, x: 0 * x)
    irtest.check_grad(
        lambda x: softmax(x).sum(), (normal(4, 5),), lambda g, x: softmax_grad(g + 0 * x, x)
    )
    assert failure(np.floor, (np.linspace(-2, 2, 9),), lambda g, x: g).verdict == "failed"


def test_a_gradient_that_ignores_its_cotangent_fails():
    assert failure(np.sin, (normal(5),), lambda g, x: np.cos(x)).verdict == "failed"
    assert failure(np.sum, (normal(5),), lambda g, x: np.ones(5)).verdict == "failed"


def test_a_transposed_jacobian_fails():
    square = WEIGHTS[:7]
    assert failure(lambda x: square @ x, (normal(7),), lambda g, x: square @ g).verdict == "failed"


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_fails(value):
    report = failure(np.tanh, (normal(50),), spoiled(tanh_grad, 31, value))
    assert (report.wrong.index, np.isfinite(report.wrong.analytic)) == ([31], False)


def test_nan_at_one_smooth_point_is_found_among_nans_at_kinks():
    def grad(g, x, y):
        return g * x / np.abs(x), g * np.prod(y) / y

    inputs = np.zeros(40), np.array([1, 0, 2.0])
    wrong = failure(lambda x, y: np.abs(x).sum() + np.prod(y), inputs, grad).wrong
    assert (wrong.input, wrong.index) == ("y", [1])


@pytest.mark.parametrize(
    ("grad", "message"),
    [
        (lambda g, a, b: (g * b, (g * a)[:, None]), r"of b has the shape \[3, 1\]"),
        (lambda g, a, b: (g * b, g), r"of b has the shape \[\]"),
        (lambda g, a, b: g * b, r"one array for each input \(a, b\), but returned 1"),
        (lambda g, a, b: (g * b, g * a, a), "but returned 3"),
        (lambda g, a, b: None, "returned None"),
        (lambda g, a, b: (g * b, None), r"gradient of b\[\d\] is wrong"),
        (lambda g, a, b: 1 / 0, "grad raised ZeroDivisionError"),
    ],
)
def test_a_malformed_gradient_fails(grad, message):
    with pytest.raises(AssertionError, match=message):
        irtest.check_grad(lambda a, b: a @ b, (normal(3), normal(3, seed=1)), grad)


def test_functions_may_write_to_their_arguments():
    def square(x):
        return np.multiply(x, x, out=x)

    def grad(g, x):
        g *= 2
        x *= g
        return x

    x = normal(6)
    irtest.check_grad(square, (x,), grad)
    assert failure(square, (x,), spoiled(grad, 4)).wrong.index == [4]
    assert np.array_equal(x, normal(6))


def test_a_backward_pass_may_use_what_its_forward_pass_kept():
    kept = {}

    def forward(x):
        kept["y"] = np.exp(x)
        return kept["y"]

    assert irtest.check_grad(forward, (normal(6),), lambda g, x: g * kept["y"]).verdict == "passed"


NARROW = {
    "returns float32": (lambda x: np.tanh(x.astype("f4")), "f8", "float32", 1.02),
    "casts back": (lambda x: np.tanh(x.astype("f4")).astype("f8"), "f8", "float32", 1.02),
    "rounds its input": (lambda x: np.tanh(x.astype("f4").astype("f8")), "f8", "float32", 1.02),
    "rounds a part": (lambda x: (np.tanh(x) + np.tanh(x.astype("f4"))) / 2, "f8", "float32", 1.02),
    "hides float16": (lambda x: np.tanh(x.astype("f2")).astype("f8"), "f8", "float16", 1.5),
    "takes float32": (only_in("f4", np.tanh), "f4", "float32", 1.02),
    "takes float16": (only_in("f2", np.tanh), "f2", "float16", 1.5),
    "takes bfloat16": (only_in(ml_dtypes.bfloat16, np.tanh), ml_dtypes.bfloat16, "bfloat16", -1),
}


@pytest.mark.parametrize("case", NARROW)
def test_a_narrow_function_gets_its_own_tolerance_and_a_note(case):
    function, dtype, found, factor = NARROW[case]
    inputs = (normal(30).astype(dtype),)
    report = irtest.check_grad(function, inputs, tanh_grad)
    assert report.dtype == found
    assert found in report.notes[-1]
    assert failure(function, inputs, spoiled(tanh_grad, 17, factor)).wrong.index == [17]


def test_a_float32_gradient_of_a_float64_function_is_still_held_to_a_thousandth():
    def grad(g, x):
        return tanh_grad(g.astype("f4"), x.astype("f4")).astype("f8")

    irtest.check_grad(np.tanh, (2 * normal(300),), grad)
    assert failure(np.tanh, (2 * normal(300),), spoiled(grad, 17)).wrong.index == [17]


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (np.log, -np.ones(3), "no output is finite"),
        (np.negative, np.arange(3), "no float input"),
        (np.argmax, np.ones(3), "no float output"),
        (lambda x: x + 1e30, np.ones(3), "lost in rounding"),
        (lambda x: x * np.random.default_rng().random(3), np.ones(3), "two runs"),
    ],
)
def test_a_check_of_nothing_does_not_pass(function, x, message):
    report = failure(function, (x,), lambda g, x: g)
    assert report.verdict == "inconclusive"
    assert message in report.reason


def test_integers_and_options_beside_floats():
    def function(x, rows, power):
        return x[rows] ** power, x.argmax(), x.sum()

    def grad(cotangent, x, rows, power):
        picked, _, total = cotangent
        found = np.full_like(x, total)
        np.add.at(found, rows, picked * power * x[rows] ** (power - 1))
        return found, None, None

    inputs = normal(5), np.array([0, 3, 3]), 3
    assert irtest.check_grad(function, inputs, grad).elements == 5
    irtest.check_grad(function, inputs, lambda *arguments: grad(*arguments)[0])
    assert failure(function, inputs, spoiled(grad, 1)).wrong.output == "output_2"


def test_empty_arrays_have_only_their_shapes_checked():
    assert "empty" in irtest.check_grad(np.tanh, (np.zeros((0, 3)),), tanh_grad).notes[0]
    assert failure(np.tanh, (np.zeros((0, 3)),), lambda g, x: np.zeros(0)).verdict == "failed"
    irtest.check_grad(np.append, (np.zeros(0), normal(3)), lambda g, a, b: (g[:0], g))


def test_inputs_are_generated_inside_the_domain():
    report = irtest.check_grad(np.arccosh, grad=lambda g, x: g / np.sqrt(x * x - 1))
    assert report.inputs["x"].min() > 1
    report = irtest.check_grad(np.tanh, grad=tanh_grad, ranges={"x": (3, 4)})
    assert report.inputs["x"].min() >= 3


def test_the_users_tolerance_and_choice_of_inputs():
    inputs, grad = {"b": normal(9), "a": normal(9, seed=1)}, spoiled(dot_grad, 2)
    irtest.check_grad(lambda a, b: a @ b, inputs, grad, rtol=0.01)
    irtest.check_grad(lambda a, b: a @ b, inputs, grad, atol=0.01)
    irtest.check_grad(lambda a, b: a @ b, inputs, grad, wrt="b")
    assert failure(lambda a, b: a @ b, inputs, grad, rtol=1e-4).wrong.input == "a"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pass grad="),
        ({"grad": 3}, "must be a function"),
        ({"grad": tanh_grad, "step": 1}, "unknown option 'step'"),
        ({"grad": tanh_grad, "wrt": "y"}, "no float input 'y'"),
        ({"grad": tanh_grad, "inputs": (np.ones(2, complex),)}, "complex"),
        ({"grad": tanh_grad, "inputs": (normal(3), "text")}, "the function raised"),
    ],
)
def test_bad_usage_is_an_error(arguments, message):
    with pytest.raises(irtest.Error, match=message):
        irtest.check_grad(np.tanh, **{"inputs": (normal(3),), **arguments})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("bend", [np.abs, lambda g: np.clip(g, -1, 1), lambda g: np.maximum(g, 0)])
def test_a_gradient_that_is_not_linear_in_its_cotangent_fails(bend, seed):
    found = failure(np.dot, tuple(normal(2, 9)), lambda g, a, b: dot_grad(bend(g), a, b), seed=seed)
    assert found.verdict == "failed"


@pytest.mark.parametrize("length", [200, 84, 10, 1])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_smallest_element_of_a_dot_product_is_named_in_either_dtype(length, dtype):
    b, a = np.random.RandomState(1).uniform(size=(2, length)).astype("float32")

    def grad(g, a, b):
        return tuple(part.astype(dtype) for part in dot_grad(g, a, b))

    irtest.check_grad(np.dot, (a, b), grad)
    assert failure(np.dot, (a, b), spoiled(grad, b.argmin())).wrong.index == [b.argmin()]


@pytest.mark.parametrize("seed", range(4))
def test_a_float32_gradient_may_lose_its_digits_where_it_saturates(seed):
    def grad(g, x):
        return tanh_grad(g.astype("float32"), x.astype("float32"))

    assert irtest.check_grad(np.tanh, (8 * normal(12, seed=seed),), grad).verdict == "passed"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_case_missed_where_two_pieces_join_smoothly_fails(dtype):
    def huber(x):
        return np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5).sum()

    def grad(g, x):
        return (g * (x * (abs(x) < 1) + np.sign(x) * (abs(x) > 1))).astype(dtype)

    x = np.array([-3, 0.5, 1, 2], dtype)
    irtest.check_grad(huber, (x,), lambda g, x: (g * x.clip(-1, 1)).astype(dtype))
    assert failure(huber, (x,), grad).wrong.index == [2]


def test_a_case_missed_at_a_tie_of_a_smooth_function_fails():
    def grad(g, a, b):
        share = 1 / (1 + np.exp(b - a))
        return g * share * (a != b), g * (1 - share)

    inputs = np.array([1, 2.5, 3]), np.array([2, 2.5, 1])
    assert failure(np.logaddexp, inputs, grad).wrong.index == [1]


def test_the_small_float32_gradient_of_a_mean_is_held_to_its_own_size():
    def loss(x):
        return np.exp(x / 4).mean()

    def grad(g, x):
        return (g * np.exp(x / 4) / 4 / x.size).astype("float32")

    irtest.check_grad(loss, (normal(5000),), grad)
    assert failure(loss, (normal(5000),), spoiled(grad, 7, 1.002)).wrong.index == [7]


@pytest.mark.parametrize("seed", range(8))
def test_a_float32_gradient_that_is_nothing_but_rounding_passes(seed):
    def grad(g, x):
        return softmax_grad(np.full(x.shape, g, "float32"), x.astype("float32"))

    report = irtest.check_grad(lambda x: softmax(x).sum(), (normal(6, seed=seed),), grad, seed=seed)
    assert report.verdict == "passed"


@pytest.mark.parametrize("bend", [lambda g: np.clip(g, -1e4, 1e4), lambda g: g * (abs(g) > 1e-7)])
def test_a_gradient_that_is_linear_only_in_cotangents_of_middling_size_fails(bend):
    assert "not linear" in failure(np.sin, (normal(5),), lambda g, x: bend(g) * np.cos(x)).reason


def test_nan_at_a_smooth_point_does_not_pass_beside_an_output_that_is_not_finite():
    def grad(g, x):
        return g * np.sqrt(x) * (x - 1) / (2 * x * (x - 1))

    assert irtest.check_grad(np.sqrt, (np.array([-1, 0, 2.0]),), grad).kinks
    assert failure(np.sqrt, (np.array([-1, 1, 2.0]),), grad).verdict == "inconclusive"


def test_an_element_that_is_lost_in_rounding_does_not_pass_with_the_others():
    offsets, slopes = np.array([0, 0, 1e30]), np.array([1, 1, 5])
    report = failure(lambda x: x + offsets, (normal(3),), lambda g, x: g * slopes)
    assert (report.verdict, "x[2]" in report.reason) == ("inconclusive", True)


def test_an_element_that_is_negligible_beside_the_others_needs_no_measure():
    irtest.check_grad(lambda x: np.exp(x).sum(), (10 * normal(200),), lambda g, x: g * np.exp(x))
