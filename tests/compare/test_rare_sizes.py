"""Faults that show only where several sizes are large together, or stand in some ratio."""

import pytest

from tests.compare.support import TESTED, WITNESS, answer, compare

PARAMS = "x: f32[n, 2], y: f32[m, 2]"
SIZES = ["n = gather(shape_of(x), [0])", "m = gather(shape_of(y), [0])"]
SHORTER = [*SIZES, "k = minimum(n, m)"]


def test_a_cap_on_the_shorter_of_two_lengths():
    a = [*SHORTER, "slice(x, [0], k, [0], [1])"]
    b = [*SHORTER, "slice(x, [0], minimum(k, [512]), [0], [1])"]
    report = compare(PARAMS, a, b)
    assert answer(report) == WITNESS
    assert min(map(len, report.witness.values())) > 512


@pytest.mark.parametrize(("limit", "expected"), [(799, WITNESS), (800, TESTED)])
def test_a_gate_on_the_shorter_side(limit, expected):
    a = [*SHORTER, "where(greater(k, 800), divide(x, 3.0), x)"]
    b = [*SHORTER, f"where(less_equal(k, {limit}), x, multiply(x, 0.33333334))"]
    assert answer(compare(PARAMS, a, b)) == expected


@pytest.mark.parametrize(
    "scaled",
    ["multiply(p, divide(224.0, q))", "multiply(divide(p, q), 100.0)"],
    ids=["equal sizes", "a size at the constant"],
)
def test_a_ratio_of_sizes_that_is_taken_in_floats(scaled):
    factor = 224 if "224" in scaled else 100
    a = [*SIZES, f"add(x, cast(floor_divide(multiply(n, {factor}), m), dtype=f32))"]
    b = [*SIZES, "p = cast(n, dtype=f32)", "q = cast(m, dtype=f32)", f"add(x, floor({scaled}))"]
    assert answer(compare(PARAMS, a, b)) == WITNESS
