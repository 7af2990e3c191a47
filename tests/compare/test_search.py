"""Finding inputs: validity, direction, and honesty when they cannot be found."""

import numpy as np
import pytest

import irtest
from irtest.compare import ordinary_inputs
from irtest.ir import Builder, tensor
from tests.compare.support import INCONCLUSIVE, TESTED, WITNESS, answer, compare, graph


def test_a_failure_that_canonicalisation_folds_away_still_counts():
    report = compare("x: f32[n, 6]", "x", ["y = reshape(x, [1, 6])", "reshape(y, [-1, 6])"])
    assert (answer(report), report.gaps[0].problem) == (WITNESS, "fails")
    assert "y" in report.culprit.b


def test_b_may_run_on_more_inputs_than_a():
    report = compare("x: f32[n, 6]", "reshape(reshape(x, [1, 6]), [-1, 6])", "x")
    assert report.verdict == "equivalent"


def test_indices_stay_within_their_table():
    params = "table: f32[50, 3], ids: i64[n]"
    report = compare(params, "tanh(gather(table, add(ids, 2)))", "gather(tanh(table), add(ids, 2))")
    assert answer(report) == TESTED
    assert report.assumed[0] == "ids in [-2, 48)"
    assert report.coverage.valid_trials > 0.9 * report.coverage.trials


def test_one_wrong_row_of_a_large_table_is_aimed_at():
    def lookup(table):
        b = Builder()
        b.function(b.op.gather(table, b.param("ids", tensor("int64", [2]))))
        return b.module()

    table = np.random.default_rng(0).standard_normal((40_000, 4), np.float32)
    changed = table.copy()
    changed[31_337, 2] += 0.01
    assert 31_337 in irtest.diff(lookup(table), lookup(changed)).witness["ids"]


def test_an_integer_mask_is_zero_or_one():
    sides = "multiply(attention_mask, attention_mask)", "attention_mask"
    assert answer(compare("attention_mask: i64[2, 5]", *sides)) == TESTED
    assert answer(compare("ids: i64[2, 5]", "multiply(ids, ids)", "ids")) == WITNESS


def test_a_threshold_is_followed_back_to_the_input():
    shifted = "y = add(multiply(x, 4.0), 3.0)"
    report = compare("x: f32[3]", [shifted, "less(y, 1000.0)"], [shifted, "less_equal(y, 1000.0)"])
    assert 249.25 in report.witness["x"]
    assert "only on extreme input" in report.reason


def test_ranges_bound_the_inputs():
    assert answer(compare("x: f32[9]", "x", "relu(x)", ranges={"x": (0, 255)})) == TESTED
    report = compare("x: f32[9]", "x", "minimum(x, 250.0)", ranges={"x": (0, 255)})
    assert 250 < report.witness["x"].max() <= 255


def test_given_samples_are_what_is_tested():
    positive = {"x": np.array([1, 2, 3], np.float32)}
    report = compare("x: f32[n]", "x", "relu(x)", inputs=positive)
    assert (answer(report), report.coverage.trials) == (TESTED, 1)
    more = compare("x: f32[n]", "x", "relu(x)", inputs=positive, trials=5)
    assert (answer(more), more.witness["x"].shape) == (WITNESS, (3,))


def test_trials_counts_the_trials():
    sides = "x: f32[4]", "add(x, x)", "multiply(x, 2.0)"
    assert compare(*sides, trials=7).coverage.valid_trials == 7
    assert answer(compare(*sides, trials=0)) == INCONCLUSIVE


def test_the_same_seed_gives_the_same_witness():
    first, again, other = (compare("x: f32[64]", "x", "relu(x)", seed=seed) for seed in (3, 3, 4))
    assert np.array_equal(first.witness["x"], again.witness["x"])
    assert not np.array_equal(first.witness["x"], other.witness["x"])


def test_a_witness_is_ordinary_small_and_plain():
    report = compare("x: f32[n, m]", "x", "relu(x)")
    assert "ordinary" in report.reason
    assert report.witness["x"].shape == (1, 1)
    assert report.witness["x"].item() == pytest.approx(round(report.witness["x"].item(), 2))


def test_nothing_but_nan_is_not_equivalent():
    never = "y = log(subtract(-1.0, absolute(x)))"
    report = compare("x: f32[3]", [never, "y"], [never, "add(y, 1.0)"])
    assert answer(report) == INCONCLUSIVE
    assert "--inputs" in report.reason


def test_an_output_that_is_never_finite_is_not_equivalent():
    never = "y = log(subtract(-1.0, absolute(x)))"
    assert answer(compare("x: f32[3]", [never, "x, y"], [never, "x, exp(y)"])) == INCONCLUSIVE


def branching(condition, rare):
    return [f"if {condition}:", f"    y = {rare}", "else:", "    y = x", "y"]


def test_a_rare_branch_is_aimed_at():
    total = "reduce_sum(multiply(x, x), [0])"
    condition = f"less(absolute(subtract({total}, 777.0)), 0.5)"
    report = compare("x: f32[5]", branching(condition, "exp(x)"), branching(condition, "tanh(x)"))
    assert answer(report) == WITNESS


NEVER = "less(reduce_sum(absolute(x), [0]), -1.0)"
NEVER_BUT_NOT_BY_BOUNDS = "greater(reduce_max(add(sin(x), cos(x)), [0]), 1.5)"


def test_a_differing_branch_that_bounds_rule_out_is_no_obstacle():
    report = compare("x: f32[5]", branching(NEVER, "exp(x)"), branching(NEVER, "tanh(x)"))
    assert answer(report) == TESTED


@pytest.mark.slow
def test_a_differing_branch_never_taken_is_inconclusive():
    a, b = (branching(NEVER_BUT_NOT_BY_BOUNDS, rare) for rare in ("exp(x)", "tanh(x)"))
    report = compare("x: f32[5]", a, b)
    assert answer(report) == INCONCLUSIVE
    assert any(x.op.startswith("y") for x in report.open)


def test_an_untaken_branch_that_both_sides_have_is_no_obstacle():
    never = "less(reduce_sum(absolute(x), [0]), -1.0)"
    a, b = (
        [f"x = {twice}", *branching(never, "exp(x)")] for twice in ("add(z, z)", "multiply(z, 2.0)")
    )
    assert answer(compare("z: f32[5]", a, b)) == TESTED


def test_inputs_past_the_limit_are_inconclusive():
    report = compare("x: f32[1000000, 1000000]", "add(x, x)", "multiply(x, 2.0)")
    assert answer(report) == INCONCLUSIVE


def test_random_ops_draw_alike_whatever_their_order():
    a = ["p = random_normal([3], 0)", "q = random_uniform([3], 0)", "add(subtract(p, q), x)"]
    assert compare("x: f32[3]", a, [a[1], a[0], a[2]]).verdict == "equivalent"


def test_two_draws_are_not_one():
    a = ["p = random_normal([3], 0)", "q = random_normal([3], 0)", "add(subtract(p, q), x)"]
    assert answer(compare("x: f32[3]", a, [a[0], "add(subtract(p, p), x)"])) == WITNESS


def test_ordinary_inputs_are_valid():
    model = graph("x: f32[n], w: f32[m]", "add(log(reshape(x, [-1, 6])), unsqueeze(w, [1]))")
    (result,) = irtest.compile(model)(**ordinary_inputs(model))
    assert np.isfinite(result).all()


@pytest.mark.parametrize(
    ("params", "a", "b"),
    [
        (
            "x: f32[n, 6]",
            "greater(reduce_sum(x, [1]), 37.5)",
            "greater_equal(reduce_sum(x, [1]), 37.5)",
        ),
        ("x: f32[3]", "greater(softmax(x), 0.9)", "greater(softmax(x), 0.901)"),
        ("x: f32[n]", "x", "slice(x, [0], [65535], [0], [1])"),
        (
            "x: f32[n]",
            "argmax(x, axis=0)",
            "cast(cast(argmax(x, axis=0), dtype='int8'), dtype='int64')",
        ),
        (
            "x: f64[4], y: f64[4]",
            "less(x, y)",
            "less(cast(x, dtype='float32'), cast(y, dtype='float32'))",
        ),
        ("x: i32[4]", "x", "minimum(x, 1000000000)"),
        ("x: i64[4]", "equal(x, 1234567890123456789)", "equal(x, 1234567890123456790)"),
        ("s: string[4]", "equal(s, string('cat'))", "equal(s, string('dog'))"),
        ("masked: i64[3], h: f32[9]", "gather(h, masked)", "gather(h, minimum(masked, 1))"),
    ],
)
def test_what_few_inputs_show_is_aimed_at(params, a, b):
    assert answer(compare(params, a, b)) == WITNESS


def test_a_range_of_large_integers_is_kept():
    report = compare("x: i32[4]", "x", "maximum(x, 1000000000)", ranges={"x": (1.5e9, 2e9)})
    assert answer(report) == TESTED


@pytest.mark.slow
def test_an_untaken_branch_that_reads_another_value_is_inconclusive():
    never = NEVER_BUT_NOT_BY_BOUNDS
    a, b = ([f"u = multiply(x, {k})", *branching(never, "exp(u)")] for k in (2.0, 3.0))
    assert answer(compare("x: f32[5]", a, b)) == INCONCLUSIVE


def test_random_ops_may_be_renamed_and_commuted():
    a = ["p = random_normal([3], 0)", "q = random_normal([3], 0)", "add(multiply(p, x), q)"]
    b = ["r = random_normal([3], 0)", "s = random_normal([3], 0)", "add(s, multiply(r, x))"]
    assert compare("x: f32[3]", a, b).verdict == "equivalent"


@pytest.mark.slow
def test_a_b_that_never_ends_is_not_equivalent():
    def doubling(trips):
        step = "    return less(absolute(v), 9.0), add(v, v)"
        return ["def body(trip, v):", step, f"(y,) = loop(body, {trips}, True, x)", "y"]

    assert answer(compare("x: f32", doubling(300), doubling(10**8), max_trips=500)) == INCONCLUSIVE


def test_a_negative_zero_reaches_every_input():
    a, b = (f"relu(u), tanh(reciprocal({x}))" for x in ("add(x, 0.0)", "x"))
    assert answer(compare("u: f32[5, m], x: f32[1]", a, b)) == WITNESS


def test_a_tie_of_rounding_is_solved_for():
    scaled = "s = divide(relu(subtract(relu(x), 0.25)), 1024.0)"
    a, b = ([scaled, f"minimum({y}, 1.0)"] for y in ("rint(s)", "floor(add(s, 0.5))"))
    assert answer(compare("x: f32[1]", a, b)) == WITNESS


def test_a_witness_with_a_negative_index_says_how_to_rule_it_out():
    sides = "x: f32[5], i: i64[3]", "gather(x, i)", "gather(x, maximum(i, 0))"
    assert "--range i=0:4" in compare(*sides).notes[-1]
    assert answer(compare(*sides, ranges={"i": (0, 4)})) == TESTED


RARE = "less(absolute(subtract(reduce_sum(multiply(x, x), [0]), 777.0)), 0.5)"
SCALED = "s = divide(relu(subtract(relu(x), 0.25)), 1024.0)"


@pytest.mark.parametrize(
    ("params", "a", "b"),
    [
        (
            "x: f32[n, 6]",
            *([f"{op}(reduce_sum(x, [1]), 37.5)"] for op in ("greater", "greater_equal")),
        ),
        ("x: f32[3]", *([f"greater(softmax(x), {k})"] for k in (0.9, 0.901))),
        ("x: f32[1]", *([SCALED, f"minimum({y}, 1.0)"] for y in ("rint(s)", "floor(add(s, 0.5))"))),
        ("x: f32[5]", branching(RARE, "exp(x)"), branching(RARE, "tanh(x)")),
        ("x: f32[5]", branching(NEVER, "exp(x)"), branching(NEVER, "tanh(x)")),
        (
            "x: f32[5]",
            *([f"u = multiply(x, {k})", *branching(NEVER, "exp(u)")] for k in (2.0, 3.0)),
        ),
    ],
)
def test_unrelated_ops_beside_a_pair_do_not_change_its_verdict(params, a, b):
    def beside(lines):
        return [
            *(f"w{at + 1} = sin(w{at})" for at in range(130)),
            *lines[:-1],
            f"{lines[-1]}, w130",
        ]

    padded = compare(f"{params}, w0: f32[4]", beside(a), beside(b))
    assert answer(padded) == answer(compare(params, a, b))
