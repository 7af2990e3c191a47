import numpy as np
import pytest

from irtest.ir import (
    Builder,
    Constant,
    Error,
    LimitExceeded,
    Loop,
    ShapeExpr,
    TypeMismatch,
    symbol,
    tensor,
    verify,
    walk,
)
from irtest.ops.evaluator import Evaluator

n = symbol("n")


@pytest.fixture
def b():
    return Builder()


@pytest.fixture
def x(b):
    return b.param("x", tensor("float32", ["n", 4]))


def run(builder, result, *arguments):
    builder.function(result)
    module = builder.module()
    verify(module)
    return Evaluator(module).run(module.main, arguments)


@pytest.mark.parametrize(
    ("value", "type_"),
    [
        (1, "i64"),
        (1.5, "f32"),
        (True, "bool"),
        ([], "i64[0]"),
        ([np.int32(1), 2], "i64[2]"),
        ([[1, 2.5]], "f32[1, 2]"),
        ([True], "bool[1]"),
        (["n", 2], "i64[2]"),
        (np.float64(1), "f64"),
        ((1, [2]), "(i64, i64[1])"),
    ],
)
def test_python_values_become_atoms(b, value, type_):
    assert str(b.atom(value).type) == type_


@pytest.mark.parametrize("value", [None, "n", [2**63], [[1], [2, 3]], ["n", 1.5], [None], {}])
def test_other_values_are_refused(b, value):
    with pytest.raises(TypeMismatch):
        b.atom(value)


def test_a_number_takes_the_dtype_of_the_data_beside_it(b):
    half = b.param("h", tensor("float16", [4]))
    assert b.definition(b.op.add(1, half)).operands[0] == Constant(np.float16(1))
    assert b.definition(b.op.gather(half, 1)).operands[1] == Constant(np.int64(1))


@pytest.mark.parametrize("number", [0.5, 256, -1, float("nan"), float("inf")])
def test_a_number_that_an_integer_dtype_cannot_hold_is_refused(b, number):
    with pytest.raises(TypeMismatch, match="values of uint8"):
        b.op.add(b.param("u", tensor("uint8")), number)


def test_sizes_are_followed_through_arithmetic_on_shapes(b, x):
    rows = b.op.multiply(b.op.gather(b.op.shape_of(x), [0]), 2)
    assert b.op.reshape(x, b.op.concat(rows, [-1])).type.shape == (2 * n, 2)


def test_a_name_that_the_builder_made_up_never_becomes_a_source(b, x):
    unnamed = b.op.relu(x)
    assert b.op.relu(x, name=unnamed.name).sources == ()
    assert b.op.relu(x, name="relu").sources == ("relu",)


def test_blocks(b, x):
    first = b.op.relu(x)
    with b.dataflow():
        second = b.op.exp(first)
    with b.block():
        pass
    assert [block.dataflow for block in b.function(b.op.sin(second)).blocks] == [False, True, False]


def test_an_if_has_a_type_that_holds_both_branches(b, x):
    flag = b.param("flag", tensor("bool"))
    result = b.if_(flag, lambda: b.op.concat(x, x), lambda: x)
    assert result.type.shape == (None, 4)
    assert run(b, result, np.ones((1, 4), np.float32), np.array(True)).shape == (2, 4)


def test_the_value_of_one_branch_is_not_taken_for_the_value_of_the_if(b):
    result = b.if_(b.param("flag", tensor("bool")), lambda: [1], lambda: [2])
    assert b.operand(result).value is None


def test_a_loop_widens_its_state_until_every_trip_fits(b, x):
    def trip(i, p, q):
        return True, q, b.op.concat(q, q), i

    result = b.loop(3, True, [x, x], trip)
    assert str(result.type) == "(f32[?, 4], f32[?, 4], i64[?])"
    p, q, trips = run(b, result, np.ones((1, 4), np.float32))
    assert (len(p), len(q), trips.tolist()) == (4, 8, [0, 1, 2])


@pytest.mark.parametrize(
    ("trips", "trip", "cause"),
    [
        (1.5, lambda i, s: (True, s), "trip count"),
        (3, lambda i, s: s, "must give a condition"),
        (3, lambda i, s: (i, s), "first result"),
        (3, lambda i, s: (True, i), "one dtype"),
        (3, lambda i, s: (True, s, (s,)), "only scan tensors"),
    ],
)
def test_a_loop_that_does_not_fit_is_refused(b, x, trips, trip, cause):
    with pytest.raises(TypeMismatch, match=cause):
        b.loop(trips, True, [x], trip)


def test_a_loop_cannot_declare_a_state_narrower_than_it_gets(b, x):
    params = [("i", tensor("int64")), ("s", x.type)]
    body = b.body(lambda i, s: (True, b.op.concat(s, s)), params)
    with pytest.raises(TypeMismatch, match=r"may be f32\[2 \* n, 4\]"):
        b.emit(Loop(b.atom(3), b.atom(True), (x,), body))


def test_random_streams_do_not_depend_on_how_often_a_loop_was_rebuilt(b, x):
    b.loop(3, True, [x], lambda i, s: (True, b.op.concat(s, b.op.random_normal([1, 4], i))))
    b.op.random_normal([1], 0, stream=5)
    function = b.function(b.op.random_normal([1], 0))
    calls = [binding.value for binding in walk.all_bindings(function.bindings)]
    assert [c.attrs["stream"] for c in calls if "stream" in getattr(c, "attrs", ())] == [0, 5, 6]


def test_nesting_is_limited(b):
    def deeper():
        return b.if_(True, deeper, lambda: 0)

    with pytest.raises(LimitExceeded, match="nest"):
        deeper()


def test_a_call_gives_its_result_in_the_callers_symbols(b):
    b.param("v", tensor("float32", ["n", "m"]))
    v = b.param("w", tensor("float32", ["m"]))
    b.function(b.op.expand(v, ShapeExpr((n + 1, symbol("m")))), "f", public=False)
    operands = [b.param("p", tensor("float32", s)) for s in (["m", "n"], ["n"])]
    assert b.call_function("f", *operands).type.shape == (symbol("m") + 1, n)


@pytest.mark.parametrize(
    "types",
    [
        [("float32", [3])],
        [("float32", [3]), ("float32", [4])],
        [("float32", []), ("float32", [3])],
        [("int32", [3]), ("float32", [3])],
    ],
)
def test_arguments_that_cannot_fit_are_refused(b, types):
    b.function(b.op.add(*(b.param(name, tensor("float32", ["n"])) for name in "pq")), "f")
    with pytest.raises(TypeMismatch, match="f takes"):
        b.call_function("f", *(b.param("x", tensor(*type_)) for type_ in types))


def test_a_function_is_defined_once_and_before_it_is_called(b):
    with pytest.raises(Error, match="before it is defined"):
        b.call_function("f")
    b.function(0, "f")
    with pytest.raises(Error, match="already a function"):
        b.function(0, "f")


def test_an_effect_is_found_through_a_deep_graph_of_calls(b):
    attrs = {"home": "onnx", "label": "Print", "payload": b"", "results": (), "pure": False}
    b.function(b.op.opaque(**attrs), "f0")
    for level in range(1, 1500):
        b.call_function(f"f{level - 1}")
        b.function((), f"f{level}")
    module = b.module()
    assert len(walk.live_bindings(module.functions[-1], module)) == 1
