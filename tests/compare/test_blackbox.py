from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import irtest
from tests.compare.support import INTERFACE, TESTED, WITNESS, answer, graph

PAIRS = Path(__file__).parents[1] / "pairs"
MODEL = graph("x: f32[n, 8], w: f32[8, 4]", "tanh(matmul(x, w))")
SAMPLE = {"x": np.full((2, 8), 0.3, np.float32), "w": np.full((8, 4), -0.2, np.float32)}


def in_double(x, w):
    return np.tanh(x.astype(np.float64) @ w).astype(np.float32)


def test_a_callable_that_rounds_otherwise_is_tested_and_never_proved():
    assert answer(irtest.diff(MODEL, in_double)) == TESTED


def test_a_callable_that_is_slightly_wrong_is_different():
    report = irtest.diff(MODEL, lambda x, w: in_double(x, w) * np.float32(1.001))
    assert (answer(report), report.culprit) == (WITNESS, None)


def test_a_callable_that_raises_does_not_run():
    report = irtest.diff(MODEL, lambda x, w: in_double(x.reshape(2, 8), w))
    assert "ValueError" in report.gaps[0].detail


def test_a_callable_cannot_spoil_the_inputs():
    def careless(x, w):
        result, x[...] = in_double(x, w), 0
        return result

    assert answer(irtest.diff(MODEL, careless)) == TESTED


def test_a_callable_with_too_many_outputs_cannot_be_matched():
    assert answer(irtest.diff(MODEL, lambda x, w: (x, w))) == INTERFACE


@pytest.mark.parametrize(("error", "expected"), [(0, TESTED), (1e-3, WITNESS)])
def test_recorded_outputs_are_judged_on_their_inputs(tmp_path, error, expected):
    np.savez(tmp_path / "device.npz", in_double(**SAMPLE) + np.float32(error))
    assert answer(irtest.diff(MODEL, tmp_path / "device.npz", inputs=SAMPLE)) == expected


def test_recorded_outputs_need_their_inputs(tmp_path):
    np.savez(tmp_path / "device.npz", in_double(**SAMPLE))
    with pytest.raises(irtest.Error, match="--inputs"):
        irtest.diff(MODEL, tmp_path / "device.npz")


@pytest.mark.parametrize(
    "name", ["conv-batchnorm-folded", "gelu-fused", "masked-attention", "long-sum-in-blocks"]
)
def test_a_model_against_itself_tests_the_runtime(name):
    model = PAIRS / name / "a.onnxtxt"
    assert answer(irtest.diff(model, model, runtime="onnxruntime")) == TESTED


def test_a_fault_is_found_through_a_runtime():
    a, b = (PAIRS / "relu-clip-keeps-negative-floor" / f"{side}.onnxtxt" for side in "ab")
    assert answer(irtest.diff(a, b, runtime="onnxruntime:CPUExecutionProvider")) == WITNESS


def test_a_huge_mask_does_not_excuse_a_black_box():
    masked = graph("x: f32[2, 4]", "softmax(add(x, f32([0.0, 0.0, 0.0, -1e35])))")
    assert answer(irtest.diff(masked, lambda x: np.full_like(x, 0.25))) == WITNESS


def test_a_range_of_huge_values_does_not_excuse_a_black_box():
    doubled = graph("x: f32[4]", "multiply(x, 2.0)")
    assert answer(irtest.diff(doubled, lambda x: x * 3, ranges={"x": (1e13, 1e14)})) == WITNESS


def rms_norm(x, dtype="float32"):
    narrow = f"cast({x}, dtype='{dtype}')"
    scale = f"sqrt(add(reduce_mean(power({narrow}, 2.0), [1], keepdims=True), 1e-4))"
    return f"cast(divide({narrow}, {scale}), dtype='float32')"


def test_a_square_spelled_as_a_power_does_not_excuse_zeros():
    model = graph("x: f32[2, 8]", rms_norm("x"))
    assert answer(irtest.diff(model, np.zeros_like)) == WITNESS


def test_a_float16_norm_whose_square_overflows_to_zeros_is_different():
    a = graph("x: f32[2, 8]", rms_norm("x"))
    b = graph("x: f32[2, 8]", rms_norm("x", "float16"))
    large = {"x": np.arange(-8, 8, dtype=np.float32).reshape(2, 8) * 512}
    assert not irtest.compile(b)(**large)[0].any()
    assert answer(irtest.diff(a, b, inputs=large)) == WITNESS


def test_a_mask_scaled_by_the_lowest_float_does_not_widen_the_allowance():
    bias = "bias = multiply(subtract(1.0, cast(mask, dtype='float32')), -3.4028235e38)"
    model = graph("x: f32[8, 64], mask: bool[8, 64]", bias, "softmax(add(x, bias), axis=-1)")
    run = irtest.compile(model)
    sample = {"x": np.random.default_rng(0).normal(size=(8, 64)), "mask": np.ones((8, 64), bool)}
    report = irtest.diff(model, lambda *x: run(*x)[0] * np.float32(1.001), inputs=sample)
    assert answer(report) == WITNESS


@pytest.mark.parametrize(("ulps", "expected"), [(2, TESTED), (40, WITNESS)])
def test_an_error_in_every_element_is_held_to_less_than_one_in_a_few(ulps, expected):
    model = graph("x: f32[256]", "sqrt(absolute(x))")
    factor = np.float32(1 + ulps * 2.0**-23)
    assert answer(irtest.diff(model, lambda x: np.sqrt(np.abs(x)) * factor)) == expected


def test_the_usual_formula_of_log_softmax_is_sound():
    def usual(x):
        shifted = x - x.max(-1, keepdims=True)
        return np.floor(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))

    model = graph("x: f32[4, 256]", "floor(log_softmax(x, axis=-1))")
    assert answer(irtest.diff(model, usual, inputs=np.eye(4, 256) * 40.5)) == TESTED


def test_a_mean_whose_sum_wraps_in_a_does_not_count():
    model = graph("x: i64[8]", "reduce_mean(x, [0])")
    exact = lambda x: np.int64(int(Fraction(sum(x.tolist()), 8)))  # noqa: E731
    assert answer(irtest.diff(model, exact)) == TESTED


def test_a_fault_past_the_first_tile_is_found():
    def tiled(x):
        return np.tanh(x) * (np.arange(x.shape[1]) < 128)[:, None].astype(np.float32)

    assert answer(irtest.diff(graph("x: f32[n, m, 64]", "tanh(x)"), tiled)) == WITNESS


def test_a_quantiser_that_floors_is_different():
    model = graph("x: f32[256]", "cast(clip(add(rint(x), 128.0), 0.0, 255.0), dtype='uint8')")
    floors = lambda x: np.clip(np.floor(x) + 128, 0, 255).astype(np.uint8)  # noqa: E731
    assert answer(irtest.diff(model, floors, ranges={"x": (-5, 5)})) == WITNESS
