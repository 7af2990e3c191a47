"""The pattern language, and rules made with it."""

import pytest

from irtest.ir import Error, parse
from irtest.ir.structure import structural_equal
from irtest.passes import NotConverging, constant, item, op, rewrite, rule_pass, wildcard
from tests.passes.support import graph, ops_of

PARAMS = "x: f32[n, 2], y: f32[n, 2], i: i64[n]"
X = wildcard("x")


def matches(pattern, expression):
    found = []

    @rewrite(pattern)
    def record(b, match):
        found.append(match)

    rule_pass("search", [record])(graph(PARAMS, expression))
    return bool(found)


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        (op("relu", op("exp", X)), "relu(exp(x))", "exp(relu(x))"),
        (op("subtract", X, X), "subtract(x, x)", "subtract(x, y)"),
        (op("add", constant(), op("exp", X)), "add(exp(x), 1.0)", "add(exp(x), y)"),
        (op("divide", 1, X), "divide(1.0, x)", "divide(x, 1.0)"),
        (op("add", X, 0), "add(x, f32([0, 0]))", "add(x, -0.0)"),
        (op("add", X, 0.1), "add(x, 0.1)", "add(i, 0)"),
        (op("add", X, constant()), "add(x, reshape(f32[600](1), [300, 1, 2]))", "add(x, y)"),
        (op("exp", op("relu", X) | op("tanh", X)), "exp(tanh(x))", "exp(sin(x))"),
        (op("softmax", X, axis=0), "softmax(x, axis=0)", "softmax(x, axis=1)"),
        (op("elu", X, alpha=lambda a: a > 1), "elu(x, alpha=2.0)", "elu(x)"),
        (op("transpose", X, perm=[1, 0]), "transpose(x, perm=[1, 0])", "transpose(x, perm=[0, 1])"),
        (op("concat", X, X), "concat(x, x)", "concat(x, x, x)"),
        (op("negative", X.of_type("int64", rank=1)), "negative(i)", "negative(x)"),
        (op("exp", item(op("top_k", X, 1), 0)), "exp(top_k(x, 1)[0])", "exp(top_k(x, 2)[0])"),
        (
            op("add", X, constant("c")).where(lambda match: (match.value("c") > 0).all()),
            "add(2.0, x)",
            "add(-2.0, x)",
        ),
        (
            op("add", op("multiply", X, wildcard()), X),
            "add(y, multiply(x, y))",
            "add(y, multiply(x, x))",
        ),
    ],
)
def test_pattern_matches_and_misses(pattern, hit, miss):
    assert matches(pattern, hit)
    assert not matches(pattern, miss)


@rewrite(op("log", op("exp", X).used_once()))
def log_of_exp(b, match):
    return match["x"]


def test_rules_see_through_trivial_bindings_and_reach_a_fixed_point():
    module = parse("""
        def main(x: f32[n]):
            inner = exp(exp(x))
            alias = inner
            return relu(log(log(alias)))
    """)
    result = rule_pass("cancel", [log_of_exp])(module)
    assert structural_equal(result, graph("x: f32[n]", "relu(x)"))


def test_used_once_leaves_a_value_that_is_read_under_another_name():
    module = parse("def main(x: f32[n]):\n  y = exp(x)\n  z = y\n  return log(y), z")
    assert rule_pass("cancel", [log_of_exp])(module) is module


def test_what_a_rule_emits_meets_the_other_rules():
    @rewrite(op("log1p", op("expm1", X)))
    def widen(b, match):
        return b.op.log(b.op.exp(match["x"]))

    module = graph(PARAMS, "log1p(expm1(x))")
    assert ops_of(rule_pass("both", [widen, log_of_exp])(module)) == []


def test_rules_that_undo_each_other_are_named():
    @rewrite(op("sin", X))
    def sin_to_cos(b, match):
        return b.op.cos(match["x"])

    @rewrite(op("cos", X))
    def cos_to_sin(b, match):
        return b.op.sin(match["x"])

    with pytest.raises(NotConverging) as caught:
        rule_pass("endless", [log_of_exp, sin_to_cos, cos_to_sin])(graph(PARAMS, "sin(x)"))
    assert set(str(caught.value).split(": ")[1].split(", ")) == {"sin_to_cos", "cos_to_sin"}


def test_a_rule_that_changes_the_type_is_named():
    @rewrite(op("reduce_sum", X, wildcard()))
    def drop_sum(b, match):
        return match["x"]

    with pytest.raises(Error, match=r"drop_sum .* gives f32\[n, 2\] in place of f32\[n\]"):
        rule_pass("wrong", [drop_sum])(graph(PARAMS, "reduce_sum(x, [1])"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: op("reul", X), "did you mean 'relu'"),
        (lambda: op("add", X), r"needs the operands \(x, y\)"),
        (lambda: op("softmax", X, dim=1), "no attribute 'dim'"),
        (lambda: op("relu", "x"), "try wildcard"),
        (lambda: rewrite(item(X, 0)), "cannot end in an item"),
        (lambda: rule_pass("mine", [print]), "takes rules"),
    ],
)
def test_a_bad_pattern_says_what_is_wrong(make, message):
    with pytest.raises(Error, match=message):
        make()
