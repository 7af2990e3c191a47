"""Faults that drawn inputs all but never show. None may pass, and a legal twin of each must."""

import numpy as np
import pytest

import irtest
from irtest.ir import Builder, tensor
from tests.compare.support import TESTED, WITNESS, answer, compare

RNG = np.random.default_rng(5)
WEIGHT = RNG.standard_normal((48, 12), np.float32) * 2
HEAD = RNG.standard_normal((12, 3000), np.float32)


def model(dtype, shape, body):
    b = Builder()
    b.function(body(b.op, b.param("x", tensor(dtype, shape))))
    return b.module()


def behind_a_layer(then):
    def body(op, x):
        return then(op, op.matmul(op.layer_norm(x, epsilon=1e-5), WEIGHT))

    return model("float32", ["n", 48], body)


def changed(array, index, value):
    copy = array.copy()
    copy[index] = value
    return copy


def plain_softplus(op, h):
    return op.log(op.add(op.exp(h), 1.0))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (lambda op, h: op.softplus(h), plain_softplus),
        (lambda op, h: op.add(h, 70.0), lambda op, h: op.sqrt(op.power(op.add(h, 70.0), 2.0))),
    ],
)
def test_a_dense_layer_does_not_hide_what_its_extremes_show(a, b):
    assert answer(irtest.diff(behind_a_layer(a), behind_a_layer(b))) == WITNESS


def test_the_bias_of_a_neuron_that_seldom_fires_counts():
    bias = changed(np.zeros(12, np.float32), 4, -70)
    a, b = (
        behind_a_layer(lambda op, h, shift=shift: op.relu(op.add(h, shift)))
        for shift in (bias, changed(bias, 4, -700))
    )
    assert answer(irtest.diff(a, b)) == WITNESS


def classifier(head, first=lambda op, scores: scores):
    return model("float32", [1, 12], lambda op, x: op.argmax(first(op, op.matmul(x, head)), axis=1))


@pytest.mark.parametrize("head", [HEAD[:, :-1], changed(HEAD, np.s_[:, 1234], 0) * 1.5])
def test_a_class_that_seldom_wins_counts(head):
    assert irtest.diff(classifier(HEAD), classifier(head)).verdict != "equivalent"


def test_a_monotone_op_before_a_ranking_may_go():
    scaled = classifier(HEAD, lambda op, scores: op.multiply(scores, 0.3))
    assert answer(irtest.diff(scaled, classifier(HEAD))) == TESTED


def test_one_wrong_threshold_among_many_counts():
    edges = np.linspace(-3, 3, 200, dtype=np.float32)
    a, b = (
        model("float32", [1, 1], lambda op, x, at=at: op.greater(x, at))
        for at in (edges, changed(edges, 77, edges[77] + 1e-3))
    )
    assert answer(irtest.diff(a, b)) == WITNESS


def test_one_wrong_cell_of_a_table_with_two_indices_counts():
    table = RNG.standard_normal((150, 170), np.float32)
    a, b = (
        model("int64", [1, 2], lambda op, x, t=t: op.gather_nd(t, x))
        for t in (table, changed(table, (91, 140), 0))
    )
    assert (irtest.diff(a, b).witness["x"] % (150, 170)).tolist() == [[91, 140]]


def test_conditions_that_each_hold_must_also_hold_together():
    centre = "c = cumsum(add(multiply(x, 0.0), 0.7), 0)"
    near = "near = cast(less(absolute(subtract(x, c)), 0.2), dtype=f32)"
    a = [centre, near, "add(x, reduce_min(near, [0]))"]
    assert compare("x: f32[10]", a, "x").verdict != "equivalent"


@pytest.mark.parametrize(("start", "expected"), [(1500, TESTED), (1501, WITNESS)])
def test_a_maximum_taken_in_chunks_must_read_every_element(start, expected):
    p, q = (
        f"reduce_max(slice(x, [{i}], [{j}], [0], [1]), [0])" for i, j in ((0, 1500), (start, 4000))
    )
    assert answer(compare("x: f32[4000]", "reduce_max(x, [0])", f"maximum({p}, {q})")) == expected


@pytest.mark.slow
def test_the_lower_of_two_trip_limits_is_reached():
    def halving(trips):
        body = ["    half = multiply(s, 0.5)", "    return greater(half, 1.0), half"]
        return ["def body(trip, s):", *body, f"loop(body, {trips}, True, x)"]

    assert answer(compare("x: f32", halving(500), halving(95))) == WITNESS


def test_a_kernel_is_tried_on_an_input_as_long_as_itself():
    taps = RNG.standard_normal((1, 1, 600), np.float32)
    a, b = (
        model("float32", [1, 1, "n"], lambda op, x, w=w: op.conv(x, w, pads=(w.size - 1, 0)))
        for w in (taps, taps[..., 100:])
    )
    assert answer(irtest.diff(a, b)) == WITNESS


def test_a_sum_is_tried_at_a_length_where_it_overflows():
    wide = "reduce_sum(multiply(cast(x, dtype=i64), 50000), [0])"
    narrow = "cast(reduce_sum(multiply(cast(x, dtype=i32), 50000), [0]), dtype=i64)"
    assert answer(compare("x: u8[n]", wide, narrow)) == WITNESS


@pytest.mark.parametrize("spoil", [lambda t: t[:-5], lambda t: changed(t, 4321, np.inf)])
def test_a_tolerance_does_not_excuse_a_token_that_is_lost(spoil):
    table = RNG.standard_normal((7000, 4), np.float32)

    def lookup(rows):
        return model("int64", [3], lambda op, x: op.cast(op.gather(rows, x), dtype="float32"))

    half = table.astype(np.float16)
    assert irtest.diff(lookup(table), lookup(half), atol=0.01).verdict == "equivalent"
    assert irtest.diff(lookup(table), lookup(spoil(half)), atol=0.01).verdict != "equivalent"


def test_a_threshold_between_values_is_not_sought_at_huge_sizes():
    guarded = "where(on, sqrt(where(on, x, 1.0)), 1.0)"
    a, b = (["on = greater(x, 0.0)", y] for y in (guarded, "where(on, sqrt(x), 1.0)"))
    assert answer(compare("x: f32[n, 4]", a, b, max_elements="1M")) == TESTED


def test_an_assertion_of_b_alone_is_aimed_at():
    refused = "cast(equal(x, 7719), dtype='int64')"
    b = [f"check = require({refused}, 0, message='no')", "both = (negative(x), check)", "both[0]"]
    assert compare("x: i64[2]", "negative(x)", b).verdict == "different"
