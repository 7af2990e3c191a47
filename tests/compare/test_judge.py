"""Rounding or fault."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irtest
from irtest.compare.rounding.jitter import is_short, jitter, rounding_format, ulp
from irtest.ir import Builder, tensor
from tests.compare.support import TESTED, WITNESS, answer, compare

SINGLE = rounding_format("float32")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(width=32), min_size=1, max_size=9), st.integers(0, 99))
def test_jitter_stays_within_its_ulps_and_keeps_equal_numbers_equal(numbers, run):
    values = np.array(numbers * 2)
    with np.errstate(all="ignore"):
        moved = jitter(values, SINGLE, 2, run)
    np.testing.assert_array_equal(moved[: len(numbers)], moved[len(numbers) :])
    still = ~np.isfinite(values) | (values == 0)
    np.testing.assert_array_equal(moved[still], values[still])
    assert (abs(moved[~still] - values[~still]) <= 2 * ulp(values[~still], SINGLE)).all()
    assert (np.signbit(moved[~still]) == np.signbit(values[~still])).all()


def test_jitter_spans_its_range():
    moves = np.array([jitter(np.array(0.1), SINGLE, 2, run) - 0.1 for run in range(200)])
    steps = moves / ulp(np.array(0.1), SINGLE)
    assert steps.min() < -1.8
    assert steps.max() > 1.8


def test_round_numbers_are_short():
    numbers = np.array([0, 0.5, 3, 1500, 0.1, np.pi])
    assert is_short(numbers, SINGLE).tolist() == [True] * 4 + [False] * 2


@pytest.mark.slow
def test_one_wrong_element_in_a_million_counts():
    def scaled(weights):
        b = Builder()
        b.function(b.op.multiply(b.param("x", tensor("float32", [1000, 1000])), weights))
        return b.module()

    weights = np.random.default_rng(0).uniform(1, 2, (1000, 1000)).astype(np.float32)
    changed = weights.copy()
    changed[123, 456] *= 1.0001
    (gap,) = irtest.diff(scaled(weights), scaled(changed)).gaps
    assert (gap.index, gap.count) == ([123, 456], 1)


def test_one_infinity_does_not_excuse_the_rest():
    sample = {"x": np.array([0, 2], np.float32)}
    report = compare("x: f32[2]", "divide(1.0, x)", "divide(1.001, x)", inputs=sample)
    assert report.gaps[0].index == [1]


def test_b_may_be_more_accurate_but_not_less():
    naive, sound = "log(softmax(x))", "log_softmax(x)"
    assert answer(compare("x: f32[2, 5]", naive, sound)) == TESTED
    assert answer(compare("x: f32[2, 5]", sound, naive)) == WITNESS


def test_nonfinite_makes_nan_part_of_the_meaning():
    sides = "x: f32[4]", "multiply(x, 0.0)", "expand(0.0, [4])"
    assert answer(compare(*sides)) == TESTED
    assert answer(compare(*sides, nonfinite=True)) == WITNESS


def test_equality_is_as_uncertain_as_its_operands():
    a, b = "equal(divide(x, 41.0), 1.0)", "equal(multiply(x, 0.024390243), 1.0)"
    assert answer(compare("x: f32[8]", a, b)) == TESTED


def test_a_term_absorbed_by_a_sum_is_rounding():
    shifted = "d = subtract(x, reduce_max(x, [0], keepdims=True))"
    b = [shifted, "subtract(d, log(reduce_sum(exp(d), [0], keepdims=True)))"]
    assert answer(compare("x: f32[10]", "log_softmax(x)", b)) == TESTED


def test_neighbouring_large_integers_differ():
    through_double = "cast(cast(x, dtype='float64'), dtype='int64')"
    assert answer(compare("x: i64[8]", "x", through_double)) == WITNESS


@pytest.mark.parametrize(("scale", "only_precision"), [("1.0", True), ("1.1", False)])
def test_the_report_says_when_only_precision_was_lost(scale, only_precision):
    b = ["h = tanh(cast(x, dtype='float16'))", f"multiply(cast(h, dtype='float32'), {scale})"]
    report = compare("x: f32[50]", "tanh(x)", b)
    assert (answer(report), report.precision_only) == (WITNESS, only_precision)
    assert any("--min-cosine" in note for note in report.notes)


def test_a_tie_that_only_rounding_makes_is_no_difference():
    assert answer(compare("x: f32[8]", "argmax(softmax(x), axis=0)", "argmax(x, axis=0)")) == TESTED


def test_a_tie_that_only_saturation_makes_is_no_difference():
    assert answer(compare("x: f32[8]", "argmax(sigmoid(x), axis=0)", "argmax(x, axis=0)")) == TESTED


def test_integer_arithmetic_has_no_rounding_to_hide_behind():
    b = "cast(multiply(cast(x, dtype='float32'), 0.024390243), dtype='int32')"
    assert answer(compare("x: i32[4]", "divide(x, 41)", b)) == WITNESS


@pytest.mark.parametrize("scale", [0.1, 0.3, 0.7])
def test_a_size_that_rounding_decides_excuses_nothing(scale):
    size = f"cast(multiply(cast([n], dtype='float32'), {scale}), dtype='int64')"
    head = f"h = slice(x, [0], {size}, [0], [1])"
    sample = {"x": np.arange(1, 11, dtype=np.float32)}
    report = compare("x: f32[n]", [head, "h"], [head, "negative(h)"], inputs=sample)
    assert report.verdict != "equivalent"


def test_a_share_that_is_one_only_by_rounding_is_not_exact():
    scores = {"x": np.array([0.0, 50.0])}
    report = compare("x: f64[2]", "log(softmax(x))", "log_softmax(x)", inputs=scores)
    assert answer(report) == TESTED


def test_a_cast_to_the_dtype_that_both_sides_use_loses_no_precision():
    a = "softmax(add(x, multiply(cast(equal(mask, 0), dtype='float32'), -3e38)))"
    report = compare("x: f32[8], mask: i64[8]", a, "softmax(x)")
    assert (answer(report), report.precision_only) == (WITNESS, False)


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_outcome_of_a_phase_that_is_noise_is_no_fault(seed):
    a, b = (
        [f"p = sin({third})", "cast(greater(p, 0.9985), dtype='float32')"]
        for third in ("divide(x, 3.0)", "multiply(x, 0.33333334)")
    )
    huge = np.random.default_rng(seed).uniform(1e12, 1e13, 2000).astype(np.float32)
    assert answer(compare("x: f32[2000]", a, b, inputs={"x": huge})) == TESTED


@pytest.mark.parametrize(
    ("first", "second"), [("exp(x)", "exp(t)"), ("softmax(x, axis=0)", "softmax(t, axis=1)")]
)
def test_a_tie_that_an_overflow_or_a_second_softmax_makes_is_no_difference(first, second):
    a = [f"t = {first}", f"u = {second}", "argmax(u, axis=1)"]
    assert answer(compare("x: f32[5, 7]", a, [f"t = {first}", "argmax(t, axis=1)"])) == TESTED


def test_the_rank_of_a_nan_is_no_witness_unless_asked_for():
    sides = "x: f32[3, 4]", "argmax(sqrt(x), axis=1)", "argmax(x, axis=1)"
    assert answer(compare(*sides)) == TESTED
    assert answer(compare(*sides, nonfinite=True)) == WITNESS
    assert answer(compare(*sides[:2], "argmin(x, axis=1)")) == WITNESS
