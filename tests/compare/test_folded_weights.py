"""A norm folded into a weight is settled by its numbers; anything else is left to the trials."""

import numpy as np
import pytest

import irtest
from irtest.ir import Builder, tensor
from tests.compare.support import TESTED, WITNESS, answer

RNG = np.random.default_rng(0)
WEIGHT = RNG.standard_normal((4, 4, 3, 3), np.float32)
SCALE, BIAS, MEAN = RNG.standard_normal((3, 4), np.float32)
VARIANCE = RNG.uniform(0.5, 2, 4).astype(np.float32)


def model(compute, shape=(1, 4, 4, 4)):
    b = Builder()
    b.function(b.op.relu(compute(b.op, b.param("x", tensor("float32", shape)))))
    return b.module()


def normalised(axis=1):
    def compute(op, x):
        y = op.conv(x, WEIGHT, pads=(1, 1, 1, 1))
        return op.batch_norm(y, SCALE, BIAS, MEAN, VARIANCE, axis=axis, epsilon=1e-3)

    return model(compute)


def folded(epsilon=1e-3, pads=(1, 1, 1, 1), nudge=1.0, bias_shape=(4, 1, 1), after=None):
    factor = SCALE / np.sqrt(VARIANCE + np.float32(epsilon))
    weight = WEIGHT * factor[:, None, None, None]
    weight[2, 1, 0, 2] *= nudge

    def compute(op, x):
        y = op.add(op.conv(x, weight, pads=pads), (BIAS - MEAN * factor).reshape(bias_shape))
        return after(op, y) if after else y

    return model(compute)


def by_its_numbers(report):
    return any("folded into" in note for note in report.notes)


def test_a_folded_norm_needs_few_trials():
    report = irtest.diff(normalised(), folded())
    assert answer(report) == TESTED
    assert by_its_numbers(report)
    assert (report.coverage.tested_ops, report.coverage.proved_ops) == (2, 1)
    assert 2 <= report.coverage.valid_trials < 30


@pytest.mark.parametrize(
    "fault",
    [
        {"epsilon": 0},
        {"pads": (2, 1, 0, 1)},
        {"nudge": 1.001},
        {"nudge": np.nan},
        {"nudge": np.inf},
        {"bias_shape": (4,)},
        {"after": lambda op, y: op.subtract(op.add(y, 1e6), 1e6)},
        {"after": lambda op, y: op.minimum(y, 1e4)},
    ],
)
def test_a_wrong_fold_is_found(fault):
    assert answer(irtest.diff(normalised(), folded(**fault))) == WITNESS


def test_a_norm_along_another_axis_is_not_that_fold():
    assert answer(irtest.diff(normalised(axis=2), folded())) == WITNESS


def test_numbers_that_disagree_accuse_nobody():
    def masked(weight):
        return model(lambda op, x: op.conv(op.multiply(x, mask), weight))

    mask, changed = np.float32([1, 0, 1, 1]).reshape(4, 1, 1), WEIGHT.copy()
    changed[:, 1] = 5
    report = irtest.diff(masked(WEIGHT), masked(changed))
    assert answer(report) == TESTED
    assert not by_its_numbers(report)


def test_the_trials_that_the_user_asks_for_are_made():
    assert irtest.diff(normalised(), folded(), trials=40).coverage.valid_trials == 40


@pytest.mark.parametrize(("sign", "expected"), [(-1, TESTED), (1, WITNESS)])
def test_arithmetic_after_a_matmul_folds_by_column(sign, expected):
    weight = WEIGHT[:, :, 0, 0]
    a = model(lambda op, x: op.divide(op.subtract(BIAS, op.matmul(x, weight)), SCALE), ("n", 4))
    b = model(lambda op, x: op.add(op.matmul(x, sign * weight / SCALE), BIAS / SCALE), ("n", 4))
    report = irtest.diff(a, b)
    assert answer(report) == expected
    assert by_its_numbers(report) == (expected == TESTED)


def test_terms_that_cancel_exactly_excuse_no_bias():
    large = np.full((4, 1, 1), 1024, np.float32)
    a = model(lambda op, x: op.subtract(op.add(op.conv(x, WEIGHT), large), large))
    b = model(lambda op, x: op.add(op.conv(x, WEIGHT), 7e-4))
    assert answer(irtest.diff(a, b)) == WITNESS


def test_a_negative_scale_without_a_shift_is_left_to_the_trials():
    a = model(lambda op, x: op.multiply(op.conv(x, WEIGHT), -3.0))
    report = irtest.diff(a, model(lambda op, x: op.conv(x, -3 * WEIGHT)))
    assert answer(report) == TESTED
    assert not by_its_numbers(report)


@pytest.mark.parametrize(
    ("shape", "expected"), [((2, 1, 2, 1, 1), TESTED), ((2, 2, 1, 1, 1), WITNESS)]
)
def test_a_transposed_convolution_folds_by_its_second_axis_in_each_group(shape, expected):
    weight, factor = WEIGHT[:, :2], SCALE / np.sqrt(VARIANCE + np.float32(1e-3))
    scaled = (weight.reshape(2, 2, 2, 3, 3) * factor.reshape(shape)).reshape(weight.shape)

    def before(op, x):
        y = op.conv_transpose(x, weight, groups=2)
        return op.batch_norm(y, SCALE, BIAS, MEAN, VARIANCE, epsilon=1e-3)

    def after(op, x):
        y = op.conv_transpose(x, scaled, groups=2)
        return op.add(y, (BIAS - MEAN * factor).reshape(4, 1, 1))

    report = irtest.diff(model(before), model(after))
    assert (answer(report), by_its_numbers(report)) == (expected, expected == TESTED)


@pytest.mark.parametrize(("share", "expected"), [(1, TESTED), (0.999, WITNESS)])
def test_a_residual_may_be_merged_into_the_kernel(share, expected):
    merged = WEIGHT.copy()
    merged[:, :, 1, 1] += share * np.eye(4, dtype=np.float32)
    a = model(lambda op, x: op.add(x, op.conv(x, WEIGHT, pads=(1, 1, 1, 1))))
    b = model(lambda op, x: op.conv(x, merged, pads=(1, 1, 1, 1)))
    assert answer(irtest.diff(a, b)) == expected
