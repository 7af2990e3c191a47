import numpy as np
import pytest

from irtest.compare.rounding.tolerance import measure
from tests.compare.support import TESTED, WITNESS, answer, compare

PARAMS = "x: f32[n, 16], w: f32[16, 16]"
EXACT = ["h = tanh(matmul(x, w))", "g = sin(h)", "k = exp(g)", "m = log1p(k)", "y = sqrt(m)", "y"]
ROUNDED = [
    "h = tanh(matmul(x, w))",
    "g = divide(rint(multiply(sin(h), 64.0)), 64.0)",
    *EXACT[2:],
]


def test_measures_follow_their_definitions():
    drift = measure("y", np.array([[3.0, 4.0], [1.0, 0.0]]), np.array([[3.0, 4.0], [0.0, 1.0]]))
    assert (drift.max_error, drift.top1) == (1, 0.5)
    assert drift.cosine == pytest.approx(25 / 26)
    assert drift.sqnr_db == pytest.approx(10 * np.log10(26 / 2))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, WITNESS),
        ({"atol": 0.01}, TESTED),
        ({"atol": 1e-4}, WITNESS),
        ({"rtol": 0.01}, TESTED),
        ({"min_cosine": 0.9999}, TESTED),
        ({"min_cosine": 0.99999999}, WITNESS),
        ({"min_cosine": 0.9, "atol": 1e-4}, WITNESS),
    ],
)
def test_the_users_measure_replaces_ours(options, expected):
    assert answer(compare(PARAMS, EXACT, ROUNDED, **options)) == expected


def test_the_report_gives_the_tolerance_that_would_pass():
    passing = compare(PARAMS, EXACT, ROUNDED, atol=1e-6).lossy.passing
    for name, value in passing.items():
        assert answer(compare(PARAMS, EXACT, ROUNDED, **{name: value})) == TESTED
    assert answer(compare(PARAMS, EXACT, ROUNDED, atol=passing["atol"] * 0.85)) == WITNESS


def test_the_largest_jump_is_where_precision_is_lost():
    report = compare(PARAMS, EXACT, ROUNDED, atol=0.01)
    assert [layer.name for layer in report.lossy.layers] == ["g", "k", "m", "y"]
    assert report.lossy.largest_jump == "g"
    assert "g   <- largest jump" in str(report)


def test_no_tolerance_excuses_a_nan():
    assert answer(compare("x: f32[99]", "x", "power(sqrt(x), 2.0)", min_cosine=-1)) == WITNESS


def test_flags_are_varied_apart():
    assert answer(compare("x: bool, y: bool", "x", "y", atol=1e-3)) == WITNESS
