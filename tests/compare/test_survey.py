"""Heavy pairs, which are cleared by one run and their regions."""

import numpy as np
import pytest
from attrs import evolve

import irtest
from irtest.analysis.free_axes import free_axes
from irtest.compare import budgets
from irtest.io import paging
from tests.compare.support import TESTED, WITNESS, answer, compare, graph

LAYERS = 12


@pytest.fixture(params=[1 << 28, 1 << 19], ids=["roomy", "cramped"])
def all_heavy(monkeypatch, request):
    heavy = evolve(budgets.DEFAULT, heavy_run=0, probe_bytes=request.param)
    monkeypatch.setattr(budgets, "DEFAULT", heavy)


def layers(scaling, last=None):
    steps = ["h0 = sin(x)"]
    for at in range(LAYERS):
        scaled = (last if last and at == LAYERS - 1 else scaling).format(f"h{at}")
        steps += [f"s{at} = {scaled}", f"c{at} = cos(s{at})", f"h{at + 1} = add(c{at}, {at}.5)"]
    return [*steps, f"sin(h{LAYERS})"]


PLAIN, REWRITTEN = "divide({}, 3.0)", "multiply({}, 0.33333334)"


@pytest.mark.usefixtures("all_heavy")
def test_the_model_runs_once():
    report = compare("x: f32[n, 16384]", layers(PLAIN), layers(REWRITTEN))
    assert answer(report) == TESTED
    assert (report.coverage.trials, report.coverage.regions) == (1, LAYERS)


@pytest.mark.usefixtures("all_heavy")
@pytest.mark.parametrize("fault", ["multiply({}, 0.3334)", "negative({})"])
def test_a_fault_in_the_last_layer_is_found(fault):
    assert answer(compare("x: f32[n, 64]", layers(PLAIN), layers(REWRITTEN, fault))) == WITNESS


@pytest.mark.usefixtures("all_heavy")
@pytest.mark.parametrize(
    "b",
    [
        ["t = multiply(x, 0.33333334)", "minimum(t, 900.0)"],
        ["t = multiply(x, 0.33333334)", "slice(t, [0], [5000], [0], [1])"],
    ],
)
def test_what_the_one_run_does_not_reach_is_still_owed(b):
    assert answer(compare("x: f32[n, 4]", "divide(x, 3.0)", b)) == WITNESS


@pytest.mark.usefixtures("all_heavy")
@pytest.mark.parametrize(
    ("before", "a", "b", "after"),
    [
        ("log(relu(x))", "where(isinf(t), 0.0, t)", "multiply(t, 1.0000001)", "tanh(u)"),
        ("exp(x)", "subtract(1.0, reciprocal(add(t, 1.0)))", "divide(t, add(t, 1.0))", "sin(u)"),
        (
            "log(relu(x))",
            "where(greater(x, 0.0), t, 0.0)",
            "multiply(t, cast(greater(x, 0.0), dtype=f32))",
            "sin(u)",
        ),
        ("relu(x)", "subtract(0.0, t)", "negative(t)", "tanh(reciprocal(u))"),
        (
            "multiply(tanh(x), 32768.0)",
            "clip(t, -32768.0, 32767.0)",
            "t",
            "cast(cast(u, dtype=i32), dtype=i16)",
        ),
    ],
    ids=["guard", "overflow", "mask", "zero", "wrap"],
)
def test_inner_values_are_not_all_finite_or_ordinary(before, a, b, after):
    sides = ([f"t = {before}", f"u = {step}", after] for step in (a, b))
    assert answer(compare("x: f32[16]", *sides)) == WITNESS


@pytest.mark.usefixtures("all_heavy")
@pytest.mark.parametrize(("before", "runs_once"), [("tanh(x)", True), ("multiply(x, x)", False)])
def test_an_overflow_counts_only_where_the_bounds_allow_it(before, runs_once):
    a = [f"t = {before}", "s = multiply(t, 0.3)", "reduce_sum(s, [1])"]
    b = [f"t = {before}", "s = reduce_sum(t, [1])", "multiply(s, 0.3)"]
    assert (compare("x: f32[n, 16]", a, b).coverage.trials == 1) == runs_once


@pytest.mark.slow
@pytest.mark.parametrize("depth", [0, 12])
def test_a_size_that_starts_at_one_is_tried_at_two(depth):
    shared = ["h0 = x", *(f"h{at + 1} = sin(h{at})" for at in range(depth))]
    a = [*shared, f"divide(h{depth}, 3.0)"]
    b = [*shared, f"t = transpose(h{depth}, perm=[1, 0, 2, 3])", "multiply(t, 0.33333334)"]
    assert answer(compare("x: f32[n, n, 2048, 1024]", a, b)) == WITNESS


@pytest.mark.parametrize(
    ("steps", "free"),
    [
        (["softmax(x)"], ["x0", "x1"]),
        (["t = transpose(y, perm=[0, 2, 1])", "matmul(x, t)"], ["x0 y0", "x1", "y1"]),
        (["t = transpose(y, perm=[0, 2, 1])", "s = matmul(x, t)", "matmul(s, y)"], ["x0 y0", "x1"]),
        (["reduce_sum(x, [1])"], ["x0", "x2"]),
        (["multiply(x, f32[3, 1]([[1.0], [2.0], [3.0]]))"], ["x0", "x2"]),
        (["slice(x, [0], [2], [1], [1])"], ["x0", "x2"]),
        (["reshape(x, [6, 4])"], []),
    ],
)
def test_free_axes(steps, free):
    params = "x: f32[2, 3, 4]" + ", y: f32[2, 5, 4]" * (
        "y" in "".join(steps).replace("multiply", "")
    )
    main = graph(params, *steps).main
    groups = free_axes(main.params, main.bindings, [main.result])
    assert [" ".join(f"{var.name}{at}" for var, at in group) for group in groups] == free


def test_a_fault_in_one_row_of_many_is_not_cut_away():
    rows = np.ones((4096, 1), np.float32)
    rows[1234] = 1.001
    b = irtest.ir.Builder()
    x = b.param("x", irtest.ir.TensorType("float32", (4096, 64)))
    b.function(b.op.softmax(b.op.multiply(x, rows)))
    assert answer(irtest.diff(graph("x: f32[4096, 64]", "softmax(x)"), b.module())) == WITNESS


def test_constants_past_the_room_for_them_go_to_disk_unchanged(monkeypatch):
    monkeypatch.setattr(paging, "_MOST_HELD", 0)
    weight = np.random.default_rng(0).random((600, 700), np.float32)
    first, again = (paging.paged(weight.T) for _ in range(2))
    assert np.array_equal(first, weight.T)
    assert not first.flags.writeable
    assert np.shares_memory(first, again)
    weight[-1, -1] += 1
    assert np.array_equal(paging.paged(weight.T), weight.T)


@pytest.mark.usefixtures("all_heavy")
def test_a_crop_keeps_the_furthest_tap_of_either_side():
    weight = np.random.default_rng(0).standard_normal((8, 8, 3)).astype(np.float32) / 5
    weight[..., 0] *= 1e-4

    def causal(taps):
        b = irtest.ir.Builder()
        x = b.op.tanh(b.param("x", irtest.ir.TensorType("float32", (1, 8, 4000))))
        b.function(b.op.conv(x, taps, dilations=(64,), pads=(64 * (taps.shape[2] - 1), 0)))
        return b.module()

    assert answer(irtest.diff(causal(weight), causal(weight[..., 1:]))) == WITNESS
