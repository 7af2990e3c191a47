import numpy as np
import pytest

import irtest
from irtest.compare.rounding.narrow import rounded

NORM = """
def main(x: f32[4, 8], keep: bool[8]):
    h = cast(multiply(x, {scale}), dtype="{dtype}")
    bias = cast(where(keep, 0.0, -1e30), dtype="{dtype}")
    square = multiply(h, h)
    unit = divide(h, sqrt(reduce_mean(square, [1], keepdims=True)))
    return cast(softmax(add(multiply(unit, {gain}), bias)), dtype="float32")
"""
GIVEN = {"x": np.random.default_rng(0).normal(size=(4, 8)).astype("f"), "keep": np.arange(8) < 6}


def compared(scale, gain=3.0, **options):
    a = irtest.parse(NORM.format(scale=scale, dtype="float32", gain=3.0))
    b = irtest.parse(NORM.format(scale=scale, dtype="float16", gain=gain))
    return irtest.diff(a, b, inputs=GIVEN, **options)


@pytest.mark.parametrize("options", [{}, {"min_cosine": 0.999}])
def test_an_absorbed_overflow_is_the_culprit_and_not_the_mask_before_it(options):
    report = compared(900.0, **options)
    assert report.culprit.b == ["square"]
    assert "overflow" in report.reason
    assert "irtest precision" in str(report)
    assert "--min-cosine" not in str(report)


def test_another_fault_is_not_called_an_overflow():
    report = compared(1.0, gain=-3.0, min_cosine=0.999)
    assert report.verdict == "different"
    assert "overflow" not in str(report)
    assert "would pass" not in str(report)


def test_rounding_in_float32_is_that_of_a_cast():
    bits = np.random.default_rng(0).integers(0, 2**32, 200_000, np.uint32)
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype("f")
    with np.errstate(all="ignore"):
        x = np.concatenate(
            [bits.view("f"), halves, (halves[1:] + halves[:-1]) / 2, np.float32([65519, 65520])]
        )
        np.testing.assert_array_equal(rounded(x, "float16"), x.astype("e").astype("f"), strict=True)
