import pickle

import numpy as np
import pytest
from attrs import evolve

import irtest
from irtest import ops, parse
from irtest.ir import Builder, Op, tensor
from irtest.passes.differentiation import NotDifferentiable, differentiate
from tests.ops.gradients import assert_matches_differences, cotangents_for, gradients, run

X = np.random.default_rng(0).uniform(-1, 1, (2, 3))


def test_the_signature():
    text = '@outputs("y", "at")\ndef main(x: f32[n], k: i64, w: f32):\n return multiply(x, w), k'
    main = differentiate(parse(text)).main
    assert [param.name for param in main.params] == ["x", "k", "w", "cotangent_y"]
    assert (main.outputs, str(main.result.type)) == (("grad_x", "grad_w"), "(f32[n], f32)")


def test_wrt_picks_and_orders_the_gradients():
    module = parse("def main(x: f32, w: f32, unused: f32[2]):\n return multiply(x, w)")
    backward = irtest.compile(differentiate(module, ["unused", "w"]))
    assert [g.tolist() for g in backward(2, 3, [1, 1], 5)] == [[0, 0], 10]


@pytest.mark.parametrize("name", ["k", "z"])
def test_wrt_names_float_inputs(name):
    with pytest.raises(irtest.Error, match="float inputs of main are: x"):
        differentiate(parse("def main(x: f32, k: i64):\n return x"), [name])


@pytest.mark.parametrize(
    "body",
    [
        "return x",
        "y = tanh(x)\n return y, y, multiply(y, add(y, x))",
        "p, q = split(x, [1, 2], axis=1)\n return q",
        "pair = (sin(x), (x, argmax(x, axis=0)))\n inner = pair[1]\n return inner, exp(pair[0])",
        "return multiply(x, cast(argmax(x, axis=0), dtype='float64'))",
        "return reshape(x, shape_of(transpose(x, perm=[1, 0])))",
        "return gather_nd(x, transpose(nonzero(greater(x, 0.0)), perm=[1, 0]))",
        "return multiply(x, random_normal([n, 3], 0, dtype='float64', stream=0))",
    ],
)
def test_shared_values_tuples_and_integers(body):
    assert_matches_differences(parse(f"def main(x: f64[n, 3]):\n {body}"), X)


def test_an_input_that_is_a_tuple():
    module = parse("def main(p: (f64[3], i64, f64)):\n return multiply(p[0], p[2])")
    assert_matches_differences(module, (X[0].copy(), np.array(1), np.array(0.5)))


CALLS = """
@private
def scaled(v: f64[k, 3], by: f64[3]):
    return multiply(concat(v, reshape(v, [k, 3]), axis=0), by)

def main(x: f64[n, 3], w: f64[3]):
    return scaled(scaled(x, w), sin(w))
"""

BRANCH = """
def main(x: f64[n, 3], w: f64[3]):
    if greater(reduce_sum(w, [0]), 0.0):
        y = multiply(x, sqrt(w))
    else:
        y = concat(x, exp(x), axis=0)
    return tanh(y)
"""

RECURRENCE = """
def main(x: f64[n, 3], w: f64[3], trips: i64):
    def body(trip, h, other, count):
        if less(trip, 2):
            step = tanh(add(multiply(h, w), x))
        else:
            step = multiply(h, other)
        return less(trip, 3), step, sin(h), add(count, 1), reduce_sum(step, [0]), trip
    h, other, count, rows, numbers = loop(body, trips, True, x, expand(f64(0.5), [n, 3]), 0)
    return h, rows, count
"""

GROWTH = """
def main(x: f64[n, 3], w: f64[3], trips: i64):
    def body(trip, h):
        def inner(again, v):
            return True, multiply(sin(v), w)
        (v,) = loop(inner, trip, True, h)
        return True, concat(v, x, axis=0)
    (h,) = loop(body, trips, True, x)
    return h
"""


def test_function_calls():
    assert_matches_differences(parse(CALLS), X, X[0])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_branch(sign):
    assert_matches_differences(parse(BRANCH), X, sign * abs(X[0]))


@pytest.mark.parametrize("text", [RECURRENCE, GROWTH], ids=["recurrence", "growth"])
@pytest.mark.parametrize("trips", [-1, 0, 1, 5])
def test_a_loop(text, trips):
    assert_matches_differences(parse(text), X, X[0], trips)


@pytest.mark.parametrize("text", [CALLS, BRANCH, RECURRENCE], ids=["calls", "branch", "loop"])
def test_a_gradient_is_a_module_like_any_other(text):
    module = parse(text)
    arguments = [X, abs(X[0]), np.array(3)][: len(module.main.params)]
    arguments += cotangents_for(module, arguments)
    backward = differentiate(module)
    expected = run(backward, *arguments)
    for copy, runtime in [(parse(str(backward)), "numpy"), (backward, "torch")]:
        for found, exact in zip(irtest.compile(copy, runtime)(*arguments), expected, strict=True):
            np.testing.assert_allclose(found, exact, rtol=1e-12, atol=1e-14)
    assert_matches_differences(backward, *arguments)


@pytest.mark.parametrize(
    "untaken", ["sqrt(x)", "multiply(x, log(x))", "divide(1.0, x)", "exp(multiply(x, -999.0))"]
)
def test_the_side_that_where_did_not_take_sends_no_nan_back(untaken):
    module = parse(f"def main(x: f64[3]):\n return where(greater(x, 0.5), {untaken}, x)")
    assert_matches_differences(module, [-1.0, 0.0, 2.0])


@pytest.mark.parametrize("call", ["softmax(s)", "log_softmax(s)", "layer_norm(s, epsilon=0.1)"])
def test_a_wholly_masked_row_that_is_dropped_sends_no_nan_back(call):
    module = parse(
        "def main(x: f64[2, 3], keep: bool[2, 1]):\n"
        " s = add(x, log(cast(keep, dtype='float64')))\n"
        f" return where(keep, {call}, 0.0)"
    )
    assert_matches_differences(module, X, [[True], [False]])


def test_an_undefined_gradient_stays_nan():
    module = parse("def main(x: f64):\n return sqrt(x)")
    assert np.isnan(gradients(module, [np.array(-1.0)], [np.array(1.0)])[0])


def with_foreign_calls(*labels):
    b = Builder()
    x, w = (b.param(name, tensor("float32", [2])) for name in "xw")
    for label in labels:
        attrs = {"home": "onnx", "label": label, "payload": b"", "results": (("float32", (2,)),)}
        with b.source(f"{label.lower()}_output"):
            x = b.item(b.op.opaque(x, **attrs), 0)
    b.function(b.op.multiply(x, w))
    return b.module()


def test_all_ops_without_a_gradient_are_listed_with_their_reasons():
    with pytest.raises(NotDifferentiable) as caught:
        differentiate(with_foreign_calls("Det", "Unique"))
    assert str(pickle.loads(pickle.dumps(caught.value))).splitlines()[1:3] == [
        "  Det at det_output: only its own runtime knows it",
        "  Unique at unique_output: only its own runtime knows it",
    ]


def test_an_op_off_the_path_needs_no_gradient():
    assert differentiate(with_foreign_calls("Det"), ["w"]).main.outputs == ("grad_w",)


def users_module(**fields):
    like = ops.negative
    op = Op("cube", lambda x: x**3, like.infer, irtest.ir.Role.ROUNDS, like.samples, "x cubed.")
    b = Builder()
    b.function(b.call(evolve(op, **fields), b.param("x", tensor("float64", [2, 3]))))
    return b.module()


def test_a_users_op_runs_without_a_rule_and_is_differentiated_with_one():
    assert run(users_module(), X).tolist() == (X**3).tolist()
    with pytest.raises(NotDifferentiable, match="its record has no gradient rule"):
        differentiate(users_module())
    assert_matches_differences(users_module(grad=lambda g, x, y: 3 * g * x * x), X)


def test_a_rule_that_gives_another_shape_is_named():
    with pytest.raises(irtest.Error, match=r"rule of cube gave f64\[3, 2\] for .* f64\[2, 3\]"):
        differentiate(users_module(grad=lambda g, x, y: g.swap(0, 1)))


def test_a_deep_graph():
    b = Builder()
    x = b.param("x", tensor("float32"))
    for _ in range(3001):
        x = b.op.negative(x)
    b.function(x)
    assert irtest.compile(differentiate(b.module()))(1, 2) == (-2,)
