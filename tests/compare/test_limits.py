"""A trial that meets a limit says nothing, so it never makes a pair equivalent."""

import numpy as np
import pytest

import irtest
from irtest.ir import Error
from irtest.ir.limits import DEEPEST_NESTING
from irtest.passes import canonicalize


def pair(params, *lines):
    """Two graphs that agree, which only trials can show."""
    head = f"def main({params}):\n" + "".join(f"    {line}\n" for line in lines)
    return [irtest.parse(f"{head}    return {y}") for y in ("add(y, y)", "multiply(y, 2.0)")]


def loop(trips):
    return "def body(t, s):", "    return True, negative(s)", f"(y,) = loop(body, {trips}, True, x)"


@pytest.mark.parametrize(
    ("models", "option", "low", "high"),
    [
        (pair("x: f32[2]", *loop(20)), "max_trips", 19, 20),
        (pair("x: f32[40, 50]", "y = x"), "max_elements", 1999, "2k"),
        (pair("x: f32[9]", "y = tile(x, [30000])"), "max_memory", "1MB", "1GB"),
    ],
)
def test_past_a_limit_is_inconclusive_until_it_is_raised(models, option, low, high):
    report = irtest.diff(*models, trials=2, **{option: low})
    assert report.verdict == "inconclusive"
    assert f"raise --{option.replace('_', '-')}" in report.reason
    assert irtest.diff(*models, trials=2, **{option: high}).evidence == "tested"


def test_a_bad_limit_is_an_error():
    with pytest.raises(Error, match="max_memory must be a number such as 64GB, not 'lots'"):
        irtest.diff(*pair("y: f32"), max_memory="lots")


def test_every_given_input_has_to_be_run():
    models = pair("x: f32[2], n: i64", *loop("n"))
    inputs = [{"x": np.ones(2, np.float32), "n": np.int64(n)} for n in (1, 2, 3, 50)]
    report = irtest.diff(*models, inputs=inputs, max_trips=10)
    assert report.verdict == "inconclusive"
    assert report.reason.startswith("not every given input could be run")


def test_a_few_trials_among_many_that_were_skipped_are_not_enough():
    trips = "where(equal(reduce_max(absolute(x), [0]), 0.0), 1, 1000)"
    zeros = {"x": np.zeros(2, np.float32)}
    report = irtest.diff(*pair("x: f32[2]", *loop(trips)), inputs=zeros, trials=20, max_trips=10)
    assert report.verdict == "inconclusive"
    assert report.reason.startswith("only 1 of")


def test_memory_that_the_system_refuses_is_inconclusive(monkeypatch):
    def refuse(*arguments):
        raise MemoryError

    monkeypatch.setattr("irtest.compare.inputs.planner.Filling", refuse)
    report = irtest.diff(*pair("y: f32[2]"))
    assert (report.verdict, "out of memory" in report.reason) == ("inconclusive", True)


def test_folding_leaves_a_constant_that_keeps_doubling(monkeypatch):
    monkeypatch.setattr("irtest.passes.canonical.folding.MAX_FOLDED_SIZE", 100)
    monkeypatch.setattr("irtest.passes.canonical.folding._MAX_JOINED_SIZE", 1024)
    steps = (f"c{at + 1} = concat(c{at}, negative(c{at}))" for at in range(14))
    module, _ = pair("", "c0 = f32([1.0, 2.0])", *steps, "y = c14")
    text = str(canonicalize(module))
    assert "f32[1024]" in text
    assert "concat(" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("if c:", ["else:", " y = x"]),
        ("def body(t, x):", [" return True, y", "(y,) = loop(body, 1, True, x)"]),
    ],
    ids=["branches", "loops"],
)
def test_the_deepest_nesting_can_be_compared(tmp_path, before, after):
    for op in ("negative", "absolute"):
        lines = [f"y = {op}(x)"]
        for _ in range(DEEPEST_NESTING):
            lines = [before, *(f" {line}" for line in lines), *after]
        text = "\n ".join(["def main(x: f32[2], c: bool):", *lines, "return y"])
        (tmp_path / f"{op}.irt").write_text(text)
    models = sorted(tmp_path.glob("*.irt"))
    with pytest.raises(Error, match="raise --max-nesting"):
        irtest.diff(*models)
    inputs = {"x": np.ones(2, np.float32), "c": np.True_}
    assert irtest.diff(*models, inputs=inputs, max_nesting=DEEPEST_NESTING).verdict == "different"
