"""Faults that show only at some sizes: several large together, a ratio, or one past a window."""

import numpy as np
import pytest

import irtest
from irtest.ir import Builder, symbol, tensor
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


def built(shape, compute):
    b = Builder()
    sizes = [symbol(size) if isinstance(size, str) else size for size in shape]
    b.function(compute(b.op, b.param("x", tensor("float32", sizes))))
    return b.module()


def drawn(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(("factor", "expected"), [(0, WITNESS), (1 + 2**-23, TESTED)])
def test_the_far_corner_of_a_table_that_two_sizes_cut(factor, expected):
    def adding(table):
        return lambda op, x: op.add(x, op.slice(table, [0, 0], op.shape_of(x), [0, 1], [1, 1]))

    table, other = drawn(128, 128), drawn(128, 128)
    other[64:, 64:] *= np.float32(factor)
    assert answer(irtest.diff(*(built("hw", adding(x)) for x in (table, other)))) == expected


def test_the_ends_of_a_table_that_is_cut_from_its_centre():
    def centre(table):
        def compute(op, x):
            n = op.shape_of(x)
            return op.slice(table, op.subtract([2048], n), op.add([2047], n), [0], [1])

        return built("n", compute)

    table, other = drawn(4095), drawn(4095)
    other[:600] = 0
    assert answer(irtest.diff(centre(table), centre(other))) == WITNESS


@pytest.mark.parametrize("scale", [1, 0.5, 0.7])
def test_a_pool_is_tried_past_its_window(scale):
    def resized(op, x):
        return op.resize(x, np.float32([scale]), np.float32([]), axes=(2,))

    def whole(op, x):
        return op.multiply(y := resized(op, x), op.reduce_max(y, [2], keepdims=True))

    def local(op, x):
        return op.multiply(y := resized(op, x), op.max_pool(y, window=(201,), pads=(100, 100)))

    assert answer(irtest.diff(built((1, 2, "n"), whole), built((1, 2, "n"), local))) == WITNESS


def test_a_centre_crop_may_be_spelled_two_ways():
    cut = "slice(x, start, add(start, k), [0], [1])"
    a = [*SHORTER, "start = floor_divide(subtract(n, k), [2])", cut]
    b = [*SHORTER, "start = floor_divide(maximum(subtract(n, m), [0]), [2])", cut]
    assert compare(PARAMS, a, b).verdict == "equivalent"
