"""What a model writes is an output, and what it stores is an input."""

import numpy as np
import pytest

import irtest
from irtest.passes.state import first_call
from tests.compare.support import WITNESS, answer, graph


def running(label="total", start="0.0", read="total", kept="add(total, x)"):
    stored = f"total = stored(f32([{start}, {start}]), label={label!r})"
    written = [f"kept = {kept}", "update = write(total, kept)"] if kept else []
    return graph("x: f32[2]", stored, f"y = subtract(x, {read})", *written, "y")


FOLDED = graph("x: f32[2]", "subtract(x, f32([0.0, 0.0]))")


@pytest.mark.parametrize("b", [running(kept=None), FOLDED], ids=["dropped", "folded"])
def test_a_lost_write_is_named(b):
    report = irtest.diff(running(), b)
    assert (answer(report), report.gaps[0].output) == (WITNESS, "total.written")
    assert "kept" in report.culprit.a
    assert irtest.diff(running(), b, inputs=report.witness).verdict == "different"


def test_a_write_that_only_b_makes_is_a_difference():
    assert answer(irtest.diff(FOLDED, running())) == WITNESS


def test_state_is_tried_away_from_its_first_value():
    b = running(read="relu(total)")
    report = irtest.diff(running(), b)
    assert (answer(report), report.witness["total"].min() < 0) == (WITNESS, True)
    assert irtest.diff(running(), b, inputs=report.witness).verdict == "different"
    assert irtest.diff(running(), b, ranges={"total": (0, 9)}).verdict == "equivalent"
    assert irtest.diff(running(), b, inputs=(np.ones(2, "f"),)).verdict == "equivalent"


def test_the_first_value_counts():
    assert answer(irtest.diff(running(), running(start="1.0"))) == WITNESS


def test_renamed_state_is_matched_by_role():
    b = running(label="sum", kept="add(x, total)")
    assert irtest.diff(running(), b).verdict == "equivalent"
    assert answer(irtest.diff(running(), running(label="sum", kept="x"))) == WITNESS


@pytest.mark.parametrize(("kept", "verdict"), [("add", "equivalent"), ("maximum", "different")])
def test_state_may_become_an_input_and_an_output(kept, verdict):
    b = graph("x: f32[2], old: f32[2]", f"subtract(x, old), {kept}(old, x)")
    assert irtest.diff(running(), b).verdict == irtest.diff(b, running()).verdict == verdict


def test_a_write_to_an_input_is_followed_through_a_renaming():
    def clobbering(name):
        return graph(f"{name}: f32[2]", f"y = relu({name})", f"w = write({name}, y)", "y")

    assert irtest.diff(clobbering("x"), clobbering("u")).verdict == "equivalent"
    assert answer(irtest.diff(graph("x: f32[2]", "relu(x)"), clobbering("u"))) == WITNESS


def test_the_first_call_alone_can_be_asked_for():
    assert irtest.diff(running(), FOLDED, only="output_0").verdict == "equivalent"
    assert irtest.diff(first_call(running()), FOLDED).verdict == "equivalent"


def test_an_initializer_is_fed_only_where_both_sides_take_it():
    stored = "t = stored(f32(1.0), label='temperature')"
    a = graph("x: f32[2]", stored, "divide(x, t)")
    assert answer(irtest.diff(a, graph("x: f32[2]", stored, "x"))) == WITNESS
    report = irtest.diff(a, graph("x: f32[2]", "x"))
    assert report.verdict == "equivalent"
    assert "temperature" in report.notes[0]


def test_a_callable_cannot_show_a_write():
    assert irtest.diff(running(), lambda x: x).verdict == "inconclusive"
    assert irtest.diff(running(), lambda x: x, only="output_0").verdict == "equivalent"
    assert irtest.diff(running(), lambda x: -x).verdict == "different"
