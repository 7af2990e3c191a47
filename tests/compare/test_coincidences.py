"""Faults that take two rare things at once, or one exact number. A legal twin of each must pass."""

import numpy as np
import pytest

import irtest
from tests.compare.support import TESTED, WITNESS, answer, compare, graph
from tests.compare.test_hidden_faults import RNG, changed, model

LENGTH = "n = gather(shape_of(x), 0)"


@pytest.mark.parametrize(
    "condition",
    [
        "greater(s, 7345.0)",
        "less(absolute(subtract(s, 431.0)), 0.5)",
        "greater(multiply(sin(s), cos(s)), 0.4999)",
    ],
)
@pytest.mark.parametrize("fault", ["minimum(x, 5300.0)", "where(equal(x, 77.25), 0.0, x)"])
def test_a_rare_fault_behind_a_rare_condition(condition, fault):
    a, b = ([f"c = {condition}", f"where(c, {kept}, 0.0)"] for kept in ("x", fault))
    assert answer(compare("x: f32[3], s: f32[3]", a, b)) == WITNESS


def test_two_rare_conditions_on_columns_of_one_input():
    columns = [f"{name} = slice(x, [{at}], [{at + 1}], [1], [1])" for at, name in enumerate("pq")]
    high = "c = less(absolute(subtract(p, 431.0)), 0.5)"
    a, b = ([*columns, high, f"where(c, {kept}, 0.0)"] for kept in ("q", "maximum(q, -900.0)"))
    assert answer(compare("x: f32[2, 2]", a, b)) == WITNESS


def test_conditions_that_exclude_each_other_hide_nothing():
    a, b = (f"where(less(x, -400.0), {kept}, 0.0)" for kept in ("x", "minimum(x, 5300.0)"))
    assert answer(compare("x: f32[3]", a, b)) == TESTED


@pytest.mark.parametrize(("other", "expected"), [("logical_xor(p, q)", WITNESS), ("", TESTED)])
def test_two_conditions_on_a_size(other, expected):
    tests = [LENGTH, "p = equal(mod(n, 14), 0)", "q = equal(mod(n, 9), 0)"]
    legal = "logical_not(logical_and(logical_not(p), logical_not(q)))"
    a, b = ([*tests, f"where({c}, x, 0.0)"] for c in ("logical_or(p, q)", other or legal))
    assert answer(compare("x: f32[len]", a, b)) == expected


@pytest.mark.parametrize(
    ("scale", "ratio", "expected"), [(0.53, (53, 100), WITNESS), (0.25, (1, 4), TESTED)]
)
def test_a_size_that_is_taken_in_floats(scale, ratio, expected):
    exact = f"floor_divide(multiply(n, {ratio[0]}), {ratio[1]})"
    rounded = f"cast(multiply(cast(n, dtype=f32), {scale}), dtype=i64)"
    a, b = ([LENGTH, f"slice(x, [0], reshape({k}, [1]), [0], [1])"] for k in (exact, rounded))
    assert answer(compare("x: f32[len]", a, b, max_elements="1M")) == expected


@pytest.mark.parametrize(("most", "expected"), [(6_200_000, WITNESS), (6_000_000, TESTED)])
def test_a_division_by_a_magic_number(most, expected):
    magic = f"floor_divide(multiply(x, {2**30 // 1000 + 1}), {2**30})"
    ranges = {"x": (0, most)}
    assert answer(compare("x: i64[1]", "floor_divide(x, 1000)", magic, ranges=ranges)) == expected


@pytest.mark.parametrize(("least", "expected"), [(0.0, WITNESS), (None, TESTED)])
def test_a_count_of_exactly_one(least, expected):
    count = [
        "kept = cast(greater(x, 0.1), dtype=f32)",
        "count = reduce_sum(kept, [0])",
        "mean = divide(reduce_sum(multiply(x, kept), [0]), count)",
        "d = multiply(subtract(x, mean), kept)",
        "total = add(reduce_sum(multiply(d, d), [0]), 1.0)",
    ]
    other = "subtract(maximum(count, 2.0), 1.0)" if least is None else "subtract(count, 1.0)"
    a, b = ([*count, f"divide(total, {n})"] for n in ("maximum(subtract(count, 1.0), 1.0)", other))
    assert answer(compare("x: f32[300]", a, b)) == expected


@pytest.mark.parametrize(("column", "expected"), [(1234, WITNESS), (slice(0), TESTED)])
def test_a_column_that_only_a_label_picks(column, expected):
    gamma = RNG.uniform(0.5, 2, 16).astype(np.float32)
    head = RNG.standard_normal((16, 3000), np.float32)

    def loss(logits):
        b = irtest.ir.Builder()
        x = b.param("x", irtest.ir.tensor("float32", ["n", 16]))
        label = b.param("label", irtest.ir.tensor("int64", ["n", 1]))
        b.function(b.op.gather_elements(logits(b.op, x), label, axis=1))
        return b.module()

    folded = changed(gamma[:, None] * head, np.s_[:, column], 0)
    a = loss(lambda op, x: op.matmul(op.multiply(x, gamma), head))
    assert answer(irtest.diff(a, loss(lambda op, x: op.matmul(x, folded)))) == expected


@pytest.mark.parametrize(("cap", "expected"), [(150, WITNESS), (60_000, TESTED)])
def test_a_tolerance_does_not_excuse_a_stray_clip(cap, expected):
    weight = np.abs(RNG.standard_normal((400, 4), np.float32)) * RNG.choice([-0.1, 0.1], (400, 4))

    def layer(then):
        return model(
            "float32", [1, 400], lambda op, x: then(op, op.matmul(x, weight.astype("float32")))
        )

    a, b = layer(lambda op, h: op.relu(h)), layer(lambda op, h: op.clip(h, 0.0, float(cap)))
    assert answer(irtest.diff(a, b, atol=0.01)) == expected


def test_a_tolerance_does_not_excuse_a_sum_that_overflows():
    total = "cast(reduce_sum(cast(x, dtype=f16), [0]), dtype=f32)"
    b = [LENGTH, f"divide({total}, cast(n, dtype=f32))"]
    assert answer(compare("x: f32[len]", "reduce_mean(x, [0])", b, atol=0.05)) == WITNESS


@pytest.mark.parametrize("lost", [0, 517, 999, None])
def test_a_callable_must_know_every_class(lost):
    head = RNG.standard_normal((64, 1000), np.float32)
    a = model("float32", [1, 64], lambda op, x: op.argmax(op.matmul(x, head), axis=1))
    other = head if lost is None else changed(head, np.s_[:, lost], 0)
    report = irtest.diff(a, lambda x: (x @ other).argmax(1))
    assert answer(report) == (TESTED if lost is None else WITNESS)


@pytest.mark.parametrize(
    ("total", "expected"),
    [
        (lambda x: np.delete(x, 4096).sum(), WITNESS),
        (lambda x: x.cumsum()[-1], TESTED),
        (lambda x: x.sum(), TESTED),
    ],
)
def test_a_callable_must_add_every_term(total, expected):
    assert answer(irtest.diff(graph("x: f32[400000]", "reduce_sum(x, [0])"), total)) == expected


def test_a_stop_that_is_ignored_on_the_first_trip():
    def decoding(goes_on):
        body = [
            "stop = less(absolute(subtract(s, 6.3)), 0.01)",
            f"return {goes_on}, multiply(s, 1.001)",
        ]
        return ["def body(trip, s):", *(f"    {x}" for x in body), "loop(body, 9, True, x)"]

    a, b = decoding("logical_not(stop)"), decoding("logical_or(logical_not(stop), less(trip, 1))")
    assert answer(compare("x: f32", a, b)) == WITNESS


def test_two_masks_that_positions_decide_need_not_meet():
    lines = [LENGTH, "at = arange(0, n, 1)", "d = subtract(reshape(at, [-1, 1]), at)"]
    a = [*lines, "where(logical_or(less(d, 0), greater(d, 15)), 0.0, x)"]
    b = [*lines, "where(greater(d, 15), 0.0, where(less(d, 0), 0.0, x))"]
    assert answer(compare("x: f32[len]", a, b)) == TESTED
