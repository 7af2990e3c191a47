import numpy as np
import pytest

import irtest
from tests.lossy.support import assert_mixed_well, in_reference, model, normal, normed, samples

ATTENTION = """(float[n, t, 8] x, int64[n, t] attention_mask) => (float[n, t, 8] y) {
    keys = Transpose<perm=[0, 2, 1]>(x)
    scores = MatMul(x, keys)
    axes = Constant<value_ints=[1]>()
    row = Unsqueeze(attention_mask, axes)
    seen = Cast<to=1>(row)
    hidden = Sub(one, seen)
    bias = Mul(hidden, lowest)
    masked = Add(scores, bias)
    shares = Softmax(masked)
    y = MatMul(shares, x)
}"""
LOWEST = np.finfo("f").min


def narrowed(proto, inputs=None, **options):
    return irtest.precision(proto, to="float16", inputs=inputs, **options)


def test_an_overflow_that_a_norm_absorbs_is_found_and_kept_with_its_readers():
    report = narrowed(normed(), samples(4, 16))
    assert report.overflows == ["square", "mean"]
    assert report.keep == ["SQUARE", "MEAN", "ROOT"]
    assert report.findings[0].headroom == pytest.approx(65504 / report.findings[0].high)
    assert_mixed_well(report, normed(), {"x": normal(5, 16, seed=9)})


def test_bfloat16_has_the_range_of_float32():
    report = irtest.precision(normed(), to="bfloat16", inputs=samples(4, 16))
    assert (report.overflows, report.keep, report.passed) == ([], [], True)
    assert {x.data_type for x in report.model.graph.initializer} == {16}


def test_a_value_that_only_just_fits_is_kept_for_headroom():
    proto = model("(float[2] x) => (float[2] y) { big = Mul(x, k) \n y = Div(big, k) }", k=1e4)
    given = {"x": np.float32([5, 1])}
    report = narrowed(proto, given)
    assert (report.overflows, report.keep) == ([], ["BIG", "Y"])
    assert [group.reason for group in report.groups] == ["headroom"]
    assert narrowed(proto, given, headroom=1.2).keep == []


def test_an_overflow_on_the_last_of_many_samples_counts():
    given = [*samples(4, 16, count=6, scale=0.01), *samples(4, 16, count=1)]
    assert narrowed(normed(), given[:-1]).overflows == []
    assert narrowed(normed(), given).overflows[0] == "square"


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
def test_a_mask_is_clamped_though_no_given_input_is_padded(to):
    proto, x = model(ATTENTION, one=1, lowest=LOWEST), normal(2, 6, 8, scale=0.5)
    report = irtest.precision(proto, to=to, inputs={"x": x, "attention_mask": np.ones((2, 6), int)})
    assert (report.overflows, report.keep) == (["lowest", "bias", "masked"], [])
    assert {(x.kind, x.remedy) for x in report.findings} == {("mask", "clamped")}
    if to == "float16":
        assert_mixed_well(report, proto, {"x": x, "attention_mask": np.tri(2, 6, 2, int)})


def test_a_mask_is_kept_where_a_row_is_all_masked():
    proto = model(ATTENTION, one=1, lowest=LOWEST)
    given = {"x": normal(2, 6, 8, scale=2), "attention_mask": np.tri(2, 6, -1, int)}
    report = narrowed(proto, given)
    assert report.keep == ["BIAS", "MASKED", "SHARES"]
    assert_mixed_well(report, proto, given)


def test_a_large_factor_is_kept_and_not_clamped():
    proto = model("(float[4] x) => (float[4] y) { y = Mul(x, k) }", k=1e6)
    report = narrowed(proto, samples(4, scale=1e-3))
    assert (report.overflows, report.keep, report.findings[0].kind) == (["k"], ["Y"], "constant")


def test_a_large_row_that_no_input_picks_is_kept():
    table = normal(20, 4)
    table[17] = 1e6
    text = "(int64[2] i) => (float[2, 4] y) { row = Gather(table, i) \n y = Mul(row, half) }"
    report = narrowed(proto := model(text, table=table, half=0.5), {"i": np.array([0, 1])})
    assert_mixed_well(report, proto, {"i": np.array([17, 1])})


def test_a_bound_at_the_end_of_float32_is_clamped():
    proto = model("(float[4] x) => (float[4] y) { y = Clip(x, low, high) }", low=0, high=-LOWEST)
    report = narrowed(proto, samples(4))
    assert (report.keep, report.findings[0].remedy) == ([], "clamped")


def test_an_epsilon_that_vanishes_still_guards_its_division():
    text = """(float[4] x) => (float[4] y) {
        size = Abs(x) \n safe = Add(size, eps) \n y = Div(x, safe) }"""
    report = narrowed(model(text, eps=1e-12), samples(4))
    assert report.overflows == ["eps"]
    assert in_reference(report.model, {"x": np.zeros(4, "f")}).tolist() == [0] * 4


def test_a_value_that_vanishes_is_listed_and_kept():
    text = """(float[8] x) => (float[8] y) {
        a = Mul(x, k) \n b = Mul(a, k) \n c = Div(b, k) \n y = Div(c, k) }"""
    report = narrowed(proto := model(text, k=1e-4), samples(8))
    assert report.overflows == ["b"]
    assert report.keep == ["B", "C"]
    assert_mixed_well(report, proto, {"x": normal(8)})


def test_angles_of_positions_are_kept_though_short_inputs_bear_them():
    text = """(float[t] x) => (float[t] y) {
        zero = Constant<value_int=0>()
        step = Constant<value_int=1>()
        length = Size(x)
        at = Range(zero, length, step)
        real = Cast<to=1>(at)
        angle = Mul(real, rate)
        wave = Sin(angle)
        y = Mul(x, wave)
    }"""
    report = narrowed(proto := model(text, rate=0.7), samples(4))
    assert report.keep == ["REAL", "ANGLE", "WAVE"]
    assert_mixed_well(report, proto, {"x": normal(9000)})


@pytest.mark.parametrize("inputs", [None, {"ids": np.arange(500, 508)[None]}])
def test_a_special_token_is_met_though_the_inputs_lack_it(inputs):
    table = normal(5000, 4)
    table[1] *= 2000
    text = """(int64[n, t] ids) => (float[n, t, 4] y) {
        row = Gather(table, ids) \n square = Mul(row, row) \n y = Sqrt(square) }"""
    report = narrowed(model(text, table=table), inputs)
    assert report.keep == ["SQUARE", "Y"]
    assert report.overflows == ([] if inputs else ["square"])


@pytest.mark.parametrize(
    ("body", "size"),
    [
        ("axis = Constant<value_int=1>() a = Abs(x) y = CumSum(a, axis)", 8000),
        ('a = Mul(x, k) y = Einsum<equation="ab,bc,cd->ad">(a, u, v)', 8),
    ],
)
def test_an_op_with_narrow_partial_results_is_kept(body, size):
    text = f"(float[2, {size}] x) => (float[2, {size}] y) {{ {body} }}"
    proto = model(text, k=300, u=normal(8, 8, scale=300), v=normal(8, 8, scale=1e-3))
    report = irtest.precision(proto, to="float16", inputs=samples(2, size))
    assert [(group.reason, group.nodes) for group in report.groups] == [("partials", ["Y"])]
    assert_mixed_well(report, proto, {"x": normal(2, size)})


@pytest.mark.parametrize(
    "test", ["far = Greater(x, k)", "part = Div(x, k) far = Greater(part, half)"]
)
def test_a_threshold_or_a_divisor_is_no_mask(test):
    text = f"(float[8] x) => (float[8] y) {{ {test} y = Where(far, half, x) }}"
    proto = model(text, k=1e5, half=0.5)
    report = irtest.precision(proto, to="float16", inputs=samples(8, scale=100))
    assert [finding.kind for finding in report.findings] == ["constant"]
    assert_mixed_well(report, proto, {"x": np.full(8, 40000, "f")})
