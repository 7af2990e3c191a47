"""Graphs too deep to jitter whole: a stack of normalised layers, with each scale folded in `b`."""

import numpy as np
import pytest

import irtest
from irtest.ir import Builder, tensor
from tests.compare.support import INCONCLUSIVE, TESTED, WITNESS, answer, graph

LAYERS, WIDTH, CHOSEN = 24, 8, 11


def stack(folded=False, **changes):
    """`changes` replace steps of one layer."""
    rng, b = np.random.default_rng(0), Builder()
    x = b.param("x", tensor("float32", ["n", WIDTH]))
    for layer in range(LAYERS):
        steps = {
            "norm": lambda b, h: b.op.layer_norm(h, epsilon=1e-12),
            "activate": lambda b, h: b.op.relu(h),
            "carry": lambda b, h: h,
            **(changes if layer == CHOSEN else {}),
        }
        weight = rng.standard_normal((WIDTH, WIDTH), np.float32)
        with b.source(f"carry{layer}"):
            x = steps["carry"](b, x)
        with b.source(f"norm{layer}"):
            h = steps["norm"](b, x)
        with b.source(f"dense{layer}"):
            h = h if folded else b.op.multiply(h, 0.3)
            h = b.op.matmul(h, weight * np.float32(0.3) if folded else weight)
        with b.source(f"activate{layer}"):
            h = steps["activate"](b, h)
        x = b.op.add(x, h, name=f"sum{layer}")
    b.function(x)
    return b.module()


def test_only_the_regions_that_differ_are_tested():
    report = irtest.diff(stack(), stack(folded=True), trials=4)
    assert answer(report) == TESTED
    assert (report.coverage.regions, report.coverage.tested_ops) == (LAYERS, LAYERS)
    assert report.coverage.proved_ops == 3 * LAYERS


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("activate", lambda b, h: b.op.leaky_relu(h, alpha=0.1)),
        ("activate", lambda b, h: b.op.multiply(b.op.relu(h), 1.00002)),
        ("activate", lambda b, h: b.op.clip(h, 0.0, 1.0)),
        ("norm", lambda b, h: b.op.layer_norm(h, epsilon=1e-3)),
    ],
)
def test_a_fault_among_legal_rewrites_is_named(step, fault):
    report = irtest.diff(stack(), stack(folded=True, **{step: fault}), trials=4)
    assert answer(report) == WITNESS
    assert f"{step}{CHOSEN}" in report.culprit.b
    assert len(report.culprit.b) <= 2


def test_a_difference_that_the_ops_before_rule_out_is_cleared():
    capped = stack(activate=lambda b, h: b.op.clip(h, 0.0, 100.0))
    assert answer(irtest.diff(stack(), capped, trials=4)) == TESTED


def test_a_clip_is_ruled_out_by_the_range_of_the_inputs():
    def capped(b, h):
        return b.op.layer_norm(b.op.minimum(h, 1000.0), epsilon=1e-12)

    assert answer(irtest.diff(stack(), stack(norm=capped), ranges={"x": (0, 1)})) == TESTED
    assert answer(irtest.diff(stack(), stack(norm=capped), trials=4)) == WITNESS


@pytest.mark.slow
def test_a_suspect_with_two_readers_does_not_swallow_the_layers_after_it():
    capped = stack(folded=True, carry=lambda b, h: b.op.minimum(h, 23.0))
    report = irtest.diff(stack(), capped, ranges={"x": (0, 1)}, trials=4)
    assert answer(report) == INCONCLUSIVE
    assert f"carry{CHOSEN}" in report.reason
    assert report.coverage.regions >= LAYERS


def padded(params, *lines):
    """A graph that gives `y`, and is made large by a chain of ops on `x`."""
    chain = [f"z{at + 1} = sin(z{at})" for at in range(140)]
    return graph(params, "z0 = x", *chain, *lines, "y, z140")


def test_a_small_difference_on_a_late_sample_counts():
    a, b = (
        padded("x: f32[4], g: f32[4]", f"y = multiply(multiply(exp(x), {k}), g)")
        for k in (1.3, 1.30005)
    )
    x = np.array([0.1, 0.7, -0.3, 1.2], np.float32)
    closed, opened = {"x": x, "g": 0 * x}, {"x": x, "g": 0 * x + 1.1}
    assert answer(irtest.diff(a, b, inputs=[closed, closed, opened])) == WITNESS


def test_a_slightly_wrong_row_behind_a_computed_index_counts():
    def lookup(table):
        b = Builder()
        x, ids = b.param("x", tensor("float32", [4])), b.param("ids", tensor("int64", [2]))
        for _ in range(140):
            x = b.op.sin(x)
        b.function((x, b.op.gather(table, b.op.add(ids, 2))))
        return b.module()

    table = np.random.default_rng(0).standard_normal((5000, 4), np.float32)
    changed = table.copy()
    changed[1234] *= 1 + 5e-5
    assert 1232 in irtest.diff(lookup(table), lookup(changed)).witness["ids"]


def test_an_infinity_at_a_cut_point_is_a_value():
    a, b = (
        padded(
            "x: f32[n, 4]", f"s = where(greater(x, 50.0), {fill}, x)", "y = add(sigmoid(s), 1.0)"
        )
        for fill in ("-inf", "-10.0")
    )
    assert answer(irtest.diff(a, b)) == WITNESS


def test_a_wrong_weight_on_a_seldom_active_channel_is_not_cleared():
    def dense(weight):
        b = Builder()
        x = b.param("x", tensor("float32", [1, 40]))
        for _ in range(140):
            x = b.op.sin(x)
        bias = np.where(np.arange(40) == 7, -0.14, 0).astype(np.float32)
        b.function(b.op.matmul(b.op.relu(b.op.add(b.op.tanh(x), bias)), weight))
        return b.module()

    weight = np.random.default_rng(0).standard_normal((40, 40), np.float32)
    changed = weight.copy()
    changed[7, 3] += 1
    assert answer(irtest.diff(dense(weight), dense(changed), trials=4)) == WITNESS


@pytest.mark.parametrize("scale", [0.5, 1.00005])
def test_an_output_is_not_cleared_by_a_label_computed_from_it(scale):
    a, b = (
        padded("x: f32[4], s: f32[2, 4]", f"p = {scores}", "y = (p, greater(p, 0.0))")
        for scores in ("add(s, s)", f"where(greater(s, 6.0), multiply(s, {2 * scale}), add(s, s))")
    )
    assert answer(irtest.diff(a, b)) == WITNESS


def test_a_small_gap_that_later_ops_amplify_counts():
    a, b = (
        padded("x: f32[4], s: f32[4]", f"y = tanh(divide(1.0, {negated}))")
        for negated in ("subtract(0.0, s)", "negative(s)")
    )
    assert answer(irtest.diff(a, b)) == WITNESS


@pytest.mark.parametrize(("scale", "expected"), [(1.0, TESTED), (1.00005, WITNESS)])
def test_a_wide_activation_is_judged_where_its_sides_are_furthest_apart(scale, expected):
    half = "add(1.0, erf(multiply(s, 0.70710677)))"
    rare = f"where(less(absolute(subtract(s, 3.3)), 0.05), {0.5 * scale}, 0.5)"
    a, b = (
        padded("x: f32[4], s: f32[64, 128, n]", f"y = {y}")
        for y in ("gelu(s)", f"multiply(multiply(s, {half}), {rare})")
    )
    assert answer(irtest.diff(a, b, trials=3)) == expected


@pytest.mark.slow
def test_values_equal_by_chance_far_away_do_not_hide_the_culprit():
    def drifting(wrong):
        b = Builder()
        x = b.param("x", tensor("float32", [4]))
        for at in range(800):
            with b.source(f"step{at}"):
                x = b.op.add(b.op.negative(x), 0.1 + at * 2e-3 + 0.25 * (at == wrong))
        b.function(x)
        return b.module()

    assert irtest.diff(drifting(None), drifting(400)).culprit.b == ["step400"]


def test_halves_of_a_value_are_not_drawn_apart_from_it():
    def rotated(split):
        b = Builder()
        op, x = b.op, b.param("x", tensor("float32", ["n", 8]))
        angles = np.linspace(0, 1, 4, dtype=np.float32)
        cos, sin = np.cos(angles), np.sin(angles)
        for layer in range(3):
            z = op.matmul(op.tanh(x), np.random.default_rng(layer).random((8, 8), np.float32))
            p, q = (op.slice(z, [at], [at + 4], [1], [1]) for at in (0, 4))
            if split:
                first = op.subtract(op.multiply(p, cos), op.multiply(q, sin))
                x = op.concat(first, op.add(op.multiply(q, cos), op.multiply(p, sin)), axis=1)
            else:
                turned = op.multiply(op.concat(op.negative(q), p, axis=1), np.tile(sin, 2))
                x = op.add(op.multiply(z, np.tile(cos, 2)), turned)
        b.function(x)
        return b.module()

    report = irtest.diff(rotated(False), rotated(True))
    assert (report.verdict, report.coverage.regions) == ("equivalent", 3)
