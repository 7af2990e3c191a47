"""`b` has to accept every size that `a` does."""

import shlex

import numpy as np
import pytest

import irtest
from irtest.cli import main
from irtest.ir import files
from tests.compare.support import INTERFACE, PROVED, WITNESS, answer, graph


def bounded(least, most, body="relu(x)", more=""):
    attrs = f"@attrs(bounds=(('n', {least}, {most}),){more})"
    return irtest.parse(f"{attrs}\ndef main(x: f32[n, 4]):\n    return {body}")


def traced(how, params, body="relu(x)"):
    return irtest.parse(f"@attrs(traced={how!r})\ndef main({params}):\n    return {body}")


ANY_BATCH = graph("x: f32[n, 4]", "relu(x)")
ONE_ROW = graph("x: f32[1, 4]", "relu(x)")
PRODUCT = "matmul(q, transpose(k, perm=[1, 0]))"
NARROWER = {
    "a baked batch": (ANY_BATCH, ONE_ROW),
    "an unnamed size": (graph("x: f32[None, 4]", "relu(x)"), ONE_ROW),
    "a smaller maximum": (bounded(1, 512), bounded(1, 128)),
    "a larger minimum": (ANY_BATCH, bounded(4, None)),
    "two lengths with one name": (
        graph("q: f32[s, 4], k: f32[t, 4]", PRODUCT),
        graph("q: f32[s, 4], k: f32[s, 4]", PRODUCT),
    ),
    "a relation": (
        graph("q: f32[s, 4], k: f32[t, 4]", PRODUCT),
        graph("q: f32[s, 4], k: f32[2 * s + 1, 4]", PRODUCT),
    ),
}


@pytest.mark.parametrize(("a", "b"), NARROWER.values(), ids=NARROWER)
def test_fewer_sizes_are_a_difference_and_the_flag_given_accepts_it(a, b, tmp_path):
    report = irtest.diff(a, b)
    assert answer(report) == INTERFACE
    assert "there, they agree" in report.reason
    assert answer(irtest.diff(a, b, inputs=report.witness)) == INTERFACE

    paths = [str(tmp_path / name) for name in ("a.irt", "b.irt")]
    files.write(a, paths[0]), files.write(b, paths[1])
    assert main(["diff", *paths, *shlex.split(report.accept)]) == 0


def test_a_fault_on_the_sizes_left_comes_first():
    report = irtest.diff(ANY_BATCH, graph("x: f32[1, 4]", "absolute(x)"))
    assert answer(report) == WITNESS
    assert "b also accepts only n == 1" in report.notes


def test_a_size_that_a_declares_and_cannot_run_is_not_owed():
    a = graph("x: f32[n, 4]", "reshape(x, [4])")
    assert answer(irtest.diff(a, graph("x: f32[1, 4]", "reshape(x, [4])"))) == PROVED


def test_b_may_accept_more():
    assert irtest.diff(ONE_ROW, ANY_BATCH).verdict == "equivalent"
    assert irtest.diff(bounded(1, 128), bounded(1, 512)).verdict == "equivalent"


def test_a_fixed_rank_is_narrower_than_any():
    a = graph("x: f32[...]", "relu(x)")
    assert answer(irtest.diff(a, graph("x: f32[n, m]", "relu(x)"))) == INTERFACE


def test_given_inputs_that_both_accept_settle_it():
    inputs = {"x": np.ones((1, 4), np.float32)}
    assert irtest.diff(ANY_BATCH, ONE_ROW, inputs=inputs).verdict == "equivalent"


def test_a_size_that_the_user_asks_for_and_b_lacks_is_a_difference():
    assert answer(irtest.diff(ANY_BATCH, ONE_ROW, dims={"n": 3})) == INTERFACE


@pytest.mark.parametrize(
    ("a", "b"),
    [(ANY_BATCH, traced("examples", "x: f32[1, 4]")), (traced("open", "x: f32[n, 4]"), ONE_ROW)],
)
def test_sizes_that_we_chose_in_tracing_are_nobody_s_fault(a, b):
    report = irtest.diff(a, b)
    assert report.verdict == "equivalent"
    assert report.reason.endswith("at these sizes: x: f32[1, 4]")


def test_a_traced_b_that_was_seen_to_refuse_other_sizes_is_at_fault():
    assert answer(irtest.diff(ANY_BATCH, traced("open", "x: f32[1, 4]"))) == INTERFACE


def test_a_formula_relates_sizes():
    params = "old: f32[past], new: f32[seq], mask: f32[total]"
    joined = "concat(old, new, axis=0)"
    a = graph(params, f"slice({joined}, [0], [total], [0], [1])")
    assert irtest.diff(a, graph(params, joined)).verdict == "different"
    assert answer(irtest.diff(a, graph(params, joined), dims={"total": "past+seq"})) == PROVED


def test_a_range_bounds_the_sizes_tried():
    b = graph("x: f32[n, 4]", "slice(relu(x), [0], [8], [0], [1])")
    assert irtest.diff(ANY_BATCH, b, dims={"n": (1, 8)}).verdict == "equivalent"
    assert irtest.diff(ANY_BATCH, b, dims={"n": (1, 9)}).verdict == "different"


@pytest.mark.parametrize(
    ("size", "message"),
    [("m + 1", "no dim called 'm \\+ 1'"), ((3, 2), "least, greatest"), ("n + 1", "cannot be")],
)
def test_a_bad_size_is_refused(size, message):
    with pytest.raises(irtest.Error, match=message):
        irtest.diff(ANY_BATCH, ANY_BATCH, dims={"n": size})


def test_a_mask_is_taken_to_have_the_rows_of_its_batch():
    a = graph("x: f32[n, 4], mask: f32[m, 4]", "multiply(x, mask)")
    b = graph("x: f32[n, 4], mask: f32[n, 4]", "multiply(x, mask)")
    assert irtest.diff(a, b).verdict == "equivalent"
