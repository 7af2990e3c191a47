"""A proof forgets no way to fail, and no side effect."""

import pytest

from irtest.ir import parse, symbol
from irtest.ir.operand import Condition
from irtest.passes import canonicalize, eliminate_common_subexpressions, fuse, inline_functions
from irtest.passes.needs import implies
from tests.passes.support import effect, graph, inputs_for, labels_of, ops_of, outcome, proves

PARAMS = "x: f32[n, 2], y: f32[m, 2], i: i64[n], u: f32[None, 2], v: f32[None, 2], k: i64[2]"

MAY_FAIL_MORE = {
    "a reshape read only for its shape": ("[1, 6]", "shape_of(reshape(x, [1, 6]))"),
    "a reshape that another undoes": ("x", "reshape(reshape(x, [-1, 4]), [n, 2])"),
    "a reshape to sizes given at run time": ("reshape(x, [-1])", "reshape(reshape(x, k), [-1])"),
    "a gather read only for its shape": ("[n, 2]", "shape_of(gather(y, i))"),
    "a division that is multiplied away": ("multiply(i, 0)", "multiply(divide(1, i), 0)"),
    "a split whose parts must add up": (
        "slice(x, [0], [1], [0], [1])",
        "split(x, [1, 2])[0]",
    ),
    "an empty part that must still fit": (
        "x",
        "concat(x, slice(y, [0], [0], [1], [1]), axis=1)",
    ),
    "an empty part of unknown size": ("u", "concat(u, slice(v, [0], [0], [1], [1]), axis=1)"),
    "the side of a where that is not taken": ("u", "where(True, u, v)"),
    "an expand that a slice skips": (
        "shape_of(x)",
        "shape_of(slice(expand(x, [3, 2]), [0], [n], [0], [1]))",
    ),
}


@pytest.mark.parametrize("name", MAY_FAIL_MORE)
def test_a_candidate_that_may_fail_more_is_not_proved(name):
    safe, fallible = (graph(PARAMS, text) for text in MAY_FAIL_MORE[name])
    assert not proves(safe, fallible)
    assert proves(fallible, fallible)


def test_a_candidate_may_fail_less():
    assert proves(graph(PARAMS, "shape_of(gather(y, i))"), graph(PARAMS, "[n, 2]"))


def test_failures_are_handed_on_to_the_canonical_spelling():
    a, b = graph(PARAMS, "gather(y, i, axis=-2)"), graph(PARAMS, "gather(y, i, axis=0)")
    assert proves(a, b) and proves(b, a)


def test_a_condition_is_met_by_one_that_implies_it():
    n, m = symbol("n"), symbol("m")
    assert implies(Condition("==", 4, 4 * n), Condition("==", 1, n))
    assert implies(Condition("==", m, n), Condition("broadcasts with", m, n))
    assert implies(Condition("<=", 3, n), Condition("<=", 2, n))
    assert not implies(Condition("<=", 2, n), Condition("<=", 3, n))
    assert not implies(Condition("==", m, m * n), Condition("==", 1, n))
    assert not implies(Condition("broadcasts with", m, n), Condition("==", m, n))


def shape_or_not(then, otherwise, after="[6]"):
    return parse(f"""
        def main(x: f32[n], c: bool):
            if c:
                y = {then}
            else:
                y = {otherwise}
            return y, {after}
    """)


def test_what_one_branch_needs_excuses_nothing_outside_it():
    risky = "shape_of(reshape(x, [6]))"
    assert not proves(shape_or_not(risky, "[6]"), shape_or_not("[6]", risky))
    assert not proves(shape_or_not(risky, "[6]"), shape_or_not("[6]", "[6]", risky))
    assert proves(shape_or_not("[6]", "[6]", risky), shape_or_not(risky, "[6]"))


def two_loops(first, second):
    return parse(f"""
        def main(x: f32[4], i: i64):
            def up(trip, at):
                return True, add(at, 1), {first}
            def down(trip, at):
                return True, subtract(at, 1), {second}
            return loop(up, 3, True, i), loop(down, 3, True, i)
    """)


def test_what_one_loop_needs_excuses_nothing_in_another_with_the_same_start():
    safe, risky = "[1]", "shape_of(gather(x, unsqueeze(at, [0])))"
    assert proves(two_loops(risky, safe), two_loops(safe, safe))
    assert not proves(two_loops(risky, safe), two_loops(safe, risky))


def nested_loops(read):
    return parse(f"""
        def main(x: f32[4]):
            def outer(trip, p):
                def inner(step, q):
                    return True, exp({read})
                (r,) = loop(inner, 2, True, x)
                return True, add(r, p)
            return loop(outer, 2, True, x)
    """)


def test_the_states_of_nested_loops_are_different_values():
    assert proves(nested_loops("q"), nested_loops("q"))
    assert not proves(nested_loops("q"), nested_loops("p"))


def with_effects(*labels):
    lines = [f"    unused{at} = {effect('x', label)}" for at, label in enumerate(labels)]
    return parse("\n".join(["def main(x: f32[2]):", *lines, "    return x"]))


def test_side_effects_count_with_their_order():
    assert proves(with_effects("p", "q"), with_effects("p", "q"))
    assert not proves(with_effects("p", "q"), with_effects("q", "p"))
    assert not proves(with_effects("p", "p"), with_effects("p"))


def test_side_effects_keep_their_order_whatever_the_result_reads_first():
    module = parse(f"""
        def main(x: f32[2]):
            first = {effect("x", "first")}
            again = {effect("x", "first")}
            last = {effect("x", "last")}
            return relu(subtract(last, first))
    """)
    assert labels_of(fuse(canonicalize(module))) == ["first", "first", "last"]


def test_an_effect_in_a_branch_is_not_the_one_before_the_branch():
    module = parse(f"""
        def main(x: f32[2], c: bool):
            before = relu({effect("x")})
            if c:
                y = relu({effect("x")})
            else:
                y = x
            return before, y
    """)
    assert ops_of(eliminate_common_subexpressions(module)) == ["opaque", "relu", "opaque", "relu"]


def test_pure_opaque_calls_are_shared_and_never_folded():
    call = effect("f32([1, 2])", pure=True)
    assert ops_of(canonicalize(graph("x: f32", f"{call}, {call}"))) == ["opaque"]


@pytest.mark.parametrize(
    ("given", "declared"),
    [("f32[n]", "f32[4]"), ("f32[n, k]", "f32[m, m]"), ("f32[None, 3]", "f32[m, m]")],
)
def test_an_inlined_call_still_fails_on_arguments_of_another_shape(given, declared):
    plain = graph(f"x: {given}", "relu(x)")
    calling = parse(f"""
        def main(x: {given}):
            return helper(x)

        @private
        def helper(z: {declared}):
            return relu(z)
    """)
    inlined, arrays = inline_functions(calling), inputs_for(plain)
    assert outcome(calling, arrays) is None and outcome(inlined, arrays) is None
    assert not proves(plain, calling) and not proves(plain, inlined)
    assert proves(calling, plain)
