"""Faults in narrow integers, behind a maximum, under a tolerance, and in opaque calls."""

import numpy as np
import onnx
import pytest

import irtest
from tests.compare.support import INCONCLUSIVE, TESTED, WITNESS, answer, compare
from tests.compare.test_hidden_faults import changed, model

RNG = np.random.default_rng(8)


@pytest.mark.parametrize(
    ("kept", "expected"), [("y", WITNESS), ("minimum(y, 32767.0)", TESTED)], ids=["lost", "kept"]
)
def test_rounding_does_not_excuse_a_wrap(kept, expected):
    a, b = (
        ["y = multiply(tanh(x), 32768.0)", f"cast(cast({y}, dtype=i32), dtype=i16)"]
        for y in ("clip(y, -32768.0, 32767.0)", kept)
    )
    assert answer(compare("x: f32[16]", a, b)) == expected


@pytest.mark.parametrize(("classes", "expected"), [(257, WITNESS), (256, TESTED)])
def test_a_class_must_fit_the_dtype_that_it_is_cast_to(classes, expected):
    a, b = "argmax(x, axis=0)", "cast(cast(argmax(x, axis=0), dtype=u8), dtype=i64)"
    assert answer(compare(f"x: f32[{classes}]", a, b)) == expected


@pytest.mark.parametrize(
    "narrow",
    [
        "cast(cumsum(cast(hit, dtype=i64), 0), dtype=u8)",
        "cast(cumsum(cast(hit, dtype=i64), 0), dtype=f16)",
        "cumsum(cast(hit, dtype=i8), 0)",
    ],
)
def test_a_tally_must_fit_its_dtype(narrow):
    a, b = (
        ["hit = equal(ids, 13)", y]
        for y in ("cumsum(cast(hit, dtype=i64), 0)", f"cast({narrow}, dtype=i64)")
    )
    assert answer(compare("ids: i64[n]", a, b)) == WITNESS


@pytest.mark.parametrize(("shift", "expected"), [(1, WITNESS), (0, TESTED)])
def test_a_chain_of_quotients_is_tried_at_its_steps(shift, expected):
    a = "floor_divide(maximum(n, 5), 680)"
    b = f"floor_divide(floor_divide(subtract(maximum(n, 5), {shift}), 170), 4)"
    assert answer(compare("n: i64[1]", a, b)) == expected


def test_every_key_of_a_list_is_tried():
    keys = np.unique(RNG.integers(0, 50_000, 120))
    a, b = (
        model("int64", [1, 1], lambda op, x, k=k: op.reduce_max(op.equal(x, k), [1]))
        for k in (keys, keys[:100])
    )
    assert irtest.diff(a, b).witness["x"].item() in keys[100:]


def test_a_count_of_ids_that_are_no_padding_reaches_one():
    count = "count = reduce_sum(cast(logical_not(equal(ids, -100)), dtype=f32), [0])"
    a, b = ([count, f"where(greater(count, {n}), count, 0.0)"] for n in (0.0, 1.0))
    assert answer(compare("ids: i64[40]", a, b)) == WITNESS


@pytest.mark.parametrize(("width", "expected"), [(30, WITNESS), (31, TESTED)])
def test_a_maximum_does_not_hide_a_candidate_that_one_side_lacks(width, expected):
    distance = np.arange(300) - np.arange(300)[:, None]

    def best_span(keep):
        def body(op, x):
            spans = op.multiply(op.reshape(op.softmax(x), [-1, 1]), op.softmax(op.sin(x)))
            return op.reduce_max(keep(op, spans), [0, 1])

        return model("float32", [300], body)

    a = best_span(lambda op, z: op.multiply(z, np.float32((distance > 0) & (distance < 31))))
    b = best_span(lambda op, z: op.where((distance > 0) & (distance < width), z, 0.0))
    assert (irtest.diff(a, b).verdict == "equivalent") == (expected == TESTED)


def test_a_candidate_that_is_lost_only_in_long_inputs_counts():
    def best_span(width):
        return [
            "at = arange(0, gather(shape_of(s), 0), 1)",
            "spans = multiply(reshape(softmax(s), [-1, 1]), softmax(e))",
            f"far = greater(subtract(at, reshape(at, [-1, 1])), {width})",
            "reduce_max(where(far, 0.0, spans), [0, 1])",
        ]

    assert answer(compare("s: f32[t], e: f32[t]", best_span(200), best_span(199))) == WITNESS


def test_an_input_that_is_cut_short_is_tried_far_past_the_cut():
    def unseen(cut):
        def body(op, x):
            seen = op.slice(x, [0], [cut], [0], [1])
            return op.reduce_max(op.gather(table, seen), [0])

        return model("int64", ["n"], body)

    table = RNG.standard_normal(9000, np.float32)
    assert answer(irtest.diff(unseen(2**62), unseen(700))) == WITNESS


@pytest.mark.parametrize(("ban", "expected"), [("x", WITNESS), ("add(x, bias)", TESTED)])
def test_an_infinity_that_is_meant_counts(ban, expected):
    lines = ["at = equal(arange(0, 9, 1), 3)", "bias = where(at, -inf, 0.0)"]
    a, b = ([*lines, y] for y in ("where(at, -inf, x)", ban))
    assert answer(compare("x: f32[9]", a, b)) == expected


@pytest.mark.parametrize("spoil", [lambda t: t, lambda t: changed(t, 17_123, 0)])
def test_a_tolerance_does_not_excuse_one_row_of_a_quantised_table(spoil):
    table = RNG.standard_normal((30_000, 16), np.float32)
    steps = np.rint(table * 20).astype(np.int8)
    stored = spoil(steps)
    a = model("int64", [4], lambda op, x: op.gather(table, x))
    b = model(
        "int64", [4], lambda op, x: op.divide(op.cast(op.gather(stored, x), dtype="float32"), 20.0)
    )
    assert answer(irtest.diff(a, b, atol=0.05)) == (TESTED if stored is steps else WITNESS)


def test_a_tolerance_does_not_excuse_a_tie_between_integers():
    a, b = (f"cast({test}(age, 187), dtype=f32)" for test in ("greater_equal", "greater"))
    assert answer(compare("age: i64[1]", a, b, atol=0.01)) == WITNESS


@pytest.mark.parametrize(("epsilon", "expected"), [(1e-10, WITNESS), (1e-6, TESTED)])
def test_a_tolerance_does_not_excuse_an_epsilon_that_underflows(epsilon, expected):
    power = "p = reduce_sum(multiply(x, x), [0])"
    a = [power, f"log(maximum(p, {epsilon}))"]
    b = [power, f"cast(log(cast(maximum(p, {epsilon}), dtype=f16)), dtype=f32)"]
    assert answer(compare("x: f32[8]", a, b, atol=0.1)) == expected


def ml_model(nodes):
    pytest.importorskip("onnxruntime")
    header = '<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 3]>'
    return onnx.parser.parse_model(f"{header} g (float[n, 2] x) => (float[n, m] y) {{{nodes}}}")


@pytest.mark.parametrize(("test", "expected"), [("GreaterOrEqual", WITNESS), ("Greater", TESTED)])
def test_a_tie_at_the_threshold_of_an_opaque_op_counts(test, expected):
    a = ml_model("y = ai.onnx.ml.Binarizer<threshold = 37.3>(x)")
    b = ml_model(f"t = Constant<value_float = 37.3>() c = {test}(x, t) y = Cast<to = 1>(c)")
    assert answer(irtest.diff(a, b)) == expected


def ladder(weights, scale, mode="BRANCH_LEQ"):
    """A tree that asks of the first feature, again and again, whether it is below a threshold."""
    splits = len(weights) - 1
    leaves, idle = list(range(splits, 2 * splits + 1)), [0] * len(weights)
    attrs = {
        "nodes_treeids": [0] * (2 * splits + 1),
        "nodes_nodeids": list(range(2 * splits + 1)),
        "nodes_featureids": [0] * (2 * splits + 1),
        "nodes_values": [0.37 * (at + 1) for at in range(splits)] + [0.0] * len(weights),
        "nodes_modes": [mode] * splits + ["LEAF"] * len(weights),
        "nodes_truenodeids": leaves[:-1] + idle,
        "nodes_falsenodeids": [*range(1, splits), leaves[-1], *idle],
        "target_treeids": idle,
        "target_nodeids": leaves,
        "target_ids": idle,
        "target_weights": weights.tolist(),
    }
    listed = ", ".join(f"{key} = {value}".replace("'", '"') for key, value in attrs.items())
    tree = f"t = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, {listed}>(x)"
    return ml_model(f"{tree} s = Constant<value_float = {scale}>() y = Mul(t, s)")


def test_a_rewrite_beside_an_opaque_call_hides_no_change_to_it():
    weights = RNG.standard_normal(40)
    a = ladder(weights, 0.1)
    assert answer(irtest.diff(a, ladder(weights * 0.1, 1.0))) == TESTED
    assert answer(irtest.diff(a, ladder(weights * 0.1, 1.0, "BRANCH_LT"))) == WITNESS
    lost = ladder(changed(weights * 0.1, 31, 0.0), 1.0)
    assert answer(irtest.diff(a, lost)) in (WITNESS, INCONCLUSIVE)


def test_a_counter_in_a_loop_is_brought_past_its_limit():
    def quiet_for(limit):
        return [
            "def body(trip, n):",
            "    more = where(less(gather(x, trip), -0.5), add(n, 1), 0)",
            f"    return True, more, greater(more, {limit})",
            "out = loop(body, gather(shape_of(x), 0), True, 0)",
            "out[1]",
        ]

    assert answer(compare("x: f32[t]", quiet_for(90), quiet_for(91))) == WITNESS


@pytest.mark.parametrize(("expert", "expected"), [(11, WITNESS), (slice(0), TESTED)])
def test_an_expert_that_is_seldom_chosen_is_reached(expert, expected):
    router, experts = RNG.standard_normal((8, 16), np.float32), RNG.standard_normal((16, 8))
    bias = changed(np.zeros(16, np.float32), 11, -5)

    def mixture(table):
        def body(op, x):
            chosen = op.argmax(op.add(op.matmul(op.tanh(x), router * 4), bias), axis=1)
            return op.cast(op.gather(table, chosen), dtype="float32")

        return model("float32", [1, 8], body)

    half = changed(experts, expert, 0).astype(np.float16)
    assert answer(irtest.diff(mixture(np.float32(experts)), mixture(half), atol=0.01)) == expected


@pytest.mark.parametrize("options", [{}, {"atol": 0.01}])
def test_a_mask_is_padded_at_lengths_past_its_window(options):
    def with_sinks(place):
        return [
            "at = arange(0, gather(shape_of(mask), 0), 1)",
            "near = less(absolute(subtract(reshape(at, [-1, 1]), at)), 200)",
            f"seen = logical_or(near, less({place}, 4))",
            "where(logical_and(seen, cast(mask, dtype=bool)), x, 0.0)",
        ]

    a, b = with_sinks("subtract(cumsum(mask, 0), 1)"), with_sinks("at")
    assert answer(compare("x: f32[t], mask: i64[t]", a, b, **options)) == WITNESS


def test_a_tolerance_does_not_excuse_an_overflow_on_one_token():
    table = changed(RNG.standard_normal((12_000, 8), np.float32), (7001, 2), 300)

    def normed(dtype):
        def body(op, x):
            rows = op.cast(op.gather(table, x), dtype=dtype)
            size = op.sqrt(op.reduce_mean(op.multiply(rows, rows), [1], keepdims=True))
            return op.cast(op.divide(rows, size), dtype="float32")

        return model("int64", [5], body)

    assert 7001 in irtest.diff(normed("float32"), normed("float16"), atol=0.02).witness["x"]
