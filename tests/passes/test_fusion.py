"""Fusion groups ops, hides no value that is read outside, and makes no cycle."""

import pytest

from irtest.ir import Error, parse, verify
from irtest.ir.structure import structural_equal
from irtest.passes import constant, fuse, fuse_ops_by_pattern, item, op, wildcard
from tests.passes.support import assert_same_bits, effect, graph, ops_of, proves

PARAMS = "x: f32[n, 2], w: f32[2, 2]"
PRODUCT = op("matmul", wildcard(), wildcard())
LINEAR = op("add", PRODUCT, constant())


def groups(transform, module):
    """The ops of each fused function, once the result is known to mean the same."""
    result = transform(module)
    verify(result)
    assert proves(module, result)
    assert_same_bits(module, result)
    assert result.main.result.type == module.main.result.type
    assert structural_equal(transform(result), result)
    return sorted(ops_of(result, name) for name in result.by_name if name != "main")


def test_a_match_becomes_a_composite_and_earlier_patterns_win():
    by_pattern = fuse_ops_by_pattern(
        {"acme.linear_relu": op("relu", LINEAR), "acme.linear": LINEAR}
    )
    module = graph(PARAMS, "add(1.0, matmul(relu(add(matmul(x, w), 2.0)), w))")
    assert groups(by_pattern, module) == [["matmul", "add"], ["matmul", "add", "relu"]]
    composites = [function.attrs.get("composite") for function in by_pattern(module).functions]
    assert composites == ["acme.linear_relu", "acme.linear", None]


def test_a_match_that_would_hide_a_value_is_left():
    module = parse(f"def main({PARAMS}):\n  y = matmul(x, w)\n  return add(y, 1.0), y")
    assert fuse_ops_by_pattern({"linear": LINEAR})(module) is module


def test_a_match_that_would_make_a_cycle_is_left():
    module = parse(f"def main({PARAMS}):\n  y = matmul(x, w)\n  return add(y, softmax(y))")
    assert fuse_ops_by_pattern({"biased": op("add", PRODUCT, wildcard())})(module) is module


def test_a_wildcard_may_match_a_value_of_the_group():
    module = parse(f"def main({PARAMS}):\n  y = matmul(x, w)\n  z = y\n  return add(z, y)")
    by_pattern = fuse_ops_by_pattern([("biased", op("add", PRODUCT, wildcard()))])
    assert groups(by_pattern, module) == [["matmul", "add"]]


def test_a_pattern_may_end_in_an_item():
    by_pattern = fuse_ops_by_pattern({"best": item(op("top_k", wildcard(), 1), 0)})
    assert groups(by_pattern, graph(PARAMS, "top_k(x, 1)[0]")) == [["top_k"]]


def test_a_side_effect_is_never_fused():
    module = graph("x: f32[2]", f"relu({effect('x')})")
    pattern = op("relu", item(op("opaque", wildcard()), 0))
    assert fuse_ops_by_pattern({"shown": pattern})(module) is module


def test_patterns_must_have_names():
    with pytest.raises(Error, match="named patterns"):
        fuse_ops_by_pattern([LINEAR])


def test_an_elementwise_chain_takes_its_producer_and_no_more():
    module = graph(PARAMS, "relu(add(matmul(tanh(exp(x)), w), matmul(x, w)))")
    assert groups(fuse, module) == [["exp", "tanh"], ["matmul", "add", "relu"]]


def test_a_diamond_is_one_group():
    module = parse(f"def main({PARAMS}):\n  y = matmul(x, w)\n  return multiply(y, sigmoid(y))")
    assert groups(fuse, module) == [["matmul", "sigmoid", "multiply"]]


def test_a_value_that_is_read_outside_ends_its_group():
    module = parse(f"def main({PARAMS}):\n  y = exp(relu(x))\n  return add(y, softmax(y))")
    assert groups(fuse, module) == [["relu", "exp"], ["softmax", "add"]]


def test_a_fused_function_is_given_the_symbols_it_uses():
    module = parse("""
        def main(x: f32[b, s], y: f32[k]):
            flat = reshape(x, [b * s])
            return flat, relu(exp(flat)), add(expand(f32(1), [k]), 1.0)
    """)
    assert groups(fuse, module) == [["exp", "relu"], ["expand", "add"]]


def test_shape_arithmetic_stays_outside_so_that_types_stay_known():
    module = graph(PARAMS, "relu(reshape(x, multiply(add(shape_of(x), 0), 1)))")
    assert groups(fuse, module) == []


def test_groups_form_inside_branches_and_loops():
    module = parse("""
        def main(x: f32[n], c: bool):
            outside = sin(x)
            def step(trip, state):
                return True, tanh(add(state, outside))
            if c:
                y = relu(exp(outside))
            else:
                y = x
            return loop(step, 2, True, y)
    """)
    assert groups(fuse, module) == [["add", "tanh"], ["exp", "relu"]]


def test_groups_do_not_depend_on_the_order_of_bindings():
    lines = ["  p = softmax(x)", "  q = matmul(x, w)"]
    a, b = (
        parse("\n".join([f"def main({PARAMS}):", *order, "  return subtract(p, q)"]))
        for order in (lines, lines[::-1])
    )
    assert structural_equal(fuse(a), fuse(b))
