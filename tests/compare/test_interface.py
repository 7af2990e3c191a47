import numpy as np
import pytest

import irtest
from tests.compare.support import INTERFACE, TESTED, WITNESS, answer, compare, graph


def named(params, outputs, result):
    names = ", ".join(map(repr, outputs))
    return irtest.parse(f"@outputs({names})\ndef main({params}):\n    return {result}")


def test_trivial_bindings_do_not_matter():
    report = compare("x: f32[n, 4]", ["y = relu(x)", "z = y", "z"], "relu(x)")
    assert (report.structural_equal, report.evidence) == (False, "proved")


def test_inputs_are_matched_by_name_when_the_names_agree():
    a = graph("p: f32[3], q: f32[3]", "subtract(p, q)")
    b = graph("q: f32[3], p: f32[3]", "subtract(p, q)")
    report = irtest.diff(a, b)
    assert report.evidence == "structural"
    assert "matched by name" in report.notes[0]


def test_inputs_are_matched_by_position_otherwise_unless_mapped():
    a = graph("p: f32[3], q: f32[3]", "subtract(p, q)")
    b = graph("u: f32[3], v: f32[3]", "subtract(v, u)")
    report = irtest.diff(a, b)
    assert (answer(report), report.notes) == (WITNESS, ["inputs matched by position: p=u, q=v"])
    assert irtest.diff(a, b, map={"p": "v"}).evidence == "structural"


def test_only_picks_outputs():
    a = named("x: f32[3]", ["good", "bad"], "relu(x), exp(x)")
    b = named("x: f32[3]", ["extra", "bad", "good"], "x, tanh(x), relu(x)")
    assert answer(irtest.diff(a, b)) == INTERFACE
    assert irtest.diff(a, b, only=["good"]).verdict == "equivalent"
    assert answer(irtest.diff(a, b, only="bad")) == WITNESS


@pytest.mark.parametrize("params", ["x: f32[4]", "x: f32[3, 1]", "x: i32[3]", "x: f16[3]"])
def test_inputs_of_another_type_cannot_be_matched(params):
    assert answer(irtest.diff(graph("x: f32[3]", "relu(x)"), graph(params, "relu(x)"))) == INTERFACE


def test_an_input_may_be_missing_only_if_it_is_never_read():
    b = graph("x: f32[3]", "relu(x)")
    assert irtest.diff(graph("x: f32[3], y: f32[3]", "relu(x)"), b).verdict == "equivalent"
    assert answer(irtest.diff(graph("x: f32[3], y: f32[3]", "add(x, y)"), b)) == INTERFACE


def test_an_output_of_another_dtype_cannot_be_matched():
    assert answer(compare("x: f32[3]", "relu(x)", "cast(relu(x), dtype='float64')")) == INTERFACE


def test_dims_fix_a_size_and_may_make_it_zero():
    sides = "x: f32[n, 6]", "reshape(x, [-1, 6])", "reshape(x, [n, -1])"
    assert compare(*sides).verdict == "equivalent"
    report = compare(*sides, dims={"n": 0})
    assert (answer(report), report.witness["x"].shape) == (WITNESS, (0, 6))


def test_declared_bounds_limit_the_sizes_tried():
    text = "@attrs(bounds=(('n', 1, 8),))\ndef main(x: f32[n]):\n    return {}"
    a, b = (irtest.parse(text.format(body)) for body in ("x", "slice(x, [0], [8], [0], [1])"))
    assert answer(irtest.diff(a, b)) == TESTED
    assert answer(compare("x: f32[n]", "x", "slice(x, [0], [8], [0], [1])")) == WITNESS


def test_public_functions_are_compared_one_by_one():
    text = "def f(x: f32[2]):\n    return relu(x)\ndef g(y: i32[3]):\n    return {}(y)"
    a, b = irtest.parse(text.format("relu")), irtest.parse(text.format("absolute"))
    report = irtest.diff(a, b)
    assert (answer(report), list(report.witness)) == (WITNESS, ["y"])
    assert report.notes[0].startswith("function f: equivalent")
    assert irtest.diff(a, b, inputs=report.witness).verdict == "different"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"m": 2}}, "no dim called 'm'"),
        ({"dims": {"n": -1}}, "whole number"),
        ({"ranges": {"y": (0, 1)}}, "no input 'y'"),
        ({"ranges": {"x": (1, 0)}}, r"must be \(low, high\)"),
        ({"map": {"x": "y"}}, "b has no input or output 'y'"),
        ({"only": ["y"]}, "no output 'y'"),
        ({"rtol": np.nan}, "rtol must be a number"),
        ({"trails": 3}, "unknown option 'trails'"),
    ],
)
def test_a_bad_option_is_refused_even_when_the_graphs_are_equal(options, message):
    with pytest.raises(irtest.Error, match=message):
        compare("x: f32[n]", "relu(x)", "relu(x)", **options)


def test_sizes_that_suit_only_one_side_cannot_be_matched():
    bounded = irtest.parse("@attrs(bounds=(('n', 1, 8),))\ndef main(x: f32[n]):\n    return x")
    assert answer(irtest.diff(graph("x: f32[100]", "x"), bounded)) == INTERFACE
    a = graph("k: f32[n], x: f32[2 * n]", "k, x")
    assert answer(irtest.diff(a, graph("k: f32[n], x: f32[7]", "k, x"))) == INTERFACE
    assert "only 2 * n == 6" in irtest.diff(a, graph("k: f32[n], x: f32[6]", "k, x")).reason


def test_an_output_picked_by_only_is_matched_by_its_name():
    a = named("x: f32[3]", ["logits", "aux"], "relu(x), x")
    b = named("x: f32[3]", ["extra", "logits"], "exp(x), relu(x)")
    assert irtest.diff(a, b, only="logits").verdict == "equivalent"


def test_names_that_agree_are_matched_though_another_was_renamed():
    a = named("x: f32[3]", ["mean", "scale", "aux"], "relu(x), exp(x), x")
    crossed = named("x: f32[3]", ["scale", "mean", "extra"], "relu(x), exp(x), x")
    reordered = named("x: f32[3]", ["scale", "mean", "extra"], "exp(x), relu(x), x")
    assert answer(irtest.diff(a, crossed)) == WITNESS
    assert irtest.diff(a, reordered).verdict == "equivalent"


def test_our_own_numbering_of_outputs_is_not_taken_for_names():
    b = named("x: f32[3]", ["output_1", "output_2"], "relu(x), exp(x)")
    assert irtest.diff(graph("x: f32[3]", "relu(x), exp(x)"), b).verdict == "equivalent"
