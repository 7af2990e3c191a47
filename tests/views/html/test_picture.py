import json
from pathlib import Path

import numpy as np
import pytest

import irtest
from irtest.views.html.picture.model import picture
from tests.compare.support import graph
from tests.views.html.support import deep

PAIRS = Path(__file__).parents[2] / "pairs"
X = "x: f32[N, 4]"


def picture_of(a, b, **options):
    found = picture(irtest.diff(a, b, **options), a, b, **options)
    assert (found.why_no_places, found.why_no_profile) == ("", "")
    return found


def states(excerpt):
    return {box.name: box.state for box in excerpt.boxes if box.state != "same"}


def points(found):
    return {point.name: point for point in found.profile.points}


def test_boxes_say_what_changed_and_what_only_one_side_has():
    a = graph(X, "p = softmax(x, axis=-1)", "q = add(p, 1.0)", "q")
    b = graph(X, "t = x", "p = softmax(t, axis=0)", "q = add(p, 1.0)", "q")
    (place,) = picture_of(a, b).places
    assert states(place.a) == {"p": "changed"}
    assert states(place.b) == {"t": "alone", "p": "changed"}
    assert (place.a.boxes[1].details, place.b.boxes[2].details) == (["axis=-1"], ["axis=0"])


def test_ops_in_branches_are_drawn_with_their_branch():
    def branching(factor):
        arms = ["if c:", f"    t = multiply(x, {factor})", "    y = t", "else:", "    y = x"]
        return graph("x: f32[4], c: bool", *arms, "y")

    (place,) = picture_of(branching(2.0), branching(3.0)).places
    assert [box.details for box in place.b.boxes if box.name == "t"] == [["3.0", "(if true)"]]


def test_other_differences_of_a_large_graph_get_places_of_their_own():
    a = deep(30)
    b = irtest.parse(
        str(a).replace("add(v5, 0.25)", "add(0.25, v5)").replace("v20, 0.25", "v20, 1.0")
    )
    first, second = picture_of(a, b, trials=1).places
    assert [box.name for box in first.b.boxes if box.culprit] == ["s20"]
    assert states(second.b) == {"s5": "changed"}


def test_of_many_values_with_one_name_only_the_wrong_one_is_marked():
    a, b = (graph(X, f"add(tanh(add(tanh(add(x, 1.0)), {c})), 3.0)") for c in (2.0, -2.0))
    (place,) = picture_of(a, b).places
    assert [box.details for box in place.b.boxes if box.culprit] == [["-2.0"]]


def test_the_error_is_the_real_one_and_the_noise_a_few_ulps():
    a, b = (graph("x: f32[3]", f"s = add(x, {c})", "multiply(s, 2.0)") for c in (1.1, 1.6))
    found = points(picture_of(a, b, inputs={"x": np.float32([0.3, 0.7, 2.9])}))
    assert [p.error for p in found.values()] == pytest.approx([0, 0.5, 1.0], rel=1e-5)
    assert 2 < found["s"].noise / np.spacing(np.float32(4)) < 16


def test_values_pair_by_what_they_hold_and_not_by_name_or_place():
    a = graph(X, "p = tanh(x)", "q = multiply(p, 3.3)", "r = multiply(q, 0.7)", "sin(r)")
    b = graph(X, "q = tanh(x)", "r = multiply(q, 0.7)", "p = multiply(r, 3.3)", "sin(p)")
    found = picture_of(a, b)
    assert found.measured_on == "an ordinary input"
    pairs = {name: point.counterpart for name, point in points(found).items()}
    assert pairs == {"x": "x", "q": "p", "p": "r", "output_0": "output_0"}
    assert not any(point.beyond for point in found.profile.points)


def test_values_past_the_culprit_still_pair_in_a_graph_of_any_size():
    for layers in (4, 50):
        found = points(picture_of(deep(layers), deep(layers, fault=2), trials=1))
        assert (found["v2"].error, found["s2"].error) == (0, pytest.approx(0.5))
        assert found["n3"].counterpart == "n3" and found["n3"].beyond


def test_a_lossy_comparison_is_plotted_by_layer():
    def layers(dtype):
        steps = [f'h = cast(x, dtype="{dtype}")', 'w = cast(h, dtype="float32")']
        return graph(X, *steps, "t = tanh(w)", "add(t, 2.0)")

    found = points(picture_of(layers("float32"), layers("bfloat16"), min_cosine=0.99))
    assert found["t"].counterpart == "t" and 0 < found["t"].error < 0.01


def test_one_jittered_run_accuses_no_single_element(monkeypatch):
    monkeypatch.setattr("irtest.views.html.picture.errors._NOISE_WORK", 0)
    a = graph("x: f32[4000]", "s = divide(x, 3.0)", "subtract(s, 0.1)")
    b = graph("x: f32[4000]", "s = subtract(x, 0.3)", "multiply(s, 0.33333334)")
    profile = picture_of(a, b, trials=1).profile
    assert profile.runs == 1
    assert 0 < profile.points[-1].error < profile.points[-1].noise
    assert profile.points[-1].noise > np.spacing(np.float32(profile.points[-1].size))


def test_the_ordinary_input_keeps_to_the_ranges_and_to_what_b_accepts():
    a, b = graph(X, "sqrt(x)"), graph("x: f32[5, 4]", "power(x, 0.5)")
    assert 100 <= points(picture_of(a, b, ranges={"x": (100, 200)}))["x"].size <= 200


def test_the_op_at_which_b_fails_is_on_the_plot():
    a = graph("x: f32[N]", "relu(x)")
    b = graph("x: f32[N]", "r = reshape(x, shape(2, -1))", "relu(reshape(r, shape(-1)))")
    assert points(picture_of(a, b))["r"].problem == "b fails"


def test_of_several_functions_the_wrong_one_is_shown():
    text = "def f(x: f32[N]):\n    return tanh(x)\ndef g(y: f32[M]):\n    return {}(y)"
    a, b = (irtest.parse(text.format(op)) for op in ("relu", "absolute"))
    found = picture_of(a, b)
    assert (found.function, found.profile.points[0].name) == ("g", "y")


def test_of_several_functions_the_one_shown_gets_only_its_own_samples_and_dims():
    text = "def f(x: f32[N]):\n    return tanh(x)\ndef g(y: f32[M, 2]):\n    return {}"
    a, b = (irtest.parse(text.format(y)) for y in ("divide(y, 3.0)", "multiply(y, 0.33333334)"))
    found = picture_of(a, b, inputs={"x": np.ones(3, np.float32)}, dims={"N": 3, "M": 5})
    assert (found.function, found.measured_on) == ("g", "an ordinary input")


def test_a_runtime_is_measured_at_the_outputs():
    model = PAIRS / "masked-attention" / "a.onnxtxt"
    *inner, output = picture_of(model, model, runtime="onnxruntime", trials=2).profile.points
    assert all(point.error is None and point.noise > 0 for point in inner)
    assert output.error <= output.noise


QUICK = ("variance-in-one-pass", "relu-as-select-drops-nan", "attention-scale-moved")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.parent.name, marks=() if path.parent.name in QUICK else pytest.mark.slow)
        for path in sorted(PAIRS.glob("*/case.json"))
    ],
)
def test_the_picture_bears_out_the_verdict(name):
    case = json.loads((PAIRS / name / "case.json").read_text())
    a, b = (irtest.load(PAIRS / name / f"{side}.onnxtxt") for side in "ab")
    found = picture_of(a, b, **case.get("options", {}))
    if case["expect"] == "different":
        assert any(box.culprit for box in found.places[0].b.boxes)
        assert any(point.beyond for point in found.profile.points)
    else:
        # The order within a long sum may cost a few times the jitter.
        assert all(point.error <= 8 * point.noise for point in found.profile.points)
