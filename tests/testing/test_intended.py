"""Passes that mean to change the signature."""

import pytest

import irtest

A = """
def main(x: f32[n, 2], v: f32[2], w: f32[2]):
    t = multiply(x, v)
    return add(t, w)
"""
BOUND = """
def main(x: f32[n, 2]):
    t = multiply(x, f32[2]([2.0, 3.0]))
    return add(t, f32[2]([5.0, 7.0]))
"""
LIFTED = """
def main_transform_params(v: f32[2], w: f32[2]):
    minus = negative(w)
    return (minus, v)

def main(x: f32[n, 2], p: f32[2], q: f32[2]):
    t = multiply(x, q)
    return subtract(t, p)
"""
OTHER = "def other(x: f32[2]):\n    return relu(x)\n"
RIGHT = {
    "bound": (A, BOUND, "constants in the place of v, w"),
    "constants lifted": (BOUND, A, "given a's constants as v, w"),
    "computation lifted": (A, LIFTED, "given the results of main_transform_params"),
    "function added": (A, OTHER + A, "only one side has it: other"),
    "function removed": (OTHER + A, A, "only one side has it: other"),
}


def check(before, after, **options):
    return irtest.check_pass(lambda _: irtest.parse(after), irtest.parse(before), **options)


@pytest.mark.parametrize(("before", "after", "note"), RIGHT.values(), ids=RIGHT)
def test_a_change_is_followed_and_a_fault_beside_it_is_found(before, after, note):
    assert note in str(check(before, after, keeps_signature=False).notes)
    with pytest.raises(AssertionError, match="changed the signature"):
        check(before, after)
    with pytest.raises(AssertionError, match="changed the meaning"):
        check(before, after.replace("multiply", "maximum"), keeps_signature=False)


def test_a_fault_in_what_was_lifted_is_found():
    with pytest.raises(AssertionError, match="changed the meaning"):
        check(A, LIFTED.replace("negative", "absolute"), keeps_signature=False)


def test_an_input_may_be_bound_to_a_number_that_the_function_has_already():
    body = "    return unsqueeze(gather(x, {}), [0])"
    before = "def main(x: f32[4], at: i64[1]):\n" + body.format("at")
    check(before, "def main(x: f32[4]):\n" + body.format("[0]"), keeps_signature=False)


def test_what_was_lifted_must_fit_what_it_was_lifted_from():
    after = "def main_transform_params(v: f32[2], w: f32[2]):\n    return (v,)\n" + A
    with pytest.raises(AssertionError, match="main does not take the results of main_transform"):
        check(A, after, keeps_signature=False)


def test_a_shared_function_is_not_skipped_where_the_inputs_keep_their_names():
    after = "def transform_params(v: f32[2], w: f32[2]):\n    return (w, v)\n" + A
    with pytest.raises(AssertionError, match="changed the meaning"):
        check(A, after, keeps_signature=False)


def test_an_input_that_is_dropped_must_not_have_mattered():
    dropped = "def main(x: f32[n, 2], v: f32[2]):\n    return multiply(x, v)"
    with pytest.raises(AssertionError, match="no longer takes w"):
        check(A, dropped, keeps_signature=False)


def test_only_a_size_that_is_no_longer_declared_may_be_lost():
    a = "def main(x: f32[n, 4], idle: f32[1]):\n    return relu(x)"
    b = "def main(x: f32[{}, 4]):\n    t = reshape(x, [2, 4])\n    return relu(t)"
    check(a, b.format(2), keeps_signature=False)
    with pytest.raises(AssertionError, match="changed the meaning"):
        check(a, b.format("n"), keeps_signature=False)
