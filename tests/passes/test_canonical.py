"""Spellings that take several rules, or none, to meet."""

import itertools
import random

import numpy as np
import pytest

from irtest.ir import Builder, parse, tensor, verify
from irtest.ir.structure import structural_equal
from irtest.ops.evaluator import Evaluator
from irtest.passes import canonicalize, fold_constants, fuse
from irtest.passes.canonical import Canonicalizer
from tests.passes.support import assert_same_bits, graph, ops_of, proves, sources_of

PARAMS = "x: f32[b, s, 6], y: f32[b, s, 6], w: f32[6, 4], v: f32[4], t: f32[2, 3, 4]"

SPELLINGS = {
    "heads swapped in three or four axes": (
        "transpose(reshape(x, [b, s, 2, 3]), perm=[0, 1, 3, 2])",
        "reshape(transpose(reshape(x, [-1, 2, 3]), perm=[0, 2, 1]), [b, s, 3, 2])",
    ),
    "a linear layer on a flattened batch": (
        "relu(add(matmul(x, w), v))",
        "relu(reshape(add(unsqueeze(v, [0]), matmul(reshape(x, [-1, 6]), w)), [b, s, 4]))",
    ),
    "a batch of products, flat or not": (
        "matmul(reshape(x, [b, s, 2, 3]), reshape(y, [b, s, 3, 2]))",
        "reshape(matmul(reshape(x, [-1, 2, 3]), reshape(y, [-1, 3, 2])), [b, s, 2, 2])",
    ),
    "a target computed from the shape": (
        "reshape(x, [0, 0, 2, -1], zero_copies=True)",
        "reshape(x, concat(unsqueeze(gather(shape_of(y), 0), [0]), [s], divide([4, 6], 2)))",
    ),
    "a size as a scalar of another type": (
        'cast(reduce_prod(shape_of(x), [0]), dtype="int32")',
        'multiply(cast(squeeze([b * s], [0]), dtype="int32"), 6)',
    ),
    "a transpose of axes of size 1": (
        "transpose(unsqueeze(x, [0]), perm=[1, 2, 0, 3])",
        "unsqueeze(x, [2])",
    ),
    "the last token": (
        "gather(x, -1, axis=1)",
        "squeeze(slice(x, [s - 1], [s], [-2], [1]), [1])",
    ),
    "an index, then a range": (
        "slice(gather(t, 1), [1], [3], [1], [1])",
        "squeeze(slice(t, [1, 1], [2, 3], [0, 2], [1, 1]), [0])",
    ),
    "bounds clamped by hand": (
        "slice(x, [max(s - 2, 0), 0], [s, min(b, 4)], [1, 0], [1, 1])",
        "slice(x, [0, -2], [4, END], [0, 1], [1, 1])",
    ),
    "a flip of a flip": (
        "slice(slice(x, [-1], [-END], [1], [-1]), [END], [-END], [1], [-1])",
        "x",
    ),
    "a split that is joined again": (
        "concat(split(x, [2, 4], axis=2)[0], split(x, [2, 4], axis=-1)[1], axis=2)",
        "x",
    ),
    "a tile in steps": ("tile(tile(w, [2, 1]), [1, 3])", "tile(w, [2, 3])"),
    "a filled tensor against a scalar": (
        "multiply(x, expand(f32([2]), shape_of(y)))",
        "multiply(f32[1, 1, 6](2), x)",
    ),
    "a constant that adds an axis": ("add(v, f32([[2]]))", "unsqueeze(add(v, 2.0), [0])"),
    "a mask negated before it is spread": (
        "where(expand(unsqueeze(logical_not(less(v, 0.0)), [0]), [6, 4]), w, 1.0)",
        "where(greater(0.0, v), 1.0, w)",
    ),
    "an integer maximum": ("maximum(argmax(x, axis=2), 1)", "maximum(1, argmax(x, axis=-1))"),
}

LOOKALIKES = {
    "plus zero": ("add(x, 0.0)", "x"),
    "times zero": ("multiply(x, 0.0)", "expand(f32(0), shape_of(x))"),
    "swapped maximum": ("maximum(x, y)", "maximum(y, x)"),
    "reassociated": ("add(add(x, y), 1.0)", "add(x, add(y, 1.0))"),
    "not less, with NaN": ("logical_not(less(x, y))", "greater_equal(x, y)"),
    "reshape for transpose": ("transpose(w, perm=[1, 0])", "reshape(w, [4, 6])"),
    "the sign of a zero": ("multiply(x, -0.0)", "multiply(x, 0.0)"),
    "one draw for two": (
        "add(random_normal([4], 0, stream=0), random_normal([4], 0, stream=1))",
        "add(random_normal([4], 0, stream=0), random_normal([4], 0, stream=0))",
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_are_proved_both_ways(name):
    a, b = (graph(PARAMS, text) for text in SPELLINGS[name])
    assert proves(a, b) and proves(b, a)
    assert_same_bits(a, b)


@pytest.mark.parametrize("name", LOOKALIKES)
def test_lookalikes_are_not_proved(name):
    a, b = (graph(PARAMS, text) for text in LOOKALIKES[name])
    assert not proves(a, b) and not proves(b, a)


def test_a_size_is_only_taken_to_be_positive_where_its_symbol_says_so():
    a = graph(PARAMS, "slice(x, [0], [1], [0], [1])")
    b = graph(PARAMS, "gather(x, [0])")
    assert proves(a, b, least=1)
    assert not proves(a, b, least=0)


def test_calls_blocks_tuples_and_constant_branches_dissolve():
    spelled = parse("""
        def main(x: f32[n, 4]):
            with dataflow():
                pair = both(x)
                alias = pair
            unused = exp(x)
            if equal(gather(shape_of(x), 1), 4):
                y = alias[1]
            else:
                y = alias[0]
            return y

        @private
        def both(z: f32[m, 4]):
            return tanh(z), reshape(relu(z), [4 * m])
    """)
    plain = graph("x: f32[n, 4]", "reshape(relu(x), [-1])")
    assert structural_equal(canonicalize(spelled), canonicalize(plain))


def branch(condition, then, otherwise):
    return parse(f"""
        def main(x: f32[n], c: bool[1]):
            if {condition}:
                y = {then}
            else:
                y = {otherwise}
            return y
    """)


def test_a_branch_on_a_negation_swaps_its_sides():
    a = branch("logical_not(c)", "relu(x)", "tanh(x)")
    assert proves(a, branch("squeeze(c, [0])", "tanh(x)", "relu(x)"))
    assert not proves(a, branch("c", "relu(x)", "tanh(x)"))


def test_a_tuple_is_its_items():
    assert proves(
        graph("x: f32[5]", "top_k(x, 2)"), graph("x: f32[5]", "top_k(x, 2)[0], top_k(x, [2])[1]")
    )


def test_order_of_bindings_and_operands_is_canonical():
    a = parse("def main(x: f32[n]):\n  p = exp(x)\n  q = sin(x)\n  return multiply(2.0, add(p, q))")
    b = parse("def main(z: f32[k]):\n  q = sin(z)\n  p = exp(z)\n  return multiply(add(q, p), 2.0)")
    assert not structural_equal(a, b)
    assert structural_equal(canonicalize(a), canonicalize(b))


def test_a_value_that_reordering_puts_before_a_branch_is_shared_with_it():
    module = parse("""
        def main(x: f32[n], c: bool):
            if c:
                y = relu(exp(x))
            else:
                y = x
            return subtract(exp(x), y)
    """)
    once = canonicalize(module)
    assert ops_of(once).count("exp") == 1
    assert structural_equal(canonicalize(once), once)


def test_names_of_dropped_and_merged_values_stay_on_what_replaces_them():
    module = parse("""
        def main(x: f32[n]):
            first = exp(x)
            second = exp(x)
            same = cast(second, dtype="float32")
            out = relu(subtract(first, same))
            return out
    """)
    canonical = canonicalize(module)
    assert next(canonical.main.bindings).var.sources == ("first", "second", "same")
    assert sources_of(fuse(canonical)) == {"first", "second", "same", "out"}


def test_a_huge_expand_is_never_made():
    module = graph("x: f32", "exp(expand(f32(1), [1000000, 1000000]))")
    assert ops_of(canonicalize(module)) == ["expand"]
    assert ops_of(fold_constants(module)) == ["expand", "exp"]


def test_a_filled_constant_too_large_to_fold_equals_its_expand():
    a = graph("x: f32[1, 3000]", "matmul(x, f32[3000, 3000](0.5))")
    assert proves(a, graph("x: f32[1, 3000]", "matmul(x, expand(f32(0.5), [3000, 3000]))"))


def test_a_call_on_constants_that_fails_is_not_folded():
    assert ops_of(canonicalize(graph("x: f32", "divide([1, 2], [1, 0])"))) == ["divide"]


def test_a_weight_that_two_graphs_transpose_is_folded_once():
    b = Builder()
    x = b.param("x", tensor("float32", [1, 40]))
    b.function(b.op.matmul(x, b.op.transpose(np.tri(30, 40, dtype=np.float32), perm=(1, 0))))
    sweep = Canonicalizer()
    sweep.rewrite(b.module())
    first = list(sweep.folded.values())
    sweep.functions.clear()
    sweep.rewrite(b.module())
    assert len(first) == 1 and [id(x) for x in sweep.folded.values()] == [id(first[0])]


def test_layout_chains_are_proved_exactly_when_they_order_the_elements_alike():
    rng = random.Random(0)
    shapes = [s for r in (1, 2, 3, 4) for s in itertools.product((1, 2, 4, 8), repeat=r)]
    shapes = [shape for shape in shapes if np.prod(shape) == 16]
    sweep, orders = Canonicalizer(), {}
    x = sweep.param("x", tensor("int64", [4, 4]))
    for _ in range(400):
        value, order = x, np.arange(16).reshape(4, 4)
        for shape in rng.sample(shapes, rng.randint(1, 3)):
            perm = rng.sample(range(len(shape)), len(shape))
            value = sweep.op.transpose(sweep.op.reshape(value, list(shape)), perm=perm)
            order = order.reshape(shape).transpose(perm)
        number = sweep.number(sweep.op.reshape(value, [-1]))
        assert orders.setdefault(tuple(order.flat), number) == number
    assert len(set(orders.values())) == len(orders) == 24


@pytest.mark.parametrize("step", ["exp({})", "reshape(transpose({}, perm=[1, 0]), [2, 3])"])
def test_long_chains_need_no_recursion(step):
    lines = [f"    v{at + 1} = {step.format(f'v{at}')}" for at in range(1100)]
    module = parse("\n".join(["def main(x: f32[2, 3]):", "    v0 = x", *lines, "    return v1100"]))
    result = fuse(canonicalize(module))
    verify(result)
    x = np.linspace(-9, 0, 6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_array_equal(*(Evaluator(m).run(m.main, [x]) for m in (module, result)))


def test_a_concat_that_keeps_doubling_is_not_flattened_without_end():
    lines = [f"    v{at + 1} = concat(v{at}, v{at})" for at in range(40)]
    module = parse("\n".join(["def main(v0: f32[n]):", *lines, "    return v40"]))
    assert ops_of(canonicalize(module)) == ["concat"] * 5


def test_a_slice_that_could_move_far_upstream_stops_on_the_way():
    step = "slice(concat(v{0}, x), [1], [999], [0], [1])"
    lines = [f"    v{at + 1} = {step.format(at)}" for at in range(100)]
    head, tail = "def main(v0: f32[200], x: f32[1]):", "    return gather(v100, [0])"
    module = parse("\n".join([head, *lines, tail]))
    assert_same_bits(module, canonicalize(module))


def test_axes_are_not_merged_into_a_size_whose_sign_cannot_be_told():
    module = graph("x: u8[n, n]", "tile(unsqueeze(slice(x, [1], [END], [0], [2]), [0]), [2, 2, 1])")
    once = canonicalize(module)
    assert structural_equal(canonicalize(once), once)
