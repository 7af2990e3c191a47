import pickle
import subprocess
import sys

import pytest

import irtest
from irtest import parse

RELU = parse("def main(x: f32[n, 4]):\n    return relu(x)")
ALIASED = parse("def main(x: f32[n, 4]):\n    y = relu(x)\n    z = y\n    return z")
ABSOLUTE = parse("def main(x: f32[n, 4]):\n    return absolute(x)")


def test_equivalent_models_give_their_report():
    assert irtest.assert_equivalent(RELU, ALIASED).evidence == "proved"


def test_a_difference_fails_with_the_report():
    with pytest.raises(AssertionError, match="the models differ") as caught:
        irtest.assert_equivalent(RELU, ABSOLUTE)
    assert str(caught.value.report) in str(caught.value)
    assert (caught.value.report.witness["x"] < 0).any()


def test_options_reach_the_comparison():
    assert irtest.assert_equivalent(RELU, ABSOLUTE, ranges={"x": (0, 9)}).evidence == "tested"


def test_an_inconclusive_comparison_does_not_pass():
    never_finite = parse("def main(x: f32[4]):\n    return log(subtract(-1.0, absolute(x)))")
    other = parse("def main(x: f32[4]):\n    return x")
    with pytest.raises(AssertionError, match="could not be shown equivalent") as caught:
        irtest.assert_equivalent(never_finite, other)
    assert caught.value.report.verdict == "inconclusive"


def test_bad_input_is_an_error_and_no_failure(tmp_path):
    with pytest.raises(irtest.Error, match=r"missing\.onnx"):
        irtest.assert_equivalent(RELU, tmp_path / "missing.onnx")


def test_structural_equality_ignores_only_names():
    irtest.assert_structural_equal(RELU, parse("def main(v: f32[k, 4]):\n    return relu(v)"))
    with pytest.raises(AssertionError, match=r"(?s)trivial binding.*\+ z = y"):
        irtest.assert_structural_equal(RELU, ALIASED)


def test_a_failure_can_cross_processes():
    with pytest.raises(AssertionError) as caught:
        irtest.assert_equivalent(RELU, ABSOLUTE)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.report.verdict) == (str(caught.value), "different")


def test_pytest_shows_the_users_frames_and_not_ours(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import irtest\n"
        "a, b = (irtest.parse(f'def main(x: f32[4]): return {op}(x)') for op in ('relu', 'exp'))\n"
        "def test_one(): irtest.assert_equivalent(a, b)\n"
        "def test_two(): irtest.assert_structural_equal(a, b)\n"
        "def test_three(): irtest.check_pass(lambda module: b, a)\n"
        "def test_four(): irtest.assert_roundtrip(a, via=lambda module: b)\n"
    )
    command = [sys.executable, "-m", "pytest", "--tb=short", "--disable-plugin-autoload"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "4 failed" in printed
    assert "DIFFERENT" in printed
    assert "irtest/testing/" not in printed
