"""The small passes, each alone."""

from irtest.ir import parse, verify
from irtest.ir.structure import structural_equal
from irtest.passes import (
    canonicalize_bindings,
    eliminate_common_subexpressions,
    eliminate_dead_code,
    fold_constants,
    from_dataflow,
    inline_functions,
    to_dataflow,
)
from tests.passes.support import assert_same_bits, effect, graph, labels_of, ops_of


def test_trivial_bindings_go_and_blocks_stay():
    module = parse("""
        def main(x: f32[n]):
            with dataflow():
                two = f32(2)
                pair = (x, two)
                y = add(pair[0], pair[1])
                z = y
            return z
    """)
    expected = parse("def main(x: f32[n]):\n  with dataflow():\n    y = add(x, 2.0)\n  return y")
    result = canonicalize_bindings(module)
    assert structural_equal(result, expected)
    assert next(result.main.bindings).var.sources == ("y", "z")


def test_dead_code_goes_in_branches_and_with_its_functions_but_effects_stay():
    module = parse(f"""
        def main(x: f32[2], c: bool):
            dead = helper(x)
            shown = {effect("x")}
            only_for_dead = exp(x)
            if c:
                also_dead = tanh(only_for_dead)
                y = relu(x)
            else:
                y = x
            return y

        @private
        def helper(x: f32[2]):
            return sin(x)
    """)
    result = eliminate_dead_code(module)
    assert (list(result.by_name), ops_of(result)) == (["main"], ["opaque", "relu"])


def test_common_subexpressions_are_shared_but_not_between_branches():
    module = parse("""
        def main(x: f32[2], y: f32[2], c: bool):
            if c:
                z = exp(x)
            else:
                z = relu(exp(x))
            return z, add(x, y), add(y, x), subtract(x, y), subtract(y, x)
    """)
    result = eliminate_common_subexpressions(module)
    verify(result)
    assert ops_of(result) == ["exp", "exp", "relu", "add", "subtract", "subtract"]
    assert_same_bits(module, result)


def test_constants_fold_through_bindings_and_random_draws_do_not():
    module = parse("""
        def main(x: f32[n, 2]):
            three = f32(3)
            return add(x, sqrt(three)), multiply(shape_of(x), 2), random_uniform([2], 0)
    """)
    result = fold_constants(module)
    assert ops_of(result) == ["add", "random_uniform"]
    assert_same_bits(module, result)


def test_a_rule_pass_with_nothing_to_do_returns_its_input():
    module = graph("x: f32[n]", "relu(x)")
    assert fold_constants(module) is module


def test_inlining_reads_unknown_sizes_at_run_time_and_lifts_branches_out_of_dataflow():
    module = parse("""
        def main(x: f32[None, 2], c: bool):
            with dataflow():
                y = relu(flatten_if(x, c))
            return y

        @private
        def flatten_if(z: f32[m, 2], c: bool):
            if c:
                out = reshape(z, [2 * m])
            else:
                out = reduce_sum(z, [1])
            return out
    """)
    result = inline_functions(module)
    verify(result)
    assert list(result.by_name) == ["main"]
    assert_same_bits(module, result)


def test_dataflow_blocks_stop_at_effects_and_branches():
    module = parse(f"""
        def main(x: f32[2], c: bool):
            p = exp(relu(x))
            q = {effect("p")}
            if c:
                y = tanh(q)
            else:
                y = q
            return sin(y)
    """)
    blocked = to_dataflow(module)
    verify(blocked)
    assert [block.dataflow for block in blocked.main.blocks] == [True, False, True, False, True]
    assert labels_of(blocked) == ["print"]
    assert structural_equal(from_dataflow(blocked), module)
