"""`equivalent` is earned: what only one side has is reached, ruled out, or reported as open."""

import numpy as np
import pytest

import irtest
from irtest.ir import Builder, symbol, tensor
from tests.compare.support import INCONCLUSIVE, TESTED, WITNESS, answer, compare

POSITIONS = ["n = gather(shape_of(x), 0)", "at = arange(0, n, 1)"]
DISTANCES = [*POSITIONS, "d = subtract(reshape(at, [-1, 1]), at)"]


def windowed(test):
    return [*DISTANCES, f"near = {test}", "w = where(near, 1.0, 0.0)", "matmul(w, x)"]


@pytest.mark.parametrize("window", [24, 300, 2500])
def test_a_window_that_is_off_by_one_is_found_at_a_size_past_it(window):
    a, b = (windowed(f"{op}(d, {window})") for op in ("less", "less_equal"))
    report = compare("x: f32[s, 2]", a, b)
    assert (answer(report), report.culprit.b[0]) == (WITNESS, "near")
    assert len(report.witness["x"]) > window


def test_a_window_may_be_spelled_another_way():
    a, b = windowed("less(d, 300)"), windowed("less_equal(d, 299)")
    assert compare("x: f32[s, 2]", a, b).verdict == "equivalent"


@pytest.mark.parametrize("hidden", ["padding", "logical_not(padding)"])
def test_a_mask_of_either_polarity_does_not_hide_a_window(hidden):
    a, b = (windowed(f"logical_and({op}(d, 700), {hidden})") for op in ("less", "less_equal"))
    assert answer(compare("x: f32[s, 2], padding: bool[s]", a, b)) == WITNESS


def test_positions_that_are_counted_in_half_precision_are_found_out():
    a = [*POSITIONS, "add(x, cast(at, dtype=f32))"]
    b = [*POSITIONS, "add(x, cast(cast(at, dtype=f16), dtype=f32))"]
    report = compare("x: f32[s]", a, b)
    assert answer(report) == WITNESS
    assert len(report.witness["x"]) > 2048


def test_a_window_past_what_can_be_run_is_open_and_names_the_flag():
    a, b = windowed("less(d, 3000000)"), windowed("less_equal(d, 3000000)")
    report = compare("x: f32[s, 2]", a, b)
    assert answer(report) == INCONCLUSIVE
    assert "near" in report.open[0].op
    assert "--dim" in report.open[0].flag
    assert compare("x: f32[s, 2]", a, b, dims={"s": 50}).verdict == "equivalent"


def with_positions(rows):
    b = Builder()
    x = b.param("x", tensor("float32", [symbol("s"), 4]))
    table = np.random.default_rng(0).standard_normal((5000, 4), np.float32)[:rows]
    at = b.op.arange(0, b.op.gather(b.op.shape_of(x), 0), 1)
    b.function(b.op.add(x, b.op.gather(table, at)))
    return b.module()


def test_a_position_table_that_is_cut_short_fails_past_its_end():
    report = irtest.diff(with_positions(5000), with_positions(3000))
    assert (answer(report), report.gaps[0].problem) == (WITNESS, "fails")
    assert irtest.diff(with_positions(3000), with_positions(5000)).verdict == "equivalent"


def embedding(scale_inside, wrong_row=None):
    table = np.random.default_rng(0).standard_normal((30_000, 8), np.float32)
    b = Builder()
    ids = b.param("ids", tensor("int64", [symbol("n")]))
    if scale_inside:
        table = table * np.float32(1.7)
        table[wrong_row] *= 1 if wrong_row is None else 1.01
        b.function(b.op.gather(table, ids))
    else:
        b.function(b.op.multiply(b.op.gather(table, ids), np.float32(1.7)))
    return b.module()


def test_every_row_of_a_table_that_was_folded_is_tried():
    assert answer(irtest.diff(embedding(False), embedding(True))) == TESTED
    report = irtest.diff(embedding(False), embedding(True, wrong_row=21_212))
    assert 21_212 in report.witness["ids"] % 30_000


def test_a_culprit_says_where_two_tables_differ():
    report = irtest.diff(embedding(True), embedding(True, wrong_row=21_212))
    assert "most at [21212, " in report.culprit.tables


def behind_a_norm(limit):
    weight = np.random.default_rng(0).standard_normal((256, 256), np.float32) / 16
    b = Builder()
    x = b.param("x", tensor("float32", [2, 256]))
    y = b.op.matmul(b.op.layer_norm(b.op.matmul(x, weight), epsilon=1e-5), weight)
    b.function(y if limit is None else b.op.minimum(y, np.float32(limit)))
    return b.module()


def test_a_clip_that_no_draw_reaches_is_climbed_to():
    assert answer(irtest.diff(behind_a_norm(None), behind_a_norm(11))) == WITNESS


def test_a_clip_that_no_input_reaches_is_ruled_out():
    assert answer(irtest.diff(behind_a_norm(None), behind_a_norm(40))) == TESTED


@pytest.mark.parametrize(("op", "limit"), [("sigmoid", 1.0), ("tanh", 2.0), ("softmax", 1.0)])
def test_a_clip_is_idle_behind_a_bounded_op(op, limit):
    assert answer(compare("x: f32[n, 4]", f"{op}(x)", f"minimum({op}(x), {limit})")) == TESTED
    assert answer(compare("x: f32[n, 4]", f"{op}(x)", f"minimum({op}(x), 0.999)")) == WITNESS


def test_a_culprit_lies_inside_the_branch():
    def branching(op):
        inner = ["    u = sin(x)", f"    v = {op}(u)", "    y = add(v, x)"]
        return ["if greater(reduce_sum(x, [0]), 0.0):", *inner, "else:", "    y = x", "y"]

    assert compare("x: f32[4]", branching("exp"), branching("tanh")).culprit.b == ["v"]


def test_a_culprit_lies_inside_the_loop():
    def looping(op):
        inner = ["    u = sin(s)", f"    v = {op}(u)", "    return True, add(v, s)"]
        return ["def body(trip, s):", *inner, "loop(body, 3, True, x)"]

    assert compare("x: f32[4]", looping("exp"), looping("tanh")).culprit.b == ["v"]


def test_a_pool_wider_than_its_input_is_no_witness():
    a = "reduce_max(slice(x, [0], [1], [2], [1]), [2], keepdims=True)"
    b = [
        "p = max_pool(x, window=[3])",
        f"add({a}, multiply(reduce_sum(tanh(p), [2], keepdims=True), 0.0))",
    ]
    assert compare("x: f32[1, 1, n]", a, b).verdict != "different"


def test_a_cast_of_infinity_whose_result_is_dropped_does_not_spoil_the_trial():
    def buckets(scaled):
        far = f"far = cast({scaled}, dtype=i64)"
        chosen = "cast(where(less(at, 2), at, far), dtype=f32)"
        return [*POSITIONS, "p = cast(at, dtype=f32)", far, f"add(x, {chosen})"]

    a, b = buckets("multiply(log(p), 3.0)"), buckets("multiply(log(p), 4.0)")
    assert answer(compare("x: f32[s]", a, b)) == WITNESS


def test_a_tolerance_does_not_excuse_a_wrong_integer():
    a = "add(argmax(x, axis=1), 1000)"
    assert compare("x: f32[n, 9]", a, f"add({a}, 1)", rtol=0.01).verdict == "different"


def test_a_tolerance_excuses_an_index_that_follows_from_a_near_tie():
    a, b = "argmax(x, axis=1)", "argmax(cast(x, dtype=f16), axis=1)"
    assert compare("x: f32[4000, 9]", a, b, rtol=0.01).verdict == "equivalent"


def test_a_pass_reports_its_margin():
    report = compare("x: f32[n, 64]", "multiply(multiply(x, 1.1), 1.3)", "multiply(x, 1.43)")
    assert 0 < report.margins[0].gap <= report.margins[0].allowed < 1e-4


def test_a_guard_of_a_sum_that_cannot_vanish_is_ruled_out():
    lines = ["best = top_k(softmax(x), 2, axis=1)", "w = best[0]"]
    total = "reduce_sum(w, [1], keepdims=True)"
    a, b = ([*lines, f"divide(w, {y})"] for y in (total, f"maximum({total}, 1e-9)"))
    assert answer(compare("x: f32[n, 8]", a, b)) == TESTED
